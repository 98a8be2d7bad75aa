package executor

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/threadpool/threadpool/internal/mark"
)

// A runner calls a pool's tasks between their hooks. Each worker has one, and so
// has each task that runs inline.
type runner struct {
	activity
	pool *Pool

	// Written under takeMu. The runner's own goroutine may read them without it.
	task    entry
	started time.Duration // 0 if the task is not timed

	alarm      alarm
	reusesTask bool // see optionTask.isReusable
	isDeep     bool // it is counted in blockedSubmitters.deepRuns

	// Only the runner's own goroutine uses these.
	err        error           // the task's result
	calling    context.Context // the task's, until it has returned
	toldToStop bool            // err is how a loop ends during a stop
	limit      timeLimit
	afterwards nextStep
	span       *taskSpan         // may be nil
	derived    []context.Context // what each hook's BeforeExecute returned, or nil
}

// applyOptionsLocked begins an attempt of r.task if it has options, and gives it its time limit.
// Its activity has begun. takeMu is enough.
func (r *runner) applyOptionsLocked() {
	if r.owner != 0 {
		r.ownedSince, r.ownedThroughATask = r.pool.now(), r.task.flags&ownedThroughATask != 0
		r.queuedFor = r.ownedSince - r.task.queuedAt // too long, and so safe, if timing is off
	}
	if t := r.task.options(); t != nil {
		r.options = t
		r.pool.deferred.beginAttemptLocked(t)
	}
	if r.options != nil || r.task.terms != 0 || r.pool.cfg.TaskTimeout > 0 {
		r.chooseTimeLimitLocked()
	}
}

// startClockLocked ends r.task's wait, and begins its run time. takeMu is enough.
func (r *runner) startClockLocked(now time.Duration) {
	r.started, r.wait = now, 0
	if r.task.queuedAt != 0 && now != 0 {
		// now may have been read just before the task was accepted.
		r.started = max(now, r.task.queuedAt)
		r.wait = r.started - r.task.queuedAt
	}
}

// newContext returns a context for the current task alone.
func (r *runner) newContext() *taskContext {
	t := r.task.ticket
	if r.reusesTask {
		t = nil
	}
	var c *taskContext
	var s *taskSpan
	if r.pool.opts.tracer != nil {
		both := new(struct {
			taskContext
			span taskSpan
		})
		c, s = &both.taskContext, &both.span
	}
	if t != nil && t.ctx != nil {
		c = t.ctx
	} else if c == nil {
		c = new(taskContext)
	}
	if *c = r.contextWith(r.task.values, t); s != nil {
		r.startSpan(c, s)
	}
	return c
}

// call runs the current task between its hooks, and leaves the result in r.err.
// The caller has deferred recoverTask.
func (r *runner) call(ctx context.Context) {
	if r.limit.after > 0 {
		ctx = r.startTimeLimit(ctx)
	}
	r.calling = ctx
	hooked := len(r.pool.opts.hooks) > 0
	if hooked {
		ctx = r.beforeHooks(ctx)
		r.calling = ctx
	}
	if r.task.task != nil {
		r.err = r.task.task(ctx)
	} else {
		r.err = r.task.ticket.work.Run(ctx)
	}
	r.calling = nil
	if r.err == nil && r.pool.outcomes.WantsSuccesses() {
		r.pool.outcomes.Succeeded(r.task.key())
	}
	if r.err != nil || hooked || r.limit.after > 0 || r.span != nil || r.options != nil && r.options.isBatch {
		r.endCall(ctx, false)
	}
}

// recoverTask ends a call whose task panicked or called runtime.Goexit.
func (r *runner) recoverTask() {
	if ctx := r.calling; ctx != nil {
		r.calling, r.err = nil, newPanicError(recover())
		r.endCall(ctx, true)
	}
}

// endCall does all that follows a task and may run user code.
func (r *runner) endCall(ctx context.Context, panicked bool) {
	if r.limit.after > 0 {
		r.stopTimeLimit()
	}
	r.toldToStop = r.err != nil && r.tracker.stopping.Load() && saysToStop(r.err)
	isBatch := r.options != nil && r.options.isBatch
	if isBatch {
		defer r.endFlush(ctx, r.err, panicked) // last, even if a hook calls runtime.Goexit
	}
	if r.err != nil && r.task.terms != 0 {
		r.giveOptions()
	}
	if r.err != nil && r.options != nil {
		r.judgeFailure()
	}
	if r.err != nil {
		if r.recordFailure(ctx); r.task.answersACaller() {
			r.err = mark.Spend(r.err)
		}
	}
	switch {
	case r.err == nil || r.afterwards.retry || isBatch:
	case r.task.wantsAbandon():
		defer r.abandonFailed(ctx, panicked) // after the hooks, even if one calls runtime.Goexit
	default:
		r.logFailure(ctx, panicked)
	}
	if r.span != nil {
		defer r.endSpan(panicked)
	}
	r.afterHooks(ctx)
}

