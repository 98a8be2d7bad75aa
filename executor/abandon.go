package executor

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/internal/access"
)

// abandons counts the OnAbandon calls that a stop should wait for. takeMu guards it.
type abandons struct {
	running int       // tasks on a runner that have an OnAbandon
	calling int       // those of them that are in it, and drops that have some to call
	changed broadcast // when either falls

	stopped int // tasks that a stop has dropped, and whose OnAbandon has yet to return
}

func (a *abandons) attemptEnded(called bool) {
	a.running--
	if called {
		a.calling--
	}
	a.changed.wakeAll()
}

// addDropActivity makes the drain wait for the OnAbandon calls of dropped tasks, until
// removeDropActivity. The caller of each holds takeMu.
func (p *Pool) addDropActivity(m mark) *activity {
	a := &activity{isDrop: true}
	p.tracker.add(a, "OnAbandon", drainTag{mark: m})
	p.abandons.calling++
	return a
}

func (p *Pool) removeDropActivity(a *activity) {
	p.abandons.calling--
	p.abandons.changed.wakeAll()
	p.tracker.remove(a)
}

// awaitAbandons waits until done holds, or ctx ends.
func (p *Pool) awaitAbandons(ctx context.Context, done func(*abandons) bool) {
	for a := &p.abandons; ctx.Err() == nil; {
		p.takeMu.Lock()
		if done(a) {
			p.takeMu.Unlock()
			return
		}
		changed := a.changed.next()
		p.takeMu.Unlock()
		_ = awaitSignal(ctx, changed)
	}
}

// wantsAbandon reports whether OnAbandon is to be called for a task that is given up.
func (e *entry) wantsAbandon() bool {
	t := e.options()
	return t.canAbandon() && !t.cancelled.Load()
}

// beginAbandoning returns the activity that keeps the drain waiting for the OnAbandon
// calls of a drop, or nil if it has none. The caller holds both locks.
func (p *Pool) beginAbandoning(reason error, tasks []entry) *activity {
	calls, m := 0, unmarked
	for _, e := range tasks {
		if e.options().canAbandon() {
			calls++
			if e.mark == awaited {
				m = awaited
			}
		}
	}
	switch {
	case calls == 0:
		return nil
	case reason == ErrExpired:
		p.deferred.expiring += calls
		p.credit = 0
	case reason == ErrStopped:
		p.abandons.stopped += calls
	}
	return p.addDropActivity(m)
}

// abandon calls the OnAbandon of each dropped task, and logs those that expired.
func (d *drop) abandon() {
	if d.abandoning == nil && d.reason != ErrExpired {
		return
	}
	if a, p := d.abandoning, d.pool; a != nil {
		goroutines := &p.tracker.drain.goroutines
		goroutines.bind(a)
		defer func() {
			goroutines.unbind(a)
			p.takeMu.Lock()
			defer p.takeMu.Unlock()
			p.removeDropActivity(a)
		}()
	}
	d.abandonEach(d.tasks)
}

func (d *drop) abandonEach(tasks []entry) {
	defer func() {
		if len(tasks) > 0 { // an OnAbandon called runtime.Goexit
			d.abandonEach(tasks)
		}
	}()
	for len(tasks) > 0 {
		e := &tasks[0]
		tasks = tasks[1:]
		d.abandonOne(e)
	}
}

func (d *drop) abandonOne(e *entry) {
	p, dealtWith := d.pool, false
	if e.options().canAbandon() {
		defer func() { d.countAbandoned(e, dealtWith) }()
	}
	if e.wantsAbandon() {
		dealtWith = p.callOnAbandon(d.abandoning, e, d.reasonFor(e))
	}
	if d.reason == ErrExpired && !dealtWith && !e.hasWork() {
		p.log(access.Failure{Message: "task expired", Err: ErrExpired})
	}
}

// countAbandoned records that the OnAbandon of a dropped task is over.
func (d *drop) countAbandoned(e *entry, dealtWith bool) {
	p := d.pool
	p.takeMu.Lock()
	defer p.takeMu.Unlock()
	switch d.reason {
	case ErrExpired:
		p.deferred.expiring--
		p.blocked.wakeFirst()
	case ErrStopped:
		p.abandons.stopped--
		if dealtWith && e.flags&notReported == 0 {
			p.tracker.lost.dropped--
		}
	}
	evicted := d.reason == ErrDiscarded && e.options().state != unaccepted
	if !dealtWith && (evicted || d.reason == ErrExpired) {
		p.ended.shed++
	}
}

// callOnAbandon reports whether the task's OnAbandon dealt with it. a is the activity
// of the calling goroutine.
func (p *Pool) callOnAbandon(a *activity, e *entry, reason error) (dealtWith bool) {
	task := new(a.contextWith(e.values, e.options()))
	p.callHook("OnAbandon", a.name, func() {
		err := e.options().extras.onAbandon(&derivedContext{context.WithoutCancel(task), task}, reason)
		if dealtWith = err == nil; !dealtWith {
			p.log(access.Failure{Message: "OnAbandon failed", Worker: a.name, Err: &bothErrors{err, reason}})
		}
	})
	return dealtWith
}

// announceHardStop is announce for the tasks that Close has dropped at its deadline.
// It also waits for the OnAbandon of the running tasks that Close has cancelled, so that
// they are saved before Close's caller closes the place where they are saved. A running
// task is ahead of the dropped ones on its key, so it gets a moment to be saved first.
func (d *drop) announceHardStop(grace context.Context) {
	const timeToNotice = 100 * time.Millisecond // a task that takes longer may never return
	p, own := d.pool, 0
	if d.abandoning != nil {
		own = 1
	}
	defer func() {
		d.abandon()
		if _, bounded := grace.Deadline(); bounded {
			p.awaitAbandons(grace, func(a *abandons) bool { return a.running+a.calling == 0 })
		}
	}()
	d.runHooks()
	briefly, cancel := context.WithTimeout(grace, timeToNotice)
	defer cancel()
	p.awaitAbandons(briefly, func(a *abandons) bool { return a.running == 0 })
	p.awaitAbandons(grace, func(a *abandons) bool { return a.calling <= own })
}
