package otelfx

import (
	"context"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"

	"github.com/threadpool/threadpool/internal/tracing"
)

const (
	module = "github.com/threadpool/threadpool/"
	scope  = module + "poolfx/otelfx" // the instrumentation scope of the spans
)

// A tracer implements [tracing.Tracer]. A nil field stands for the global one, which is
// looked up at each use because the app may set it late.
type tracer struct {
	tracer     trace.Tracer
	propagator propagation.TextMapPropagator

	// What all its spans start with. Making them for each span would double its cost.
	options []trace.SpanStartOption
}

func (t *tracer) OnPool(name string) tracing.Tracer {
	return &tracer{t.tracer, t.propagator, t.with(trace.WithAttributes(attribute.String("poolfx.pool", name)))}
}

func (t *tracer) with(more ...trace.SpanStartOption) []trace.SpanStartOption {
	return slices.Concat(t.options, more)
}

func (t *tracer) Start(base, parent context.Context, subject tracing.Subject) (started *tracing.Context) {
	s := &span{Span: noop.Span{}}
	s.started = tracing.Context{Context: parent, Span: s, Base: base} // what a panic leaves
	started = &s.started
	defer reportPanic()

	ctx, opts := base, t.options
	switch m := subject.Message; {
	case m != nil:
		ctx = t.extract(withoutSpan(base), m.Header)
		started.Base, s.delivery = ctx, m.Delivery // its tasks keep its baggage
		opts = t.with(trace.WithSpanKind(trace.SpanKindConsumer), trace.WithAttributes(messagingAttributes(m)...))
	case len(subject.Links) > 0:
		opts = t.with(trace.WithLinks(spanLinks(subject.Links)...))
		fallthrough
	case parent != context.Background():
		ctx = trace.ContextWithSpan(base, trace.SpanFromContext(parent))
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
	delivery int             // of a message, or 0
	started  tracing.Context // here to save an allocation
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
			recordError(s.Span, outcome, err)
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
