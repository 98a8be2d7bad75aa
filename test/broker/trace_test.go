package broker_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
	"github.com/threadpool/threadpool/poolfx/otelfx"
)

var propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{})

// A tracer is the SDK, with its spans in memory.
type tracer struct {
	*tracetest.InMemoryExporter
	provider trace.TracerProvider
}

func newTracer() tracer {
	exporter := tracetest.NewInMemoryExporter()
	return tracer{exporter, sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))}
}

func (t tracer) module() fx.Option {
	return fx.Options(otelfx.Module, fx.Provide(func() (trace.TracerProvider, propagation.TextMapPropagator) { return t.provider, propagator }))
}

func describe(s tracetest.SpanStub) string {
	attributes := attribute.NewSet(s.Attributes...)
	outcome, _ := attributes.Value("poolfx.outcome")
	attempt, _ := attributes.Value("poolfx.attempt")
	return fmt.Sprintf("%s #%d %s %v", s.Name, attempt.AsInt64(), outcome.AsString(), s.Status.Code)
}

func TestOneTraceRunsFromARequestThroughARetryAndACommandToAMessage(t *testing.T) {
	r, spans := newRig(t), newTracer()
	var in struct {
		fx.In
		Orders *executor.Pool   `name:"orders"`
		Ship   *command.Command `name:"ship"`
	}
	a := r.start(executor.Single(), config(), succeed, spans.module(),
		poolfx.Pool("orders", executor.Single()), poolfx.Command("ship", command.Config{Timeout: patience}), fx.Populate(&in))

	publish := func(ctx context.Context) (*jetstream.PubAck, error) {
		msg := nats.NewMsg("s.order")
		propagator.Inject(ctx, propagation.HeaderCarrier(msg.Header))
		return r.js.PublishMsg(ctx, msg)
	}
	order := func(ctx context.Context) error {
		if info, _ := executor.TaskInfo(ctx); info.Attempt == 1 {
			return errors.New("deadlock")
		}
		_, err := command.Execute(ctx, in.Ship, publish, nil)
		return err
	}
	server := httptest.NewServer(otelhttp.NewHandler(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		assert.NoError(t, in.Orders.ExecuteWith(req.Context(), executor.TaskOptions{Retry: executor.Retry{Attempts: 2}}, order))
	}), "request", otelhttp.WithTracerProvider(spans.provider)))
	reply, err := server.Client().Post(server.URL, "", nil)
	require.NoError(t, err)
	require.NoError(t, reply.Body.Close())
	server.Close()
	r.until(func() bool { return a.outcomes("acked") == 1 })
	require.NoError(t, a.stop())

	all, names, parents := spans.GetSpans(), map[trace.SpanID]string{}, map[string]string{}
	for _, s := range all {
		if names[s.SpanContext.SpanID()] = describe(s); s.SpanKind == trace.SpanKindServer {
			names[s.SpanContext.SpanID()] = "request"
		}
	}
	for _, s := range all {
		assert.Equal(t, all[0].SpanContext.TraceID(), s.SpanContext.TraceID())
		parents[names[s.SpanContext.SpanID()]] = names[s.Parent.SpanID()]
	}
	assert.Len(t, all, 5)
	assert.Equal(t, map[string]string{
		"request":                 "",
		"orders #1 failure Error": "request",
		"orders #2 success Unset": "request",
		"ship #1 success Unset":   "orders #2 success Unset",
		"S/c #1 acked Unset":      "ship #1 success Unset",
	}, parents)
}

func TestAMessageContinuesTheTraceInItsHeaderAndNoOther(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	const parent = "00-" + traceID + "-b7ad6b7169203331-01"
	r, spans := newRig(t), newTracer()
	headers := []nats.Header{
		{"traceparent": {parent}, "baggage": {"tenant=acme"}}, {"Traceparent": {parent}}, {"TRACEPARENT": {parent}}, {"traceparent": {"nonsense"}}, nil,
	}
	for _, header := range headers {
		_, err := r.js.PublishMsg(bg, &nats.Msg{Subject: "s.x", Header: header})
		require.NoError(t, err)
	}
	var a *app
	tenant := make(chan string, 1)
	a = r.build(executor.Single(), config(), func(ctx context.Context, msg natsfx.Message) error {
		if msg.Sequence > 1 {
			return nil
		}
		return a.pool().Execute(ctx, func(ctx context.Context) error {
			tenant <- baggage.FromContext(ctx).Member("tenant").Value()
			return nil
		})
	}, spans.module())
	starting, _ := spans.provider.Tracer("app").Start(bg, "start")
	require.NoError(t, a.Start(starting))
	r.awaitSettled()
	require.NoError(t, a.stop())

	var parents []string
	for _, s := range spans.GetSpans() {
		if s.SpanKind == trace.SpanKindConsumer {
			parents = append(parents, s.Parent.TraceID().String())
			assert.NotEqual(t, codes.Error, s.Status.Code)
		}
	}
	none := trace.TraceID{}.String()
	assert.Equal(t, []string{traceID, traceID, traceID, none, none}, parents)
	assert.Equal(t, "acme", <-tenant)
}

func TestAMessagesSpanHasTheOutcomeThatItsMetricHas(t *testing.T) {
	r, spans, cfg := newRig(t), newTracer(), config()
	cfg.Settings.MaxDeliver, cfg.RetryDelay = 2, time.Millisecond
	r.publish(2)
	a := r.start(executor.Single(), cfg, func(_ context.Context, msg natsfx.Message) error {
		if msg.Sequence == 1 {
			return natsfx.ErrPoison
		}
		panic("boom")
	}, spans.module())
	r.until(func() bool { return a.outcomes("poisoned")+a.outcomes("retried")+a.outcomes("exhausted") == 3 })

	var seen []string
	for _, s := range spans.GetSpans() {
		seen = append(seen, describe(s))
	}
	assert.Equal(t, []string{"S/c #1 poisoned Error", "S/c #1 retried Error", "S/c #2 exhausted Error"}, seen)
}

func TestAMessagesSpanHasTheMessagingAttributesAndAllItsBaggage(t *testing.T) {
	r, spans := newRig(t), newTracer()
	_, err := r.js.PublishMsg(bg, &nats.Msg{Subject: "s.order", Data: []byte("body"), Header: nats.Header{"baggage": {"a=1", "b=2"}}})
	require.NoError(t, err)
	a := r.start(executor.Single(), config(), func(ctx context.Context, _ natsfx.Message) error {
		assert.Equal(t, 2, baggage.FromContext(ctx).Len())
		return nil
	}, spans.module())
	r.until(func() bool { return a.outcomes("acked") == 1 })

	attributes := make(map[string]string)
	for _, attribute := range spans.GetSpans()[0].Attributes {
		attributes[string(attribute.Key)] = fmt.Sprint(attribute.Value.AsInterface())
	}
	assert.Subset(t, attributes, map[string]string{
		"messaging.system": "nats", "messaging.destination.name": "s.order", "messaging.nats.stream": "S",
		"messaging.consumer.group.name": "c", "messaging.message.id": "1", "messaging.message.body.size": "4",
	})
}
