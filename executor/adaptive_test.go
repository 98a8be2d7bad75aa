package executor_test

import (
	"context"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

const runTime = 50 * time.Millisecond

// offer submits a task so many times a second, for a while. A full pool may refuse it.
func offer(p *executor.Pool, task executor.Task, perSecond int, lasts time.Duration) {
	for end := time.Now().Add(lasts); time.Now().Before(end); time.Sleep(time.Second / time.Duration(perSecond)) {
		_ = p.Execute(bg, task)
	}
}

func executeAll(t *testing.T, p *executor.Pool, n int, task executor.Task) {
	t.Helper()
	for range n {
		require.NoError(t, p.Execute(bg, task))
	}
}

func limitOf(p *executor.Pool) int {
	synctest.Wait()
	return p.Stats().Limit
}

func unboundedAdaptive(maxPoolSize int) executor.Config {
	cfg := executor.Adaptive(maxPoolSize)
	cfg.QueueCapacity = executor.Unbounded
	return cfg
}

func TestAdaptiveLimit(t *testing.T) {
	t.Parallel()
	bubble(t, "starts at eight, within the core size and the maximum", func(t *testing.T) {
		assert.Equal(t, 8, limitOf(executortest.New(t, executor.Adaptive(500))))
		assert.Equal(t, 3, limitOf(executortest.New(t, executor.Adaptive(3))))
		assert.Equal(t, 20, limitOf(executortest.New(t, executor.Config{CorePoolSize: 20, MaxPoolSize: 50, Adaptive: true})))
	})
	bubble(t, "settles near what the downstream can take, and changes no setting", func(t *testing.T) {
		p := executortest.New(t, executor.Adaptive(500))
		before := p.Config()
		offer(p, newDownstream(queues, 30).task(runTime, false), 1000, 20*time.Second)
		assert.InDelta(t, 32, limitOf(p), 8)
		assert.Equal(t, before, p.Config())
		require.NoError(t, p.Reconfigure(func(c *executor.Config) { assert.Equal(t, executor.Adaptive(500), *c) }))
		assert.InDelta(t, 32, limitOf(p), 8, "a reconfiguration forgets nothing")
	})
	bubble(t, "is switched on and off under load, and loses no task", func(t *testing.T) {
		cfg := executor.Config{MaxPoolSize: 100, QueueCapacity: executor.Unbounded, KeepAlive: time.Minute, GrowFirst: true}
		p, call := executortest.New(t, cfg), newDownstream(queues, 10).task(runTime, false)
		executeAll(t, p, 8000, call)
		time.Sleep(time.Second)

		require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.Adaptive = true }))
		assert.Equal(t, 100, limitOf(p), "it starts from what runs")
		time.Sleep(35 * time.Second)
		assert.Less(t, limitOf(p), 20)
		assert.Less(t, p.Stats().PoolSize, 20)

		require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.Adaptive = false }))
		assert.Equal(t, 100, limitOf(p))
		assert.Equal(t, 100, p.Stats().Active)
		require.NoError(t, p.Close(bg))
		assert.EqualValues(t, 8000, p.Stats().Completed)
	})
	bubble(t, "never leaves the bounds, which can change live", func(t *testing.T) {
		p := executortest.New(t, executor.Adaptive(20))
		offer(p, sleep(runTime), 1000, 5*time.Second)
		assert.Equal(t, 20, p.Stats().LargestPoolSize)

		require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.CorePoolSize, c.MaxPoolSize = 12, 15 }))
		for range 20 {
			assert.Contains(t, []int{12, 13, 14, 15}, limitOf(p))
			offer(p, newDownstream(queues, 10).task(runTime, false), 300, time.Second/2)
		}
	})
	bubble(t, "grows behind an unbounded queue", func(t *testing.T) {
		p := executortest.New(t, unboundedAdaptive(500))
		executeAll(t, p, 10_000, sleep(runTime))
		time.Sleep(5 * time.Second) // eight workers would take a minute
		assert.EqualValues(t, 10_000, p.Stats().Completed)
	})
	bubble(t, "grows with no queue, and with timing off", func(t *testing.T) {
		p := executortest.New(t, executor.Config{MaxPoolSize: 500, KeepAlive: time.Minute, Adaptive: true, DisableTiming: true})
		offer(p, sleep(runTime), 1000, 5*time.Second)
		before := p.Stats()
		offer(p, sleep(runTime), 1000, time.Second)
		assert.Equal(t, before.Rejected, p.Stats().Rejected)
		assert.Zero(t, before.RunTime.Count())
	})
	bubble(t, "grows until tasks that wait for each other can all run", func(t *testing.T) {
		p := executortest.New(t, executor.Adaptive(500))
		var arrived atomic.Int32
		all := make(chan struct{})
		executeAll(t, p, 12, func(context.Context) error {
			if arrived.Add(1) == 12 {
				close(all)
			}
			<-all
			return nil
		})
		time.Sleep(10 * time.Second)
		assert.EqualValues(t, 12, p.Stats().Completed)
	})
	bubble(t, "makes room for long-lived tasks", func(t *testing.T) {
		p := executortest.New(t, executor.Adaptive(500))
		executeAll(t, p, 20, func(ctx context.Context) error {
			ctx, cancel := executor.UntilDrain(ctx)
			defer cancel()
			<-ctx.Done()
			return nil
		})
		time.Sleep(time.Second)
		assert.Equal(t, 20, p.Stats().Active)
		assert.Equal(t, 28, limitOf(p))
	})
}

