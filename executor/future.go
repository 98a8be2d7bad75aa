package executor

import (
	"context"
	"sync/atomic"

	"github.com/threadpool/threadpool/internal/promise"
)

// A Future is the result of a task that may not have ended yet. It always
// completes, even if the task panics or is dropped. Its methods are safe for
// concurrent use.
type Future[T any] promise.Promise[T]

// Submit is [Pool.Execute] for a task with a result. The task's error goes to
// the future and is not logged. If Submit returns an error there is no future,
// and the task will not run, unless the error matches [ErrUnconfirmed].
func Submit[T any](ctx context.Context, p *Pool, fn func(context.Context) (T, error)) (*Future[T], error) {
	return submitCall(ctx, p, &call[T]{fn: fn}, 0)
}

func submitCall[T any](ctx context.Context, p *Pool, c *call[T], flags entryFlags) (*Future[T], error) {
	if p == nil || ctx == nil || c.fn == nil {
		return nil, badSubmission(ctx, p)
	}
	c.ticket = ticket{pool: p, work: c}
	c.future.promise().Init(c)
	if flags&neverWaits != 0 {
		c.errorRead().Store(true) // its group answers for it
	}
	e := entry{ticket: &c.ticket, flags: flags}
	p.prepare(ctx, &e)
	if err := p.submit(ctx, &e, true); err != nil {
		return nil, err
	}
	return &c.future, nil
}

func (f *Future[T]) promise() *promise.Promise[T] { return (*promise.Promise[T])(f) }

// Get waits for the task and returns its result. The error is the task's own, a
// [*PanicError], or why the task never ran: [ErrDiscarded], [ErrExpired],
// [ErrStopped] or [context.Canceled]. If ctx ends first, Get returns ctx's error and the task
// carries on.
//
// A task that calls Get, without a deadline, on a future that is still in its
// own pool's queue runs that future's task itself, and returns only when that has
// ended. It does the same for the tasks ahead of that one on its key. If the
// caller is itself one of those, Get returns an error, and the task still runs. A
// future from command.Queue is never run in this way.
func (f *Future[T]) Get(ctx context.Context) (T, error) {
	return f.promise().Get(ctx)
}

// Done returns a channel that is closed once Get would not wait.
func (f *Future[T]) Done() <-chan struct{} { return f.promise().Done() }

// Cancel drops the task if it is waiting: its slot is free and the future
// completes at once, with [context.Canceled]. If the task is running, Cancel
// cancels its context, and the future completes with whatever it returns. It is
// not retried.
// Cancel does not wait, and does nothing once the future is complete.
func (f *Future[T]) Cancel() { f.promise().Cancel() }

// A call is all that Submit allocates.
type call[T any] struct {
	future Future[T]
	ticket ticket
	ctx    futureContext
	fn     func(context.Context) (T, error)
	value  T
	ended  func(T, error) // may be nil; must not block
}

// Run implements [seam.Work].
func (c *call[T]) Run(ctx context.Context) (err error) {
	c.ctx.parent = ctx
	c.value, err = c.fn(&c.ctx)
	return err
}

// Finish implements [seam.Work].
func (c *call[T]) Finish(err error) {
	c.fn = nil
	c.ctx.finish()
	c.future.promise().Complete(c.value, err)
	if c.ended != nil {
		c.ended(c.value, err)
	}
}

func (c *call[T]) errorRead() *atomic.Bool { return c.future.promise().ErrorRead() }

// Help implements [promise.Source].
func (c *call[T]) Help(ctx context.Context) error { return c.ticket.runIfWorker(ctx) }

// Cancel implements [promise.Source].
func (c *call[T]) Cancel() {
	if !c.ticket.Withdraw(context.Canceled) {
		c.ctx.abort()
	}
}
