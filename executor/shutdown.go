package executor

import (
	"context"
	"fmt"
	"slices"

	"github.com/threadpool/threadpool/internal/goid"
)

// State is where a pool is in its life. It only advances.
type State int

// The states are those of Java's ThreadPoolExecutor.
const (
	Running    State = iota // accepts tasks
	Shutdown                // refuses outside work, and finishes the queue
	Stop                    // has dropped the queue and cancelled the running tasks
	Tidying                 // has no task left; the Terminated hooks are running
	Terminated              // has ended
)

// String returns the state's name in upper case.
func (s State) String() string {
	if s < Running || s > Terminated {
		return fmt.Sprintf("State(%d)", int(s))
	}
	return [...]string{"RUNNING", "SHUTDOWN", "STOP", "TIDYING", "TERMINATED"}[s]
}

// Close drains the pool and waits until it has terminated. It ends [UntilDrain]
// contexts and refuses outside work with [ErrShutdown]. Until the pool is idle
// it still accepts follow-up work: what its running tasks submit, or those of
// another pool in its registry.
//
// If ctx ends while tasks are left, Close calls [Pool.ShutdownNow], which runs
// the Dropped hooks and each OnAbandon however long they take, and returns a
// [*DrainError]. A running task that has an OnAbandon gets 100 ms to return. Every
// caller waits, and every caller that is waiting at a hard stop gets the
// error. Called from one of the pool's own tasks, Close only returns an error.
func (p *Pool) Close(ctx context.Context) error {
	self := members{&p.tracker}
	if err := p.tracker.drain.refuseOwnTask(ctx, self); err != nil {
		return err
	}
	return self.close(ctx, context.Background(), false)
}

// Shutdown refuses all new tasks, even follow-up work, and lets the accepted
// ones finish, with their full delays and backoffs. It does not wait for the
// tasks: see [Pool.Close].
func (p *Pool) Shutdown() {
	p.lock()
	p.advanceLocked(Shutdown)
	p.deferred.fitAllToStopLocked()
	p.unlock()
	p.tracker.endLoops()
	p.tryTerminate()
}

// ShutdownNow refuses all new tasks, drops the waiting ones and cancels the
// running ones, both with [ErrStopped]. It returns how many it dropped, once
// their OnAbandon has run, and does not wait for the running ones to return. A task that
// was behind one of those on its key is saved when that has ended, or after five seconds.
func (p *Pool) ShutdownNow() (dropped int) {
	d := p.stopNow()
	d.announce()
	p.deferred.awaitSavesOfShutdownNow()
	return len(d.tasks)
}

// stopNow is the part of a hard stop that runs no user code. The caller must announce
// the result.
func (p *Pool) stopNow() announcement {
	p.lock()
	first := p.state < Stop
	p.advanceLocked(Stop)
	var tasks []entry
	for _, t := range slices.Collect(p.deferred.allLocked()) {
		tasks = append(tasks, p.deferred.dropWaitingLocked(&t.entry))
	}
	for e := (entry{}); p.dequeueLocked(&e); tasks = append(tasks, e) {
		p.ended.dropped++
		if t := e.options(); t != nil {
			p.deferred.releaseLocked(t, 0)
		}
	}
	p.deferred.sortByAcceptanceLocked(tasks)
	if first {
		p.tracker.recordHardStopLocked()
	}
	d := p.deferred.beginDropLocked(ErrStopped, tasks)
	p.unlock()

	p.tracker.cancelTasks()
	p.tracker.endLoops()
	return d
}

// AwaitTermination waits until the pool has terminated. It stops nothing: if
// ctx ends first, it returns ctx's error and the tasks carry on. Called from
// one of the pool's own tasks, it returns an error.
func (p *Pool) AwaitTermination(ctx context.Context) error {
	if err := p.tracker.drain.refuseOwnTask(ctx, members{&p.tracker}); err != nil {
		return err
	}
	return awaitSignal(ctx, p.terminated)
}

// advanceLocked moves to Shutdown or Stop, and wakes all who must notice.
func (p *Pool) advanceLocked(to State) {
	p.state = max(p.state, to)
	p.applyGateLocked()
	p.parked.wakeAll()
	p.blocked.wakeAll()
}

// endWork ends something that was counted in workInProgress.
func (p *Pool) endWork() {
	p.takeMu.Lock()
	p.workInProgress--
	last := p.workInProgress == 0 && p.state != Running
	p.takeMu.Unlock()
	if last {
		p.tryTerminate()
	}
}

// tryTerminate runs the Terminated hooks and ends the pool, if it is shut down
// and nothing is left.
func (p *Pool) tryTerminate() {
	p.lock()
	ours := p.workInProgress == 0 && p.deferred.count+p.queuedLocked() == 0 && (p.state == Shutdown || p.state == Stop)
	if ours {
		p.state = Tidying
		p.deferred.timer.stop()
		p.gate.stop()
		p.adaptive.stop()
	}
	p.unlock()
	if !ours {
		return
	}

	defer func() {
		p.lock()
		p.state = Terminated
		p.unlock()
		close(p.terminated)
	}()
	p.tracker.failures.flush()
	for _, h := range p.opts.hooks {
		if h.Terminated != nil {
			p.terminatingGoroutine.Store(goid.Current())
			p.callHook("Terminated", "", h.Terminated)
		}
	}
}

// isStoppingLocked reports whether any kind of stop has begun. takeMu is enough.
func (p *Pool) isStoppingLocked() bool { return p.state != Running || p.tracker.stopping.Load() }
