package tracing_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/otelfx"
)

// drainThree stops an app that has three slow tasks left.
func drainThree(t *testing.T, opts ...fx.Option) {
	var pools *executor.Registry
	app := fx.New(quiet, otelfx.Module, poolfx.Pool("p", executor.Single()), fx.Populate(&pools), fx.Options(opts...))
	require.NoError(t, app.Start(bg))
	for range 3 {
		require.NoError(t, pools.Pools()[0].Execute(bg, func(context.Context) error { time.Sleep(time.Second); return nil }))
	}
	require.NoError(t, app.Stop(bg))
}

func TestTheProviderStopsAfterThePools(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder := tracetest.NewSpanRecorder()
		drainThree(t, poolfx.Module, fx.Module("again", otelfx.Module), fx.Provide(func(lc fx.Lifecycle) trace.TracerProvider {
			provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))
			lc.Append(fx.StopHook(provider.Shutdown))
			return provider
		}))
		assert.Len(t, recorder.Ended(), 3)
	})
}

func TestTheGlobalProviderServesAnAppThatHasNone(t *testing.T) {
	defer otel.SetTracerProvider(noop.NewTracerProvider())
	for _, when := range []string{"for the first time", "again"} {
		bubble(t, "set late, "+when, func(t *testing.T) {
			recorder := tracetest.NewSpanRecorder()
			drainThree(t, poolfx.Module, fx.Invoke(func() {
				otel.SetTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)))
			}))
			assert.Len(t, recorder.Ended(), 3)
		})
	}
}

// A panickyProcessor panics as a span starts, or else as it ends.
type panickyProcessor struct {
	*tracetest.SpanRecorder
	atStart bool
}

func (p panickyProcessor) OnEnd(sdktrace.ReadOnlySpan) { panic("at the end") }

func (p panickyProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) {
	if p.atStart {
		panic("at the start")
	}
}

func TestAPanicInTheAppsProcessorCostsNoWork(t *testing.T) {
	var reported atomic.Int32
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(error) { reported.Add(1) }))
	for name, atStart := range map[string]bool{"start": true, "end": false} {
		bubble(t, name, func(t *testing.T) {
			reported.Store(0)
			a := start(t)
			a.provider.RegisterSpanProcessor(panickyProcessor{tracetest.NewSpanRecorder(), atStart})
			ran := false
			a.execute(bg, func(context.Context) error { ran = true; return nil })
			assert.NoError(t, call(bg, a.command(command.Config{}), succeed))
			synctest.Wait()
			assert.True(t, ran)
			assert.EqualValues(t, 2, reported.Load())
		})
	}
}
