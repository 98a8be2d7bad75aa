package executor

import (
	"context"
	"math"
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
	return p.submit(ctx, &entry{task: task}, true)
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

// submit is the fast path: it queues e if there is credit. Without usePolicy, a
// full pool gives ErrSaturated whatever its policy.
func (p *Pool) submit(ctx context.Context, e *entry, usePolicy bool) error {
	e.values = valuesOf(ctx)
	e.drainTag = p.tracker.drain.newTag()
	e.queuedAt = p.stamp()

	p.putMu.Lock()
	if p.credit == 0 {
		p.putMu.Unlock()
		return p.submitSlowly(ctx, e, usePolicy)
	}
	p.credit--
	p.accepted++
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
	if size := len(p.workers); p.admit(e) {
		grew := len(p.workers) > max(size, p.cfg.CorePoolSize, pacedSize)
		p.unlock()
		if grew {
			p.paceGrowth()
		}
		return nil
	}

	policy := Abort
	if usePolicy {
		policy = p.cfg.Rejection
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
		p.replaceOldest(e)
	default:
		p.rejected++
		err := p.cfg.saturated
		p.unlock()
		if e.task != nil && p.opts.onReject != nil {
			return p.opts.onReject(ctx, e.task)
		}
		return err
	}
	return nil
}

// lockFor takes both locks, and reports whether the pool is open to e's submitter.
func (p *Pool) lockFor(ctx context.Context, e *entry) (open bool) {
	return p.tracker.admits(ctx, &e.drainTag) && p.state == Running
}

// admit accepts e if the pool has room, and renews the credit. The caller holds both locks.
func (p *Pool) admit(e *entry) bool {
	size, room := len(p.workers), p.queueRoom()
	switch {
	case size >= max(p.cfg.CorePoolSize, 1) && room > 0:
		p.accepted++
		p.enqueue(e)
		if !p.tracker.stopping.Load() {
			p.credit = room - 1
		}
	case size < p.cfg.MaxPoolSize:
		p.accepted++
		p.spawn(e)
	default:
		return false
	}
	return true
}

// queueRoom counts the tasks that can be queued with the workers there are.
// Between changes of shape only submissions lower it, which is what makes
// credit safe. The caller holds both locks.
func (p *Pool) queueRoom() int {
	if p.cfg.QueueCapacity == Unbounded {
		return math.MaxInt32
	}
	room := min(p.cfg.QueueCapacity, math.MaxInt/2) - p.backlog()
	if p.blocked.waking != nil {
		room-- // reserved for it
	}
	return room
}

// replaceOldest evicts the oldest task that has no worker coming for it, and
// queues e. The caller holds both locks, which replaceOldest releases.
func (p *Pool) replaceOldest(e *entry) {
	p.accepted++
	p.enqueue(e)
	var oldest *entry
	skip := p.free()
	for oldest = range p.queue.all() {
		if skip--; skip < 0 {
			break
		}
	}
	p.ended.dropped++
	p.ended.evicted++
	p.dropAndUnlock(ErrDiscarded, p.unqueue(oldest))
}
