package poolfx_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/poolfx"
)

// onWorker runs a handler as a group's item, which is on one of p's workers and yet is no acknowledged task.
func onWorker(p *executor.Pool, handler executor.Task) <-chan error {
	return request(func() error {
		return executor.ForEach(bg, p, slices.Values([]int{1}), func(ctx context.Context, _ int) error { return handler(ctx) })
	})
}

func TestAWaiterThatIsOnAWorker(t *testing.T) {
	t.Parallel()
	for _, policy := range []executor.Policy{executor.Block, executor.CallerRuns} {
		bubble(t, "leaves alone follow-up work that its full pool has not accepted under "+policy.String(), func(t *testing.T) {
			s := beginStop(t, executor.Config{CorePoolSize: 1, Rejection: policy}, nil)
			require.NoError(t, <-onWorker(s.a, func(ctx context.Context) error {
				return s.b.Execute(ctx, func(ctx context.Context) error {
					assert.NoError(t, s.b.Execute(ctx, taking(20*time.Millisecond, nil))) // its end wakes the waiter
					ctx, cancel := context.WithTimeout(ctx, 100*time.Millisecond)
					defer cancel()
					err := s.a.ExecuteWith(ctx, executor.TaskOptions{Priority: 1}, taking(100*time.Millisecond, nil))
					assert.Equal(t, policy == executor.Block, err != nil)
					return nil
				})
			}))
			require.NoError(t, s.finish())
		})
	}
	bubble(t, "runs its task once the pool's other worker is a waiter too", func(t *testing.T) {
		s := beginStop(t, executor.Fixed(2), nil)
		other := onWorker(s.a, func(ctx context.Context) error {
			time.Sleep(time.Second)
			return s.b.Execute(ctx, taking(2*time.Second, nil))
		})
		require.NoError(t, <-onWorker(s.a, func(ctx context.Context) error { return s.a.Execute(ctx, succeeding) }))
		assert.Equal(t, time.Second, s.elapsed())
		require.NoError(t, errors.Join(<-other, s.finish()))
	})
	bubble(t, "and holds a lock that the pool's tasks need, loses none of them", func(t *testing.T) {
		lock := make(chan struct{}, 1)
		var acknowledged, done atomic.Int64
		task := func(context.Context) error {
			lock <- struct{}{}
			<-lock
			time.Sleep(10 * time.Millisecond)
			done.Add(1)
			return nil
		}
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Fixed(3)), fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			var over atomic.Bool
			loop := func(ctx context.Context) error {
				for ; !over.Load(); time.Sleep(3 * time.Millisecond) {
					lock <- struct{}{}
					if a.Execute(ctx, task) == nil {
						acknowledged.Add(1)
					}
					<-lock
				}
				return nil
			}
			lc.Append(fx.StartStopHook(func() error { return a.Execute(bg, loop) }, func() { over.Store(true) }))
		}))
		time.Sleep(2 * time.Second)
		_, err := app.stop()
		require.ErrorContains(t, err, "gave up waiting")
		assert.Equal(t, acknowledged.Load(), done.Load())
	})
	bubble(t, "gives up its worker if another pool's acknowledged tasks wait for that", func(t *testing.T) {
		var done atomic.Int64
		s := beginStop(t, executor.Single(), func(s *stopping) {
			for range 320 {
				require.NoError(t, s.b.Execute(bg, func(ctx context.Context) error {
					time.Sleep(100 * time.Millisecond)
					return executor.ForEach(ctx, s.a, slices.Values([]int{1}), func(context.Context, int) error { done.Add(1); return nil })
				}))
			}
		})
		assertNotDone(t, <-onWorker(s.a, func(ctx context.Context) error { return s.b.Execute(ctx, succeeding) }), nil, false)
		require.ErrorContains(t, s.finish(), "gave up waiting")
		assert.EqualValues(t, 320, done.Load())
	})
	bubble(t, "sleeps outside a pool that is closing, and the waiter behind it is refused at once", func(t *testing.T) {
		s := beginStop(t, executor.Single(), func(s *stopping) {
			for range 10 {
				require.NoError(t, s.a.Execute(bg, taking(100*time.Millisecond, nil)))
			}
		})
		followUp := onWorker(s.b, func(ctx context.Context) error { return s.a.Execute(ctx, succeeding) })
		outside := request(func() error { return s.a.Execute(bg, succeeding) })
		closed := request(func() error { return s.a.Close(bg) })
		require.ErrorIs(t, <-outside, executor.ErrShutdown)
		assert.Zero(t, s.elapsed())
		require.NoError(t, errors.Join(<-followUp, <-closed, s.finish()))
	})
}

func TestAFlushThatCallsGoexitInsideAddDoesNotHoldUpTheStop(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := beginStop(t, executor.Single(), func(s *stopping) {
			rows, err := batch.New(s.a, "rows", batch.Config{Size: 1, Capacity: 1, Wait: time.Second},
				func(context.Context, []int) error { runtime.Goexit(); return nil })
			require.NoError(t, err)
			require.NoError(t, s.a.Execute(bg, func(ctx context.Context) error {
				time.Sleep(time.Second)
				return errors.Join(rows.Add(ctx, 1), rows.Add(ctx, 2))
			}))
		})
		close(s.release)
		require.ErrorContains(t, <-s.result, "1 failed")
		assert.Equal(t, time.Second, s.elapsed())
	})
}
