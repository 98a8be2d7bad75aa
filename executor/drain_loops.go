// Loops
//
// A start hook may submit a task that runs until the same hook stops it. A flush that waited for
// that loop would never end. But the hook may just as well be resuming saved work, which a flush must
// wait for, and nothing but time tells the two apart. So a plain task that a start hook submits has
// that hook as its owner, and is taken for a loop once
//
//   - it has run for U (see drain_confirm.go), and for as long as it had queued, and
//   - no other task with an owner is queued, since loops would each have a worker; or it has run for
//     longer than the whole drain may take.
//
// What such a task submits while the hook still runs has the same owner, since it may be starting the
// hook's loops. But it may be a loop's first orders, so in the queue it says nothing about the hook's own tasks.
//
// Flushes then leave it out until its hook has stopped. A task with options is never a loop.

package executor

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/internal/goid"
	"github.com/threadpool/threadpool/internal/seam"
)

// A runningHook is the lifecycle hook that fx is running now.
type runningHook struct {
	seam.Hook
	goroutine uint64
}

// enterHook implements [seam.Registry.EnterHook].
func (d *drain) enterHook(hook seam.Hook) (leave func()) {
	h := &runningHook{hook, goid.Current()}
	switch {
	case !hook.Stopping:
		d.starters.Store(h.goroutine, hook.ID)
	case hook.ID != seam.IntakeHook:
		d.stop.Load().beginHook(hook.ID)
	}
	d.hook.Store(h)
	return func() { d.hook.CompareAndSwap(h, nil) } // a start hook that was given up on may end late
}

// isCaller reports whether the calling goroutine is part of the hook. Others, such
// as a server's, may submit while it runs.
func (h *runningHook) isCaller() bool {
	if goid.Current() == h.goroutine {
		return true
	}
	return h.WithChildren && goid.Creator().Goroutine == h.goroutine
}

// setOwner is for a task that is submitted while a hook runs.
func (d *drain) setOwner(e *entry) {
	h := d.hook.Load()
	if h == nil || h.Stopping {
		return
	}
	worker := d.goroutines.current().worker()
	owned := h.isCaller()
	if !owned && worker != nil && h.WithChildren { // the hook may have submitted a task that starts its loops
		worker.tracker.mu.Lock()
		owned = worker.owner == h.ID
		worker.tracker.mu.Unlock()
	}
	if owned {
		if e.owner = h.ID; worker != nil {
			e.flags |= ownedThroughATask
		}
	}
}

// hookTasks is what a pool keeps to find its loops.
type hookTasks struct {
	firstDirect, firstOwned bookmark    // in the queue
	timer                   *time.Timer // for when the next may prove to be one; nil until that is first needed

	// The loops that have ended during the stop. They are left out of the mean run time.
	endedLoops int
	loopTime   time.Duration
}

// findLoopsLocked decides which running tasks the flush leaves out.
func (p poolMember) findLoopsLocked() {
	app, k := p.tracker.drain.stop.Load(), &p.tracker.hookTasks
	next, now := never, p.now()
	directIsQueued := p.queue.has(&k.firstDirect, func(e *entry) bool { return e.owner != 0 && e.flags&ownedThroughATask == 0 })
	anyIsQueued := p.queue.has(&k.firstOwned, func(e *entry) bool { return e.owner != 0 })
	if anyIsQueued {
		next = app.unit // look again, in case it is dropped
	}
	for a := range p.runningLocked() {
		if a.owner == 0 {
			continue
		}
		skipped, shortest := app.isUnstopped(a.owner), app.unit
		if directIsQueued || anyIsQueued && a.ownedThroughATask {
			shortest = app.length
		}
		if wait := a.ownedSince + max(shortest, a.queuedFor) - now; skipped && !a.isLoop && wait > 0 {
			next = min(next, wait)
			continue
		}
		a.changeLocked(func() { a.isLoop, a.unacknowledged = a.isLoop || skipped, skipped })
	}

	switch {
	case next == never || app.length <= 0:
	case k.timer != nil:
		k.timer.Reset(next)
	default:
		k.timer = time.AfterFunc(next, func() {
			p.lock()
			defer p.unlock()
			p.findLoopsLocked()
		})
	}
}

// heldByLoopsLocked reports whether no queued task can start until a hook has stopped.
func (p poolMember) heldByLoopsLocked() bool {
	most := p.eagerSizeLocked()
	if p.cfg.Adaptive { // the limit will rise to make up for them
		most = p.cfg.MaxPoolSize
	}
	return p.tracker.counts.loopWorkers == len(p.workers) && len(p.workers) >= most
}

// meanRunLocked returns how long the pool's tasks have taken, or 0 if that is not known.
func (p poolMember) meanRunLocked() time.Duration {
	runs, k := &p.ended.runs, &p.tracker.hookTasks
	tasks := float64(runs.Count()) - float64(k.endedLoops)
	if tasks <= 0 {
		return 0
	}
	return time.Duration(max(0, runs.SumSeconds()-k.loopTime.Seconds()) / tasks * float64(time.Second))
}

// endsWithDrainLocked records that the task has called UntilDrain. It no longer needs a hook to
// stop it, so flushes wait for it.
func (a *activity) endsWithDrainLocked() {
	a.changeLocked(func() {
		a.unacknowledged = a.unacknowledged && !a.isLoop
		a.longLived, a.isLoop, a.owner = true, false, 0
	})
	a.tracker.publishLocked()
}

// A loopContext is one that UntilDrain returned.
type loopContext struct {
	cancel context.CancelCauseFunc
}

// endLoops ends the UntilDrain contexts before it returns, so that a stop hook finds them
// ended. context.AfterFunc would do it later, on other goroutines.
func (t *tracker) endLoops() {
	t.setDraining()
	t.mu.Lock()
	loops := t.loops
	t.loops = nil
	t.mu.Unlock()
	for loop := range loops {
		loop.cancel(ErrShutdown)
	}
}
