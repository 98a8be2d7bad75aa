package tracing_test

import (
	"context"
	"runtime"
	"slices"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
)

func links(s tracetest.SpanStub) (to []trace.SpanContext) {
	for _, link := range s.Links {
		to = append(to, link.SpanContext)
	}
	return to
}

func TestABatchsSpan(t *testing.T) {
	newBatcher := func(a *app, size int, flush func([]int) error) *batch.Batcher[int] {
		cfg := batch.Config{Size: size, Wait: time.Hour, Retry: executor.Retry{Attempts: 2}}
		b, err := batch.New(a.pool, "b", cfg, func(_ context.Context, items []int) error { return flush(items) })
		require.NoError(a.t, err)
		return b
	}
	ignore := func([]int) error { return nil }

	bubble(t, "has a link to each caller's, once", func(t *testing.T) {
		a := start(t)
		state, err := trace.ParseTraceState("vendor=1")
		require.NoError(t, err)
		local := a.mark(bg, "request")
		remote := trace.ContextWithRemoteSpanContext(bg, trace.SpanContextFromContext(a.mark(bg, "remote")).WithTraceState(state))
		b := newBatcher(a, 4, ignore)
		for _, ctx := range []context.Context{local, bg, remote} {
			require.NoError(t, b.Add(ctx, 0))
		}
		require.NoError(t, b.Do(local, 0))
		assert.Equal(t, []trace.SpanContext{trace.SpanContextFromContext(local), trace.SpanContextFromContext(remote)}, links(a.spans("p")[0]))
	})
	bubble(t, "has at most 128, and prefers those that are sampled", func(t *testing.T) {
		a := start(t)
		b := newBatcher(a, 500, ignore)
		for item := range 500 {
			caller := trace.SpanContextFromContext(a.mark(bg, "request"))
			if item%5 != 0 {
				caller = caller.WithTraceFlags(0)
			}
			require.NoError(t, b.Add(trace.ContextWithSpanContext(bg, caller), item))
		}
		span := a.spans("p")[0]
		assert.Len(t, span.Links, 128)
		assert.Zero(t, span.DroppedLinks)
		assert.Len(t, slices.DeleteFunc(links(span), trace.SpanContext.IsSampled), 28)
	})
	bubble(t, "is one for each flush, with that flush's outcome", func(t *testing.T) {
		a := start(t)
		b := newBatcher(a, 2, func(items []int) error {
			if len(items) == 2 {
				panic(executor.Permanent(errDown))
			}
			return []error{executor.Permanent(errDown), nil}[items[0]]
		})
		require.NoError(t, b.Add(bg, 0))
		require.NoError(t, b.Do(bg, 1))
		assert.Equal(t, []string{"p panic: panic: the bank is down", "p failure: the bank is down", "p success"}, a.tree())
	})
	bubble(t, "keeps no caller's context", func(t *testing.T) {
		type key struct{}
		a, body := start(t), new([1024]byte)
		kept := weak.Make(body)
		b := newBatcher(a, 2, ignore)
		require.NoError(t, b.Add(a.mark(context.WithValue(bg, key{}, body), "request"), 0))
		runtime.GC()
		assert.Nil(t, kept.Value())
		require.NoError(t, b.Close(bg))
	})
}
