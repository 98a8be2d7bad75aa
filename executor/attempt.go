package executor

import (
	"context"
	"sync/atomic"

	"github.com/threadpool/threadpool/internal/tracing"
)

// A nextStep is what becomes of a task with options after an attempt. The runner decides it outside
// the locks, because that calls user code, and endAttemptLocked acts on it.
type nextStep struct {
	retry  bool
	pause  pause // before the retry
	atOnce bool  // it is no retry, but the next part of a batch

	blamesStop bool // the task failed for good, and a stop had shortened its backoff or cancelled it
	dealtWith  bool // OnAbandon was called, and returned nil
	saveLater  bool // OnAbandon must wait for those of earlier tasks on the key
}

// judgeFailure decides whether a task with options is run again.
func (r *runner) judgeFailure() {
	t, v := r.options, &r.afterwards
	stopped := r.tracker.hardStop.Err() != nil
	if t.cancelled.Load() || !stopped && r.endedByDrain() {
		return
	}
	if t.extras != nil && !stopped {
		if v.pause, v.retry = t.extras.retry.pauseAfter(t.countedAttempts(), r.err); v.retry {
			return
		}
	}
	if v.blamesStop = stopped || t.extras != nil && t.extras.backoffShortened; v.blamesStop && r.err != ErrStopped {
		r.err = &bothErrors{ErrStopped, r.err}
	}
}

// abandonFailed calls the OnAbandon of a task that has failed for good, and logs the
// failure unless that deals with it.
func (r *runner) abandonFailed(ctx context.Context, panicked bool) {
	r.pool.takeMu.Lock()
	if r.inAbandon = r.options.isNextToSave(); r.inAbandon {
		r.pool.deferred.saves.calling++
	}
	r.pool.takeMu.Unlock()
	if r.afterwards.saveLater = !r.inAbandon; r.afterwards.saveLater {
		return
	}
	if r.afterwards.dealtWith = r.pool.deferred.callOnAbandon(&r.activity, &r.task, r.err); !r.afterwards.dealtWith {
		r.logFailure(ctx, panicked)
	}
}

// A taskSpan is the span of one attempt. It stands in for the submitter's values in the
// task's context, and has those values too.
type taskSpan struct {
	*tracing.Context
	named   tracing.Named                   // nil for an ordinary task
	cleared atomic.Pointer[tracing.Context] // once the task has turned out to be a loop
}

// tracerFor returns nil if the app traces nothing.
func (d *drain) tracerFor(pool string) tracing.Tracer {
	if d.app.Tracer == nil {
		return nil
	}
	return d.app.Tracer.OnPool(pool)
}

// values returns the values as they are now, in a context that will not change.
func (s *taskSpan) values() context.Context {
	if cleared := s.cleared.Load(); cleared != nil {
		return cleared
	}
	return s.Context
}

func (s *taskSpan) Value(key any) any { return s.values().Value(key) }

// startSpan starts s, and puts it in c, which is the current task's context and not yet in use.
func (r *runner) startSpan(c *taskContext, s *taskSpan) {
	subject := tracing.Subject{Name: r.pool.name}
	var work any
	if r.task.hasWork() {
		work = r.task.ticket.work
	}
	switch work := work.(type) {
	case tracing.Started:
		c.values.(*tracing.Context).Span.Running(r.name, r.wait, int(c.attempt))
		return
	case tracing.Named:
		s.named, subject = work, work.Subject()
	default:
		if r.task.owner != 0 { // it is taken for a loop
			return
		}
	}
	parent := c.values
	if parent == nil {
		parent = context.Background()
	}
	s.Context = r.pool.opts.tracer.Start(beneathSpans(parent), parent, subject)
	s.Span.Running(r.name, r.wait, int(c.attempt))
	r.span, c.values = s, s
}

// beneathSpans sheds the spans that we have put on top of a submitter's values.
func beneathSpans(values context.Context) context.Context {
	for values != nil {
		traced, ok := values.(*tracing.Context)
		if !ok {
			return values
		}
		values = valuesOf(traced.Base)
	}
	return context.Background()
}

func (r *runner) endSpan(panicked bool) {
	s, outcome := r.span, tracing.Success
	r.span = nil
	switch {
	case s.named != nil:
		outcome = s.named.Outcome(r.err)
	case panicked:
		outcome = "panic"
	case r.err != nil:
		outcome = tracing.Failure
	}
	s.Span.End(outcome, r.err)
}

// leaveSpan ends the span of an ordinary task that has turned out to be a loop, and takes
// it out of the task's context.
func leaveSpan(task ownContext) {
	if c, ok := task.(*taskContext); ok {
		if s, ok := c.values.(*taskSpan); ok && s.named == nil && s.cleared.CompareAndSwap(nil, c.activity.tracker.drain.app.Tracer.Clear(s.Base)) {
			s.Span.End(tracing.Success, nil)
		}
	}
}
