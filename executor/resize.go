package executor

import (
	"errors"
	"runtime"
	"slices"
	"time"
)

// Config returns the pool's effective settings: MaxPoolSize and
// ThreadNameFormat are filled in.
func (p *Pool) Config() Config {
	p.putMu.Lock()
	defer p.putMu.Unlock()
	return p.cfg.Config
}

// Reconfigure changes the settings of a live pool. edit gets them as they were
// declared, so a MaxPoolSize of 0 keeps following the core size. The result is
// applied as one step or, if it is invalid, not at all. edit may use the pool,
// but must not call Reconfigure.
//
// A larger core size starts workers for queued tasks, and blocked submitters
// use any new room at once. Shrinking interrupts and drops nothing: no task
// starts until the pool is within its new maximum, and none is queued until the
// queue is within its new capacity. A new name format applies to new workers,
// a new TaskTimeout to new attempts, and a new MaxQueueWait to waiting tasks too.
func (p *Pool) Reconfigure(edit func(*Config)) error {
	if edit == nil {
		return poolError(p.name, errors.New("the edit is nil: pass a function that changes the Config"))
	}
	p.reconfiguring.Lock()
	defer p.reconfiguring.Unlock()

	declared := p.cfg.declared // only Reconfigure writes it
	edit(&declared)
	s, err := newSettings(p.name, declared)
	if err != nil {
		return err
	}

	p.lock()
	defer p.unlock()
	if s.CorePoolSize < p.cfg.CorePoolSize || s.AllowCoreTimeout && !p.cfg.AllowCoreTimeout {
		// A worker that has only now become surplus gets its full keep-alive.
		now := p.now()
		for _, w := range p.parked.stack {
			w.idleSince = now
		}
	}
	old := p.cfg.Config
	p.setSettingsLocked(s)
	if s.MaxQueueWait != old.MaxQueueWait {
		p.deferred.restartMaxWaitsLocked()
	}
	if (s.Rejection == DiscardOldest) != (old.Rejection == DiscardOldest) {
		for _, t := range p.deferred.allWaitingWithOptionsLocked() {
			p.deferred.indexForEvictionLocked(t)
		}
	}
	p.deferred.saveInsteadOfResumingLocked()
	p.blocked.wakeAll() // what keeps them out may have changed
	p.dismissIdleLocked()
	p.resizeGroupsLocked()
	return nil
}

// setSettingsLocked stores s. A new pool needs no lock.
func (p *Pool) setSettingsLocked(s settings) {
	p.cfg = s
	p.applyGateLocked()
	p.applyAdaptiveLocked()
	p.timed.Store(!s.DisableTiming || s.Adaptive)
	p.stampsQueue.Store(!s.DisableTiming || s.MaxQueueWait > 0)
}

// Prestart starts the core workers that the pool lacks, which otherwise start
// with its first tasks, and returns how many it started.
func (p *Pool) Prestart() (started int) {
	p.lock()
	defer p.unlock()
	for ; p.state == Running && len(p.workers) < p.cfg.CorePoolSize; started++ {
		p.spawnLocked(nil)
	}
	return started
}

// spawnLocked starts a worker, with a first task unless that is nil.
func (p *Pool) spawnLocked(first *entry) {
	w := &worker{
		runner: runner{pool: p, activity: activity{tracker: &p.tracker, name: p.cfg.format.Name(p.spawned), isWorker: true}},
		wake:   make(chan bool, 1),
		index:  len(p.workers),
	}
	p.workers = append(p.workers, w)
	p.largest = max(p.largest, len(p.workers))
	p.spawned++
	p.workInProgress++
	if first != nil {
		w.task = *first
		w.startLocked(p.ifTimedLocked(first.queuedAt))
	}
	go w.work(false)
}

const (
	pacedSize = 512                   // fewer workers take too little memory to pay a yield for
	slowYield = 20 * time.Millisecond // two of the scheduler's time slices
)

// paceGrowth yields, for a submitter that has grown a large pool beyond its
// core. Many busy workers may only lack a processor to finish, and a submitter
// that kept its own would start thousands more than the load needs.
func (p *Pool) paceGrowth() {
	start := p.now()
	if int64(start) < p.unpacedUntil.Load() {
		return
	}
	runtime.Gosched()
	// Behind tasks that compute, a yield is a wait, which Execute must not be.
	if took := p.now() - start; took > slowYield {
		p.unpacedUntil.Store(int64(start + 10*took))
	}
}

// shouldLeaveLocked reports whether a worker with no task should leave rather than park. takeMu is enough.
func (p *Pool) shouldLeaveLocked() bool {
	if len(p.workers) > p.limit {
		return true
	}
	return (p.state != Running || p.idleWorkersExpireLocked() && p.cfg.KeepAlive == 0) && p.queuedLocked() == 0
}

// idleWorkersExpireLocked reports whether idle workers expire. Workers have no core identity: any may go while
// there are too many. takeMu is enough.
func (p *Pool) idleWorkersExpireLocked() bool {
	return len(p.workers) > p.cfg.CorePoolSize || p.cfg.AllowCoreTimeout
}

// tryLeave removes the worker from its pool, if that is still right once
// submitters are locked out.
func (w *worker) tryLeave() bool {
	p := w.pool
	p.lock()
	defer p.unlock()
	if !p.shouldLeaveLocked() {
		return false
	}
	p.removeWorkerLocked(w)
	return true
}

// removeWorkerLocked forgets a worker that has no task.
func (p *Pool) removeWorkerLocked(w *worker) {
	w.alarm.stop()
	p.gate.changed.wakeAll() // a waiting worker may have left its task to this one
	last := len(p.workers) - 1
	p.workers[w.index] = p.workers[last]
	p.workers[w.index].index = w.index
	p.workers[last] = nil
	p.workers = p.workers[:last]
	if last > 0 && last < cap(p.workers)/8 {
		p.workers, p.parked.stack = slices.Clone(p.workers), slices.Clone(p.parked.stack)
	}
}

// dismissIdleLocked ends the parked workers that are over the limit or past their keep-alive.
func (p *Pool) dismissIdleLocked() {
	now := p.now()
	for len(p.parked.stack) > 0 {
		w := p.parked.stack[0]
		needed := p.backlogLocked() >= 0 && !p.gate.on // a gate starts a worker when it needs one
		expired := p.idleWorkersExpireLocked() && now-w.idleSince >= p.cfg.KeepAlive && !needed
		if !expired && len(p.workers) <= p.limit {
			break
		}
		p.parked.stack[0] = nil
		p.parked.stack = p.parked.stack[1:]
		p.removeWorkerLocked(w)
		w.wake <- false
	}
	p.parked.timerSet = false
	p.setKeepAliveTimerLocked(now)
}

// setKeepAliveTimerLocked sets the timer for the worker that has been parked longest. takeMu is enough.
func (p *Pool) setKeepAliveTimerLocked(now time.Duration) {
	if p.parked.timerSet || len(p.parked.stack) == 0 || !p.idleWorkersExpireLocked() {
		return
	}
	p.parked.timerSet = true
	due := p.cfg.KeepAlive - max(0, now-p.parked.stack[0].idleSince)
	if due <= 0 {
		due = time.Millisecond // it has expired, but a queued task may need it
	}
	if p.parked.timer != nil {
		p.parked.timer.Reset(due)
		return
	}
	p.parked.timer = time.AfterFunc(due, func() {
		p.lock()
		defer p.unlock()
		p.dismissIdleLocked()
	})
}
