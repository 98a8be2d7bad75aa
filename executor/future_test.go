package executor_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

func untilCancelled(ctx context.Context) error {
	<-ctx.Done()
	return context.Cause(ctx)
}

func TestFuture(t *testing.T) {
	t.Parallel()
	bubble(t, "Get's context ends only the wait", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		f, err := executor.Submit(bg, p, func(ctx context.Context) (string, error) {
			time.Sleep(time.Minute)
			return "done", ctx.Err()
		})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		_, err = f.Get(ctx)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		<-f.Done()
		got, err := f.Get(ctx)
		require.NoError(t, err, "a result beats an expired context")
		assert.Equal(t, "done", got)
	})
	bubble(t, "a panic keeps its value and stack, and the worker", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		_, err := submit(t, p, func(context.Context) error { panic(assert.AnError) }).Get(bg)
		var pe *executor.PanicError
		require.ErrorAs(t, err, &pe)
		require.ErrorIs(t, err, assert.AnError)
		assert.Contains(t, string(pe.Stack), "future_test.go")
		requireSize(t, p, 1)
	})
	bubble(t, "Goexit fails the task, and the next runs under the same name", func(t *testing.T) {
		var j journal
		p := executortest.New(t, executor.Single(), j.hooks())
		exited, err := executor.Submit(tagged("x"), p, func(context.Context) (int, error) { runtime.Goexit(); return 0, nil })
		require.NoError(t, err)
		next, err := executor.Submit(bg, p, func(ctx context.Context) (string, error) { return executor.WorkerName(ctx), nil })
		require.NoError(t, err)

		_, err = exited.Get(bg)
		require.ErrorContains(t, err, "Goexit")
		name, _ := next.Get(bg)
		assert.Equal(t, "test-0", name)
		assert.Equal(t, []string{"before x", "after x: panic: runtime.Goexit was called"}, j.read())
		requireCounts(t, p, counts{Accepted: 2, Completed: 2, Failed: 1})
	})
	bubble(t, "Cancel completes a queued future at once and frees its slot", func(t *testing.T) {
		var j journal
		p, s := fullPool(t, executor.Abort, j.hooks())
		s.finish(0)
		f := submit(t, p, s.task(2))
		f.Cancel()
		f.Cancel()
		require.ErrorIs(t, errOf(t, f), context.Canceled)
		s.execute(p, 3)
		s.finishAll()
		assert.Equal(t, []int{0, 1, 3}, s.order())
		assert.Equal(t, []string{"dropped <nil>: context canceled"}, j.read())
		requireCounts(t, p, counts{Accepted: 4, Completed: 3, Dropped: 1})
	})
	bubble(t, "cancelling most of a long queue keeps the rest in order", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		s := newStage(t)
		s.execute(p, 0)
		want := []int{0}
		var doomed []*executor.Future[int]
		for id := 1; id < 1000; id++ {
			if f := submit(t, p, s.task(id)); id%10 == 1 {
				want = append(want, id)
			} else {
				doomed = append(doomed, f)
			}
		}
		for _, i := range rand.New(rand.NewPCG(1, 2)).Perm(len(doomed)) {
			doomed[i].Cancel()
		}
		s.finishAll()
		assert.Equal(t, want, s.order())
	})
	bubble(t, "Cancel completes a running future when its task returns", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		f := submit(t, p, func(ctx context.Context) error {
			derived, cancel := context.WithCancel(ctx)
			defer cancel()
			<-derived.Done()
			time.Sleep(time.Second)
			return ctx.Err()
		})
		synctest.Wait()
		start := time.Now()
		f.Cancel()
		_, err := f.Get(bg)
		require.ErrorIs(t, err, context.Canceled)
		assert.Equal(t, time.Second, time.Since(start))
		_, err = submit(t, p, func(ctx context.Context) error { return ctx.Err() }).Get(bg)
		require.NoError(t, err, "the worker's next task is not cancelled")
	})
	bubble(t, "a finished task's context is not cancelled", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		f, err := executor.Submit(bg, p, func(ctx context.Context) (context.Context, error) { ctx.Done(); return ctx, nil })
		require.NoError(t, err)
		kept, _ := f.Get(bg)
		f.Cancel()
		require.NoError(t, kept.Err())
	})
	bubble(t, "a hard stop fails queued and running futures", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(2))
		waiting := submit(t, p, untilCancelled)
		polling := submit(t, p, func(ctx context.Context) error {
			for ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			return context.Cause(ctx)
		})
		queued := submit(t, p, noop)
		synctest.Wait()
		assert.Equal(t, 1, p.ShutdownNow())
		require.ErrorIs(t, errOf(t, queued), executor.ErrStopped)
		require.NoError(t, p.AwaitTermination(bg))
		require.ErrorIs(t, errOf(t, waiting), executor.ErrStopped)
		require.ErrorIs(t, errOf(t, polling), executor.ErrStopped)
		requireCounts(t, p, counts{Accepted: 3, Completed: 2, Failed: 2, Dropped: 1})
	})
}

