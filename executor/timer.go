package executor

import (
	"cmp"
	"math"
	"time"
)

// never is the end of a pool's clock.
const never = time.Duration(math.MaxInt64)

// after adds without overflow.
func after(now, d time.Duration) time.Duration { return now + min(d, never-now) }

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

// sleep has a deferred task woken at the given time. The caller holds both locks.
func (p *Pool) sleep(t *optionTask, until time.Duration) {
	t.asleep = true
	p.setTaskTimer(t, until)
}

// startMaxWait has t dropped if it waits too long from now on. The caller holds both locks.
func (p *Pool) startMaxWait(t *optionTask) {
	limit := p.cfg.MaxQueueWait
	if t.extras != nil {
		limit = cmp.Or(t.extras.maxWait, limit)
	}
	if limit > 0 && t.attempts == 0 {
		p.setTaskTimer(t, after(t.eligibleAt, limit))
	} else {
		p.timer.tasks.remove(t)
	}
}

func (p *Pool) setTaskTimer(t *optionTask, at time.Duration) {
	p.timer.tasks.remove(t)
	p.timer.tasks.add(heapSlot{int64(at), p.number(t.waitingEntry()), t})
	p.fireBy(at)
}

// wake ends t's delay or backoff. The caller holds both locks.
func (p *Pool) wake(t *optionTask, now time.Duration) {
	t.asleep = false
	p.deferred.stopFilling(t)
	p.startMaxWait(t)
	p.readyIfAble(t, now)
}

// watchOldest makes sure that the FIFO will be looked at, for a plain task that has
// just entered it. The caller holds both locks.
func (p *Pool) watchOldest(e *entry) {
	if limit := p.cfg.MaxQueueWait; limit > 0 && p.timer.scanDue == never {
		p.timer.scanDue = after(e.queuedAt, limit)
		p.fireBy(p.timer.scanDue)
	}
}

// restartMaxWaits applies a new MaxQueueWait to the tasks that are waiting. The caller
// holds both locks.
func (p *Pool) restartMaxWaits() {
	for _, t := range p.allWaitingWithOptions() {
		if !t.asleep {
			p.startMaxWait(t)
		}
	}
	p.timer.scanDue = 0
	p.fireBy(0)
}

// fireBy makes the timer fire no later than at. It is not stopped when a task leaves,
// so tasks that start in time rarely touch it.
func (p *Pool) fireBy(at time.Duration) {
	k := &p.timer
	if at >= k.due {
		return
	}
	k.due = at
	if k.timer == nil {
		k.timer = time.AfterFunc(at-p.now(), p.onTimer)
	} else {
		k.timer.Reset(at - p.now())
	}
}

func (p *Pool) onTimer() {
	p.lock()
	k, now := &p.timer, p.now()
	k.due = 0 // so that nothing sets the timer meanwhile
	var expired []entry
	if k.scanDue <= now {
		expired = p.expirePlain(now)
	}
	for k.tasks.len() > 0 && k.tasks.top().key <= int64(now) {
		if t := k.tasks.top().task; t.asleep {
			p.wake(t, now)
		} else {
			expired = append(expired, p.dropWaiting(t.waitingEntry()))
		}
	}

	k.due = never
	p.fireBy(k.scanDue)
	if k.tasks.len() > 0 {
		p.fireBy(time.Duration(k.tasks.top().key))
	}
	if len(expired) == 0 {
		p.unlock()
		return
	}
	p.ended.expired += uint64(len(expired))
	p.sortByAcceptance(expired)
	p.dropAndUnlock(ErrExpired, expired...)
}

// expirePlain takes the plain tasks that have waited too long out of the FIFO, and
// sets when to look again. The caller holds both locks.
func (p *Pool) expirePlain(now time.Duration) (expired []entry) {
	limit := p.cfg.MaxQueueWait
	if limit == 0 || p.queue.len() == 0 {
		p.timer.scanDue = never
		return nil
	}
	p.timer.scanDue = after(now, limit)
	mayExpire := func(e *entry) bool { return isPlain(e) && e.flags&neverExpires == 0 }
	for slot := range p.queue.matching(&p.timer.oldest, mayExpire) {
		slot.queuedAt = cmp.Or(slot.queuedAt, now) // it may have come while nothing read the clock
		if due := after(slot.queuedAt, limit); due > now {
			p.timer.scanDue = due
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
