package executor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"

	"github.com/threadpool/threadpool/internal/outcome"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/throttle"
)

// A failureLog logs the failures of one member of a drain, at a limited rate.
type failureLog struct {
	tracker *tracker

	// Apart, so that a storm of errors cannot hide a panic.
	errors, panics throttle.Gate

	lostUnaccepted atomic.Uint64 // numbers the lost tasks that have no number of their own
}

func newFailureLog(t *tracker) *failureLog {
	l := &failureLog{tracker: t}
	leftOut := func(what string) func(int) {
		return func(n int) { // the name keeps zap's sampler from taking many pools' lines for one
			l.writeUnlimited(seam.Failure{Message: fmt.Sprintf("%q had more %s than are logged", t.name, what), Suppressed: n})
		}
	}
	l.errors.LeftOut, l.panics.LeftOut = leftOut("failures"), leftOut("panics")
	return l
}

func (l *failureLog) write(f seam.Failure) {
	gate := &l.errors
	if f.Stack != nil {
		gate = &l.panics
	}
	var ok bool
	if f.Suppressed, ok = gate.Pass(); ok {
		l.writeUnlimited(f)
	}
}

// writeUnlimited is for work that is lost, and for a caller that limits its own rate. It writes to the app's
// log or, if there is none, to log/slog.
func (l *failureLog) writeUnlimited(f seam.Failure) {
	if f.Pool = l.tracker.name; f.Context == nil {
		f.Context = context.Background()
	}
	if report := l.tracker.drain.app.Report; report != nil {
		report(f)
		return
	}
	slog.LogAttrs(f.Context, slog.LevelError, f.Message, f.Attrs()...)
}

// flush logs the counts of what has been left out.
func (l *failureLog) flush() {
	l.errors.Flush()
	l.panics.Flush()
}

func (p *Pool) log(f seam.Failure) { p.tracker.failures.write(f) }

// callHook calls a hook, and logs its panic.
func (p *Pool) callHook(hook, worker string, call func()) {
	defer func() {
		if v := recover(); v != nil {
			err := newPanicError(v)
			p.log(seam.Failure{Message: hook + " hook panicked", Worker: worker, Err: err, Stack: err.Stack})
		}
	}()
	call()
}

// key returns "" for a task that has none.
func (e *entry) key() string {
	if t := e.options(); t != nil {
		return t.key
	}
	return ""
}

// recordFailure puts the attempt's error among the pool's outcomes. A task that was only told to end has not failed.
func (r *runner) recordFailure(ctx context.Context) {
	if r.toldToStop && ctx.Err() != nil || r.endedByDrain() || r.wasCancelled() {
		return
	}
	ofLayer := r.task.hasWork() && !r.task.answersACaller()
	r.pool.outcomes.Failed(outcome.Failure{Err: r.err, Key: r.task.key(), Retried: r.afterwards.retry, Excused: ofLayer})
}

// cancellableWork is work whose caller may no longer want it.
type cancellableWork interface{ isCancelled() bool }

func (r *runner) wasCancelled() bool {
	if !r.task.hasWork() {
		return false
	}
	work, ok := r.task.ticket.work.(cancellableWork)
	return ok && work.isCancelled()
}

// logFailure logs r.err unless someone else will see it. ctx is the task's.
func (r *runner) logFailure(ctx context.Context, panicked bool) {
	if r.task.flags&groupItem != 0 {
		return
	}
	p := r.pool
	isBatch := r.options != nil && r.options.isBatch
	seesErrors := func(h Hooks) bool { return h.AfterExecute != nil }
	if !panicked && !isBatch && p.tracker.drain.app.Report == nil && slices.ContainsFunc(p.opts.hooks, seesErrors) {
		return
	}
	defer func() { _ = recover() }() // r.err's methods are user code, and may panic too

	f := seam.Failure{Context: ctx, Message: "task failed", Worker: r.name, Key: r.task.key(), Err: r.err}
	if panicked {
		if pe, ok := errors.AsType[*PanicError](r.err); ok {
			f.Message, f.Stack = "task panicked", pe.Stack
		}
	}
	switch {
	case isBatch:
		f.Message = "a batch failed for good: " + r.task.describe()
		f.Err = fmt.Errorf("%s: %w", r.options.extras.label, r.err)
		p.tracker.failures.writeUnlimited(f)
	case f.Stack != nil || !r.task.hasWork() && !r.endedByDrain():
		p.log(f)
	}
}

// reportLost is for a task whose OnAbandon has failed. ctx is the one that it was given.
func (p *Pool) reportLost(ctx context.Context, worker string, e *entry, err error) {
	defer func() { _ = recover() }() // err's methods are user code
	p.outcomes.Failed(outcome.Failure{Err: err, Key: e.key(), Lost: true, Excused: e.options().isBatch})
	f := seam.Failure{Context: ctx, Message: "OnAbandon failed, and lost " + e.describe(), Worker: worker, Key: e.key(), Err: err}
	if pe, ok := errors.AsType[*PanicError](err); ok {
		f.Stack = pe.Stack
	}
	p.tracker.failures.writeUnlimited(f)
}

// logDroppedBatch is for a batch that has no OnAbandon. A DrainError counts it as one task, whatever its size.
func (p *Pool) logDroppedBatch(e *entry, reason error) {
	defer func() { _ = recover() }() // reason may wrap a flush's error, whose methods are user code
	if n := e.ticket.work.(seam.BatchWork).Unwritten(); n > 0 {
		p.tracker.failures.writeUnlimited(seam.Failure{
			Message: "a stop dropped a batch: " + e.describe(), Err: fmt.Errorf("items lost: %d: %w", n, reason),
		})
	}
}

// describe names a task with options in the message of a line that reports its loss. zap's sampler drops lines
// whose message it has seen often, and these must all be kept.
func (e *entry) describe() string {
	t := e.options()
	text := fmt.Sprintf("task %d of %q", e.shortNumber, t.pool.name)
	if e.shortNumber == 0 { // it was discarded, or its submitter ran it
		text = fmt.Sprintf("rejected task %d of %q", t.pool.tracker.failures.lostUnaccepted.Add(1), t.pool.name)
	}
	switch {
	case t.isBatch:
		return text + ", from " + t.extras.label
	case t.key != "":
		return fmt.Sprintf("%s, with key %.256q", text, t.key)
	}
	return text
}
