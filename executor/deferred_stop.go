package executor

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A stop that has a deadline cannot let every delay and backoff run its course:
//
//	now         a quarter                      three quarters      deadline
//	 |--------------|--------------------------------|----------------|
//	 |<------------>|  a task that can be saved is waited for if it is due here, and so is a batch that is filling
//	 |<--------------------------------------------->|  backoffs end here, or sooner if much work waits for them
//	 |<-------------------------------------------------------------->|  any other delayed task is waited for
//
// A delayed task that is not waited for is dropped at once. A backoff that RetryAfter asked for counts as
// a delay if the task can be saved: whoever asked would only refuse again.

const shortestBackoff = 10 * time.Millisecond

// fitAllToStopLocked is fitToStopLocked for every task that is asleep.
func (d *deferredTasks) fitAllToStopLocked() {
	d.saveInsteadOfResumingLocked()
	d.putQueuedBatchesFirstLocked()
	if d.count == 0 {
		return
	}
	now := d.pool.now()
	for _, t := range slices.Collect(d.timer.tasks.all()) {
		if t.asleep { // dropping one may have dropped those behind it
			d.fitToStopLocked(t, now)
		}
	}
}

// A batch holds many items that were accepted, and costs one task's time. So during a stop that has a
// deadline it goes ahead of the queue, in case not all of that fits.
const batchPriorityAtStop = math.MaxInt

func (d *deferredTasks) goesFirstLocked(t *optionTask) bool {
	if !t.isBatch || !d.pool.isStoppingLocked() {
		return false
	}
	deadline, _ := d.pool.tracker.deadlineLocked()
	return !deadline.IsZero() && t.waitingEntry().flags&unacknowledged == 0
}

func (d *deferredTasks) putQueuedBatchesFirstLocked() {
	for line := range d.keys.lanes {
		for t := line.first; t != nil && t.hasTurn; t = t.next {
			if t.state == ready && t.priority == 0 && d.goesFirstLocked(t) {
				t.entry, t.priority = d.takeOutLocked(t), batchPriorityAtStop
				d.pool.enqueueLocked(&t.entry)
			}
		}
	}
}

// A stop resumes a paused pool, so that nothing is lost. But it was paused for a reason, so the tasks that
// can be saved are.
func (d *deferredTasks) savesInsteadLocked(t *optionTask) bool {
	return d.pool.cfg.Paused && t.canAbandon() && d.pool.isStoppingLocked()
}

func (d *deferredTasks) saveInsteadOfResumingLocked() {
	if !d.pool.cfg.Paused || !d.pool.isStoppingLocked() {
		return
	}
	for _, t := range d.allWaitingWithOptionsLocked() {
		if d.savesInsteadLocked(t) {
			d.dropForStopLocked(t.waitingEntry())
		}
	}
}

// fitToStopLocked shortens or ends the sleep of a task, if the pool is stopping.
func (d *deferredTasks) fitToStopLocked(t *optionTask, now time.Duration) {
	p := d.pool
	if !p.isStoppingLocked() {
		return
	}
	deadline, waitedFor := p.tracker.deadlineLocked()
	left, wakeAt := time.Until(deadline), time.Duration(d.timer.tasks.keyOf(t))
	switch isFilling := t.isBatch && t.attempts == 0; {
	case isFilling && p.state != Running: // nothing more can be added
		d.wakeLocked(t, now)
	case d.forgoesDelays && !t.isBatch && t.attempts == 0:
		t.entry.flags |= notReported
		d.dropForStopLocked(&t.entry)
	case deadline.IsZero():
	case isFilling: // the watch starts it sooner, unless some task runs all that time
		d.sleepLocked(t, min(wakeAt, now+max(left, 0)/4))
	case t.attempts > 0 && (!t.extras.pauseAsked || !t.canAbandon()):
		d.shortenBackoffLocked(t, now, wakeAt, max(left, 0))
	case waitedFor && (wakeAt-now >= left || t.canAbandon() && wakeAt-now > left/4):
		d.dropRestOfKeyLocked(t)
		d.dropForStopLocked(&t.entry)
	}
}

// shortenBackoffLocked shortens t's backoff, which ends at wakeAt, unless it fits as it is.
func (d *deferredTasks) shortenBackoffLocked(t *optionTask, now, wakeAt, left time.Duration) {
	x := t.extras
	backoffs := time.Duration(min(x.retry.Attempts-t.countedAttempts(), 1<<30)) // this one included
	if x.finishBy == 0 || x.finishBy > now+left {
		x.finishBy = now + d.timeForBackoffsLocked(t, int(backoffs), left)
	}
	if wakeAt <= x.finishBy-(backoffs-1)*shortestBackoff {
		return
	}
	if sooner := now + max((x.finishBy-now)/backoffs, shortestBackoff); sooner < wakeAt {
		x.backoffShortened = true
		d.sleepLocked(t, sooner)
	}
}

// timeForBackoffsLocked returns how much of the time left t may spend before its last attempt. It keeps back
// what the pool needs for the retries of all its tasks, and what the tasks behind t on its key need.
func (d *deferredTasks) timeForBackoffsLocked(t *optionTask, attempts int, left time.Duration) time.Duration {
	run, least := float64((poolMember{d.pool}).meanRunLocked()), left/4
	round := max(run, run*float64(d.inBackoff)/float64(d.pool.limit), float64(d.pool.gate.interval)*float64(d.inBackoff))
	needed := round * float64(attempts)
	if line := t.line; line != nil {
		needed += float64(line.length-1) * (run + float64(shortestBackoff))
		if line.backoffShortened { // the first of a long key gets its chance, but they cannot all have a quarter
			least = 0
		}
		line.backoffShortened = true
	}
	return time.Duration(max(float64(least), float64(left)*3/4-needed))
}

// dropRestOfKeyLocked is for a task that the stop has cost. If its OnAbandon saves it for after a restart, the
// tasks behind it must not run before then. So those that can be saved too are dropped, and so are any that
// come later.
func (d *deferredTasks) dropRestOfKeyLocked(t *optionTask) {
	line := t.line
	if line == nil || line.width > 1 {
		return
	}
	// If the stop has already cost a later task of the key, the call for that one dropped those behind it.
	droppedFrom := cmp.Or(line.firstDropped, math.MaxUint64)
	line.firstDropped = min(droppedFrom, d.pool.numberLocked(&t.entry))
	for later := t.next; later != nil && d.pool.numberLocked(&later.entry) < droppedFrom; {
		next := later.next
		if later.canAbandon() {
			d.dropForStopLocked(&later.entry)
		}
		later = next
	}
}
