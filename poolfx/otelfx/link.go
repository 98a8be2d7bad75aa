package otelfx

import (
	"context"

	"go.opentelemetry.io/otel/trace"

	"github.com/threadpool/threadpool/internal/tracing"
)

func (t *tracer) LinkTo(ctx context.Context) tracing.Link {
	c := trace.SpanContextFromContext(ctx)
	if !c.IsValid() {
		return tracing.Link{}
	}
	return tracing.Link{TraceID: c.TraceID(), SpanID: c.SpanID(), Flags: byte(c.TraceFlags()), Remote: c.IsRemote(), State: c.TraceState().String()}
}

func spanLinks(links tracing.Links) []trace.Link {
	result := make([]trace.Link, len(links))
	for i, l := range links {
		state, _ := trace.ParseTraceState(l.State) // it was valid when LinkTo wrote it
		result[i].SpanContext = trace.NewSpanContext(trace.SpanContextConfig{
			TraceID: l.TraceID, SpanID: l.SpanID, TraceFlags: trace.TraceFlags(l.Flags), TraceState: state, Remote: l.Remote,
		})
	}
	return result
}
