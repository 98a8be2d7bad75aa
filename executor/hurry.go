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

// fitAllToStop is fitToStop for every task that is asleep. The caller holds both locks.
func (p *Pool) fitAllToStop() {
	if p.deferred.count == 0 {
		return
	}
	now := p.now()
	for _, t := range slices.Collect(p.timer.tasks.all()) {
		if t.asleep { // dropping one may have dropped those behind it
			p.fitToStop(t, now)
		}
	}
}

// fitToStop shortens or ends the sleep of a task, if the pool is stopping. The caller
// holds both locks.
func (p *Pool) fitToStop(t *optionTask, now time.Duration) {
	if !p.isStopping() {
		return
	}
	deadline, waitedFor := p.tracker.deadlineLocked()
	left, wakeAt := time.Until(deadline), time.Duration(p.timer.tasks.keyOf(t))
	switch isFilling := t.promised && t.attempts == 0; {
	case isFilling && p.state != Running: // nothing more can be added
		p.wake(t, now)
	case deadline.IsZero():
	case isFilling: // the watch starts it sooner, unless some task runs all that time
		p.sleep(t, min(wakeAt, now+max(left, 0)/4))
	case t.attempts > 0 && (!t.extras.pauseAsked || !t.canAbandon()):
		p.hurry(t, now, wakeAt, max(left, 0))
	case waitedFor && (wakeAt-now >= left || t.canAbandon() && wakeAt-now > left/4):
		p.breakKey(t)
		p.dropForStop(&t.entry)
	}
}

// isStopping reports whether any kind of stop has begun. The caller holds takeMu.
func (p *Pool) isStopping() bool { return p.state != Running || p.tracker.stopping.Load() }

// hurry shortens t's backoff, which ends at wakeAt, unless it fits as it is.
func (p *Pool) hurry(t *optionTask, now, wakeAt, left time.Duration) {
	x := t.extras
	backoffs := time.Duration(min(x.retry.Attempts-int(t.attempts), 1<<30)) // this one included
	if x.finishBy == 0 || x.finishBy > now+left {
		x.finishBy = now + p.timeForBackoffs(t, int(backoffs), left)
	}
	if wakeAt <= x.finishBy-(backoffs-1)*shortestBackoff {
		return
	}
	if sooner := now + max((x.finishBy-now)/backoffs, shortestBackoff); sooner < wakeAt {
		x.hurried = true
		p.sleep(t, sooner)
	}
}

// timeForBackoffs returns how much of the time left t may spend before its last attempt. It keeps back
// what the pool needs for the retries of all its tasks, and what the tasks behind t on its key need.
func (p *Pool) timeForBackoffs(t *optionTask, attempts int, left time.Duration) time.Duration {
	run, least := float64(p.meanRunLocked()), left/4
	needed := run * float64(attempts) * max(1, float64(p.deferred.inBackoff)/float64(p.limit))
	if line := t.line; line != nil {
		needed += float64(line.length-1) * (run + float64(shortestBackoff))
		if line.hurried { // the first of a long key gets its chance, but they cannot all have a quarter
			least = 0
		}
		line.hurried = true
	}
	return time.Duration(max(float64(least), float64(left)*3/4-needed))
}

// breakKey is for a task that the stop has cost. If its OnAbandon saves it for after a
// restart, the tasks behind it must not run before then. So those that can be saved too
// are dropped, and so are any that come later. The caller holds both locks.
func (p *Pool) breakKey(t *optionTask) {
	line := t.line
	if line == nil || line.width > 1 {
		return
	}
	// If a later task broke the key before, that dropped all from there on.
	droppedFrom := cmp.Or(line.brokenAt, math.MaxUint64)
	line.brokenAt = min(droppedFrom, p.number(&t.entry))
	for later := t.next; later != nil && p.number(&later.entry) < droppedFrom; {
		next := later.next
		if later.canAbandon() {
			p.dropForStop(&later.entry)
		}
		later = next
	}
}