// answersACaller reports whether the task's error goes to a future or a group.
func (e *entry) answersACaller() bool {
	if !e.hasWork() {
		return false
	}
	_, isFuture := e.ticket.work.(futureWork)
	return isFuture || e.flags&groupItem != 0
}

// ticketToFinish returns what must be told that the task has completed, or nil.
func (r *runner) ticketToFinish() *ticket {
	if r.afterwards.retry {
		return nil
	}
	return r.task.ticket
}

// endAttemptLocked does what the end of an attempt means for the drain, and for a task with options.
// takeMu is enough, unless the task has options and has failed or is in a line.
func (r *runner) endAttemptLocked(now time.Duration) {
	kind := r.tellDrainLocked(now)
	if kind != noLoss && !r.afterwards.saveLater {
		r.tracker.recordLossLocked(kind, r.task.ticket.failure(r.err))
	}
	if r.options != nil {
		r.pool.deferred.endAttemptLocked(r, kind, now)
	}
}

func (r *runner) beforeHooks(ctx context.Context) context.Context {
	if r.derived == nil {
		r.derived = make([]context.Context, len(r.pool.opts.hooks))
	}
	for i, h := range r.pool.opts.hooks {
		if h.BeforeExecute == nil {
			continue
		}
		r.pool.callHook("BeforeExecute", r.name, func() {
			if r.derived[i] = h.BeforeExecute(ctx); r.derived[i] != nil {
				ctx = r.derived[i]
			}
		})
	}
	return ctx
}

func (r *runner) afterHooks(task context.Context) {
	for i, h := range slices.Backward(r.pool.opts.hooks) {
		ctx := r.derived[i]
		if r.derived[i] = nil; ctx == nil {
			ctx = task
		}
		if h.AfterExecute != nil {
			r.pool.callHook("AfterExecute", r.name, func() { h.AfterExecute(ctx, r.err) })
		}
	}
}

// endedByDrain reports whether the task is a loop that returned its UntilDrain
// context's error, which is how it is meant to end.
func (r *runner) endedByDrain() bool {
	defer func() { _ = recover() }() // r.err's methods are user code
	if r.tracker.draining.Err() == nil || !errors.Is(r.err, context.Canceled) {
		return false
	}
	r.pool.takeMu.Lock()
	defer r.pool.takeMu.Unlock()
	return r.longLived
}

// runInlineAndUnlock runs e on the calling goroutine, in place of a worker.  A task that was not accepted, as
// under CallerRuns, does not count as completed. If the pool has a gate, the caller has found it open.
func (p *Pool) runInlineAndUnlock(e *entry, accepted bool) {
	r := &runner{pool: p, task: *e}
	if p.gate.on {
		p.passGateLocked(0)
	}
	p.tracker.addLocked(&r.activity, "", e)
	r.applyOptionsLocked()
	r.startClockLocked(p.ifTimedLocked(p.stamp()))
	p.workInProgress++
	if accepted {
		p.inline++
	}
	p.unlock()

	goroutines := &p.tracker.drain.goroutines
	goroutines.bind(&r.activity)
	outer := r.outer
	for outer != nil && outer.isCallback {
		outer = outer.outer
	}
	if outer != nil { // it runs inside another task, and goes by that one's name
		p.takeMu.Lock()
		r.name = outer.name
		if outer.tracker == r.tracker {
			r.scope = outer.scope
		}
		if r.isDeep = p.isTooDeep(&r.activity); r.isDeep {
			p.blocked.deepRuns++
		}
		p.takeMu.Unlock()
	}

	defer r.endInline(accepted) // also after runtime.Goexit
	defer r.recoverTask()
	r.call(r.newContext())
}

func (r *runner) endInline(accepted bool) {
	p, ticket := r.pool, r.ticketToFinish()
	p.tracker.drain.goroutines.unbind(&r.activity)
	now := p.stamp()
	p.lock()
	if accepted {
		p.inline--
		p.ended.record(r, now)
	} else {
		p.ended.callerRan++
	}
	if r.isDeep {
		p.blocked.deepRuns--
	}
	r.endAttemptLocked(now)
	r.task = entry{}
	r.alarm.stop()
	p.tracker.removeLocked(&r.activity)
	p.unlock()
	if ticket != nil {
		ticket.finish(r.err)
	}
	p.endWork()
}

// calledByWorker reports whether the calling goroutine is one of the pool's
// workers. It costs microseconds.
func (p *Pool) calledByWorker() bool { return p.tracker.drain.goroutines.current().isWorkerOf(p) }
