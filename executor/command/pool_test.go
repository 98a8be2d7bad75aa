package command_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

var (
	threadModes = modes[:2]
	queuedModes = []mode{modes[1], modes[3]}
)

// onBusyPool gives the command a pool whose one worker is taken for d.
func (m mode) onBusyPool(t *testing.T, d time.Duration, cfg executor.Config, opts ...executor.Option) (fixture, *executor.Pool) {
	pools := newRegistry(t)
	cfg.CorePoolSize = 1
	pool, err := pools.New("orders", cfg, opts...)
	require.NoError(t, err)
	require.NoError(t, pool.Execute(bg, func(context.Context) error { time.Sleep(d); return nil }))
	return m.buildOn(t, pools, command.Config{}), pool
}

func mustNotRun(t *testing.T) runFunc {
	return func(context.Context) (string, error) {
		t.Error("run was called")
		return "", nil
	}
}

func TestFullPoolRefusesAtOnceWhateverItsPolicy(t *testing.T) {
	handler := executor.WithRejectionHandler(func(ctx context.Context, task executor.Task) error { return task(ctx) })
	for _, policy := range []executor.Policy{executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest, executor.Block} {
		inModes(t, threadModes, func(t *testing.T, m mode) {
			f, _ := m.onBusyPool(t, time.Millisecond, executor.Config{QueueCapacity: 1, Rejection: policy}, handler)
			queued := f.begin(bg, healthy, nil)
			start := time.Now()
			assert.ErrorIs(t, f.try(mustNotRun(t)), executor.ErrSaturated, policy)
			assert.Zero(t, time.Since(start))
			assert.NoError(t, queued())
		})
	}
}

func TestEvictionByAnotherSubmitterIsSaturation(t *testing.T) {
	inModes(t, threadModes, func(t *testing.T, m mode) {
		f, pool := m.onBusyPool(t, time.Millisecond, executor.Config{QueueCapacity: 1, Rejection: executor.DiscardOldest})
		wait := f.begin(bg, mustNotRun(t), nil)
		require.NoError(t, pool.Execute(bg, func(context.Context) error { return nil }))
		err := wait()
		assert.ErrorIs(t, err, executor.ErrSaturated)
		assert.ErrorIs(t, err, executor.ErrDiscarded)
		assert.Equal(t, command.Stats{Rejected: 1}, f.counts())
	})
}

func TestTimeoutIncludesTheWaitInTheQueue(t *testing.T) {
	inModes(t, threadModes, func(t *testing.T, m mode) {
		f, _ := m.onBusyPool(t, 600*time.Millisecond, executor.Config{QueueCapacity: 1})
		assert.ErrorIs(t, f.try(deaf(600*time.Millisecond)), command.ErrTimeout)
	})
}

func TestCallThatEndsInTheQueueNeverRunsAndFreesItsPlace(t *testing.T) {
	inModes(t, threadModes, func(t *testing.T, m mode) {
		var f fixture
		var dropped atomic.Int32
		f, pool := m.onBusyPool(t, time.Hour, executor.Config{QueueCapacity: 1}, executor.WithHooks(executor.Hooks{
			Dropped: func(context.Context, error) {
				assert.Equal(t, 1, f.Stats().InFlight) // a hook may look at the command
				dropped.Add(1)
			},
		}))
		assert.ErrorIs(t, f.try(mustNotRun(t)), command.ErrTimeout)
		ctx, cancel := context.WithCancel(bg)
		wait := f.begin(ctx, mustNotRun(t), nil)
		cancel()
		assert.Equal(t, context.Canceled, wait())

		assert.Zero(t, pool.Stats().Queued)
		assert.EqualValues(t, 2, dropped.Load())
		assert.Equal(t, command.Stats{TimedOut: 1, Canceled: 1}, f.counts())
	})
}

