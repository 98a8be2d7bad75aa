package recipes_test

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/propagation"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/otelfx"
)

var Logging = fx.Options(
	poolfx.Slog,
	fx.Provide(func() (*slog.Logger, *slog.LevelVar) {
		level := new(slog.LevelVar)
		return slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})), level
	}),
	fx.WithLogger(func(log *slog.Logger) fxevent.Logger { return &fxevent.SlogLogger{Logger: log} }),
)

func TestSlog(t *testing.T) {
	stderr, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	defer stderr.Close()
	defer func(usual *os.File) { os.Stderr = usual }(os.Stderr)
	os.Stderr = stderr

	var endpoints *actuator.Handler
	var log *slog.Logger
	var orders Orders
	s := openShop(t, Logging, poolfx.Actuator(actuator.Config{Token: "secret", Expose: []string{"loggers"}}), fx.Populate(&endpoints, &log, &orders))
	require.NoError(t, orders.Pool.Execute(bg, func(context.Context) error { return errors.New("no stock") }))
	request := httptest.NewRequest("POST", "http://localhost/actuator/loggers/ROOT", strings.NewReader(`{"configuredLevel":"DEBUG"}`))
	request.Header.Set("Authorization", "Bearer secret")
	request.Header.Set("Content-Type", "application/json")
	reply := httptest.NewRecorder()
	endpoints.ServeHTTP(reply, request)
	assert.Equal(t, http.StatusNoContent, reply.Code)
	assert.True(t, log.Enabled(bg, slog.LevelDebug))
	s.requireSavesAtStop(t, 0)

	text, err := os.ReadFile(stderr.Name())
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		assert.True(t, json.Valid([]byte(line)), line)
	}
	assert.Contains(t, string(text), `"msg":"task failed","logger":"poolfx","pool":"orders","worker":"orders-0","error":"no stock"`)
	assert.Contains(t, string(text), `"msg":"started"`, "fx's own")
}

var Tracing = fx.Options(
	otelfx.Module,
	fx.Provide(func(lc fx.Lifecycle, exporter sdktrace.SpanExporter) trace.TracerProvider {
		provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
		lc.Append(fx.StopHook(provider.Shutdown)) // runs after the pools have drained
		return provider
	}),
	fx.Provide(func() propagation.TextMapPropagator { return propagation.TraceContext{} }),
)

// A keepingExporter keeps its spans when it is shut down.
type keepingExporter struct{ *tracetest.InMemoryExporter }

func (keepingExporter) Shutdown(context.Context) error { return nil }

func TestTracing(t *testing.T) {
	exporter := keepingExporter{tracetest.NewInMemoryExporter()}
	var provider trace.TracerProvider
	var orders Orders
	s := openShop(t, Tracing, fx.Provide(func() sdktrace.SpanExporter { return exporter }), fx.Populate(&provider, &orders))
	ctx, request := provider.Tracer("shop").Start(bg, "request")
	for range capacity {
		require.NoError(t, orders.Place(ctx, "7"))
	}
	require.ErrorIs(t, orders.Place(ctx, "7"), executor.ErrSaturated)
	s.requireSavesAtStop(t, capacity)

	require.Len(t, exporter.GetSpans(), capacity)
	for _, span := range exporter.GetSpans() {
		assert.Equal(t, "orders", span.Name)
		assert.Equal(t, request.SpanContext(), span.Parent)
	}
}
