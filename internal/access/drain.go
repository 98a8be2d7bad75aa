package access

import (
	"context"
	"time"
)

// Cutoff returns when the app's drain must be over. Call it from a stop hook,
// with that hook's context: the first call starts the clock, unless an earlier
// hook has. poolfx.Module provides it.
type Cutoff func(context.Context) time.Time

// Drain is how a registry's work is brought to an end.
type Drain interface {
	// Stopping returns a context that ends at the first Flush or Close.
	Stopping() context.Context

	// Own makes the tasks accepted from now on belong to a lifecycle hook.
	// Hooks are numbered from 1 in the order they start; 0 is no hook.
	Own(hook uint32)

	// Flush waits for the tasks accepted so far and their descendants, while
	// the pools keep accepting. It leaves out tasks that belong to the hooks
	// up to and including unstopped. If ctx ends first it returns a
	// *DrainError and, if that was by deadline, later flushes skip the tasks
	// that were running. Only one Flush may run at a time.
	Flush(ctx context.Context, unstopped uint32) error

	// Skip has the current Flush wait no longer for the named pool, nor for
	// holds, which may be waiting for that pool. Flush reports what is left.
	Skip(pool string)

	// Close is executor.Registry.Close, except that after a hard stop it waits
	// for the Dropped hooks only until grace ends.
	Close(ctx, grace context.Context) error

	// Hold makes flushes and Close wait for work that takes no worker, as if
	// it were a running task with the given name. It fails with ErrShutdown
	// where a submission would.
	Hold(ctx context.Context, name string) (Hold, error)
}

// A Hold keeps the drain waiting until it is released.
type Hold interface {
	// Context returns a task's context: it has the values of the context
	// given to Registry.Hold and is cancelled only by a hard stop. What is
	// submitted with it is follow-up work.
	Context() context.Context

	// Bind makes whatever the calling goroutine submits follow-up work, with
	// any context. It costs microseconds. The same goroutine must then call
	// Release.
	Bind()

	// Release ends the hold. It must be called exactly once.
	Release()
}
