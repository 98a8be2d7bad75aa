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
	p.put.Lock()
	defer p.put.Unlock()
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
// queue is within its new capacity. A new name format applies to new workers.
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
		for _, w := range p.idle {
			w.idleSince = now
		}
	}
	p.cfg, p.credit = s, 0
	p.timed.Store(!s.DisableTiming)
	for len(p.workers) < s.CorePoolSize && p.backlog() > 0 {
		p.spawn(nil)
	}
	p.trim()
	p.nudge()
	return nil
}

// Prestart starts the core workers that the pool lacks, which otherwise start
// with its first tasks, and returns how many it started.
func (p *Pool) Prestart() (started int) {
	p.lock()
	defer p.unlock()
	for ; p.state == Running && len(p.workers) < p.cfg.CorePoolSize; started++ {
		p.spawn(nil)
	}
	p.nudge()
	return started
}

// spawn starts a worker, with a first task unless that is nil. It needs both locks.
func (p *Pool) spawn(first *entry) {
	w := &worker{
		runner: runner{pool: p, name: p.cfg.format.Name(p.spawned), worker: true},
		wake:   make(chan bool, 1),
		index:  len(p.workers),
	}
	w.shared.runner = &w.runner
	p.workers = append(p.workers, w)
	p.largest = max(p.largest, len(p.workers))
	p.spawned++
	p.live++
	if first != nil {
		w.task = *first
		p.assign(w, first.at)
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

// unwanted reports whether a worker with no task should leave rather than
// park. It needs take.
func (p *Pool) unwanted() bool {
	if len(p.workers) > p.cfg.MaxPoolSize {
		return true
	}
	return (p.state != Running || p.surplus() && p.cfg.KeepAlive == 0) && p.queue.len() == 0
}

// surplus reports whether idle workers expire. Workers have no core identity:
// any may go while there are too many. It needs take.
func (p *Pool) surplus() bool {
	return len(p.workers) > p.cfg.CorePoolSize || p.cfg.AllowCoreTimeout
}

// retire removes w if that is still right once submitters are locked out.
func (p *Pool) retire(w *worker) bool {
	p.lock()
	defer p.unlock()
	if !p.unwanted() {
		return false
	}
	p.remove(w)
	p.wakeOne()
	return true
}

// remove needs both locks.
func (p *Pool) remove(w *worker) {
	last := len(p.workers) - 1
	p.workers[w.index] = p.workers[last]
	p.workers[w.index].index = w.index
	p.workers[last] = nil
	p.workers = p.workers[:last]
	if last > 0 && last < cap(p.workers)/8 {
		p.workers, p.idle = slices.Clone(p.workers), slices.Clone(p.idle)
	}
	p.credit = 0
	p.notify()
}

// trim dismisses the parked workers that are over the maximum or past their
// keep-alive. It needs both locks.
func (p *Pool) trim() {
	now := p.now()
	for len(p.idle) > 0 {
		w := p.idle[0]
		expired := p.surplus() && now-w.idleSince >= p.cfg.KeepAlive && p.backlog() < 0
		if !expired && len(p.workers) <= p.cfg.MaxPoolSize {
			break
		}
		p.idle[0] = nil
		p.idle = p.idle[1:]
		p.remove(w)
		w.wake <- false
	}
	p.wakeOne()
	p.reaping = false
	p.armReaper(now)
}

// armReaper sets the pool's one timer for the worker that has been idle
// longest. A timer for each worker would make every park dearer. It needs take.
func (p *Pool) armReaper(now time.Duration) {
	if p.reaping || len(p.idle) == 0 || !p.surplus() {
		return
	}
	p.reaping = true
	due := p.cfg.KeepAlive - max(0, now-p.idle[0].idleSince)
	if due <= 0 {
		due = time.Millisecond // it has expired, but a queued task may need it
	}
	if p.reaper != nil {
		p.reaper.Reset(due)
		return
	}
	p.reaper = time.AfterFunc(due, func() {
		p.lock()
		defer p.unlock()
		p.trim()
	})
}
