package executor

import (
	"context"

	"github.com/threadpool/threadpool/internal/tracing"
)

// An Option sets what a [Config] cannot: behaviour that is fixed for the life
// of a pool.
type Option func(*options)

type options struct {
	hooks    []Hooks
	tracer   tracing.Tracer // may be nil
	onReject func(context.Context, Task) error
}

// Hooks observe a pool's tasks. Any field may be nil. Hooks run outside the
// pool's locks and concurrently, so they may read its stats or submit to it. A
// panic in a hook is logged and changes nothing for the task.
type Hooks struct {
	// BeforeExecute runs before each attempt of a task, on its goroutine, and returns the
	// context for the hooks after it and for the task.
	BeforeExecute func(context.Context) context.Context

	// AfterExecute runs after each attempt, on its goroutine and before its
	// future completes, with its error or [*PanicError]. It gets the context that
	// its own BeforeExecute returned or, if it has none, the task's.
	AfterExecute func(context.Context, error)

	// Dropped runs for a task that the pool took and yet will
	// never run, or never again after a backoff. It gets the submitter's values, and one of [ErrDiscarded],
	// [ErrExpired], [ErrStopped] and [context.Canceled].
	Dropped func(context.Context, error)

	// Terminated runs once, when the last task has ended after a shutdown and
	// before those who wait for that are woken.
	Terminated func()
}

// WithHooks adds hooks to those already given. They run in the order given,
// except that AfterExecute hooks run in reverse, as deferred calls do.
func WithHooks(hooks Hooks) Option {
	return func(o *options) { o.hooks = append(o.hooks, hooks) }
}

// WithRejectionHandler makes [Pool.Execute] under [Abort] return the handler's
// result instead of [ErrSaturated]. The handler runs on the submitting goroutine,
// and the task still counts as rejected. Futures, commands, and tasks with a key, a
// delay or retries never use it.
func WithRejectionHandler(handler func(context.Context, Task) error) Option {
	return func(o *options) { o.onReject = handler }
}
