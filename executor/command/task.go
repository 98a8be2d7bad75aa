package command

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
)

// A task is a call that runs on another goroutine than its caller's.
type task[T any] struct {
	call
	ticket seam.Ticket // nil unless a pool accepted the task
	left   atomic.Bool // it is no longer in the queue

	// These belong to the goroutine that runs the task. Others may read value
	// once the call has succeeded.
	run     func(context.Context) (T, error)
	value   T
	result  outcome // pending if run never started
	failure error
}

// offer hands an admitted task to the pool. It has the command's timeout, and so not the pool's.
func (t *task[T]) offer(ctx context.Context) {
	var err error
	if t.ticket, err = t.ctx.cmd.pool.Offer(ctx, t, seam.NoTimeout); err != nil {
		t.Finish(err)
	}
}

// mayBeQueued is for a task that has its outcome.
func (t *task[T]) mayBeQueued() bool {
	return t.ticket != nil && !t.left.Load() && (t.outcome == timedOut || t.outcome == canceled)
}

// withdraw frees the place in the queue of a task whose outcome came first. It
// runs the pool's Dropped hooks.
func (t *task[T]) withdraw() {
	if t.mayBeQueued() {
		t.ticket.Withdraw(context.Canceled)
	}
}

// Run implements [seam.Work]. The pool recovers and logs a panic.
func (t *task[T]) Run(ctx context.Context) error {
	t.left.Store(true)
	t.ctx.parent, t.result = ctx, panicked
	now := t.ctx.cmd.now()
	t.leftQueueInTime.Store(now-t.started <= t.timeout()/2)
	t.leaveQueue()
	err := t.ctx.errAt(now) // a call that ended in the queue is not worth starting
	if err == nil {
		t.value, err = t.run(&t.ctx)
	}
	t.result, t.failure = t.judge(err)
	t.settle(resourceOf(t.value, err), err)
	return err
}

// Finish implements [seam.Work]. The outcome waits until now, when the worker
// is free, so that the caller's next call is not refused for want of it.
func (t *task[T]) Finish(err error) {
	t.left.Store(true)
	t.run = nil
	switch {
	case t.result == panicked:
		t.finish(panicked, err)
	case t.result != pending:
		t.finish(t.result, t.failure)
	case errors.Is(err, executor.ErrSaturated):
		t.finish(rejected, err)
	case errors.Is(err, executor.ErrDiscarded): // evicted by another user of the pool
		t.finish(rejected, fmt.Errorf("%w: %w", executor.ErrSaturated, err))
	case errors.Is(err, context.Canceled): // withdrawn
		t.finish(canceled, err)
	default:
		t.finish(stopped, err)
	}
}
