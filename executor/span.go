package executor

import (
	"context"
	"sync/atomic"

	"github.com/threadpool/threadpool/internal/tracing"
)

// A taskSpan is the span of one attempt. It stands in for the submitter's values in the
// task's context, and has those values too.
type taskSpan struct {
	*tracing.Context
	named   tracing.Named                   // nil for an ordinary task
	cleared atomic.Pointer[tracing.Context] // once the task has turned out to be a loop
	tracer  tracing.Tracer
}

// values returns the values as they are now, in a context that will not change.
func (s *taskSpan) values() context.Context {
	if cleared := s.cleared.Load(); cleared != nil {
		return cleared
	}
	return s.Context
}

func (s *taskSpan) Value(key any) any { return s.values().Value(key) }

// startSpan puts a span in c, which is the current task's context and not yet in use.
func (r *runner) startSpan(c *taskContext) {
	s, subject := &taskSpan{tracer: r.pool.opts.tracer}, tracing.Subject{Name: r.pool.name}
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
	subject.Pool = r.pool.name
	s.Context = s.tracer.Start(beneathSpans(parent), parent, subject)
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
		if s, ok := c.values.(*taskSpan); ok && s.named == nil && s.cleared.CompareAndSwap(nil, s.tracer.Clear(s.Base)) {
			s.Span.End(tracing.Success, nil)
		}
	}
}
