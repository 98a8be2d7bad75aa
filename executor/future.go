package executor

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/linked"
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
	c.future.promise().Init(c)
	if flags&neverWaits != 0 {
		c.errorRead().Store(true) // its group answers for it
	}
	e := entry{ticket: c.ticket.init(p, c), flags: flags}
	if err := p.prepare(ctx, &e); err != nil {
		return nil, err
	}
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
// caller is itself one of those, or works for one in a group, Get returns an error, and the
// task still runs. A task's own timeout does not count as a deadline here. A future from
// command.Queue is never run in this way.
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
	ticket workTicket
	ctx    futureContext
	fn     func(context.Context) (T, error)
	value  T
	within *invocation[T] // nil unless it is from InvokeAll or InvokeAny
}

// Run implements [seam.Work].
func (c *call[T]) Run(ctx context.Context) (err error) {
	if c.ctx.parent = ctx; c.within != nil {
		c.ticket.runsFor(&c.within.callers)
	}
	c.value, err = c.fn(&c.ctx)
	return err
}

// Finish implements [seam.Work].
func (c *call[T]) Finish(err error) {
	c.fn = nil
	c.ctx.finish()
	c.future.promise().Complete(c.value, err)
	if c.within != nil && c.within.ended != nil {
		c.within.ended(c.value, err)
	}
}

func (c *call[T]) isCancelled() bool       { return c.ctx.aborted.Load() }
func (c *call[T]) errorRead() *atomic.Bool { return c.future.promise().ErrorRead() }

// Help implements [promise.Source].
func (c *call[T]) Help(ctx context.Context) error { return c.ticket.runIfWorker(ctx) }

// Cancel implements [promise.Source].
func (c *call[T]) Cancel() {
	c.errorRead().Store(true) // whoever cancels a task expects it to fail
	if !c.ticket.Withdraw(context.Canceled) {
		c.ctx.abort()
	}
}

// SubmitWith is [Submit] with options. The future has the result of the last attempt.
func SubmitWith[T any](ctx context.Context, p *Pool, opts TaskOptions, fn func(context.Context) (T, error)) (*Future[T], error) {
	if p == nil || ctx == nil || fn == nil {
		return nil, badSubmission(ctx, p)
	}
	if err := opts.check(p); err != nil {
		return nil, poolError(p.name, err)
	}
	c := &optionCall[T]{fn: fn}
	c.task.init(p, &opts, c)
	c.future.promise().Init(c)
	if err := p.submitWithOptions(ctx, &c.task, true); err != nil {
		return nil, err
	}
	return &c.future, nil
}

// An optionCall is a [call] that may have several attempts.
type optionCall[T any] struct {
	future  Future[T]
	task    optionTask
	attempt atomic.Pointer[futureContext] // the context of the latest one
	fn      func(context.Context) (T, error)
	value   T
}

// Run implements [seam.Work].
func (c *optionCall[T]) Run(ctx context.Context) (err error) {
	attempt := &futureContext{parent: ctx}
	defer attempt.finish()
	// Cancel sets its flag and then looks here, so one of us sees the other.
	if c.attempt.Store(attempt); c.task.cancelled.Load() {
		attempt.abort()
	}
	c.value = *new(T) // in case this attempt panics
	c.value, err = c.fn(attempt)
	return err
}

// Finish implements [seam.Work].
func (c *optionCall[T]) Finish(err error) {
	c.fn = nil
	c.future.promise().Complete(c.value, err)
}

func (c *optionCall[T]) isCancelled() bool       { return c.task.cancelled.Load() }
func (c *optionCall[T]) errorRead() *atomic.Bool { return c.future.promise().ErrorRead() }

// Help implements [promise.Source].
func (c *optionCall[T]) Help(ctx context.Context) error { return c.task.runIfWorker(ctx) }

// Cancel implements [promise.Source].
func (c *optionCall[T]) Cancel() {
	c.errorRead().Store(true)
	c.task.cancelled.Store(true)
	if c.task.Withdraw(context.Canceled) {
		return
	}
	if attempt := c.attempt.Load(); attempt != nil {
		attempt.abort()
	}
}

// A futureContext adds Future.Cancel to a task's context.
//
// It is not context.WithCancel for two reasons. That allocates for every task,
// while this waits until someone asks for Done. And that has to be cancelled to
// be released, while a task's result may still use its context, as the body of
// an HTTP response does.
type futureContext struct {
	parent context.Context // set before the task sees the context

	// abort and finish set their flag and then check inner; materialize sets
	// inner and then checks the flags. So one side sees the other.
	inner    atomic.Pointer[linked.Context]
	aborted  atomic.Bool
	finished atomic.Bool
}

// abort cancels the context, which need not have started.
func (c *futureContext) abort() {
	if c.finished.Load() {
		return
	}
	c.aborted.Store(true)
	if in := c.inner.Load(); in != nil {
		in.Cancel(nil)
	}
}

// finish lets go of the parent.
func (c *futureContext) finish() {
	c.finished.Store(true)
	if in := c.inner.Load(); in != nil {
		in.Unlink()
	}
}

func (c *futureContext) materialize() *linked.Context {
	if in := c.inner.Load(); in != nil {
		return in
	}
	in := linked.To(c.parent)
	if !c.inner.CompareAndSwap(nil, in) {
		in.Unlink()
		return c.inner.Load()
	}
	if c.aborted.Load() {
		in.Cancel(nil)
	}
	if c.finished.Load() {
		in.Unlink()
	}
	return in
}

func (c *futureContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *futureContext) Done() <-chan struct{}       { return c.materialize().Done() }
func (c *futureContext) String() string              { return "executor future" }

func (c *futureContext) Err() error {
	parentEnded := c.parent.Err() != nil
	if !parentEnded && !c.aborted.Load() {
		return nil
	}
	// Whoever cancels may not have got to inner yet, and Done must agree with Err.
	in := c.materialize()
	switch {
	case c.aborted.Load():
		in.Cancel(nil)
	case in.Direct:
		<-in.Done()
	default:
		in.Cancel(context.Cause(c.parent))
	}
	return in.Err()
}

func (c *futureContext) Value(key any) any {
	if in := c.inner.Load(); in != nil {
		return in.Value(key)
	}
	return c.parent.Value(key)
}
