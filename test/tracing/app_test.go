package tracing_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/otelfx"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	bg      = context.Background()
	errDown = errors.New("the bank is down")
	quiet   = fx.Options(fx.NopLogger, fx.Supply(zap.NewNop()))
)

func succeed(context.Context) error { return nil }
func fail(context.Context) error    { return errDown }

func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// An app is traced, and has the pool "p" with one worker and two places in its queue.
type app struct {
	*fx.App
	t        *testing.T
	pools    *executor.Registry
	pool     *executor.Pool
	provider *sdktrace.TracerProvider
	exported *tracetest.InMemoryExporter
}

func start(t *testing.T, opts ...fx.Option) *app {
	a := &app{t: t, exported: tracetest.NewInMemoryExporter()}
	a.provider = sdktrace.NewTracerProvider(sdktrace.WithSyncer(a.exported))
	a.App = fx.New(quiet, poolfx.Module, otelfx.Module,
		poolfx.Pool("p", executor.Config{CorePoolSize: 1, QueueCapacity: 2}),
		fx.Provide(func() trace.TracerProvider { return a.provider }),
		fx.Invoke(func(pools *executor.Registry) { a.pools = pools; a.pool, _ = pools.Get("p") }),
		fx.Options(opts...))
	require.NoError(t, a.Start(bg))
	t.Cleanup(func() { require.NoError(t, a.Stop(bg)) })
	return a
}

// mark makes a span of the app's own, and returns a context with it.
func (a *app) mark(ctx context.Context, name string) context.Context {
	ctx, span := a.provider.Tracer("app").Start(ctx, name)
	span.End()
	return ctx
}

func (a *app) execute(ctx context.Context, task executor.Task) {
	require.NoError(a.t, a.pool.Execute(ctx, task))
}

// tree has a line for each span that has ended, in that order: its parent and itself, and
// then its outcome and its error if it has them.
func (a *app) tree() (lines []string) {
	synctest.Wait()
	spans, names := a.exported.GetSpans(), map[trace.SpanID]string{}
	for _, s := range spans {
		names[s.SpanContext.SpanID()] = s.Name
	}
	for _, s := range spans {
		line := s.Name
		if s.Parent.IsValid() {
			line = names[s.Parent.SpanID()] + " > " + line
		}
		if outcome, has := attributes(s)["poolfx.outcome"]; has {
			line += " " + outcome.(string)
		}
		if s.Status.Code == codes.Error {
			line += ": " + s.Status.Description
		}
		lines = append(lines, line)
	}
	return lines
}

func (a *app) spans(name string) (named []tracetest.SpanStub) {
	synctest.Wait()
	for _, s := range a.exported.GetSpans() {
		if s.Name == name {
			named = append(named, s)
		}
	}
	return named
}

func attributes(s tracetest.SpanStub) map[string]any {
	all := map[string]any{}
	for _, kv := range s.Attributes {
		all[string(kv.Key)] = kv.Value.AsInterface()
	}
	return all
}