// after returns a task that ends after d, unless it is cancelled.
func after(d time.Duration, value int, err error) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) {
		select {
		case <-time.After(d):
			return value, err
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
}

func TestInvokeAll(t *testing.T) {
	t.Parallel()
	bubble(t, "waits for all despite failures, in input order", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(3))
		futures, err := executor.InvokeAll(bg, p, after(3, 1, nil), after(1, 0, assert.AnError), after(2, 3, nil))
		require.NoError(t, err)
		require.NoError(t, errOf(t, futures[0]))
		require.ErrorIs(t, errOf(t, futures[1]), assert.AnError)
		got, _ := futures[2].Get(bg)
		assert.Equal(t, 3, got)
	})
	bubble(t, "cancels the unfinished at its deadline", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		futures, err := executor.InvokeAll(ctx, p, after(1, 1, nil), after(time.Hour, 2, nil), after(1, 3, nil))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		requireCounts(t, p, counts{Accepted: 3, Completed: 2, Failed: 1, Dropped: 1})
		require.NoError(t, errOf(t, futures[0]))
		require.ErrorIs(t, errOf(t, futures[1]), context.Canceled)
		require.ErrorIs(t, errOf(t, futures[2]), context.Canceled)
	})
	bubble(t, "cancels the rest if one is refused", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1})
		futures, err := executor.InvokeAll(bg, p, after(time.Hour, 1, nil), after(1, 2, nil))
		require.ErrorIs(t, err, executor.ErrSaturated)
		require.Len(t, futures, 1)
		_, err = futures[0].Get(bg)
		require.ErrorIs(t, err, context.Canceled)
	})
}

func TestInvokeAny(t *testing.T) {
	t.Parallel()
	bubble(t, "returns the first success and cancels the rest", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(3))
		got, err := executor.InvokeAny(bg, p, after(time.Hour, 1, nil), after(1, 0, assert.AnError), after(2, 3, nil))
		require.NoError(t, err)
		assert.Equal(t, 3, got)
		requireCounts(t, p, counts{Accepted: 3, Completed: 3, Failed: 2})
	})
	bubble(t, "returns the last failure", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(2))
		_, err := executor.InvokeAny(bg, p, after(2, 0, assert.AnError), after(1, 0, errors.New("first")))
		require.ErrorIs(t, err, assert.AnError)
	})
	bubble(t, "stops submitting once it has a result", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, Rejection: executor.CallerRuns})
		start := time.Now()
		got, err := executor.InvokeAny(bg, p, after(time.Second, 1, nil), after(time.Hour, 2, nil), after(time.Hour, 3, nil))
		require.NoError(t, err)
		assert.Equal(t, 1, got)
		assert.Equal(t, time.Second, time.Since(start))
	})
	bubble(t, "ends with its context", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		_, err := executor.InvokeAny(ctx, p, after(time.Hour, 1, nil), after(time.Hour, 2, nil))
		require.ErrorIs(t, err, context.DeadlineExceeded)
		synctest.Wait()
		assert.Zero(t, p.Stats().Active)
	})
	bubble(t, "needs a task", func(t *testing.T) {
		_, err := executor.InvokeAny[int](bg, executortest.New(t, executor.Single()))
		require.ErrorContains(t, err, "no tasks")
	})
}
