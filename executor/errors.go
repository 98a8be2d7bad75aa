package executor

import (
	"errors"
	"fmt"
	"strings"

	"github.com/threadpool/threadpool/internal/seam"
)

// Errors from a pool wrap these; test for them with [errors.Is].
var (
	// ErrSaturated refuses a task because the pool has no room for it.
	ErrSaturated = errors.New("workers and queue are full")

	// ErrShutdown refuses a task because the pool is closing or shut down. While an app stops,
	// it also says that a task which its submitter waited for was not done: see [Pool.Execute].
	ErrShutdown = errors.New("pool is shut down")

	// ErrUnconfirmed says that the task had started when its submitter got an error, so it
	// may have had its effect. Treat it like a timeout: try again only if that does no harm.
	ErrUnconfirmed = errors.New("the task had started, so it may have had its effect")

	// ErrDiscarded says that the rejection policy dropped a task.
	ErrDiscarded = errors.New("task discarded because the pool was full")

	// ErrExpired says that a task was dropped because it had not started within its
	// maximum wait.
	ErrExpired = errors.New("task waited too long to start")

	// ErrTimeout is the [context.Cause] of an attempt that has outlasted its timeout. An
	// error that the attempt then returns matches it too.
	ErrTimeout = errors.New("task timed out")

	// ErrStopped says that a stop dropped a task, or cut its attempts short. It is also
	// the [context.Cause] of the tasks that were running at a hard stop.
	ErrStopped = errors.New("pool was stopped before the task finished")
)

var (
	errNilTask    = errors.New("the task is nil: pass a function to run")
	errNilContext = errors.New("the context is nil: pass context.Background() if there is no other")
	errNilPool    = errors.New("executor: the pool is nil: make one with New, or check the name tag that injects it")
	errOwnTask    = errors.New("a task cannot wait for its own pool to end: call Shutdown, or wait from another goroutine")
)

func poolError(pool string, err error) error { return fmt.Errorf("executor %q: %w", pool, err) }

// A notDoneError is the answer to a waiter.
type notDoneError struct {
	pool    string
	cause   error
	started bool
}

func (e *notDoneError) Error() string {
	text := fmt.Sprintf("executor %q: the app is stopping, and the task was not done: %v", e.pool, e.cause)
	if e.started {
		return text + " (" + ErrUnconfirmed.Error() + ")"
	}
	return text
}

func (e *notDoneError) Unwrap() []error {
	if e.started {
		return []error{ErrShutdown, e.cause, ErrUnconfirmed}
	}
	return []error{ErrShutdown, e.cause}
}

// A PanicError is the result of a task that panicked or called [runtime.Goexit].
type PanicError struct {
	Value any    // what was passed to panic
	Stack []byte // of the goroutine, at the panic
}

// Error returns the panic's value, without the stack.
func (e *PanicError) Error() string { return fmt.Sprintf("panic: %v", e.Value) }

// Unwrap returns the panic's value if that is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

// A DrainError says what a stop has cost: the work that was left when it ran out of time, batches
// that failed during it, and tasks that failed for good after it had shortened their backoffs. An app's
// stop adds the tasks that failed after a stop hook had begun, and the submitters that gave up
// waiting.
type DrainError struct {
	Pools []Undrained // only those with work left, by name

	cause error
}

// Undrained is what a stop has cost one pool.
type Undrained struct {
	Pool    string
	Dropped int      // accepted tasks that will never run
	Failed  int      // tasks that failed during the stop, and whose submitters had been told nil
	Queued  int      // tasks that waited behind loops while a stop hook ran
	GaveUp  int      // submitters that gave up waiting, or were refused after that
	Running []string // the workers whose tasks had not returned
}

func (u Undrained) isEmpty() bool { return u.Dropped+u.Failed+u.Queued+u.GaveUp+len(u.Running) == 0 }

func (e *DrainError) add(left Undrained) {
	if !left.isEmpty() {
		e.Pools = append(e.Pools, left)
	}
}

// Error names the pools and their first few running workers.
func (e *DrainError) Error() string {
	const named = 10
	var b strings.Builder
	fmt.Fprintf(&b, "drain incomplete (%v)", e.cause)
	for _, p := range e.Pools {
		fmt.Fprintf(&b, "; executor %q: %d dropped", p.Pool, p.Dropped)
		if p.Failed > 0 {
			fmt.Fprintf(&b, ", %d failed during the stop", p.Failed)
		}
		if p.GaveUp > 0 {
			fmt.Fprintf(&b, ", %d submitters gave up waiting", p.GaveUp)
		}
		if p.Queued > 0 {
			fmt.Fprintf(&b, ", %d left behind loops that held every worker", p.Queued)
		}
		if n := len(p.Running); n > 0 {
			fmt.Fprintf(&b, ", %d still running on %s", n, strings.Join(p.Running[:min(n, named)], ", "))
			if n > named {
				fmt.Fprintf(&b, " and %d more", n-named)
			}
		}
	}
	return b.String()
}

// orNil returns e, or nil if no pool has anything left.
func (e *DrainError) orNil() error {
	if len(e.Pools) == 0 {
		return nil
	}
	return e
}

// Unwrap returns why the drain ended, usually [context.DeadlineExceeded].
func (e *DrainError) Unwrap() error { return e.cause }

// bothErrors is a reason with the error behind it. Unlike fmt.Errorf's result, making
// one calls no method of either, which would be user code.
type bothErrors struct{ reason, err error }

func (e *bothErrors) Error() string   { return e.reason.Error() + ": " + e.err.Error() }
func (e *bothErrors) Unwrap() []error { return []error{e.reason, e.err} }

// withReason returns an error with err's text that also matches reason. err may be nil.
func withReason(err, reason error) error {
	switch {
	case err == nil:
		return reason
	case errors.Is(err, reason):
		return err
	}
	return &explainedError{err, reason}
}

type explainedError struct {
	error
	reason error
}

func (e *explainedError) Unwrap() []error { return []error{e.error, e.reason} }

var errOwnKey = errors.New("the task is behind the caller on the caller's own key, so it cannot start until the caller has returned: it will still run")

// newPanicError takes recover's result.
func newPanicError(v any) *PanicError { return (*PanicError)(seam.Recovered(v)) }
