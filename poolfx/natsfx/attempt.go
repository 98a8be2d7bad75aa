package natsfx

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/linked"
	"github.com/threadpool/threadpool/internal/mark"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/tracing"
)

// An attempt is one call of the handler, as a task of the pool, for a delivery or a dead letter.
// It ends in two steps. When it has returned, it takes no room in the pool. When it is done, its
// follow-up work has ended too, and its result is known.
type attempt struct {
	feed    *feed
	message Message
	lease   *lease
	isLast  bool            // the broker will not deliver the message again
	earlier *earlierFailure // nil unless another failure may be the message's last

	// Each is called once, on any goroutine, and must not block. onReturn may be nil.
	onReturn, onDone func()

	enqueuedAt time.Time
	ticket     seam.Ticket                    // the pump's; nil until the pool has accepted it
	handling   atomic.Pointer[linked.Context] // the handler's context, while the handler runs
	task       atomic.Value                   // the task's context, for the log; empty until it has started

	// Whoever takes the claim ends the attempt: Run, Finish if the pool
	// dropped it, or the pump if a stop ran out of time first.
	claimed atomic.Bool

	// The claimant's, until it is done.
	started     bool
	finished    bool          // the pool has called Finish, and the claim is the pool's
	successes   uint64        // the feed's, when the handler was called
	took        time.Duration // the handler's time
	err         error
	interrupted bool          // it failed during a hard stop
	poison      bool          // it can never succeed
	refused     bool          // an open breaker kept it from trying
	askedWait   time.Duration // by RetryAfter
}

var _ seam.FollowedWork = (*attempt)(nil)

func (a *attempt) claim() bool { return a.claimed.CompareAndSwap(false, true) }

// blameless reports whether a.err is no fault of the message.
func (a *attempt) blameless() bool { return !a.started || a.interrupted }

// outlivesContext reports whether the handler runs though its context has ended.
func (a *attempt) outlivesContext() bool {
	ctx := a.handling.Load()
	return ctx != nil && ctx.Err() != nil
}

// Run implements [seam.Work].
func (a *attempt) Run(task context.Context) error {
	if a.lease.lapsed() {
		return errLapsed
	}
	if a.feed.cancelling.taken() || !a.claim() { // a worker got here before it was withdrawn
		return executor.ErrStopped
	}
	a.started, a.successes = true, a.feed.successes.Load()
	a.feed.running.Add(1)
	// Not cancelled on return, because work that the handler began may still use it.
	ctx := linked.To(task)
	defer ctx.Unlink()
	a.feed.handlers.add(ctx)
	defer a.feed.handlers.remove(ctx)
	if a.lease != nil {
		defer context.AfterFunc(a.lease.ctx, func() { ctx.Cancel(errLapsed) })()
	}
	a.task.Store(task)
	a.handling.Store(ctx)
	defer a.handling.Store(nil)
	defer func(began time.Time) { a.took = time.Since(began) }(time.Now())

	// The handler may change its copy, and a dead letter must have what was published.
	msg := a.message
	msg.Data, msg.Header = bytes.Clone(msg.Data), nats.Header(http.Header(msg.Header).Clone())
	err := a.feed.handler.Handle(ctx.Context, msg)
	if err != nil {
		a.readMarks(task, err)
	}
	return err
}

// readMarks notes what the handler's error asks for. It runs in the task and not in the pump,
// because an error's methods may panic.
func (a *attempt) readMarks(task context.Context, err error) {
	if a.poison = errors.Is(err, ErrPoison) || mark.IsPermanent(err); a.poison {
		return
	}
	// A context may also end by a hook's timeout, which is a failure like any other.
	a.interrupted = a.feed.cancelling.taken() || errors.Is(context.Cause(task), executor.ErrStopped)
	a.refused = errors.Is(err, command.ErrOpen)
	wait, _ := mark.AskedWait(err)
	a.askedWait = min(wait, mark.LongestWait)
}

// Finish implements [seam.Work].
func (a *attempt) Finish(err error) {
	if a.finished = a.started || a.claim(); a.finished {
		a.err = err
		a.returned()
	}
}

// Done implements [seam.FollowedWork]. The handler's own error comes first, since it may ask for something.
func (a *attempt) Done(err error) {
	if !a.finished {
		return
	}
	if a.err == nil && err != nil {
		a.err, a.interrupted = &followUpError{err}, a.feed.cancelling.taken()
	}
	a.done()
}

// A followUpError is that of work which the handler submitted. Its text is made only when it is
// asked for, because Done may not call an error's methods.
type followUpError struct{ cause error }

func (e *followUpError) Error() string { return fmt.Sprint("follow-up work failed: ", e.cause) }
func (e *followUpError) Unwrap() error { return e.cause }

// readFollowUpMarks is readMarks for follow-up work, which can neither poison a message nor set its delay.
func (a *attempt) readFollowUpMarks() {
	defer func() { _ = recover() }()               // the error's methods are user code
	if failure, ok := a.err.(*followUpError); ok { //nolint:errorlint // only Done's own counts
		a.refused = errors.Is(failure, command.ErrOpen)
	}
}

// drop ends an attempt that has not started, and reports false if it is too late for that.
func (a *attempt) drop(reason error) bool {
	if !a.claim() {
		return false
	}
	a.err = reason
	a.returned()
	a.done()
	return true
}

// withdraw drops an attempt that is queued in the pool.
func (a *attempt) withdraw(reason error) {
	if a.ticket != nil && a.drop(reason) {
		// This runs the Dropped hooks, which the pool's close waits for. No answer may.
		go a.ticket.Withdraw(reason)
	}
}

func (a *attempt) returned() {
	if a.started {
		a.feed.running.Add(-1)
	}
	a.feed.reserve.note(a)
	a.feed.unreturned.Add(-1)
	a.feed.wakePeers()
	if a.onReturn != nil {
		a.onReturn()
	}
}

func (a *attempt) done() {
	if a.err == nil {
		a.feed.successes.Add(1)
	}
	a.onDone()
}

// Subject implements [tracing.Named].
func (a *attempt) Subject() tracing.Subject {
	cfg, msg := &a.feed.cfg, &a.message
	return tracing.Subject{Name: cfg.name(), Message: &tracing.Message{
		Header: msg.Header, Delivery: msg.Delivery,
		Subject: msg.Subject, Stream: cfg.Stream, Consumer: cfg.Consumer, Sequence: msg.Sequence, BodySize: len(msg.Data),
	}}
}

// Outcome implements [tracing.Named].
func (a *attempt) Outcome(err error) string {
	return outcomeNames[a.ending(err, a.isLast && !a.refused)]
}

// An ending is how a delivery ended. Metrics and spans call it the outcome.
type ending int

const (
	acked     ending = iota
	retried          // the handler failed
	returned         // the pool dropped it or was paused, or a stop cancelled it
	poisoned         // it can never succeed
	exhausted        // its last delivery did not succeed
)

var outcomeNames = [...]string{"acked", "retried", "returned", "poisoned", "exhausted"}

// ending returns what becomes of the message if the attempt ends with err.
func (a *attempt) ending(err error, isLast bool) ending {
	switch {
	case err == nil:
		return acked
	case a.poison:
		return poisoned
	case isLast:
		return exhausted
	case a.blameless():
		return returned
	case a.isHopeless():
		return exhausted
	}
	return retried
}