func TestCancelCompletesAQueuedCallAndFreesItsPlaceBeforeItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pools := newRegistry(t)
		_, err := pools.New("orders", executor.Config{CorePoolSize: 1, QueueCapacity: 1})
		require.NoError(t, err)
		f := modes[1].buildOn(t, pools, command.Config{})
		command.Queue(bg, f.Command, deaf(time.Millisecond), nil)
		future := command.Queue(bg, f.Command, healthy, nil)

		future.Cancel()
		select {
		case <-future.Done():
		default:
			assert.Fail(t, "the future is not complete")
		}
		require.NoError(t, f.try(healthy))
		assert.Equal(t, command.Stats{Succeeded: 2, Canceled: 1}, f.counts())
	})
}

func TestCallOnItsOwnPoolTimesOutRatherThanRunInline(t *testing.T) {
	inModes(t, threadModes, func(t *testing.T, m mode) {
		f, _ := m.onBusyPool(t, 0, executor.Config{QueueCapacity: 1})
		inner := make(chan error)
		f.begin(bg, func(ctx context.Context) (string, error) {
			_, err := f.call(context.WithoutCancel(ctx), mustNotRun(t), nil)
			inner <- err
			return "", err
		}, nil)
		assert.ErrorIs(t, <-inner, command.ErrTimeout)
	})
}

func TestPoolsHooksSeeRunsError(t *testing.T) {
	inModes(t, threadModes, func(t *testing.T, m mode) {
		var seen error
		f := m.buildOn(t, newRegistry(t, executor.WithHooks(executor.Hooks{
			AfterExecute: func(_ context.Context, err error) { seen = err },
		})), command.Config{})
		_, err := f.call(bg, broken, cached)
		require.NoError(t, err)
		assert.Equal(t, errDown, seen)
	})
}

func TestQueueTimesOutAndFallsBackWithNoGet(t *testing.T) {
	inModes(t, queuedModes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		command.Queue(bg, f.Command, deaf(time.Hour), cached)
		time.Sleep(time.Second)
		synctest.Wait()
		assert.Equal(t, command.Stats{InFlight: 1, TimedOut: 1, FallbackSucceeded: 1}, f.counts())
	})
}

func TestQueueDoesNotWaitForTheFallbackOfARefusedCall(t *testing.T) {
	inModes(t, queuedModes, func(t *testing.T, m mode) {
		start := time.Now()
		future := command.Queue(bg, m.build(t, forcedOpen).Command, mustNotRun(t),
			func(context.Context, error) (string, error) { return deaf(time.Hour)(bg) })
		assert.Zero(t, time.Since(start))
		value, err := future.Get(bg)
		require.NoError(t, err)
		assert.Equal(t, "late", value)
	})
}

func TestGivingUpOnGetLeavesTheCallAlone(t *testing.T) {
	inModes(t, queuedModes, func(t *testing.T, m mode) {
		future := command.Queue(bg, m.build(t, command.Config{}).Command, deaf(500*time.Millisecond), nil)
		ctx, cancel := context.WithTimeout(bg, 200*time.Millisecond)
		defer cancel()
		_, err := future.Get(ctx)
		assert.Equal(t, context.DeadlineExceeded, err)
		_, err = future.Get(bg)
		assert.NoError(t, err)
	})
}

func TestFutureCancelReachesRunAndFallback(t *testing.T) {
	inModes(t, queuedModes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{Timeout: forever})
		for _, run := range []runFunc{patient, broken} {
			future := command.Queue(bg, f.Command, run, func(ctx context.Context, _ error) (string, error) { return patient(ctx) })
			synctest.Wait()
			future.Cancel()
			future.Cancel()
			_, err := future.Get(bg)
			assert.ErrorIs(t, err, context.Canceled)
		}
		synctest.Wait()
		assert.Equal(t, command.Stats{Canceled: 1, Failed: 1, FallbackFailed: 1}, f.counts())
	})
}

