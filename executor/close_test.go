package executor_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

func closing(ctx context.Context, c interface{ Close(context.Context) error }) <-chan error {
	return async(func() error { return c.Close(ctx) })
}

func TestClose(t *testing.T) {
	t.Parallel()
	bubble(t, "refuses outside work, and every caller waits for the queue", func(t *testing.T) {
		p, s := fullPool(t, executor.Abort)
		first, second := closing(bg, p), closing(bg, p)
		assert.Equal(t, executor.Shutdown, p.Stats().State)
		s.finish(0)
		require.ErrorIs(t, p.Execute(bg, noop), executor.ErrShutdown)
		requireWaiting(t, first)
		requireWaiting(t, second)
		s.finish(1)
		require.NoError(t, outcome(t, first))
		require.NoError(t, outcome(t, second))
		assert.Equal(t, executor.Terminated, p.Stats().State)
	})
	bubble(t, "waits for a task that its submitter runs, and takes its follow-up", func(t *testing.T) {
		p, s := fullPool(t, executor.CallerRuns)
		caller := async(func() error {
			return p.Execute(bg, func(ctx context.Context) error { _ = s.task(2)(ctx); return p.Execute(bg, s.task(3)) })
		})
		closed := closing(bg, p)
		s.finish(0, 1)
		requireWaiting(t, closed)
		s.finish(2, 3)
		require.NoError(t, outcome(t, caller))
		require.NoError(t, outcome(t, closed))
	})
	bubble(t, "knows a task's goroutines by context, while the task runs", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		s := newStage(t)
		var kept context.Context
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error { kept = ctx; return s.task(0)(ctx) }))
		closed := closing(bg, p)
		require.NoError(t, p.Execute(kept, s.task(1)))
		s.finish(0)
		require.ErrorIs(t, p.Execute(kept, noop), executor.ErrShutdown)
		s.finish(1)
		require.NoError(t, outcome(t, closed))
	})
	bubble(t, "stops hard when its context ends, and tells every caller", func(t *testing.T) {
		var j journal
		p, s := fullPool(t, executor.Abort, j.hooks())
		patient := closing(bg, p)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		err := p.Close(ctx)

		var left *executor.DrainError
		require.ErrorAs(t, err, &left)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []executor.Undrained{{Pool: "test", Dropped: 1, Running: []string{"test-0"}}}, left.Pools)
		assert.ErrorContains(t, err, `executor "test": 1 dropped, 1 still running on test-0`)
		assert.Equal(t, []string{"dropped <nil>: " + executor.ErrStopped.Error()}, j.read())
		require.ErrorAs(t, p.Close(ctx), &left, "the task is still running")

		requireWaiting(t, patient)
		s.finish(0)
		require.ErrorAs(t, outcome(t, patient), &left)
		require.NoError(t, p.Close(bg), "nothing is left for a later caller")
	})
	bubble(t, "with an expired context loses nothing from an idle pool", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(4))
		p.Prestart()
		ctx, cancel := context.WithCancel(bg)
		cancel()
		require.NoError(t, p.Close(ctx))
	})
}

func TestAwaitTerminationStopsNothing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p, s := fullPool(t, executor.Abort)
		p.Shutdown()
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		require.ErrorIs(t, p.AwaitTermination(ctx), context.DeadlineExceeded)
		s.finish(0, 1)
		require.NoError(t, p.AwaitTermination(ctx))
		assert.Zero(t, p.Prestart())
	})
}

func TestRegistryCloseLetsWorkHopBetweenPools(t *testing.T) {
	t.Parallel()
	withEitherContext(t, func(t *testing.T, pick func(context.Context) context.Context) {
		r := executor.NewRegistry()
		for _, name := range []string{"c", "a", "b"} {
			_, err := r.New(name, executor.Config{CorePoolSize: 1, Rejection: executor.Block})
			require.NoError(t, err)
		}
		var hops atomic.Int32
		var hop executor.Task
		hop = func(ctx context.Context) error {
			time.Sleep(time.Second)
			if n := hops.Add(1); n < 20 {
				return r.Pools()[2-n%3].Execute(pick(ctx), hop)
			}
			return nil
		}
		require.NoError(t, r.Pools()[2].Execute(bg, hop))
		require.NoError(t, r.Close(bg))
		assert.EqualValues(t, 20, hops.Load())
		for _, p := range r.Pools() {
			assert.Equal(t, executor.Terminated, p.Stats().State)
		}
	})
}

func TestRegistry(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var j journal
		r := executor.NewRegistry(j.hooks())
		b, _ := r.New("b", executor.Single())
		a, _ := r.New("a", executor.Single())
		assert.True(t, r.Pools()[0] == a && r.Pools()[1] == b)
		got, ok := r.Get("b")
		assert.True(t, ok && got == b)
		_, ok = r.Get("c")
		assert.False(t, ok)
		_, err := r.New("a", executor.Single())
		require.ErrorContains(t, err, `executor "a": duplicate name`)

		require.NoError(t, a.Execute(tagged("x"), noop))
		require.NoError(t, r.Close(bg))
		assert.Equal(t, []string{"before x", "after x: <nil>"}, j.read())
		_, err = r.New("late", executor.Single())
		require.ErrorIs(t, err, executor.ErrShutdown)
	})
}

func TestASlowTerminatedHookDoesNotKeepClosePastItsDeadline(t *testing.T) {
	t.Parallel()
	for name, prepare := range map[string]func(*executor.Pool){
		"no workers":       func(*executor.Pool) {},
		"idle workers":     func(p *executor.Pool) { p.Prestart() },
		"a task to cancel": func(p *executor.Pool) { _ = p.Execute(bg, untilCancelled); _ = p.Execute(bg, noop) },
	} {
		bubble(t, name, func(t *testing.T) {
			p := executortest.New(t, executor.Single(), executor.WithHooks(executor.Hooks{
				Dropped:    func(context.Context, error) { time.Sleep(time.Millisecond) }, // so that it is the last to end
				Terminated: func() { time.Sleep(time.Hour) },
			}))
			prepare(p)
			start := time.Now()
			ctx, cancel := context.WithTimeout(bg, time.Second)
			defer cancel()
			_ = p.Close(ctx)
			assert.WithinDuration(t, start.Add(time.Second), time.Now(), time.Millisecond)
			require.NoError(t, p.AwaitTermination(bg))
		})
	}
}
