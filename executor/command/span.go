package command

import (
	"context"
	"errors"

	"github.com/threadpool/threadpool/internal/tracing"
)

// outcomeLabels are those of the actuator's metrics. A call is still pending as its span
// ends only if run has called runtime.Goexit on the caller's goroutine.
var outcomeLabels = [outcomeKinds]string{
	pending: "panic", succeeded: tracing.Success, failed: tracing.Failure, panicked: "panic", timedOut: "timeout",
	rejected: "rejected", shortCircuited: "short_circuited", badRequest: "bad_request", canceled: "canceled", stopped: "stopped",
}

// startSpan returns the caller's context with the span of a call. c has a tracer.
func (c *Command) startSpan(ctx context.Context) context.Context {
	return c.tracer.Start(ctx, ctx, tracing.Subject{Name: c.name})
}

// endSpan takes what startSpan returned.
func endSpan(ctx context.Context, o outcome, err error) {
	if o == pending {
		err = errGoexit
	}
	ctx.(*tracing.Context).Span.End(outcomeLabels[o], err)
}

var errGoexit = errors.New("run called runtime.Goexit")

// SpanIsStarted implements [tracing.Started].
func (*task[T]) SpanIsStarted() {}
