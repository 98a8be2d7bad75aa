package executor_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

func requireSize(t *testing.T, p *executor.Pool, want int) {
	t.Helper()
	synctest.Wait()
	require.Equal(t, want, p.Stats().PoolSize)
}

func TestKeepAlive(t *testing.T) {
	t.Parallel()
	bubble(t, "each surplus worker leaves after its own idle time", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, MaxPoolSize: 3, KeepAlive: time.Minute})
		s := newStage(t)
		s.execute(p, 0, 1, 2)
		s.finish(0)
		time.Sleep(time.Second)
		s.finish(1, 2)

		time.Sleep(59*time.Second - 1)
		requireSize(t, p, 3)
		time.Sleep(time.Nanosecond)
		requireSize(t, p, 2)
		time.Sleep(time.Second)
		requireSize(t, p, 1)
		time.Sleep(time.Hour)
		requireSize(t, p, 1)
		assert.Equal(t, 3, p.Stats().LargestPoolSize)
	})
	bubble(t, "zero lets a surplus worker go at once", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, MaxPoolSize: 2})
		s := newStage(t)
		s.execute(p, 0, 1)
		s.finish(0, 1)
		requireSize(t, p, 1)
	})
	bubble(t, "core timeout empties the pool, which then works again", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 2, KeepAlive: time.Minute, AllowCoreTimeout: true})
		assert.Equal(t, 2, p.Prestart())
		assert.Zero(t, p.Prestart())
		time.Sleep(time.Minute)
		requireSize(t, p, 0)
		newStage(t).execute(p, 0)
		assert.Equal(t, "test-2", p.Workers()[0].Name)
	})
	bubble(t, "a trickle keeps one worker, not all", func(t *testing.T) {
		p := executortest.New(t, executor.Cached())
		s := newStage(t)
		s.execute(p, 0, 1, 2)
		s.finishAll()
		for range 70 {
			time.Sleep(time.Second)
			require.NoError(t, p.Execute(bg, noop))
		}
		requireSize(t, p, 1)
	})
	bubble(t, "a task that comes as the last worker expires still runs", func(t *testing.T) {
		p := executortest.New(t, executor.Config{MaxPoolSize: 1, QueueCapacity: 5, KeepAlive: time.Second})
		for i := range 500 {
			require.NoError(t, p.Execute(bg, noop))
			requireCounts(t, p, counts{Accepted: i + 1, Completed: i + 1})
			time.Sleep(time.Second)
		}
	})
}

func TestReconfigure(t *testing.T) {
	t.Parallel()
	resize := func(t *testing.T, p *executor.Pool, core, most int) {
		require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.CorePoolSize, c.MaxPoolSize = core, most }))
	}
	bubble(t, "raising core and max together starts workers for the queue", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, MaxPoolSize: 1, QueueCapacity: 5})
		s := newStage(t)
		s.execute(p, 0, 1, 2)
		resize(t, p, 8, 8)
		assert.Equal(t, []int{0, 1, 2}, s.active())
		requireSize(t, p, 3)
	})
	bubble(t, "an undeclared max follows the core size", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(2))
		require.NoError(t, p.Reconfigure(func(c *executor.Config) {
			assert.Zero(t, c.MaxPoolSize)
			assert.Equal(t, 2, p.Config().MaxPoolSize)
			c.CorePoolSize = 5
		}))
		assert.Equal(t, 5, p.Config().MaxPoolSize)
	})
	bubble(t, "an invalid or panicking edit changes nothing", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(2))
		before := p.Config()
		require.ErrorContains(t, p.Reconfigure(func(c *executor.Config) { c.CorePoolSize, c.KeepAlive = 9, -1 }), "KeepAlive")
		assert.Panics(t, func() { _ = p.Reconfigure(func(c *executor.Config) { c.CorePoolSize = 9; panic("edit") }) })
		require.NoError(t, p.Reconfigure(func(*executor.Config) {}))
		assert.Equal(t, before, p.Config())
	})
	bubble(t, "idle workers shrunk away take no part in a burst", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 8, QueueCapacity: 10, KeepAlive: time.Hour})
		s := newStage(t)
		p.Prestart()
		resize(t, p, 2, 2)
		for id := range 8 {
			require.NoError(t, p.Execute(bg, s.task(id)))
		}
		assert.Equal(t, []int{0, 1}, s.active())
		requireSize(t, p, 2)
	})
	bubble(t, "nothing starts until busy workers are within the new max", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(3))
		s := newStage(t)
		s.execute(p, 0, 1, 2, 3, 4)
		resize(t, p, 1, 1)
		s.finish(0, 1)
		assert.Equal(t, []int{2}, s.active())
		s.finish(2)
		assert.Equal(t, []int{3}, s.active())
	})
	bubble(t, "a lower core size gives idle workers a full keep-alive", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 3, KeepAlive: time.Minute})
		p.Prestart()
		time.Sleep(time.Hour)
		resize(t, p, 1, 3)
		time.Sleep(time.Minute - 1)
		requireSize(t, p, 3)
		time.Sleep(time.Nanosecond)
		requireSize(t, p, 1)
	})
	bubble(t, "a queue shrunk below its length drops nothing and admits nothing", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 10})
		s := newStage(t)
		s.execute(p, 0, 1, 2, 3)
		require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.QueueCapacity = 2 }))
		s.finish(0)
		require.ErrorContains(t, p.Execute(bg, noop), "queue capacity 2")
		s.finish(1)
		s.execute(p, 4)
		s.finishAll()
		assert.Equal(t, []int{0, 1, 2, 3, 4}, s.order())
	})
	bubble(t, "a hand-off pool uses its new size", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1})
		s := newStage(t)
		s.execute(p, 0)
		resize(t, p, 1, 3)
		s.execute(p, 1, 2)
		require.ErrorIs(t, p.Execute(bg, noop), executor.ErrSaturated)
	})
}

func TestASlotIsFreeBeforeItsFutureCompletes(t *testing.T) {
	t.Parallel()
	for _, cfg := range []executor.Config{{CorePoolSize: 1}, {MaxPoolSize: 1}} {
		p := executortest.New(t, cfg)
		for range 3000 {
			_, err := submit(t, p, noop).Get(bg)
			require.NoError(t, err)
		}
	}
}

func TestALargePoolGivesEveryWaitingTaskAWorker(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const tasks = 2000
		p := executortest.New(t, executor.Cached())
		for range 2 { // the second wave reuses the workers of the first
			for range tasks {
				require.NoError(t, p.Execute(bg, func(context.Context) error { time.Sleep(time.Second); return nil }))
			}
			synctest.Wait()
			assert.Equal(t, tasks, p.Stats().Active)
			time.Sleep(time.Second)
			synctest.Wait()
		}
		requireCounts(t, p, counts{Accepted: 2 * tasks, Completed: 2 * tasks})
		assert.Equal(t, tasks, p.Stats().LargestPoolSize)
	})
}

func TestALargePoolLetsItsWorkersRunBeforeItGrowsFurther(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that they run only if the submitter yields
	synctest.Test(t, func(t *testing.T) {
		const busy, burst = 600, 200
		p := executortest.New(t, executor.Cached())
		s := newStage(t)
		for id := range busy {
			require.NoError(t, p.Execute(bg, s.task(id)))
		}
		synctest.Wait()
		for range burst {
			require.NoError(t, p.Execute(bg, noop))
		}
		assert.Less(t, p.Stats().LargestPoolSize, busy+burst/4)
	})
}
