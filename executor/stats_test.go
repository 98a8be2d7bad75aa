package executor_test

import (
	"context"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

func sleep(d time.Duration) executor.Task {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func TestStatsTimeEveryTask(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		for ms := 1; ms <= 100; ms++ {
			require.NoError(t, p.Execute(bg, sleep(time.Duration(ms)*time.Millisecond)))
		}
		require.NoError(t, p.Close(bg))

		run, wait := p.Stats().RunTime, p.Stats().QueueWait
		assert.EqualValues(t, 100, run.Count())
		assert.InDelta(t, 5.05, run.SumSeconds(), 1e-9)
		assert.Equal(t, 50500*time.Microsecond, run.Mean())
		assert.Equal(t, 100*time.Millisecond, run.Max())
		assert.InEpsilon(t, 50*time.Millisecond, run.Quantile(0.5), 0.01)
		assert.InEpsilon(t, 99*time.Millisecond, run.Quantile(0.99), 0.01)
		assert.Equal(t, 4950*time.Millisecond, wait.Max())
		for bound, n := range run.Buckets() {
			assert.EqualValues(t, min(100, bound/time.Millisecond), n, "up to %v", bound)
		}
	})
	assert.Zero(t, executor.Histogram{}.Quantile(0.5))
	assert.Zero(t, executor.Histogram{}.Mean())
}

func TestTimingCanBeSwitchedOffAndOn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, DisableTiming: true})
		_, _ = submit(t, p, sleep(time.Second)).Get(bg)
		require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.DisableTiming = false }))
		_, _ = submit(t, p, sleep(time.Minute)).Get(bg)

		s := p.Stats()
		assert.EqualValues(t, 2, s.Completed)
		assert.EqualValues(t, 1, s.RunTime.Count())
		assert.Equal(t, time.Minute, s.RunTime.Mean())
	})
}

func TestWorkersSayWhoIsBusyAndForHowLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(11))
		var stack []byte
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error {
			stack = make([]byte, 40)
			runtime.Stack(stack, false)
			return sleep(5 * time.Second)(ctx)
		}))
		p.Prestart()
		time.Sleep(3 * time.Second)
		synctest.Wait()

		workers := p.Workers()
		require.Len(t, workers, 11)
		for i, w := range workers {
			assert.Equal(t, fmt.Sprint("test-", i), w.Name)
			assert.Equal(t, i == 0, w.Busy)
		}
		assert.Equal(t, 3*time.Second, workers[0].RunningFor)
		assert.Zero(t, workers[1].RunningFor)
		assert.Contains(t, string(stack), fmt.Sprintf("goroutine %d [", workers[0].GoroutineID))
	})
}
