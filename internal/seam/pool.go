package seam

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/outcome"
)

// Pool is what layers need of an executor.Pool.
type Pool interface {
	// Offer submits work without the pool's rejection policy: it never blocks,
	// evicts or runs the work inline. A full pool gives ErrSaturated. After an
	// error, no method of work is called. The work never expires.
	Offer(ctx context.Context, work Work, timeout Timeout) (Ticket, error)

	// OfferRun is Offer for one run of a job. It fails with ErrShutdown as soon as the pool has
	// begun to stop, so the first flush waits for every run that was accepted. A timeout of 0 means none.
	OfferRun(ctx context.Context, run Work, timeout time.Duration) (Ticket, error)

	// NewLane returns a lane on the pool, or says which of the terms is wrong.
	NewLane(terms LaneTerms) (Lane, error)

	// LongestKeys returns up to n of the keys that have tasks waiting, the longest first.
	LongestKeys(n int) []KeyLoad

	// Room returns how many more tasks the pool would accept now, and how
	// many of those could have a worker to themselves if all the workers that
	// the pool starts before it queues were running.
	// A paused pool has no room.
	Room() (tasks, workers int)

	// Paused reports whether the pool is paused, and no stop has resumed it. changed is closed when that may have changed.
	Paused() (paused bool, changed <-chan struct{})

	// Limit returns Stats.Limit, without the cost of the rest.
	Limit() int

	// Sizing says what an adaptive pool has found. It is zero for any other.
	Sizing() Sizing

	// Catalog returns the catalog of the pool's registry. A pool that is in
	// no registry has one of its own.
	Catalog() *catalog.Catalog

	// Stopping returns a context that ends when the pool begins to stop, by any route.
	Stopping() context.Context

	// IsLeaving reports whether Registry.Remove has begun.
	IsLeaving() bool

	// OnRemove has Registry.Remove call leave, under no lock, once the pool has been drained
	// and before its name is free. It reports false, and keeps nothing, if the removal has
	// begun. cancel may be called more than once, and from leave.
	OnRemove(leave func()) (cancel func(), ok bool)

	// Outcomes returns the errors of the pool's attempts. The tasks of layers are listed, but make no streak.
	Outcomes() outcome.Report

	// Log logs a failure as the pool's. The caller limits the rate.
	Log(f Failure)

	Testing
}

// A Timeout says whether offered work has the pool's TaskTimeout.
type Timeout bool

// The two choices.
const (
	PoolTimeout Timeout = true
	NoTimeout   Timeout = false
)

// Testing is what executortest needs of a pool.
type Testing interface {
	// Waiting returns the tasks that have not started, in the order accepted.
	Waiting() []WaitingTask

	// AwaitIdle waits until the pool has nothing to do but for delays that end beyond the horizon. It fails
	// if the pool is paused and never would be idle.
	AwaitIdle(horizon time.Duration) error

	// ForgoDelayedTasks has a stop drop the tasks that wait for their delay, and not report them.
	ForgoDelayedTasks()
}

// A WaitingTask has the fields of an executor.TaskOptions.
type WaitingTask struct {
	Key                     string
	Priority, Attempts      int
	Delay, MaxWait, Timeout time.Duration
	Backoff, MaxBackoff     time.Duration
	OnAbandon               func(context.Context, error) error
}

// Sizing is a snapshot of what an adaptive pool knows.
type Sizing struct {
	LastMove  LimitMove // the last large one, or the last if none was large; zero if the limit has not moved
	LastFall  LimitMove // the last large one downwards, or zero
	Knee      int       // about how many tasks can run at once before they slow down or fail; 0 if there is no sign of it
	WantsMore bool      // tasks wait, and only MaxPoolSize keeps the limit from rising
}

// A LimitMove is a change of an adaptive pool's limit.
type LimitMove struct {
	At       time.Time
	From, To int
	Why      string // completes a sentence such as "The limit rose from 8 to 16"
}

// KeyShare is how many tasks may wait behind the first of a key for each place that the pool has left, unless
// KeyQueueCapacity is set. So one stuck key takes at most four fifths of the queue, a second four fifths of the rest,
// and so on.
const KeyShare = 4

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

// FollowedWork is Work that also wants to know how its follow-up work ended. That is what it submits with its
// context, to any pool or batcher, and what that submits in turn. It leaves out loops, tasks with a Delay,
// and whatever answers to its caller: groups, commands and Do.
type FollowedWork interface {
	Work

	// Done is called exactly once, after Finish, when the follow-up work has ended. err is that of the first
	// part that failed for good or was dropped, unless OnAbandon saved it or its future was read or cancelled.
	// It is never the work's own error. Done may be called under any pool's or batcher's lock, so it must
	// not block, and must call no method of a pool or of err.
	Done(err error)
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

// A Failure is an error that no caller will see: that of a task given to
// Execute, or a panic in any task or hook. Failures are already rate-limited.
type Failure struct {
	Context    context.Context // the task's, for a log that reads its values; may be nil
	Message    string          // what happened, for example "task panicked"
	Pool       string
	Worker     string // empty if it did not happen on a worker
	Job        string // empty unless a scheduled job failed
	Key        string // empty unless the task has one
	Err        error  // nil if the line only counts others
	Stack      []byte // of a panic
	Suppressed int    // failures of this kind left out since the last report
}

// Attrs returns the fields of the failure's line in a log.
func (f Failure) Attrs() []slog.Attr {
	attrs := []slog.Attr{slog.String("pool", f.Pool)}
	if f.Err != nil {
		attrs = append(attrs, slog.String("worker", f.Worker), slog.Any("error", f.Err))
	}
	if f.Key != "" {
		attrs = append(attrs, slog.String("key", fmt.Sprintf("%.256s", f.Key)))
	}
	if f.Job != "" {
		attrs = append(attrs, slog.String("job", f.Job))
	}
	if f.Stack != nil {
		attrs = append(attrs, slog.String("stack", string(f.Stack)))
	}
	if f.Suppressed > 0 {
		attrs = append(attrs, slog.Int("suppressed", f.Suppressed))
	}
	return attrs
}
