package executor_test

import (
	"context"
	"math"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

func TestAllocations(t *testing.T) {
	withValues := tagged("trace")
	one := func(context.Context) (int, error) { return 1, nil }
	done := make(chan struct{})
	signal := func(context.Context) error { done <- struct{}{}; return nil }
	p := executortest.New(t, executor.Config{CorePoolSize: 2, QueueCapacity: 8})
	p.Prestart()

	full := executortest.New(t, executor.Config{CorePoolSize: 1})
	require.NoError(t, full.Execute(bg, func(context.Context) error { <-t.Context().Done(); return nil }))

	// A hundred operations a run, so that a rare allocation is not rounded away.
	for name, c := range map[string]struct {
		want float64
		op   func()
	}{
		"Execute":              {0, func() { _ = p.Execute(bg, signal); <-done }},
		"Execute with values":  {1, func() { _ = p.Execute(withValues, signal); <-done }},
		"a key and a priority": {0, func() { _ = p.ExecuteWith(bg, opts{Key: "k", Priority: 1}, signal); <-done }},
		"Retry":                {0, func() { _ = p.ExecuteWith(bg, opts{Retry: executor.Retry{Attempts: 3}}, signal); <-done }},
		"Timeout":              {1, func() { _ = p.ExecuteWith(bg, opts{Timeout: time.Hour}, signal); <-done }},
		"rejection":            {0, func() { _ = full.Execute(withValues, noop) }},
		"future":               {1, func() { f, _ := executor.Submit(bg, p, one); _, _ = f.Get(bg) }},
		"future with values":   {1, func() { f, _ := executor.Submit(withValues, p, one); _, _ = f.Get(withValues) }},
	} {
		assert.Equal(t, 100*c.want, testing.AllocsPerRun(50, func() {
			for range 100 {
				c.op()
			}
		}), name)
	}
}

func liveHeap() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

// requireNoGrowth fails if work leaves more behind than a pool's spare chunks.
func requireNoGrowth(t *testing.T, work func()) {
	t.Helper()
	before := liveHeap()
	work()
	synctest.Wait()
	require.Less(t, liveHeap()-before, int64(512<<10))
}

func TestTheHeapReturnsToWhereItWas(t *testing.T) {
	const many = 100_000
	bubble(t, "with huge limits", func(t *testing.T) {
		requireNoGrowth(t, func() {
			p := executortest.New(t, executor.Config{CorePoolSize: 1, MaxPoolSize: math.MaxInt, QueueCapacity: math.MaxInt})
			newStage(t).execute(p, 0, 1)
			requireCounts(t, p, counts{Accepted: 2, Active: 1, Queued: 1})
		})
	})
	bubble(t, "after a long queue has drained", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		s := newStage(t)
		requireNoGrowth(t, func() {
			s.execute(p, 0)
			for i := range many {
				payload := make([]byte, 64)
				if i == many-1 {
					payload = make([]byte, 1<<20) // the last is the likeliest to be kept
				}
				_ = p.Execute(bg, func(context.Context) error { payload[0]++; return nil })
			}
			s.finishAll()
		})
		requireCounts(t, p, counts{Accepted: many + 1, Completed: many + 1})
	})
	for _, policy := range []executor.Policy{executor.Abort, executor.Discard, executor.DiscardOldest} {
		bubble(t, "after rejections under "+policy.String(), func(t *testing.T) {
			p, _ := fullPool(t, policy)
			requireNoGrowth(t, func() {
				for range many {
					_ = p.Execute(t.Context(), noop)
				}
			})
		})
	}
	bubble(t, "after cancellations behind a stuck task", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		newStage(t).execute(p, 0, 1)
		requireNoGrowth(t, func() {
			for range many {
				submit(t, p, noop).Cancel()
			}
		})
	})
	bubble(t, "after futures that used their contexts", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		requireNoGrowth(t, func() {
			for range many / 10 {
				_, _ = submit(t, p, func(ctx context.Context) error { ctx.Done(); return nil }).Get(t.Context())
			}
		})
	})
}
