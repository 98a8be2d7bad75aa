package command

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/linked"
	"github.com/threadpool/threadpool/internal/promise"
	"github.com/threadpool/threadpool/internal/seam"
)

// Queue is [Execute] without the wait. The timeout and the fallback work
// whether or not anyone calls Get, and the registry's drain waits for both.
// Under [Semaphore], run gets a goroutine of its own.
//
// The call still ends with ctx: pass [context.WithoutCancel] for one that must
// outlive its caller. Cancelling the future does the same as cancelling ctx.
//
// A result that must be closed is the caller's once Get has returned it. If the timeout, the end of ctx
// or Cancel comes first, the command closes it, and Get returns that error.
//
// A call that is refused or cut off because the pools are stopping gets
// [executor.ErrShutdown] or [executor.ErrStopped] and no fallback, which the
// drain would not wait for.
func Queue[T any](ctx context.Context, c *Command, run func(context.Context) (T, error),
	fallback func(context.Context, error) (T, error),
) *executor.Future[T] {
	q := new(queued[T])
	q.result.Init(q)
	if err := checkCall(ctx, c, run != nil, true); err != nil {
		q.complete(q.value, err)
		return (*executor.Future[T])(&q.result)
	}
	if c.tracer != nil {
		ctx = c.startSpan(ctx)
	}
	q.run, q.fallback, q.waiter = run, fallback, q
	q.caller, q.ctx.cmd, q.ctx.caller = ctx, c, ctx
	q.late.cmd, q.late.caller, q.late.expires, q.late.timedOut = c, ctx, never, c.settings.Load().errTimeout

	q.awaiting.Store(2)
	if !q.start(ctx, c) {
		q.wake()
	}
	if ctx.Done() != nil {
		q.unwatch = context.AfterFunc(ctx, func() { q.abandon(linked.EndingOf(ctx)) })
	}
	if q.awaiting.Add(-1) == 0 {
		q.proceed()
		// A refusal is cheaper than the goroutine for its fallback, so a loop of
		// them would pile those up. Taking the fallback's slot here instead would
		// refuse instant fallbacks only because they had not been scheduled.
		if c.unstarted.Load() > maxUnstarted {
			q.starting.Wait()
		}
	}
	c.announce()
	return (*executor.Future[T])(&q.result)
}

const maxUnstarted = 16

// A queued task has a future, and no goroutine that waits for it.
type queued[T any] struct {
	task[T]
	result   promise.Promise[T]
	fallback func(context.Context, error) (T, error)
	late     callContext // the fallback's
	unread   *unread     // set before the future completes, if its result is a resource
	hold     seam.Hold   // on the drain, until the future is complete; may be nil
	unwatch  func() bool // the caller's context; may be nil

	// The outcome can come before Queue has set the fields above and the
	// ticket. This counts the two down, and the later one carries on.
	awaiting atomic.Int32

	starting sync.WaitGroup // until conclude's goroutine is about to run user code
}

// start reports whether the call was admitted. If not, it has its outcome.
func (q *queued[T]) start(ctx context.Context, c *Command) bool {
	now := c.now()
	var err error
	if q.hold, err = c.registry.Hold(ctx, c.label, q.result.ErrorRead()); err != nil {
		q.outcome, q.err = stopped, commandError(c.name, err)
		c.outcomes[stopped].Add(1)
		return false
	}
	if q.outcome, q.err = c.screen(ctx, now); q.outcome != pending || !c.admit(ctx, &q.call, now) {
		return false
	}

	if c.pool != nil {
		q.offer(ctx) // the hold's context would pass for follow-up work in a pool that is closing alone
		return true
	}
	running, err := c.registry.Hold(q.hold.Context(), c.label, q.result.ErrorRead()) // run may outlast the future
	if err != nil {
		q.finish(stopped, commandError(c.name, err))
		return true
	}
	q.ctx.parent = running.Context()
	go func() {
		running.Bind()
		defer running.Release(nil)
		run := q.run
		q.run = nil
		runHere(&q.call, run, &q.value)
	}()
	return true
}

// Help implements [promise.Source]. A call has a timeout, so it is never waited for in vain.
func (q *queued[T]) Help(context.Context) error { return nil }

// Claim implements [promise.Keeper].
func (q *queued[T]) Claim() error {
	if q.unread == nil {
		return nil
	}
	return q.unread.claim()
}

// Cancel implements [promise.Source].
func (q *queued[T]) Cancel() {
	if q.result.Ready() {
		if q.unread != nil {
			q.unread.cancel()
		}
		return
	}
	if q.ticket != nil {
		q.ticket.Withdraw(context.Canceled) // first, so that the future completes here and now
	}
	q.abandon(&linked.Ending{Err: context.Canceled})
}

func (q *queued[T]) abandon(e *linked.Ending) {
	q.cancel(e)
	q.late.end(e)
}

func (q *queued[T]) wake() {
	if q.awaiting.Add(-1) == 0 {
		q.proceed()
	}
}

// proceed acts on the outcome, without blocking or calling user code.
func (q *queued[T]) proceed() {
	c := q.ctx.cmd
	if !q.wantsFallback() && !q.mayBeQueued() && !c.breaker.moved.Load() {
		q.complete(takeResult(&q.call, &q.value), q.err)
		return
	}
	c.unstarted.Add(1)
	q.starting.Add(1)
	go q.conclude()
}

func (q *queued[T]) wantsFallback() bool {
	return q.fallback != nil && q.outcome.fallsBack() && q.outcome != stopped
}

// conclude does what follows the outcome and may run user code.
func (q *queued[T]) conclude() {
	c := q.ctx.cmd
	value, err := takeResult(&q.call, &q.value), q.err
	defer func() { q.complete(value, err) }() // also after runtime.Goexit
	if q.hold != nil {
		q.hold.Bind()
	}
	c.unstarted.Add(-1)
	q.starting.Done()
	q.withdraw()
	c.announce()
	if q.wantsFallback() {
		q.late.parent = q.hold.Context()
		defer q.settleFallback(&value, &err) // also after runtime.Goexit
		fallBack(&q.late, c, q.fallback, &value, &err)
	}
}

// settleFallback ends the fallback's context, unless the result is a resource that its caller still wants.
func (q *queued[T]) settleFallback(value *T, err *error) {
	c, r := q.ctx.cmd, resourceOf(*value, *err)
	switch gone := q.late.Err(); {
	case r.closer == nil:
		q.late.end(returned)
	case gone != nil:
		*value, *err = *new(T), gone
		c.discard(r.closer)
	default:
		q.late.keepFor(r, after(c.now(), c.settings.Load().Timeout))
	}
}

func (q *queued[T]) complete(value T, err error) {
	q.fallback = nil
	if q.unwatch != nil {
		q.unwatch()
	}
	if c := q.ctx.cmd; c != nil && c.tracer != nil {
		endSpan(q.caller, q.outcome, q.err)
	}
	if r := resourceOf(value, err); r.closer != nil {
		madeWith := &q.late
		if q.outcome == succeeded {
			madeWith = &q.ctx
		}
		q.unread = newUnread(madeWith, r.closer)
	}
	q.result.Complete(value, err)
	if q.hold == nil {
		return
	}
	if q.outcome == canceled { // its caller no longer wanted it
		err = nil
	}
	q.hold.Release(err)
}
