package access

import (
	"context"
	"math"
	"time"
)

// Cutoff returns when the app's drain must be over. Call it from a stop hook,
// with that hook's context: the first call starts the clock, unless an earlier
// hook has. poolfx.Module provides it.
type Cutoff func(context.Context) time.Time

// PeekCutoff is Cutoff for code outside a stop hook. It never starts the clock,
// and reports false if the app has not begun to stop.
type PeekCutoff func() (time.Time, bool)

// Drain is how a registry's work is brought to an end.
type Drain interface {
	// Stopping returns a context that ends at BeginStop or Close.
	Stopping() context.Context

	// EnterHook says that the calling goroutine runs a lifecycle hook, until
	// leave is called.
	EnterHook(hook Hook) (leave func())

	// BeginStop ends the UntilDrain contexts. The pools still accept work. From
	// now on they shorten backoffs to fit the cutoff. It must come before any flush.
	BeginStop(cutoff time.Time)

	// BeginFlush marks the tasks accepted so far, and from then on their
	// follow-up work, while the pools keep accepting. It leaves out the tasks
	// of the hooks up to and including unstopped. Only one flush may be open at
	// a time. Until it ends, the pools drop delayed tasks that are due too near the deadline.
	BeginFlush(unstopped HookID, deadline time.Time) Flush

	// Progress returns how far each pool has got, by name. Holds are under "",
	// and the pools that have been removed under RemovedPools.
	Progress() map[string]Progress

	// Close is executor.Registry.Close with two differences. After a hard stop
	// it waits for the Dropped hooks only until grace ends. And it reports all
	// that was lost since BeginStop.
	Close(ctx, grace context.Context) error

	// Hold makes flushes and Close wait for work that takes no worker, as if
	// it were a running task with the given name. It fails with ErrShutdown
	// where a submission would.
	Hold(ctx context.Context, name string) (Hold, error)
}

// A HookID numbers the lifecycle hooks from 1, in the order in which they start.
// 0 is no hook.
type HookID uint16

// IntakeHook stands for every intake hook. Those stop before all others, as the
// hook that started last would.
const IntakeHook HookID = math.MaxUint16

// A Hook is one call of an OnStart or an OnStop.
type Hook struct {
	// ID is the hook's number. The tasks that an OnStart submits belong to it.
	ID HookID

	Stopping bool // it is an OnStop

	// WithChildren counts the goroutines that the hook's goroutine starts as
	// part of the hook.
	WithChildren bool
}

// A Flush waits for the tasks that BeginFlush marked.
type Flush interface {
	// Wait reports whether they have all ended, by the time that ctx does.
	Wait(ctx context.Context) bool

	// Skip stops waiting for the named pool, and for holds, which may be waiting
	// for that pool.
	Skip(pool string)

	// End closes the flush. It returns a *DrainError with the given cause if
	// marked tasks are left that it waited for or skipped. Later flushes do not
	// wait for those that are running, except in a skipped pool.
	End(cause error) error
}

// Progress is a snapshot of one pool during a stop.
type Progress struct {
	Serial uint64 // tells a pool from a removed one of the same name; 0 if it is no pool

	Marked   int  // tasks that the latest flush marked, and that have not ended or are still to be abandoned
	Flushing bool // that flush still waits for them

	Queued, Active int
	QueueCapacity  int           // negative if there is no limit
	MeanRun        time.Duration // 0 if it is not known

	// Arrived counts the submissions since BeginStop, accepted or not, that came
	// from outside: neither from a stop hook, nor as a task's follow-up work. What
	// a loop submits is from outside until its hook has stopped.
	Arrived uint64

	// These count tasks other than loops, those run by their submitters included.
	Ran, Failed uint64

	Shed uint64 // accepted tasks that the pool's own policy dropped, unless OnAbandon saved them
}

// AddTotals adds those of other's counts that only grow.
func (p *Progress) AddTotals(other Progress) {
	p.Arrived += other.Arrived
	p.Ran += other.Ran
	p.Failed += other.Failed
	p.Shed += other.Shed
}

// A Hold keeps the drain waiting until it is released.
type Hold interface {
	// Context returns a task's context: it has the values of the context
	// given to Drain.Hold and is cancelled only by a hard stop. What is
	// submitted with it is follow-up work.
	Context() context.Context

	// Bind makes whatever the calling goroutine submits follow-up work, with
	// any context. It costs microseconds. The same goroutine must then call
	// Release.
	Bind()

	// Release ends the hold. It must be called exactly once.
	Release()
}
