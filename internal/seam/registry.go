package seam

import (
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/setting"
	"github.com/threadpool/threadpool/internal/tracing"
)

// Registry is what layers need of an executor.Registry.
type Registry interface {
	// App returns what the registry's app has said of itself.
	App() App

	// SetApp must be called before the registry has pools.
	SetApp(app App)

	// Catalog returns the members that are built on the pools.
	Catalog() *catalog.Catalog

	// Report logs, rate-limited, a failure of work that takes no worker.
	Report(f Failure)

	// Adopt has the drain cover a pool from executor.New that has not been used, without listing
	// it. It does nothing for one of the registry's own.
	Adopt(p Pool) error

	// KeepPool makes Remove refuse a name, whether or not it has a pool yet. The reason
	// follows "because" in the error.
	KeepPool(name, reason string)

	Drain
}

// App is what poolfx tells the layers about an application. Without fx it is zero.
type App struct {
	Report       func(Failure) // in place of log/slog
	BreakerMoved func(command string, from, to fmt.Stringer)
	Tracer       tracing.Tracer

	Ledger   *setting.Ledger         // says where settings came from
	Shutdown func() setting.Shutdown // returns the drain's settings as they are now
	Started  func() bool             // reports whether the app has finished starting
}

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

	// Cutoff returns what BeginStop was given, and reports false before then.
	Cutoff() (time.Time, bool)

	// Flush waits for the acknowledged tasks, but not for the loops of the hooks up to and
	// including unstopped. It reports false if ctx ends first. From the first flush on, a
	// submitter from outside waits until its task is done. Only one may be open at a time.
	Flush(ctx context.Context, unstopped HookID) bool

	// TasksEnded counts the attempts that have ended since BeginStop, other than loops.
	TasksEnded() uint64

	// Shed counts, by pool, the acknowledged tasks that were evicted or have expired since
	// BeginStop, and that no OnAbandon saved.
	Shed() map[string]int

	// LimitDelays has the pools refuse a longer delay, unless its task has an OnAbandon.
	LimitDelays(longest time.Duration)

	// Close is executor.Registry.Close with two differences. After a hard stop
	// it waits for the Dropped hooks only until grace ends. And it reports all
	// that was lost since BeginStop.
	Close(ctx, grace context.Context) error

	// Hold makes flushes and Close wait for work that takes no worker, as if
	// it were a running task with the given name. It fails with ErrShutdown
	// where a submission would. If the work's errors go to a future, read is that future's
	// promise.ErrorRead, and otherwise nil.
	Hold(ctx context.Context, name string, read *atomic.Bool) (Hold, error)
}

// A HookID numbers the lifecycle hooks from 1, in the order in which they start.
// 0 is no hook.
type HookID uint16

const (
	// IntakeHook stands for every intake hook. Those stop before all others, as the
	// hook that started last would.
	IntakeHook HookID = math.MaxUint16

	// LastHook is the highest number for an ordinary hook.
	LastHook = IntakeHook - 2
)

// A Hook is one call of an OnStart or an OnStop.
type Hook struct {
	// ID is the hook's number. The tasks that an OnStart submits belong to it.
	ID HookID

	Stopping bool // it is an OnStop

	// WithChildren counts the goroutines that the hook's goroutine starts as
	// part of the hook.
	WithChildren bool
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

	// Release ends the hold, with the work's error or nil. It must be called exactly once.
	Release(err error)
}
