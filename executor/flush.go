package executor

import (
	"cmp"
	"context"
	"errors"
)

// A mark says what a task is to the latest flush. Each flush marks all tasks
// afresh as it begins, so tasks cost nothing for it until then.
type mark uint8

const (
	unmarked mark = iota // outside work that came later, or a task that is excused
	awaited              // accepted before the flush, or submitted by an awaited task
	held                 // belongs to a lifecycle hook that has yet to stop
)

// flushCounts tallies a pool's marks. It is guarded by take.
type flushCounts struct {
	active         bool
	forsaken       bool // this flush does not wait for the pool
	awaitedQueued  int
	awaitedRunning int
	heldWorkers    int
}

func (c *flushCounts) queued(m mark, delta int) {
	if m == awaited {
		c.awaitedQueued += delta
	}
}

// count adds the running task's mark to the tally, or takes it out. It needs take.
func (r *runner) count(delta int) {
	switch c := &r.pool.flush; {
	case r.task.mark == awaited:
		c.awaitedRunning += delta
		r.awaited.Store(delta > 0)
	case r.task.mark == held && r.worker:
		c.heldWorkers += delta
	}
}

// remark needs take.
func (r *runner) remark(m mark) {
	r.count(-1)
	r.task.mark = m
	r.count(+1)
}

// disown makes the running task belong to no hook, because it ends by itself
// when the drain begins. It needs take.
func (r *runner) disown() {
	r.longLived, r.task.owner = true, 0
	if r.task.mark == held {
		r.remark(awaited)
	}
}

// flushed reports whether a flush has nothing to wait for. A queue whose
// workers are all held cannot move until their hook stops. It needs take.
func (p *Pool) flushed() bool {
	c := &p.flush
	return c.awaitedRunning == 0 && (c.awaitedQueued == 0 || c.heldWorkers == len(p.workers))
}

// released reports whether a flush may end, as far as p goes. It needs take.
func (p *Pool) released() bool { return p.flush.forsaken || p.flushed() }

// markAll begins a flush. It needs both locks.
func (p *Pool) markAll(unstopped uint32) {
	markFor := func(e *entry) mark {
		if e.owner != 0 && e.owner <= unstopped {
			return held
		}
		return awaited
	}
	p.trace()
	p.flush.active, p.flush.forsaken = true, false
	for e := range p.queue.all() {
		p.flush.queued(e.mark, -1)
		e.mark = markFor(e)
		p.flush.queued(e.mark, +1)
	}
	for r := range p.running() {
		if r.excused {
			r.remark(unmarked)
		} else {
			r.remark(markFor(&r.task))
		}
	}
}

// flush implements [access.Registry.Flush].
func (r *Registry) flush(ctx context.Context, unstopped uint32) error {
	pools := r.beginStopping(false)
	lockAll(pools)
	for _, p := range pools {
		p.markAll(unstopped)
	}
	unlockAll(pools)
	for _, p := range pools {
		p.beginDrain()
	}

	var err error
	for known := 0; err == nil && known != len(pools); pools = r.members() {
		known = len(pools) // a task may make a pool, and submit to that
		err = settle(ctx, pools, (*Pool).released, func(*Pool) {})
	}

	failure := &DrainError{cause: cmp.Or(err, errForsaken)}
	lockAll(pools)
	defer unlockAll(pools)
	for _, p := range pools {
		p.flush.active = false
		if p.flushed() || err == nil && !p.flush.forsaken {
			continue
		}
		failure.Pools = append(failure.Pools, Undrained{Pool: p.name, Queued: p.flush.awaitedQueued, Running: p.runningNames(true)})
		if errors.Is(err, context.DeadlineExceeded) {
			for run := range p.running() {
				run.excused = run.excused || run.task.mark == awaited
			}
		}
	}
	if len(failure.Pools) == 0 {
		return nil
	}
	return failure
}

// unflushed implements [access.Pool.Unflushed].
func (p *Pool) unflushed() int {
	p.take.Lock()
	defer p.take.Unlock()
	if p.released() {
		return 0
	}
	return p.flush.awaitedQueued + p.flush.awaitedRunning
}

// forsake lets the current flush end without p.
func (p *Pool) forsake() {
	p.take.Lock()
	defer p.take.Unlock()
	p.flush.forsaken = true
	p.notify()
}