func TestDrainWaitsForQueuedCallsTheirFallbacksAndWhatThoseSubmit(t *testing.T) {
	for name, run := range map[string]runFunc{"failure": broken, "timeout": patient} {
		t.Run(name, func(t *testing.T) {
			inModes(t, queuedModes, func(t *testing.T, m mode) {
				f := m.build(t, command.Config{})
				audit, err := f.pools.New("audit", executor.Single())
				require.NoError(t, err)
				future := command.Queue(bg, f.Command, run, func(ctx context.Context, _ error) (string, error) {
					time.Sleep(time.Minute)
					assert.NoError(t, audit.Execute(bg, func(context.Context) error { return nil }))
					return f.call(ctx, healthy, nil)
				})
				require.NoError(t, f.pools.Close(bg))

				require.Equal(t, uint64(1), f.Stats().FallbackSucceeded)
				assert.EqualValues(t, 1, audit.Stats().Completed)
				value, _ := future.Get(bg)
				assert.Equal(t, "fresh", value)
			})
		})
	}
}

func TestDrainWaitsForARunThatOutlastsItsFuture(t *testing.T) {
	inModes(t, queuedModes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		require.ErrorIs(t, f.try(deaf(time.Minute)), command.ErrTimeout)
		require.NoError(t, f.pools.Close(bg))
		assert.Zero(t, f.Stats().InFlight)
	})
}

func TestAfterCloseOnlyExecuteFallsBackAndTheBreakerStaysClosed(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, touchy)
		require.NoError(t, f.pools.Close(bg))
		value, err := f.call(bg, healthy, cached)
		switch {
		case m.queued:
			assert.ErrorIs(t, err, executor.ErrShutdown)
			assert.Equal(t, command.Stats{Stopped: 1}, f.counts())
		case m.inline():
			assert.Equal(t, "fresh", value, "it needs no pool")
		default:
			assert.Equal(t, "cached", value)
			assert.Equal(t, command.Stats{Stopped: 1, FallbackSucceeded: 1}, f.counts())
			assert.ErrorIs(t, f.try(healthy), executor.ErrShutdown)
		}
	})
}

func TestHardStopEndsEveryCall(t *testing.T) {
	inModes(t, []mode{modes[0], modes[1], modes[3]}, func(t *testing.T, m mode) {
		pools := executor.NewRegistry()
		_, err := pools.New("orders", executor.Single())
		require.NoError(t, err)
		f := m.buildOn(t, pools, command.Config{Timeout: time.Hour, Breaker: touchy.Breaker})
		first, second := f.begin(bg, patient, nil), f.begin(bg, patient, nil)

		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		err = pools.Close(ctx)
		assert.ErrorAs(t, err, new(*executor.DrainError))
		assert.ErrorIs(t, first(), executor.ErrStopped)
		assert.ErrorIs(t, second(), executor.ErrStopped)
		assert.Equal(t, command.Stats{Stopped: 2}, f.counts())
	})
}

func TestPoolThatClosesAloneRefusesCommandsAsOutsideWork(t *testing.T) {
	inModes(t, threadModes, func(t *testing.T, m mode) {
		f, pool := m.onBusyPool(t, time.Millisecond, executor.Config{QueueCapacity: 1})
		go func() { assert.NoError(t, pool.Close(bg)) }()
		synctest.Wait()
		assert.ErrorIs(t, f.try(mustNotRun(t)), executor.ErrShutdown)
	})
}

func TestWorkersOfACommandsOwnPoolLeaveAfterTheKeepAlive(t *testing.T) {
	inModes(t, threadModes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		pool, _ := f.pools.Get("orders")
		for range 2 {
			f.traffic(10, 0, time.Hour, taking(time.Millisecond))
			assert.Equal(t, 10, pool.Stats().PoolSize)
			time.Sleep(time.Minute + time.Second)
			assert.Zero(t, pool.Stats().PoolSize)
		}
		assert.Equal(t, command.Stats{Succeeded: 20}, f.counts())
	})
}
