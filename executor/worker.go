package executor

import (
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/threadpool/threadpool/naming"
)

// A worker is a runner with a goroutine of its own.
type worker struct {
	runner
	wake chan bool // to a parked worker: true to look at the queue, false to exit

	// Guarded by takeMu.
	index     int // in Pool.workers
	contexts  bareContexts
	idleSince time.Duration
	watch     taskWatch
}

// parkedWorkers are the free workers that sleep. takeMu guards them.
type parkedWorkers struct {
	stack  []*worker // the longest parked first
	waking *worker   // woken, and has yet to look at the queue

	// One timer dismisses all those past their keep-alive. A timer for each
	// worker would make every park dearer.
	timer    *time.Timer
	timerSet bool
}

// wakeAll has every parked worker notice that the pool is shut down.
func (k *parkedWorkers) wakeAll() {
	for _, w := range k.stack {
		w.wake <- true
	}
	k.stack = nil
	if k.timer != nil {
		k.timer.Stop()
	}
}

// work is the worker's goroutine. If afterGoexit is set, it takes over from one
// whose task called runtime.Goexit.
func (w *worker) work(afterGoexit bool) {
	p := w.pool
	if afterGoexit {
		pprof.SetGoroutineLabels(w.scope)
	} else {
		w.scope = naming.Label(p.tracker.hardStop, p.name, w.name)
	}
	goroutines := &p.tracker.drain.goroutines
	goroutines.bind(&w.activity)
	defer func() {
		goroutines.unbind(&w.activity)
		if w.running {
			go w.work(true)
			return
		}
		p.endWork()
	}()

	hasTask := w.running && !afterGoexit || w.next()
	for hasTask {
		w.runTasks()
		pprof.SetGoroutineLabels(w.scope)
		hasTask = w.running && w.next() // it is still running if a task panicked
	}
}

// runTasks runs the current task and those that follow, until the worker has
// left the pool or one of them panics. A defer for each would cost more.
func (w *worker) runTasks() {
	defer w.recoverTask()
	for more := true; more; more = w.next() {
		if w.bare != nil {
			w.call(w.bare)
		} else {
			ctx := w.newContext()
			ctx.labelGoroutine()
			w.call(ctx)
		}
		pprof.SetGoroutineLabels(w.scope) // pprof.Do in the task may have erased them
	}
}

// next ends the current task, if any, and waits for another. It returns false
// once the worker has left the pool.
func (w *worker) next() bool {
	if !w.running {
		return w.awaitTask()
	}
	p, ticket, err := w.pool, w.ticketToFinish(), w.err
	now := p.stamp() // one task's end is the next one's start

	t := w.options
	bothLocks := t != nil && (err != nil || t.line != nil) // its retry, or the next task of its key, may join the queue
	if bothLocks {
		p.putMu.Lock()
	}
	p.takeMu.Lock()
	p.ended.record(&w.runner, now)
	if t != nil || p.tracker.stopping.Load() {
		w.endAttemptLocked(now)
	}
	if p.adaptive != nil {
		p.adaptive.sampleTaskLocked(w, now)
	}
	if w.endLocked(); w.reusesTask && err == nil {
		ticket = nil
		p.spareTasks.putLocked(t)
	}
	if p.busy--; p.blocked.mayWake() {
		p.wakeBlockedLocked()
	}
	found := w.claimLocked(now)
	if bothLocks {
		p.unlock()
	} else {
		p.tracker.publishLocked()
		p.takeMu.Unlock()
	}

	w.err = nil
	if ticket != nil {
		ticket.finish(err) // after the slot is free, so that whoever waits for it can use that
	}
	if found {
		return true
	}
	// More work is often a moment away, and parking costs the submitter a
	// wake-up. Spinning instead would slow a caller that waits for the result.
	runtime.Gosched()
	return w.awaitTask()
}

// claimLocked starts the next queued task, if there is one and the pool is within its limit. takeMu is enough.
func (w *worker) claimLocked(now time.Duration) bool {
	p := w.pool
	var found bool
	switch {
	case len(p.workers) > p.limit:
	case p.gate.on:
		found = p.claimThroughGateLocked(&w.task, now)
	default:
		found = p.dequeueLocked(&w.task)
	}
	if found {
		w.startLocked(now)
	} else {
		w.task = entry{}
	}
	return found
}

// startLocked makes w.task the worker's running task. takeMu is enough.
func (w *worker) startLocked(now time.Duration) {
	w.pool.busy++
	if w.pool.adaptive != nil {
		now = w.pool.adaptive.watchTaskLocked(w, now)
	}
	w.reusesTask = w.task.options().isReusable()
	if w.task.values == nil && (w.task.ticket == nil || w.reusesTask) && w.pool.opts.tracer == nil {
		w.bare = w.contexts.next(&w.activity)
	}
	w.beginLocked(&w.task)
	// applyOptionsLocked checks this too, but is too large to inline. A plain task skips the call.
	if w.task.ticket != nil || w.task.owner != 0 || w.task.terms != 0 || w.pool.cfg.TaskTimeout > 0 {
		w.applyOptionsLocked()
	}
	w.startClockLocked(now)
}

// awaitTask parks until it has claimed a task, or returns false once the worker
// has left the pool.
func (w *worker) awaitTask() bool {
	p := w.pool
	for {
		now := p.now()
		p.takeMu.Lock()
		if p.parked.waking == w {
			p.parked.waking = nil
		}
		if w.claimLocked(p.ifTimedLocked(now)) {
			p.wakeWorkerLocked()
			p.tracker.publishLocked()
			p.takeMu.Unlock()
			return true
		}
		if p.shouldLeaveLocked() {
			p.takeMu.Unlock()
			if w.tryLeave() {
				return false
			}
			continue
		}

		w.idleSince = now
		p.parked.stack = append(p.parked.stack, w)
		p.setKeepAliveTimerLocked(now)
		p.wakeWorkerLocked() // may wake w itself, if a task came before needWake was set
		p.takeMu.Unlock()
		if !<-w.wake {
			return false
		}
	}
}

// wakeWorkerLocked wakes the worker that parked last, if a task is queued and no other is waking; that worker
// calls it in turn. It also keeps needWake current, so whatever changes the parked workers calls it. takeMu is
// enough.
func (p *Pool) wakeWorkerLocked() {
	k := &p.parked
	canWake := k.waking == nil && len(k.stack) > 0 && !p.gate.paused && !p.gate.timerSet
	if p.needWake.Load() != canWake {
		p.needWake.Store(canWake)
	}
	// A submitter pushes and then checks needWake, so one of us sees the other.
	if !canWake || p.queuedLocked() == 0 {
		return
	}
	p.needWake.Store(false)
	if p.gate.on && !p.gateIsOpenLocked(0) {
		return
	}
	last := len(k.stack) - 1
	k.waking, k.stack[last] = k.stack[last], nil
	k.stack = k.stack[:last]
	k.waking.wake <- true
}
