package command

import (
	"errors"
	"fmt"

	"github.com/threadpool/threadpool/executor"
)

// Errors from a command wrap these; test for them with [errors.Is]. A full pool
// or semaphore is [executor.ErrSaturated].
var (
	// ErrOpen refuses a call because the circuit breaker is open. The refusal's text quotes the error that
	// opened the breaker, which was another call's, and does not wrap it. It comes marked with
	// [executor.RetryAfter], for the rest of the sleep window, so a task that returns it
	// spends no attempts meanwhile. During a probe the wait is the rest of the probe's timeout, up
	// to a sleep window, and under ForceOpen it is a sleep window. When many calls are refused their
	// waits are staggered over half a sleep window more, so that they do not all come back at once.
	ErrOpen = errors.New("circuit breaker is open")

	// ErrTimeout says that a call outlasted [Config.Timeout]. It is also the
	// [context.Cause] of that call's context. It does not match
	// [context.DeadlineExceeded], which stands for the caller's own deadline.
	ErrTimeout = errors.New("timed out")

	// ErrBadRequest matches the errors marked by [BadRequest].
	ErrBadRequest = errors.New("bad request")
)

var (
	errNilRun      = errors.New("run is nil: pass a function to call")
	errNilContext  = errors.New("the context is nil: pass context.Background() if there is no other")
	errNilCommand  = errors.New("command: the command is nil: make one with New, or check the name tag that injects it")
	errNilRegistry = errors.New("the registry is nil: make one with executor.NewRegistry")
	errNilEdit     = errors.New("edit is nil: pass a function that changes the settings")
)

func commandError(name string, err error) error { return fmt.Errorf("command %q: %w", name, err) }

// BadRequest marks err as the caller's fault rather than the dependency's. If
// run returns it, even wrapped, the fallback is skipped and the breaker counts
// the call neither way. The result has err's message, and matches both err and
// [ErrBadRequest]. BadRequest(nil) is nil.
//
// It does not say whether to try again. [executor.Permanent] and [executor.RetryAfter] do, and
// combine with it in either order. A command passes run's marks on to its caller.
func BadRequest(err error) error {
	if err == nil {
		return nil
	}
	return &badRequestError{err}
}

type badRequestError struct{ error }

func (e *badRequestError) Unwrap() error        { return e.error }
func (e *badRequestError) Is(target error) bool { return target == ErrBadRequest }

// A semaphoreFullError is ErrSaturated without its talk of workers and a queue.
type semaphoreFullError int

func (e semaphoreFullError) Unwrap() error { return executor.ErrSaturated }

func (e semaphoreFullError) Error() string {
	return fmt.Sprintf("semaphore is full (MaxConcurrent %d)", int(e))
}

var errClosed = fmt.Errorf("it has been closed, or its pool removed: %w", executor.ErrShutdown)
