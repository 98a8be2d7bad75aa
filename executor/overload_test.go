package executor_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

func TestAStuckKeyLeavesRoomForOthers(t *testing.T) {
	t.Parallel()
	// fill submits to a stuck key until the pool refuses, and returns how many tasks wait behind the first.
	fill := func(t *testing.T, p *executor.Pool, s *stage, key string) (waiting int, refusal error) {
		submitWith(t, p, opts{Key: key}, s.task(len(key)))
		for ; ; waiting++ {
			if err := p.ExecuteWith(bg, opts{Key: key}, noop); err != nil {
				return waiting, err
			}
		}
	}
	bubble(t, "by default", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 8, QueueCapacity: 100})
		s := newStage(t)
		waiting, err := fill(t, p, s, "a")
		assert.Equal(t, 80, waiting)
		require.ErrorIs(t, err, executor.ErrSaturated)
		require.ErrorContains(t, err, "KeyQueueCapacity")
		waiting, _ = fill(t, p, s, "bb")
		assert.Equal(t, 16, waiting)
		submitWith(t, p, opts{Key: "healthy"}, s.task(3))
		submitWith(t, p, opts{Key: "healthy"}, noop)
	})
	bubble(t, "unless KeyQueueCapacity allows it all", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 8, QueueCapacity: 100, KeyQueueCapacity: 100})
		waiting, _ := fill(t, p, newStage(t), "a")
		assert.Equal(t, 100, waiting)
	})
	bubble(t, "and its blocked submitter gets in when others leave", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 2, QueueCapacity: 10, Rejection: executor.Block})
		s := newStage(t)
		submitWith(t, p, opts{Key: "k"}, s.task(0))
		s.execute(p, 1, 2, 3, 4, 5, 6)
		for range 4 {
			submitWith(t, p, opts{Key: "k"}, noop)
		}
		blocked := async(func() error { return p.ExecuteWith(bg, opts{Key: "k"}, noop) })
		requireWaiting(t, blocked)
		s.finish(1)
		require.NoError(t, outcome(t, blocked))
	})
}

func TestSlowHooksOfExpiredTasksTakeFewGoroutines(t *testing.T) {
	t.Parallel()
	const tasks = 2000
	for _, slow := range []string{"Dropped", "OnAbandon"} {
		bubble(t, slow, func(t *testing.T) {
			var calls, atOnce, most atomic.Int32
			call := func(hook string) {
				if hook == slow {
					most.Store(max(most.Load(), atOnce.Add(1)))
					time.Sleep(time.Hour)
					atOnce.Add(-1)
					calls.Add(1)
				}
			}
			p := executortest.New(t, executor.Single(), executor.WithHooks(executor.Hooks{Dropped: func(context.Context, error) { call("Dropped") }}))
			s := newStage(t)
			s.execute(p, 0)
			var last *executor.Future[int]
			for range tasks {
				last = submitWith(t, p, opts{MaxWait: time.Millisecond, OnAbandon: func(context.Context, error) error { call("OnAbandon"); return nil }}, noop)
				time.Sleep(2 * time.Millisecond)
			}
			require.ErrorIs(t, errOf(t, last), executor.ErrExpired, "a future does not wait for the hooks of earlier tasks")
			s.finishAll()
			require.NoError(t, p.Close(bg))
			assert.EqualValues(t, tasks, calls.Load())
			assert.EqualValues(t, 1, most.Load())
		})
	}
}

func TestTasksCannotExpireForEverFasterThanTheirHooksRun(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		release := make(chan struct{})
		defer close(release)
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 100, MaxQueueWait: time.Second},
			executor.WithHooks(executor.Hooks{Dropped: func(context.Context, error) { <-release }}))
		newStage(t).execute(p, 0)
		for range 200 {
			for range 100 {
				_ = p.Execute(bg, noop)
			}
			time.Sleep(2 * time.Second)
		}
		assert.InDelta(t, 10_000, p.Stats().Expired, 300)
	})
}

// BenchmarkDiscardOldest is flat: each case costs about the same at both lengths.
func BenchmarkDiscardOldest(b *testing.B) {
	stuck := func(ctx context.Context) error { <-ctx.Done(); return nil }
	for _, length := range []int{1_000, 100_000} {
		start := func(b *testing.B, cfg executor.Config) *executor.Pool {
			cfg.CorePoolSize, cfg.Rejection = 1, executor.DiscardOldest
			p, err := executor.New("bench", cfg)
			require.NoError(b, err)
			b.Cleanup(func() { p.ShutdownNow() })
			require.NoError(b, p.ExecuteWith(bg, opts{Key: "k"}, stuck))
			return p
		}
		b.Run(fmt.Sprint("a full key of ", length), func(b *testing.B) {
			p := start(b, executor.Config{QueueCapacity: executor.Unbounded, KeyQueueCapacity: length})
			for i := range length {
				require.NoError(b, p.ExecuteWith(bg, opts{Key: "k", Priority: length - i}, noop))
			}
			for b.Loop() {
				_ = p.ExecuteWith(bg, opts{Key: "k", Priority: 1}, noop)
			}
		})
		b.Run(fmt.Sprint("a shrunk queue of ", length), func(b *testing.B) {
			p := start(b, executor.Config{QueueCapacity: length + 1})
			for range length {
				require.NoError(b, p.ExecuteWith(bg, opts{}, noop))
			}
			require.NoError(b, p.ExecuteWith(bg, opts{Delay: time.Hour}, noop))
			require.NoError(b, p.Reconfigure(func(c *executor.Config) { c.QueueCapacity = 1 }))
			_ = p.ExecuteWith(bg, opts{Delay: time.Hour}, noop) // the first search passes each task, once
			for b.Loop() {
				_ = p.ExecuteWith(bg, opts{Delay: time.Hour}, noop)
			}
		})
	}
}
