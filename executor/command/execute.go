package command

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/internal/ctxchain"
	"github.com/threadpool/threadpool/internal/linked"
	"github.com/threadpool/threadpool/internal/promise"
)

// Execute calls run under the command's policy and waits for the result. It
// never waits for room: a full pool or semaphore is an error.
//
// run's context has ctx's values. It ends with ctx, at the timeout, and when run
// returns, unless the result must be closed: see the package's documentation. Under
// [Thread], Execute returns at the timeout even if run carries on; that run
// keeps its worker, and its result is dropped.
//
// If run fails, panics or times out, or the call is refused, Execute calls
// fallback, which may be nil, with ctx and the reason. If that fails too, the
// error matches both, and the reason's marks decide whether a task tries again.
// There is no fallback for a [BadRequest], nor if ctx ends first. With an error,
// the value is the zero value.
func Execute[T any](ctx context.Context, c *Command, run func(context.Context) (T, error),
	fallback func(context.Context, error) (T, error),
) (value T, err error) {
	if err := checkCall(ctx, c, run != nil, c != nil && c.pool != nil); err != nil {
		return value, err
	}
	var o outcome
	var reason error // err, before any fallback
	if c.tracer != nil {
		span := c.startSpan(ctx)
		defer func() { endSpan(span, o, reason) }()
		ctx = span
	}
	now := c.now()
	o, err = c.screen(ctx, now)
	switch {
	case o != pending:
	case c.pool == nil:
		value, o, err = executeHere(ctx, c, run, now)
	default:
		value, o, err = executeOnPool(ctx, c, run, now)
	}
	if reason = err; fallback != nil && o.fallsBack() {
		fallBack(ctx, c, fallback, &value, &err)
	}
	return value, err
}

// checkCall says what is wrong with a call's arguments, if anything. elsewhere says that run would have
// a goroutine of its own, and so might outlast the caller.
func checkCall(ctx context.Context, c *Command, hasRun, elsewhere bool) error {
	switch {
	case c == nil:
		return errNilCommand
	case ctx == nil:
		return commandError(c.name, errNilContext)
	case !hasRun:
		return commandError(c.name, errNilRun)
	case elsewhere:
		if err := ctxchain.RefuseReused(ctx); err != nil {
			return commandError(c.name, err)
		}
	}
	return nil
}

func executeHere[T any](ctx context.Context, c *Command, run func(context.Context) (T, error), now time.Duration) (T, outcome, error) {
	var value T
	k := new(call)
	k.ctx.parent = ctx
	if c.admit(ctx, k, now) {
		if k.probe { // other calls can wait for run to notice, and save the cost
			defer context.AfterFunc(ctx, func() { k.interrupt(canceled, ctx.Err()); c.announce() })()
		}
		runHere(k, run, &value)
	}
	c.announce()
	return takeResult(k, &value), k.outcome, k.err
}

// An awaited task has a caller that is blocked in Execute.
type awaited[T any] struct {
	task[T]
	decided promise.Promise[struct{}]
}

func (a *awaited[T]) wake() { a.decided.Complete(struct{}{}, nil) }

func executeOnPool[T any](ctx context.Context, c *Command, run func(context.Context) (T, error), now time.Duration) (T, outcome, error) {
	a := new(awaited[T])
	a.run, a.waiter, a.ctx.caller = run, a, ctx
	a.decided.Init(nil)
	if c.admit(ctx, &a.call, now) {
		a.offer(ctx)
		c.announce()
		if _, err := a.decided.Wait(ctx); err != nil {
			a.cancel(&linked.Ending{Err: err, Cause: context.Cause(ctx)})
		}
		a.withdraw()
		c.announce()
	}
	return takeResult(&a.call, &a.value), a.outcome, a.err
}

// takeResult reads value only if the call succeeded: otherwise run may yet write it. It
// clears value, since the call's context may outlive the result.
func takeResult[T any](k *call, value *T) (result T) {
	if k.outcome == succeeded {
		result, *value = *value, result
	}
	return result
}
