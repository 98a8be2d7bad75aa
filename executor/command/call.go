package command

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/linked"
)

// An outcome is how a call ended, its fallback aside.
type outcome uint8

const (
	pending outcome = iota
	succeeded
	failed
	panicked
	timedOut
	rejected
	shortCircuited
	badRequest
	canceled
	stopped
	outcomeKinds
)

// isError reports whether the outcome may count against the breaker.
func (o outcome) isError() bool {
	return o == failed || o == panicked || o == timedOut || o == rejected
}

// isTimed reports whether the call's duration says something of the dependency.
func (o outcome) isTimed() bool {
	return o == succeeded || o == badRequest || o.isError() && o != rejected
}

func (o outcome) fallsBack() bool { return o.isError() || o == shortCircuited || o == stopped }

// A call is one use of a command. Two things happen to an admitted call, each
// exactly once and in either order:
//
//   - It gets its outcome, from the first to come of run's end, the timer, the
//     caller's cancellation and Future.Cancel.
//   - It frees its slot, when run has ended or is sure never to start.
type call struct {
	ctx     callContext
	caller  context.Context
	waiter  waiter // nil if the caller is busy running run
	started time.Duration
	epoch   uint64
	probe   bool // the breaker admits no other call until this one has its outcome

	queued          atomic.Bool // it counts in Command.queued
	leftQueueInTime atomic.Bool // see startedInTime

	// kept is run's result if that is a resource, and may yet reach the caller. Only the
	// goroutine that runs the call uses it.
	kept io.Closer

	// Guarded by Command.mu.
	index int  // in Command.deadlines
	hung  bool // it counts in Command.hung

	// Guarded by Command.mu, and constant once outcome is set.
	outcome outcome
	err     error
}

// A waiter is told once that its call has an outcome. It must not block or call
// user code.
type waiter interface{ wake() }

// screen turns away the calls that can be turned away with no lock and no
// allocation. For the others it returns pending.
func (c *Command) screen(ctx context.Context, now time.Duration) (outcome, error) {
	if err := ctx.Err(); err != nil {
		c.outcomes[canceled].Add(1)
		return canceled, err
	}
	if c.closed.Load() {
		c.outcomes[stopped].Add(1)
		return stopped, commandError(c.name, errClosed)
	}
	if c.breaker.shut(now) {
		return shortCircuited, c.shortCircuit(now)
	}
	return pending, nil
}

// admit takes k past the breaker and the semaphore, and starts its timeout. If
// it returns false, k has its outcome and its waiter is not told.
func (c *Command) admit(ctx context.Context, k *call, now time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.settings.Load()
	k.caller, k.started = ctx, now
	k.ctx.cmd, k.ctx.expires, k.ctx.timedOut = c, after(now, s.Timeout), s.errTimeout

	if !c.breaker.allow(now, k.ctx.expires) {
		k.outcome, k.err = shortCircuited, c.shortCircuit(now)
		return false
	}
	k.epoch, k.probe = c.breaker.epoch, c.breaker.state == HalfOpen
	if c.pool == nil && c.inFlight >= s.MaxConcurrent {
		k.recordLocked(rejected, noRoom, s.errFull, s.errFull, now)
		return false
	}
	c.inFlight++
	if c.pool != nil {
		k.queued.Store(true)
		c.queued.Add(1)
	}
	c.deadlines.add(k, now)
	return true
}

// leaveQueue may be called more than once.
func (k *call) leaveQueue() {
	if k.queued.Load() && k.queued.Swap(false) {
		k.ctx.cmd.queued.Add(-1)
	}
}

// freeSlotLocked is for a call whose run has ended, or is sure never to start.
func (k *call) freeSlotLocked() {
	c := k.ctx.cmd
	c.inFlight--
	if k.hung {
		c.hung--
	}
	k.leaveQueue()
	c.deadlines.remove(k)
}

// recordLocked gives the call its outcome, and tells the breaker. listed is from toList.
func (k *call) recordLocked(o outcome, v verdict, err, listed error, now time.Duration) {
	c := k.ctx.cmd
	k.outcome, k.err = o, err
	c.outcomes[o].Add(1)
	c.listLocked(o, listed) // first, since it may be why the breaker opens
	c.breaker.record(k.epoch, v, c.loadLocked(), now)
	if o.isTimed() {
		c.latency.Record(now-k.started, now)
	}
}

