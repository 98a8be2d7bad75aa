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

func (p *Pool) submit(ctx context.Context, e *entry, usePolicy bool) error {
	e.values = valuesOf(ctx)
	e.owner = p.family.owner.Load()
	e.at = p.stamp()

	p.put.Lock()
	if p.credit == 0 {
		p.put.Unlock()
		return p.submitSlowly(ctx, e, usePolicy)
	}
	p.credit--
	p.accepted++
	p.queue.push(e)
	p.put.Unlock()

	// A worker sets needWake and then checks the queue, so one of us sees the other.
	if p.needWake.Load() {
		p.take.Lock()
		p.wakeOne()
		p.take.Unlock()
	}
	return nil
}

func (p *Pool) submitSlowly(ctx context.Context, e *entry, usePolicy bool) error {
	if !p.enter(ctx, e) {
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
		p.runHere(e, false)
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

// enter takes both locks and reports whether the pool is open to this
// submitter. During a drain it also passes on to e the mark of the task that
// submits it.
func (p *Pool) enter(ctx context.Context, e *entry) (open bool) {
	var origin *runner
	if !p.stopping.Load() {
		p.lock()
		if !p.stopping.Load() {
			return p.state == Running
		}
		p.unlock()
	}
	origin = p.family.origin(ctx)
	p.lock()
	// Read under our locks, which a flush holds while it marks the origin.
	e.mark = unmarked
	if origin != nil && origin.awaited.Load() {
		e.mark = awaited
	}
	return p.state == Running && (!p.closing || origin != nil)
}

// admit accepts e if the pool has room, and renews the credit. It needs both locks.
func (p *Pool) admit(e *entry) bool {
	size, room := len(p.workers), p.queueRoom()
	switch {
	case size >= max(p.cfg.CorePoolSize, 1) && room > 0:
		p.enqueue(e)
		if !p.stopping.Load() {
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
// credit safe. It needs both locks.
func (p *Pool) queueRoom() int {
	if p.cfg.QueueCapacity == Unbounded {
		return math.MaxInt32
	}
	room := min(p.cfg.QueueCapacity, math.MaxInt/2) - p.backlog()
	if p.nudged != nil {
		room--
	}
	return room
}

// enqueue needs both locks.
func (p *Pool) enqueue(e *entry) {
	p.accepted++
	p.flush.queued(e.mark, +1)
	p.queue.push(e)
	p.wakeOne()
}

// replaceOldest evicts the oldest task that has no worker coming for it, and
// queues e. It is called with both locks and releases them.
func (p *Pool) replaceOldest(e *entry) {
	p.enqueue(e)
	var oldest *entry
	skip := p.free()
	for oldest = range p.queue.all() {
		if skip--; skip < 0 {
			break
		}
	}
	p.dropped++
	p.dropAndUnlock(ErrDiscarded, p.unqueue(oldest))
}

// unqueue takes a task out of turn. It needs both locks.
func (p *Pool) unqueue(slot *entry) entry {
	e := p.queue.remove(slot)
	p.flush.queued(e.mark, -1)
	p.nudge()
	return e
}

// dropAndUnlock releases both locks, then tells the hooks and futures of tasks
// that will never run. The pool does not terminate before they know.
func (p *Pool) dropAndUnlock(reason error, tasks ...entry) {
	p.live++
	p.notify()
	p.unlock()
	defer p.release()
	p.tellDropped(reason, tasks)
}
