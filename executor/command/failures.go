package command

import (
	"cmp"
	"errors"
	"time"

	"github.com/threadpool/threadpool/internal/mark"
	attempts "github.com/threadpool/threadpool/internal/outcome"
)

// A failureLog has the errors of a command's calls. Those of an open breaker are not among them.
type failureLog struct{ attempts.Log }

func (c *Command) failureReport() attempts.Report { return c.failures.Report() }

var errCallersDeadline = errors.New("the caller's deadline came before the answer")

// toList returns what the failureLog lists for a call, if anything. It calls err's methods, so hold no lock.
func toList(o outcome, v verdict, err error) error {
	switch {
	case o == canceled && v != noVerdict:
		return errCallersDeadline
	case o == failed, o == panicked, o == badRequest:
		return attempts.Plain(err)
	case o == timedOut, o == rejected: // these are our own
		return err
	}
	return nil
}

// listLocked takes what toList returned.
func (c *Command) listLocked(o outcome, err error) {
	switch {
	case o == succeeded:
		c.failures.Succeeded("")
	case err == nil:
	case o == rejected && c.hung > 0: // the timeouts of the calls that hang say more
		c.failures.Failed(attempts.Failure{Err: mark.Refusal(err)})
	default:
		c.failures.Failed(attempts.Failure{Err: err, Excused: o == rejected || o == badRequest})
	}
}

// whyOpenLocked completes the text of ErrOpen. It is empty if no call has failed within the breaker's window.
func (c *Command) whyOpenLocked() string {
	if c.breaker.cfg.ForceOpen {
		return "it is forced open"
	}
	report := c.failures.Report()
	if cause := cmp.Or(report.Commonest(time.Now().Add(-c.breaker.cfg.Window)).Text, report.Streak.Error); cause != "" {
		return "calls were failing with: " + cause
	}
	return ""
}