// finish frees the slot, and gives the call an outcome unless it has one.
func (k *call) finish(o outcome, err error) { k.decide(o, err, true) }

// interrupt gives the call an outcome unless it has one. The slot stays taken.
func (k *call) interrupt(o outcome, err error) { k.decide(o, err, false) }

func (k *call) decide(o outcome, err error, finished bool) {
	c := k.ctx.cmd
	now := c.now()
	switch {
	case now >= k.ctx.expires: // the timer may be late, but the timeout is not
		o, err = k.lapse()
		k.ctx.end(k.ending(o, err))
	case finished && o == canceled:
		k.ctx.end(k.ending(o, err))
	case finished && k.kept == nil:
		k.ctx.end(returned)
	}
	v := k.verdictOn(o, err)
	listed := toList(o, v, err)

	c.mu.Lock()
	if finished {
		k.freeSlotLocked()
	}
	first := k.outcome == pending
	if first {
		k.recordLocked(o, v, err, listed, now)
	}
	c.mu.Unlock()

	if finished && k.kept != nil {
		if k.outcome != succeeded { // the outcome came just after run returned
			go c.discard(k.kept)
		}
		k.kept = nil
	}
	if first && k.waiter != nil {
		k.waiter.wake()
	}
}

func (k *call) timeout() time.Duration { return k.ctx.expires - k.started }

// cancel ends the call on its caller's behalf. The outcome goes first, or the
// error that run returns in answer could be taken for a failure.
func (k *call) cancel(e *linked.Ending) {
	k.interrupt(canceled, e.Err)
	k.ctx.end(e)
}

// ending returns how run's context ends if the call has timed out or was cancelled.
func (k *call) ending(o outcome, err error) *linked.Ending {
	switch {
	case o == timedOut:
		return &linked.Ending{Err: context.DeadlineExceeded, Cause: err}
	case err == context.DeadlineExceeded:
		return &linked.Ending{Err: err, Cause: context.Cause(k.caller)}
	}
	return &linked.Ending{Err: context.Canceled, Cause: context.Cause(k.caller)}
}

// lapse returns the outcome of a call whose time is up.
func (k *call) lapse() (outcome, error) {
	if err := k.caller.Err(); err == context.Canceled {
		return canceled, err
	}
	if d, ok := k.caller.Deadline(); ok && d.Sub(k.ctx.cmd.born) <= k.ctx.expires {
		return canceled, context.DeadlineExceeded
	}
	return timedOut, k.ctx.timedOut
}

// judge returns the outcome that run's error stands for. It goes by the state
// of the contexts: a context error from run may be that of a timeout of its
// own, and a cancelled run may return anything.
func (k *call) judge(err error) (outcome, error) {
	if err == nil {
		return succeeded, nil
	}
	if errors.Is(err, ErrBadRequest) {
		return badRequest, err
	}
	if gone := k.caller.Err(); gone != nil {
		return canceled, gone
	}
	// run can learn of the caller's deadline before the caller's context does.
	if d, ok := k.caller.Deadline(); ok && time.Until(d) <= 0 {
		return canceled, context.DeadlineExceeded
	}
	if context.Cause(k.ctx.parent) == executor.ErrStopped {
		return stopped, fmt.Errorf("%w: %w", executor.ErrStopped, err)
	}
	return failed, err
}

// settle deals with a resource that run has returned, on run's goroutine and before the call
// finishes. So a Close that hangs costs this command's slot, and nothing else.
func (k *call) settle(r resource, err error) {
	if r.closer == nil {
		return
	}
	c := k.ctx.cmd
	c.mu.Lock()
	tooLate := k.outcome != pending || c.now() >= k.ctx.expires
	c.mu.Unlock()
	if err != nil || tooLate {
		c.discard(r.closer)
		return
	}
	k.kept = r.closer
	k.ctx.keepFor(r, k.ctx.expires)
}

// runHere calls run on this goroutine, under the semaphore, and finishes the
// call. It leaves run's result in value.
func runHere[T any](k *call, run func(context.Context) (T, error), value *T) {
	var o outcome
	var err error
	defer func() { // also after runtime.Goexit
		if o == pending {
			o, err = panicked, k.ctx.cmd.recovered("run", recover())
		}
		k.finish(o, err)
	}()
	k.ctx.cmd.announce()
	*value, err = run(&k.ctx)
	r := resourceOf(*value, err)
	o, err = k.judge(err)
	k.settle(r, err)
}
