package executor

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// Retry says how a task that fails is run again. Errors and panics are retried,
// unless the error wraps a [Permanent], the future was cancelled, or the pool was
// stopped hard. Nor is a loop that returns the error of its [UntilDrain] context. Hooks
// run around each attempt, but only the last failure is logged and counted.
//
// A stop that has a deadline shortens the backoffs, to no less than 10 ms, so that
// the remaining attempts fit. See [RetryAfter] for the exception.
type Retry struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	// Attempts is how many there may be in all. 0 and 1 mean no retry.
	Attempts int

	// Backoff is the wait after the first failure, 100 ms by default. It doubles after
	// each further one, up to MaxBackoff, 30 s by default. Each wait is a random 50% to
	// 100% of that, so that tasks that failed together do not come back together.
	Backoff, MaxBackoff time.Duration
}

func (r *Retry) check() error {
	switch {
	case r.Attempts < 0:
		return fmt.Errorf("Retry.Attempts is %d: it must be the number of attempts in all, or 0 for no retry", r.Attempts)
	case r.Backoff < 0:
		return fmt.Errorf("Retry.Backoff is %v: it must be positive, or 0 for 100ms", r.Backoff)
	case r.MaxBackoff < 0:
		return fmt.Errorf("Retry.MaxBackoff is %v: it must be positive, or 0 for 30s", r.MaxBackoff)
	case r.MaxBackoff > 0 && r.Backoff > r.MaxBackoff:
		return fmt.Errorf("Retry.Backoff is %v, above Retry.MaxBackoff %v: lower the first or raise the second", r.Backoff, r.MaxBackoff)
	}
	return nil
}

// A pause is the time between two attempts.
type pause struct {
	length time.Duration
	asked  bool // through RetryAfter
}

// pauseAfter returns the pause after an attempt has failed with err, and whether there
// is to be another.
func (r *Retry) pauseAfter(attempt int, err error) (_ pause, again bool) {
	defer func() { _ = recover() }() // err's methods are user code; if they panic, the task has failed for good
	if _, permanent := errors.AsType[*permanentError](err); permanent || attempt >= r.Attempts {
		return pause{}, false
	}
	if asked, ok := errors.AsType[*retryAfterError](err); ok {
		return pause{length: asked.wait, asked: true}, true
	}
	wait := cmp.Or(r.MaxBackoff, max(30*time.Second, r.Backoff))
	if first := cmp.Or(r.Backoff, 100*time.Millisecond); first <= wait>>(attempt-1) {
		wait = first << (attempt - 1)
	}
	return pause{length: wait - rand.N(wait/2+1)}, true
}

// Permanent marks err as one that another attempt would not cure, so the task is not
// retried. The result has err's message, and [errors.Is] still finds err.
// Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &permanentError{err}
}

type permanentError struct{ error }

func (e *permanentError) Unwrap() error { return e.error }

// RetryAfter marks err so that the next attempt, if there is one, waits for d in
// place of the backoff, as an HTTP 429 asks. The result has err's message, and
// [errors.Is] still finds err. RetryAfter(nil, d) is nil.
//
// If the task has an OnAbandon, a stop does not shorten d. It treats it as a delay: it
// waits if there is time, and otherwise abandons the task with [ErrStopped]. A task that
// cannot be saved is tried early instead, since it would be lost.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return &retryAfterError{err, max(d, 0)}
}

type retryAfterError struct {
	error
	wait time.Duration
}

func (e *retryAfterError) Unwrap() error { return e.error }
