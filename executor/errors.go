package executor

import (
	"errors"
	"fmt"
	"strings"
)

// Errors from a pool wrap these; test for them with [errors.Is].
var (
	// ErrSaturated refuses a task because the pool has no room for it.
	ErrSaturated = errors.New("workers and queue are full")

	// ErrShutdown refuses a task because the pool is closing or shut down.
	ErrShutdown = errors.New("pool is shut down")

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

// A DrainError says what was left when a drain ran out of time. It also names a pool whose
// batches failed during the stop, or whose tasks failed for good after the stop had shortened
// their backoffs. Its text says how many.
type DrainError struct {
	Pools []Undrained // only those with work left, by name

	failed map[string]int // by pool
	cause  error
}

// Undrained is the work that one pool had left.
type Undrained struct {
	Pool    string
	Dropped int      // accepted tasks that will never run
	Queued  int      // tasks still waiting for a worker, in a pool that was not stopped
	Running []string // the workers whose tasks had not returned
}

// A leftover is Undrained with a count that it has no room for: another field would break
// the programs that write it without field names.
type leftover struct {
	Undrained
	failed int
}

func (e *DrainError) add(left leftover) {
	e.Pools = append(e.Pools, left.Undrained)
	if left.failed > 0 {
		put(&e.failed, left.Pool, e.failed[left.Pool]+left.failed)
	}
}

// Error names the pools and their first few running workers.
func (e *DrainError) Error() string {
	const named = 10
	var b strings.Builder
	fmt.Fprintf(&b, "drain incomplete (%v)", e.cause)
	for _, p := range e.Pools {
		fmt.Fprintf(&b, "; executor %q: %d dropped", p.Pool, p.Dropped)
		if n := e.failed[p.Pool]; n > 0 {
			fmt.Fprintf(&b, ", %d failed during the stop", n)
		}
		if p.Queued > 0 {
			fmt.Fprintf(&b, ", %d still queued", p.Queued)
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
