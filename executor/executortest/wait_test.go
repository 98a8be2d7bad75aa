package executortest_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/executortest"
)

var bg = context.Background()

func noop(context.Context) error { return nil }

func (s *spy) Fatal(args ...any) { s.Error(args...) }

func TestWaitCoversRetriesFollowUpsDelaysAndBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 2, QueueCapacity: 10, Rate: 1})
		var attempts, flushed atomic.Int32
		rows, err := batch.New(p, "rows", batch.Config{Size: 10, Wait: time.Minute}, func(context.Context, []int) error { flushed.Add(1); return nil })
		require.NoError(t, err)
		require.NoError(t, p.ExecuteWith(bg, executor.TaskOptions{Retry: executor.Retry{Attempts: 3, Backoff: 20 * time.Second}}, func(ctx context.Context) error {
			if attempts.Add(1) < 3 {
				return errors.New("flaky")
			}
			return p.ExecuteWith(ctx, executor.TaskOptions{Delay: time.Second}, func(ctx context.Context) error { return rows.Add(ctx, 1) })
		}))
		executortest.Wait(t, p)
		assert.EqualValues(t, 1, flushed.Load())
	})
}

func TestWaitOnTheRealClock(t *testing.T) {
	p := executortest.New(t, executor.Fixed(2))
	ran := 0 // the race detector sees whether Wait orders these
	for want := 2; want < 2000; want += 2 {
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error {
			ran++
			return p.Execute(ctx, func(context.Context) error { ran++; return nil })
		}))
		executortest.Wait(t, p)
		require.Equal(t, want, ran)
	}
}

func TestALongDelayHoldsUpNeitherWaitNorTheEndOfTheTest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		test, began := &spy{TB: t}, time.Now()
		p := executortest.New(test, executor.Single())
		require.NoError(t, p.ExecuteWith(bg, executor.TaskOptions{Key: "k", Delay: time.Hour}, noop))
		require.NoError(t, p.ExecuteWith(bg, executor.TaskOptions{Key: "k"}, noop))
		executortest.Wait(test, p)
		assert.Len(t, executortest.Waiting(p), 2)
		test.end()
		assert.Empty(t, test.errors)
		assert.Zero(t, time.Since(began))
	})
}

func TestWaitDoesNotWaitForALoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(2))
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error {
			time.Sleep(time.Second)
			ctx, cancel := executor.UntilDrain(ctx)
			defer cancel()
			<-ctx.Done()
			return nil
		}))
		executortest.Wait(t, p)
		assert.Equal(t, 1, p.Stats().Active)
	})
}

func TestWaitFailsIfAPauseWouldKeepItWaiting(t *testing.T) {
	test := &spy{TB: t}
	p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, Paused: true})
	executortest.Wait(test, p)
	assert.Empty(t, test.errors)
	require.NoError(t, p.Execute(bg, noop))
	executortest.Wait(test, p)
	require.Len(t, test.errors, 1)
	assert.ErrorContains(t, test.errors[0].(error), "paused")
}

func TestWaitingListsWhatHasNotStartedInTheOrderAccepted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		require.NoError(t, p.ExecuteWith(bg, executor.TaskOptions{Retry: executor.Retry{Attempts: 2}}, func(context.Context) error { return errors.New("flaky") }))
		synctest.Wait()
		require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.Paused = true }))

		want := []executor.TaskOptions{
			{Delay: time.Hour, MaxWait: time.Minute},
			{},
			{Key: "k", Timeout: time.Second},
			{Key: "k", Priority: 5, Retry: executor.Retry{Attempts: 3, Backoff: time.Second, MaxBackoff: time.Minute}},
			{Priority: 9},
		}
		for _, opts := range want {
			require.NoError(t, p.ExecuteWith(bg, opts, noop))
		}
		require.NoError(t, p.Execute(bg, noop))
		assert.Equal(t, append(want, executor.TaskOptions{}), executortest.Waiting(p))
	})
}
