package executor

import (
	"container/list"
	"context"
	"sync/atomic"
	"time"
)

// A runner is a place where a task runs: a worker, or a guest, which runs one
// task on a goroutine that is not the pool's to give.
type runner struct {
	pool   *Pool
	name   string
	scope  context.Context // the pool's cancellation and, on a worker, its pprof labels
	worker bool

	// Touched only by the goroutine that the runner is bound to.
	outer   *runner         // what that goroutine was already running
	err     error           // the current task's result
	calling context.Context // the task's, until it has returned

	goroutine atomic.Uint64
	awaited   atomic.Bool // task.mark == awaited, for submitters to other pools

	// Guarded by take. The runner's own goroutine may read running, serial,
	// shares, started, wait, and the task's task, job and values without it.
	place     *list.Element // of a guest, in Pool.guests
	task      entry
	running   bool
	serial    uint64 // counts tasks, to tell whether a context is the current one's
	shares    bool   // the task has the worker's shared context
	started   time.Duration
	wait      time.Duration
	longLived bool // the task called UntilDrain
	excused   bool // the task outlasted a flush, so later ones skip it
}

// begin records that r.task has started. It needs take.
func (r *runner) begin(now time.Duration) {
	r.running = true
	r.serial++
	r.started, r.wait = now, 0
	if r.task.at != 0 && now != 0 {
		// now may have been read just before the task was accepted.
		r.started = max(now, r.task.at)
		r.wait = r.started - r.task.at
	}
	if r.task.mark != unmarked {
		r.count(+1)
	}
}

// end records that r.task is over. It needs take.
func (r *runner) end() {
	if r.task.mark != unmarked {
		r.count(-1)
	}
	r.task = entry{}
	r.running, r.longLived, r.excused = false, false, false
}

// tally counts an accepted task that has run. It needs take.
func (p *Pool) tally(r *runner, now time.Duration) {
	p.completed++
	if r.err != nil {
		p.failed++
	}
	if r.started != 0 && now != 0 {
		p.waits.Record(r.wait, now)
		p.runs.Record(max(0, now-r.started), now)
	}
}

// newContext returns a context for the current task alone.
func (r *runner) newContext() *taskContext {
	var c *taskContext
	if r.task.job != nil {
		c = &r.task.job.ctx
	} else {
		c = new(taskContext)
	}
	*c = taskContext{values: r.task.values, runner: r, serial: r.serial, wait: r.wait}
	return c
}

// label names the runner in a DrainError.
func (r *runner) label() string {
	if r.name == "" {
		return "a submitter's goroutine"
	}
	return r.name
}
