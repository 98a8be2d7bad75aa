package access

import "context"

// Pool is the hidden side of an executor.Pool.
type Pool interface {
	// Offer submits work without the pool's rejection policy: it never blocks,
	// evicts or runs the work inline. A full pool gives ErrSaturated. After an
	// error, no method of work is called.
	Offer(ctx context.Context, work Work) (Ticket, error)

	// Room returns how many more tasks the pool would accept now, and how
	// many of those could have a worker to themselves if all the workers that
	// the pool starts before it queues were running.
	Room() (tasks, workers int)

	// Unflushed returns how many of the pool's tasks the current Flush still
	// waits for.
	Unflushed() int
}

// Work is a task that wants to know how it ended.
type Work interface {
	// Run is the task. Hooks, counters and panic recovery apply as usual.
	// Its errors are not logged, though its panics are.
	Run(ctx context.Context) error

	// Finish is called exactly once, after the slot is free, with Run's error,
	// a *PanicError, or the reason that Run will never be called. It may come
	// before Offer returns. The worker may already hold its next task, so
	// Finish must not block, panic or call user code.
	Finish(err error)
}

// A Wrapper is a context of ours that adds no values to the one it wraps. A
// pool keeps only that one, so that resubmitting grows no chain of wrappers.
type Wrapper interface {
	ValuesFrom() context.Context
}

// A Ticket stands for Work that a pool has accepted.
type Ticket interface {
	// Withdraw drops the work if it is still queued, and reports whether it
	// did. The Dropped hook and Finish then run on the calling goroutine.
	Withdraw(reason error) bool
}

// Registry is the hidden side of an executor.Registry.
type Registry interface {
	// ReportTo replaces the default destination of failures, which is
	// log/slog. Call it before the registry has pools.
	ReportTo(report func(Failure))

	// Report logs, rate-limited, a failure of work that takes no worker.
	Report(f Failure)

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

	// Forsake has the current Flush wait no longer for the named pool, nor for
	// holds, which may be waiting for that pool. Flush reports what is left.
	Forsake(pool string)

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

// A Failure is an error that no caller will see: that of a task given to
// Execute, or a panic in any task or hook. Failures are already rate-limited.
type Failure struct {
	Message    string // what happened, for example "task panicked"
	Pool       string
	Worker     string // empty if it did not happen on a worker
	Err        error
	Stack      []byte // of a panic
	Suppressed int    // failures of this kind left out since the last report
}