func TestAdaptiveLimitStandsForTheMaximum(t *testing.T) {
	t.Parallel()
	bubble(t, "the pool is full at the limit plus the queue", func(t *testing.T) {
		p := executortest.New(t, executor.Config{MaxPoolSize: 500, QueueCapacity: 2, Adaptive: true})
		s := newStage(t)
		s.execute(p, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9)
		assert.Len(t, s.active(), 8)
		err := p.Execute(bg, noop)
		require.ErrorIs(t, err, executor.ErrSaturated)
		assert.ErrorContains(t, err, "an adaptive limit of at most 500")
	})
	bubble(t, "a group keeps twice the limit in flight at most, and still makes it grow", func(t *testing.T) {
		p := executortest.New(t, executor.Adaptive(500))
		call, highest, start := newDownstream(queues, 30).task(runTime, false), 0, time.Now()
		items := func(yield func(int) bool) {
			for i := 0; i < 12_000 && yield(i); i++ {
				s := p.Stats()
				highest = max(highest, s.Limit)
				require.LessOrEqual(t, s.Active+s.Queued, 2*highest)
			}
		}
		require.NoError(t, executor.ForEach(bg, p, items, func(ctx context.Context, _ int) error { return call(ctx) }))
		assert.Less(t, highest, 100)
		assert.Less(t, time.Since(start), 23*time.Second) // thirty workers take 20 s
	})
	bubble(t, "an idle worker is used before another starts", func(t *testing.T) {
		p := executortest.New(t, executor.Adaptive(500))
		offer(p, sleep(runTime), 10, 5*time.Second)
		assert.Equal(t, 1, p.Stats().LargestPoolSize)
	})
}

// goroutinesStarted also counts the timers that have fired, since each runs its function on one.
func goroutinesStarted() uint64 {
	sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

func TestAdaptivePoolShrinksWithItsLoadAndThenCostsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		startedDuring := func(run func()) uint64 {
			before := goroutinesStarted()
			run()
			return goroutinesStarted() - before
		}
		const byTheRuntime = 10
		anHour := func() { time.Sleep(time.Hour) }
		p := executortest.New(t, executor.Adaptive(500))
		assert.Less(t, startedDuring(anHour), uint64(byTheRuntime))

		offer(p, sleep(runTime), 2000, 5*time.Second)
		assert.GreaterOrEqual(t, p.Stats().PoolSize, 100)
		ticks := startedDuring(func() { offer(p, sleep(runTime), 100, 70*time.Second) })
		assert.GreaterOrEqual(t, ticks, uint64(700), "a busy pool's timer shows in this count")
		assert.LessOrEqual(t, p.Stats().PoolSize, 7)

		time.Sleep(61 * time.Second)
		requireSize(t, p, 0)
		assert.Less(t, startedDuring(anHour), uint64(byTheRuntime))
	})
}

func TestAdaptivePoolDoesNotSlowTheDrain(t *testing.T) {
	t.Parallel()
	timeToClose := func(t *testing.T, p *executor.Pool, limit time.Duration) time.Duration {
		took, err := closeWithin(p, limit)
		require.NoError(t, err)
		return took
	}
	bubble(t, "it ends with its last task", func(t *testing.T) {
		p := executortest.New(t, executor.Adaptive(500))
		executeAll(t, p, 3, sleep(130*time.Millisecond))
		assert.Equal(t, 130*time.Millisecond, timeToClose(t, p, time.Minute))
	})
	for _, took := range []time.Duration{runTime, time.Second, 3 * time.Second} {
		bubble(t, "a new pool grows at once to meet the deadline, with tasks of "+took.String(), func(t *testing.T) {
			p := executortest.New(t, executor.Adaptive(500))
			executeAll(t, p, 1000, sleep(took))
			timeToClose(t, p, 10*time.Second)
		})
	}
	bubble(t, "it keeps the downstream busy, and does not swamp it", func(t *testing.T) {
		p, d := executortest.New(t, executor.Adaptive(500)), newDownstream(thrashes, 10)
		offer(p, d.task(runTime, false), 400, 30*time.Second)
		best := time.Duration(p.Stats().Queued) * runTime / 10
		require.Greater(t, best, 4*time.Second)
		assert.Less(t, timeToClose(t, p, 10*time.Second), best*115/100)
	})
}

func TestAdaptivePoolMapsInOrder(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Config{MaxPoolSize: 500, KeepAlive: time.Minute, Adaptive: true})
		items, start := upTo(5000), time.Now()
		got, err := executor.Map(bg, p, items, func(ctx context.Context, i int) (int, error) { return i, sleep(runTime)(ctx) })
		require.NoError(t, err)
		assert.Equal(t, items, got)
		assert.Less(t, time.Since(start), 5*time.Second, "with no queue to show the demand; eight workers take 31 s")
	})
}
