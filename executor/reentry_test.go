package executor_test

import (
	"context"
	"errors"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

// withEitherContext runs a test with the task's own context, and with one that
// gives the pool no hint.
func withEitherContext(t *testing.T, test func(*testing.T, func(context.Context) context.Context)) {
	bubble(t, "own context", func(t *testing.T) { test(t, func(ctx context.Context) context.Context { return ctx }) })
	bubble(t, "background", func(t *testing.T) { test(t, func(context.Context) context.Context { return bg }) })
}

func TestARecursiveWalkOnAFullBlockingPoolFinishes(t *testing.T) {
	t.Parallel()
	withEitherContext(t, func(t *testing.T, pick func(context.Context) context.Context) {
		p := executortest.New(t, executor.Config{CorePoolSize: 2, QueueCapacity: 2, Rejection: executor.Block})
		var visited, working atomic.Int32
		var walk func(depth int) executor.Task
		walk = func(depth int) executor.Task {
			return func(ctx context.Context) error {
				assert.LessOrEqual(t, working.Add(1), int32(2))
				time.Sleep(time.Millisecond)
				working.Add(-1)
				visited.Add(1)
				for range min(depth, 1) * 3 {
					assert.NoError(t, p.Execute(pick(ctx), walk(depth-1)))
				}
				return nil
			}
		}
		require.NoError(t, p.Execute(bg, walk(5)))
		require.NoError(t, p.Close(bg))
		assert.EqualValues(t, 364, visited.Load())
		c := countsOf(p)
		assert.Equal(t, 364, c.Completed+c.Rejected)
		assert.Positive(t, c.Rejected)
	})
}

func TestAOneWorkerPoolWaitsOnItsOwnFutures(t *testing.T) {
	t.Parallel()
	withEitherContext(t, func(t *testing.T, pick func(context.Context) context.Context) {
		p := executortest.New(t, executor.Single())
		s := newStage(t)
		outer := submit(t, p, func(ctx context.Context) error {
			assert.NoError(t, p.Execute(ctx, s.task(2)))
			_, err := submit(t, p, func(ctx context.Context) error {
				assert.Equal(t, "test-0", executor.WorkerName(ctx))
				return s.task(1)(ctx)
			}).Get(pick(ctx))
			_, allErr := executor.InvokeAll(pick(ctx), p, after(1, 1, nil), after(1, 2, nil))
			_, anyErr := executor.InvokeAny(pick(ctx), p, after(1, 1, assert.AnError), after(1, 2, nil), after(time.Hour, 3, nil))
			return errors.Join(err, allErr, anyErr)
		})
		requireCounts(t, p, counts{Accepted: 3, Active: 2, Queued: 1})
		s.finish(1)
		_, err := outer.Get(bg)
		require.NoError(t, err)
		s.finishAll()
		assert.Equal(t, []int{1, 2}, s.order(), "ahead of the queue")
		requireCounts(t, p, counts{Accepted: 8, Completed: 7, Failed: 1, Dropped: 1})
	})
}

func TestWhoDoesNotRunWorkItself(t *testing.T) {
	t.Parallel()
	bubble(t, "a task that waits with a deadline", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		_, err := submit(t, p, func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			_, err := submit(t, p, noop).Get(ctx)
			return err
		}).Get(bg)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
	bubble(t, "a goroutine that a task started", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.Block})
		s := newStage(t)
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error {
			queued := submit(t, p, s.task(1))
			go func() { _, _ = queued.Get(ctx) }()
			go func() { _ = p.Execute(ctx, s.task(2)) }()
			return s.task(0)(ctx)
		}))
		assert.Equal(t, []int{0}, s.active())
	})
	bubble(t, "a task of another pool", func(t *testing.T) {
		r := executor.NewRegistry()
		defer r.Close(bg)
		a, _ := r.New("a", executor.Single())
		b, _ := r.New("b", executor.Config{CorePoolSize: 1, Rejection: executor.Block})
		s := newStage(t)
		defer s.finishAll()
		s.execute(b, 0)
		require.NoError(t, a.Execute(bg, func(ctx context.Context) error { return b.Execute(ctx, s.task(1)) }))
		assert.Equal(t, []int{0}, s.active())
	})
}

