package executor

import (
	"context"
	"runtime"
)

// Execute submits a task and does not wait for it, unless the pool is full and
// its [Policy] says so. The task gets ctx's values but not its deadline or
// cancellation: ctx bounds only the wait under [Block].
//
// A nil error means that the task will run, or that the Dropped hook will say
// why not.
func (p *Pool) Execute(ctx context.Context, task Task) error {
	if p == nil || ctx == nil || task == nil {
		return badSubmission(ctx, p)
	}
	e := entry{task: task}
	p.prepare(ctx, &e)
	return p.submit(ctx, &e, true)
}

// badSubmission explains which of a submission's arguments is nil.
func badSubmission(ctx context.Context, p *Pool) error {
	switch {
	case p == nil:
		return errNilPool
	case ctx == nil:
		return poolError(p.name, errNilContext)
	default:
		return poolError(p.name, errNilTask)
	}
}

// prepare records in e what comes from its submitter.
func (p *Pool) prepare(ctx context.Context, e *entry) {
	e.values, e.owner, e.queuedAt = valuesOf(ctx), p.tracker.drain.currentOwner(), p.queueStamp()
}

// submit takes a prepared task that has no options. Its fast path queues e if there is
// credit. Without usePolicy, a full pool gives ErrSaturated whatever its policy.
func (p *Pool) submit(ctx context.Context, e *entry, usePolicy bool) error {
	p.putMu.Lock()
	if p.credit == 0 {
		p.putMu.Unlock()
		return p.submitSlowly(ctx, e, usePolicy)
	}
	p.credit--
	p.countAccepted(e)
	p.queue.push(e)
	p.putMu.Unlock()

	// A worker sets needWake and then checks the queue, so one of us sees the other.
	if p.needWake.Load() {
		p.takeMu.Lock()
		p.wakeWorker()
		p.takeMu.Unlock()
	}
	return nil
}

// submitSlowly decides under both locks, and applies the rejection policy.
func (p *Pool) submitSlowly(ctx context.Context, e *entry, usePolicy bool) error {
	if !p.lockFor(ctx, e) {
		p.rejected++
		p.unlock()
		return p.errShut
	}
	size := len(p.workers)
	why := p.admit(e)
	if why == noObstacle {
		grew := len(p.workers) > max(size, p.cfg.CorePoolSize, pacedSize)
		yield := p.blocked.countPass()
		p.unlock()
		if grew {
			p.paceGrowth()
		} else if yield {
			runtime.Gosched()
		}
		return nil
	}

	policy, t := p.cfg.Rejection, e.options()
	if !usePolicy || p.neverFits(e) || policy == CallerRuns && !t.submitterMayRun() {
		policy = Abort
	} else if e.flags&groupItem != 0 {
		policy = Block
	}
	switch policy {
	case Block:
		p.unlock()
		return p.block(ctx, e)
	case CallerRuns:
		p.rejected++
		p.runInline(e, false)
	case Discard:
		p.rejected++
		p.dropAndUnlock(ErrDiscarded, *e)
	case DiscardOldest:
		p.replaceOldest(e, why)
	default:
		p.rejected++
		err := p.refusal(why)
		p.unlock()
		if e.task != nil && p.opts.onReject != nil && t.submitterMayRun() {
			return p.opts.onReject(ctx, e.task)
		}
		return err
	}
	return nil
}

// lockFor takes both locks, and reports whether the pool is open to e's submitter.
func (p *Pool) lockFor(ctx context.Context, e *entry) (open bool) {
	return p.tracker.admits(ctx, &e.mark) && p.state == Running && (e.flags&refusedAtStop == 0 || !p.tracker.stopping.Load())
}
