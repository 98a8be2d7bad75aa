// Package mark holds the marks that say whether and when failed work is tried again. Tasks, batches
// and feeds all read them here, so that a mark means the same to each.
//
// Reading a mark calls the error's methods, which are user code: hold no lock.
package mark

import (
	"errors"
	"time"
)

type permanent struct{ error }

func (e *permanent) Unwrap() error { return e.error }

// Permanent marks an error that is not nil as one that another attempt would not cure.
func Permanent(err error) error { return &permanent{err} }

// IsPermanent reports whether err wraps a Permanent that has not been spent. An error whose methods
// panic counts as one.
func IsPermanent(err error) (is bool) {
	defer func() { is = recover() != nil || is }()
	_, is = errors.AsType[*permanent](err)
	return is
}

// Spend is for the error of work that has ended, on its way to whoever waited for that work. The
// result is no longer permanent, since the waiter's own next attempt may do something else.
// errors.Is and errors.As still find all that they did.
func Spend(err error) error {
	if !IsPermanent(err) {
		return err
	}
	return &spent{err}
}

// spent has Is and As in place of Unwrap, so that it can hide the mark.
type spent struct{ error }

func (e *spent) Is(target error) bool { return errors.Is(e.error, target) }

func (e *spent) As(target any) bool {
	_, forMark := target.(**permanent)
	return !forMark && errors.As(e.error, target)
}

type retryAfter struct {
	error
	wait time.Duration
}

func (e *retryAfter) Unwrap() error { return e.error }

// LongestWait is the usual cap on a wait that an error asks for. A longer one is likely a mistake, such as a
// Unix time that was taken for seconds.
const LongestWait = time.Hour

// RetryAfter marks an error that is not nil with how long the next attempt should wait. Under a
// millisecond is no wait at all: the header was missing, or its time has passed, or it lacks its unit.
func RetryAfter(err error, wait time.Duration) error {
	if wait < time.Millisecond {
		return err
	}
	return &retryAfter{err, wait}
}

// AskedWait returns the wait that err asks for, if any. The caller caps it.
func AskedWait(err error) (_ time.Duration, asked bool) {
	defer func() { _ = recover() }()
	if e, ok := errors.AsType[*retryAfter](err); ok {
		return e.wait, true
	}
	return 0, false
}

type refusal struct{ error }

func (e *refusal) Unwrap() error { return e.error }

// Refusal marks an error as a breaker's answer to earlier failures. Those say more, so it must not push them out
// of a list of errors.
func Refusal(err error) error { return &refusal{err} }

// IsRefusal reports whether err wraps a Refusal.
func IsRefusal(err error) bool {
	_, is := errors.AsType[*refusal](err)
	return is
}