func TestGoexitInWorkThatATaskRunsItselfEndsBoth(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		var inner *executor.Future[int]
		_, err := submit(t, p, func(ctx context.Context) error {
			inner = submit(t, p, func(context.Context) error { runtime.Goexit(); return nil })
			_, err := inner.Get(ctx)
			return err
		}).Get(bg)
		require.ErrorContains(t, err, "Goexit")
		require.ErrorContains(t, errOf(t, inner), "Goexit")
		requireCounts(t, p, counts{Accepted: 2, Completed: 2, Failed: 2})
	})
}

func TestATaskCannotWaitForItsOwnPoolToEnd(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := executor.NewRegistry()
		p, _ := r.New("p", executor.Single())
		for _, wait := range []func(context.Context) error{p.Close, p.AwaitTermination, r.Close} {
			_, err := submit(t, p, func(context.Context) error { return wait(bg) }).Get(bg)
			require.ErrorContains(t, err, "cannot wait for its own pool")
		}
		assert.Equal(t, executor.Running, p.Stats().State)
		require.NoError(t, r.Close(bg))
	})
}

func TestFreeWorkersRunATasksFuturesSideBySide(t *testing.T) {
	t.Parallel()
	withEitherContext(t, func(t *testing.T, pick func(context.Context) context.Context) {
		p := executortest.New(t, executor.Fixed(3))
		p.Prestart()
		start := time.Now()
		_, err := submit(t, p, func(ctx context.Context) error {
			deaf := func(context.Context) (int, error) { time.Sleep(time.Second); return 1, nil }
			_, err := executor.InvokeAny(pick(ctx), p, deaf, after(time.Millisecond, 2, nil))
			return err
		}).Get(bg)
		require.NoError(t, err)
		assert.Equal(t, time.Millisecond, time.Since(start))
	})
}

func TestATaskIsNotStrandedWhenTheWorkerForItsFutureIsDismissed(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that the shrink comes before that worker runs
	synctest.Test(t, func(t *testing.T) {
		for range 50 {
			p := executortest.New(t, executor.Fixed(2))
			p.Prestart()
			synctest.Wait()
			outer := submit(t, p, func(context.Context) error {
				inner := submit(t, p, noop)
				go func() { assert.NoError(t, p.Reconfigure(func(c *executor.Config) { c.CorePoolSize = 1 })) }()
				_, err := inner.Get(bg)
				return err
			})
			synctest.Wait()
			require.NoError(t, errOf(t, outer))
		}
	})
}

func TestInvokeAllEndsWithItsContextWhereItRunsATaskItself(t *testing.T) {
	t.Parallel()
	bubble(t, "under CallerRuns", func(t *testing.T) {
		p, _ := fullPool(t, executor.CallerRuns)
		start := time.Now()
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		_, err := executor.InvokeAll(ctx, p, after(time.Hour, 1, nil))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Second, time.Since(start))
	})
	for name, cfg := range map[string]executor.Config{"queued": executor.Single(), "blocked": {CorePoolSize: 1, Rejection: executor.Block}} {
		bubble(t, "nested in a task that is cancelled, "+name, func(t *testing.T) {
			p := executortest.New(t, cfg)
			outer := submit(t, p, func(ctx context.Context) error {
				_, err := executor.InvokeAll(ctx, p, after(time.Hour, 1, nil), after(time.Hour, 2, nil))
				return err
			})
			time.Sleep(time.Second)
			outer.Cancel()
			synctest.Wait()
			require.ErrorIs(t, errOf(t, outer), context.Canceled)
		})
	}
}
