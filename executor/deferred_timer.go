package executor

import (
	"cmp"
	"time"
)

// A taskTimer ends delays and backoffs, and expires the tasks that have waited too
// long. One serves a whole pool. takeMu guards it.
//
// Plain tasks all have the same maximum wait, and are in the FIFO in order of age. So
// only the oldest needs watching, and the fast path pays nothing.
type taskTimer struct {
	tasks   taskHeap      // with options: those asleep, and those that may expire
	scanDue time.Duration // when the oldest plain task may have expired, or never
	oldest  bookmark      // where to look for that task
	timer   *time.Timer
	due     time.Duration // when that fires, or never
}

func (k *taskTimer) stop() {
	if k.timer != nil {
		k.timer.Stop()
	}
}

// sleepLocked has a deferred task woken at the given time.
func (d *deferredTasks) sleepLocked(t *optionTask, until time.Duration) {
	t.asleep = true
	d.setTimerLocked(t, until)
}

// startMaxWaitLocked has t dropped if it waits too long from now on.
func (d *deferredTasks) startMaxWaitLocked(t *optionTask) {
	limit := d.pool.cfg.MaxQueueWait
	if t.extras != nil {
		limit = cmp.Or(t.extras.maxWait, limit)
	}
	if limit > 0 && t.attempts == 0 {
		d.setTimerLocked(t, after(t.eligibleAt, limit))
	} else {
		d.timer.tasks.remove(t)
	}
}

func (d *deferredTasks) setTimerLocked(t *optionTask, at time.Duration) {
	d.timer.tasks.remove(t)
	d.timer.tasks.add(heapSlot{int64(at), d.pool.numberLocked(t.waitingEntry()), t})
	d.fireByLocked(at)
}

// wakeLocked ends t's delay or backoff.
func (d *deferredTasks) wakeLocked(t *optionTask, now time.Duration) {
	t.asleep = false
	d.stopFilling(t)
	d.evictable.reconsider(t.prev)
	d.startMaxWaitLocked(t)
	d.readyIfAbleLocked(t, now)
}

// watchOldestLocked makes sure that the FIFO will be looked at, for a plain task that has just entered it.
func (d *deferredTasks) watchOldestLocked(e *entry) {
	if limit := d.pool.cfg.MaxQueueWait; limit > 0 && d.timer.scanDue == never {
		d.timer.scanDue = after(e.queuedAt, limit)
		d.fireByLocked(d.timer.scanDue)
	}
}

// restartMaxWaitsLocked applies a new MaxQueueWait to the tasks that are waiting.
func (d *deferredTasks) restartMaxWaitsLocked() {
	for _, t := range d.allWaitingWithOptionsLocked() {
		if !t.asleep {
			d.startMaxWaitLocked(t)
		}
	}
	d.timer.scanDue = 0
	d.fireByLocked(0)
}

// fireByLocked makes the timer fire no later than at. It is not stopped when a task leaves,
// so tasks that start in time rarely touch it.
func (d *deferredTasks) fireByLocked(at time.Duration) {
	k := &d.timer
	if at >= k.due {
		return
	}
	k.due = at
	if k.timer == nil {
		k.timer = time.AfterFunc(at-d.pool.now(), d.onTimer)
	} else {
		k.timer.Reset(at - d.pool.now())
	}
}

func (d *deferredTasks) onTimer() {
	p := d.pool
	p.lock()
	k, now := &d.timer, p.now()
	k.due = 0 // so that nothing sets the timer meanwhile
	var expired []entry
	if k.scanDue <= now {
		expired = d.expirePlainLocked(now)
	}
	for k.tasks.len() > 0 && k.tasks.top().key <= int64(now) {
		if t := k.tasks.top().task; t.asleep {
			d.wakeLocked(t, now)
		} else {
			expired = append(expired, d.dropWaitingLocked(t.waitingEntry()))
		}
	}

	k.due = never
	d.fireByLocked(k.scanDue)
	if k.tasks.len() > 0 {
		d.fireByLocked(time.Duration(k.tasks.top().key))
	}
	if len(expired) == 0 {
		p.unlock()
		return
	}
	p.ended.expired += uint64(len(expired))
	d.sortByAcceptanceLocked(expired)
	d.expireAndUnlock(expired)
}

// expirePlainLocked takes the plain tasks that have waited too long out of the FIFO, and sets when to look
// again.
func (d *deferredTasks) expirePlainLocked(now time.Duration) (expired []entry) {
	p := d.pool
	limit := p.cfg.MaxQueueWait
	if limit == 0 || p.queue.len() == 0 {
		d.timer.scanDue = never
		return nil
	}
	d.timer.scanDue = after(now, limit)
	mayExpire := func(e *entry) bool { return isPlain(e) && e.flags&neverExpires == 0 }
	for slot := range p.queue.matching(&d.timer.oldest, mayExpire) {
		slot.queuedAt = cmp.Or(slot.queuedAt, now) // it may have come while nothing read the clock
		if due := after(slot.queuedAt, limit); due > now {
			d.timer.scanDue = due
			break
		}
		p.tracker.counts.countWaiting(slot, -1)
		expired = append(expired, p.queue.vacate(slot))
	}
	if len(expired) > 0 {
		p.queue.tidy()
		p.ended.dropped += uint64(len(expired))
	}
	return expired
}
