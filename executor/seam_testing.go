package executor

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/threadpool/threadpool/internal/seam"
)

// This file is the part of [seam.Pool] that executortest needs.

func (a poolSeam) Waiting() (all []seam.WaitingTask) {
	p := a.p
	p.lock()
	defer p.unlock()
	waiting := slices.Collect(p.inStartOrderLocked())
	for t := range p.deferred.allLocked() {
		waiting = append(waiting, &t.entry)
	}
	slices.SortFunc(waiting, func(a, b *entry) int { return cmp.Compare(p.numberLocked(a), p.numberLocked(b)) })
	for _, e := range waiting {
		switch t := e.options(); {
		case t == nil:
			x := p.terms.at(e.terms)
			all = append(all, seam.WaitingTask{Timeout: x.timeout, Attempts: x.attempts, Backoff: x.backoff, MaxBackoff: x.maxBackoff})
		case t.attempts == 0 && !t.isBatch:
			x := cmp.Or(t.extras, &extras{})
			all = append(all, seam.WaitingTask{
				Key: t.key, Priority: t.priority, Delay: t.delay, MaxWait: x.maxWait, Timeout: x.timeout,
				Attempts: x.retry.Attempts, Backoff: x.retry.Backoff, MaxBackoff: x.retry.MaxBackoff, OnAbandon: x.onAbandon,
			})
		}
	}
	return all
}

var errPausedWithTasks = errors.New("it is paused, and has tasks that cannot start")

func (a poolSeam) AwaitIdle(horizon time.Duration) error {
	p, t, w := a.p, &a.p.tracker, new(watch)
	willEnd := func(a *activity) bool { return !a.longLived }
	p.takeMu.Lock()
	defer p.takeMu.Unlock()
	t.watches = append(t.watches, w) // so that the pool publishes its changes
	defer t.unwatchLocked(w)
	for {
		switch {
		case p.deferred.drops.unfinished > 0 || len(t.runningNamesLocked(willEnd)) > 0:
		case p.queuedLocked() > 0 && p.gate.paused:
			return poolError(p.name, errPausedWithTasks)
		case p.queuedLocked() == 0 && !p.deferred.wakesByLocked(after(p.now(), horizon)):
			return nil
		}
		changed := t.changed.next()
		p.takeMu.Unlock()
		<-changed
		p.takeMu.Lock()
	}
}

// wakesByLocked reports whether a task is in a backoff, a batch is filling, or a delay ends by the given time.
// takeMu is enough.
func (d *deferredTasks) wakesByLocked(at time.Duration) bool {
	for t := range d.timer.tasks.all() {
		if t.asleep && (t.attempts > 0 || t.isBatch || t.eligibleAt <= at) {
			return true
		}
	}
	return false
}

func (a poolSeam) ForgoDelayedTasks() {
	a.p.lock()
	defer a.p.unlock()
	a.p.deferred.forgoesDelays = true
}
