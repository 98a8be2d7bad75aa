package executor

import (
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/threadpool/threadpool/internal/goid"
	"github.com/threadpool/threadpool/naming"
)

// A worker is a runner with a goroutine of its own.
type worker struct {
	runner
	shared taskContext // for tasks whose submitter had no values, to save an allocation
	wake   chan bool   // to a parked worker: true to look at the queue, false to exit

	// Guarded by take.
	index     int // in Pool.workers
	idleSince time.Duration
}

// work is the worker's goroutine. If ran is set, it takes over from one whose
// task called runtime.Goexit.
func (w *worker) work(ran bool) {
	p := w.pool
	if ran {
		pprof.SetGoroutineLabels(w.scope)
	} else {
		w.scope = naming.Label(p.hardStop, p.name, w.name)
	}
	p.family.bind(&w.runner, goid.Current())
	defer func() {
		p.family.unbind(&w.runner)
		if w.running {
			go w.work(true)
			return
		}
		p.release()
	}()

	for more := w.running && !ran || w.next(); more; more = w.running && w.next() {
		w.runTasks()
		pprof.SetGoroutineLabels(w.scope)
	}
}

// runTasks runs the current task and those that follow, until the worker has
// left the pool or one of them panics. A defer for each would cost more.
func (w *worker) runTasks() {
	defer w.rescue()
	for more := true; more; more = w.next() {
		ctx := &w.shared
		if !w.shares {
			ctx = w.newContext()
		}
		w.call(ctx)
		pprof.SetGoroutineLabels(w.scope) // pprof.Do in the task may have erased them
	}
}

// next ends the current task, if any, and waits for another. It returns false
// once the worker has left the pool.
func (w *worker) next() bool {
	if !w.running {
		return w.await()
	}
	p, job, err := w.pool, w.task.job, w.err
	now := p.stamp() // one task's end is the next one's start

	p.take.Lock()
	p.tally(&w.runner, now)
	w.end()
	p.busy--
	p.nudge()
	found := p.claim(w, now)
	p.take.Unlock()

	w.err = nil
	if job != nil {
		job.work.Finish(err) // after the slot is free, so that its waiter can use it
	}
	if found {
		return true
	}
	// More work is often a moment away, and parking costs the submitter a
	// wake-up. Spinning instead would slow a caller that waits for the result.
	runtime.Gosched()
	return w.await()
}

// claim gives w the oldest queued task, if there is one and the pool is within
// its maximum size. It needs take.
func (p *Pool) claim(w *worker, now time.Duration) bool {
	found := len(p.workers) <= p.cfg.MaxPoolSize && p.queue.pop(&w.task)
	if found {
		p.flush.queued(w.task.mark, -1)
		p.assign(w, now)
	}
	p.notify()
	return found
}

// assign starts w.task. It needs take.
func (p *Pool) assign(w *worker, now time.Duration) {
	p.busy++
	// For a hook's task, and during a drain, it matters exactly which task a
	// context came from.
	w.shares = w.task.values == nil && w.task.job == nil && w.task.owner == 0 && !p.stopping.Load()
	w.begin(now)
}

// await parks until it has claimed a task, or returns false once the worker
// has left the pool.
func (w *worker) await() bool {
	p := w.pool
	for {
		now := p.now()
		p.take.Lock()
		if p.waking == w {
			p.waking = nil
		}
		started := now
		if p.cfg.DisableTiming {
			started = 0
		}
		if p.claim(w, started) {
			p.wakeOne()
			p.take.Unlock()
			return true
		}
		if p.unwanted() {
			p.take.Unlock()
			if p.retire(w) {
				return false
			}
			continue
		}

		w.idleSince = now
		p.idle = append(p.idle, w)
		p.armReaper(now)
		p.wakeOne() // may wake w itself, if a task came before needWake was set
		p.take.Unlock()
		if !<-w.wake {
			return false
		}
	}
}

// wakeOne wakes the worker that parked last, if a task is queued and no other
// is waking; that worker calls it in turn. It also keeps needWake current, so
// whatever changes idle or waking calls it. It needs take.
func (p *Pool) wakeOne() {
	canWake := p.waking == nil && len(p.idle) > 0
	if p.needWake.Load() != canWake {
		p.needWake.Store(canWake)
	}
	// A submitter pushes and then checks needWake, so one of us sees the other.
	if !canWake || p.queue.len() == 0 {
		return
	}
	last := len(p.idle) - 1
	p.waking, p.idle[last] = p.idle[last], nil
	p.idle = p.idle[:last]
	p.needWake.Store(false)
	p.waking.wake <- true
}
