package otelfx

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/threadpool/threadpool/internal/tracing"
)

// scope is the instrumentation scope of the spans.
const scope = "github.com/threadpool/threadpool/poolfx/otelfx"

// A tracer implements [tracing.Tracer]. A nil field stands for the global one, which is
// looked up at each use because the app may set it late.
type tracer struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator
}

func (t *tracer) Start(base, parent context.Context, subject tracing.Subject) (started *tracing.Context) {
	s := &span{Span: noop.Span{}}
	started = &tracing.Context{Context: parent, Span: s, Base: base} // what a panic leaves
	defer reportPanic()

	var ctx context.Context
	kind := trace.SpanKindInternal
	if m := subject.Message; m != nil {
		ctx = t.extract(withoutSpan(base), m.Header)
		started.Base, kind, s.delivery = ctx, trace.SpanKindConsumer, m.Delivery // its tasks keep its baggage
	} else {
		ctx = trace.ContextWithSpan(base, trace.SpanFromContext(parent))
	}
	opts := []trace.SpanStartOption{trace.WithSpanKind(kind)}
	if subject.Pool != "" {
		opts = append(opts, trace.WithAttributes(attribute.String("poolfx.pool", subject.Pool)))
	}
	tracer := t.tracer
	if tracer == nil {
		tracer = otel.Tracer(scope)
	}
	started.Context, s.Span = tracer.Start(ctx, subject.Name, opts...)
	return started
}

func (t *tracer) Clear(base context.Context) *tracing.Context {
	return &tracing.Context{Context: withoutSpan(base), Base: base}
}

func withoutSpan(ctx context.Context) context.Context {
	return trace.ContextWithSpanContext(ctx, trace.SpanContext{})
}

func (t *tracer) extract(ctx context.Context, h header) context.Context {
	if t.propagator == nil {
		return otel.GetTextMapPropagator().Extract(ctx, h)
	}
	return t.propagator.Extract(ctx, h)
}

// A span implements [tracing.Span].
type span struct {
	trace.Span
	delivery int // of a message, or 0
}

func (s *span) Running(worker string, queueWait time.Duration, attempt int) {
	defer reportPanic()
	if s.IsRecording() {
		s.SetAttributes(
			attribute.String("poolfx.worker", worker),
			attribute.Float64("poolfx.queue_wait", queueWait.Seconds()),
			attribute.Int("poolfx.attempt", max(attempt, s.delivery)))
	}
}

func (s *span) End(outcome string, err error) {
	defer reportPanic()
	if s.IsRecording() {
		s.SetAttributes(attribute.String("poolfx.outcome", outcome))
		if err != nil {
			// fmt survives an Error method that panics. Protobuf refuses invalid UTF-8, and
			// an exporter would lose the whole batch.
			s.SetStatus(codes.Error, strings.ToValidUTF8(fmt.Sprint(err), "?"))
		}
	}
	s.Span.End()
}

// reportPanic keeps a panic in the app's sampler, processor or propagator from costing a
// task. It must be deferred.
func reportPanic() {
	if v := recover(); v != nil {
		otel.Handle(fmt.Errorf("otelfx: tracing panicked: %v", v))
	}
}

// A header is a message's, as a [propagation.TextMapCarrier]. NATS keeps the letter case of
// names, and publishers write both traceparent and Traceparent.
type header map[string][]string

func (h header) Get(name string) string {
	if values := h[name]; len(values) > 0 {
		return values[0]
	}
	for other, values := range h {
		if len(values) > 0 && strings.EqualFold(other, name) {
			return values[0]
		}
	}
	return ""
}

func (h header) Keys() []string { return slices.Collect(maps.Keys(h)) }

// Set does nothing, since the header is only read.
func (header) Set(string, string) {}
