package access

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/internal/tracing"
)

// Pool is the hidden side of an executor.Pool.
type Pool interface {
	JobPool
	RemovablePool

	// Offer submits work without the pool's rejection policy: it never blocks,
	// evicts or runs the work inline. A full pool gives ErrSaturated. After an
	// error, no method of work is called. The work never expires, and timeout is
	// as in executor.TaskOptions.
	Offer(ctx context.Context, work Work, timeout time.Duration) (Ticket, error)

	// NewLane returns a lane on the pool, or says which of the terms is wrong.
	NewLane(terms LaneTerms) (Lane, error)

	// Waiting says what the deferred tasks wait for, with up to so many keys.
	Waiting(keys int) Waiting

	// Overflow counts what the rejection policy has done, which Stats does not tell apart.
	Overflow() Overflow

	// Room returns how many more tasks the pool would accept now, and how
	// many of those could have a worker to themselves if all the workers that
	// the pool starts before it queues were running.
	Room() (tasks, workers int)

	// Limit returns Stats.Limit, without the cost of the rest.
	Limit() int

	// Sizing says what an adaptive pool has found. It is zero for any other.
	Sizing() Sizing

	// Catalog returns the catalog of the pool's registry. A pool that is in
	// no registry has one of its own.
	Catalog() *Catalog
}

// Waiting is a snapshot of a pool's deferred tasks.
type Waiting struct {
	InBackoff   int
	BehindKeys  int       // behind the first of their key, whether or not they have a delay too
	Batches     int       // in lanes, and so taking no room in the queue
	LongestKeys []KeyLoad // the longest first
}

// Sizing is a snapshot of what an adaptive pool knows.
type Sizing struct {
	LastMove  LimitMove // zero if the limit has not moved
	Knee      int       // about how many tasks can run at once before they slow down or fail; 0 if there is no sign of it
	WantsMore bool      // tasks wait, and only MaxPoolSize keeps the limit from rising
}

// A LimitMove is a change of an adaptive pool's limit.
type LimitMove struct {
	At       time.Time
	From, To int
	Why      string // completes a sentence such as "The limit rose from 8 to 16"
}

// Overflow has totals since the pool began.
type Overflow struct {
	Evicted        uint64 // part of Stats.Dropped
	RunBySubmitter uint64 // part of Stats.Rejected; a task counts once it has ended
}

// A KeyLoad says how many tasks wait behind the first of a key. Keys are users' data.
type KeyLoad struct {
	Key     string
	Waiting int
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
	Drain

	// ReportTo replaces the default destination of failures, which is
	// log/slog. Call it before the registry has pools.
	ReportTo(report func(Failure))

	// Report logs, rate-limited, a failure of work that takes no worker.
	Report(f Failure)

	// TraceWith has the pools and commands make spans. Call it before the registry has any.
	TraceWith(tracer tracing.Tracer)

	// Tracer returns what TraceWith was given, or nil.
	Tracer() tracing.Tracer

	// Adopt has the drain cover a pool from executor.New that has not been used, without listing
	// it. It does nothing for one of the registry's own.
	Adopt(p Pool) error

	// KeepPool makes Remove refuse a name, whether or not it has a pool yet. The reason
	// follows "because" in the error.
	KeepPool(name, reason string)

	// Catalog returns the things that are built on the pools.
	Catalog() *Catalog
}

// A Failure is an error that no caller will see: that of a task given to
// Execute, or a panic in any task or hook. Failures are already rate-limited.
type Failure struct {
	Message    string // what happened, for example "task panicked"
	Pool       string
	Worker     string // empty if it did not happen on a worker
	Job        string // empty unless a scheduled job failed
	Err        error
	Stack      []byte // of a panic
	Suppressed int    // failures of this kind left out since the last report
}
