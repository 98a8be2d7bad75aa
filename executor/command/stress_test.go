package command_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

func outcomes(s command.Stats) uint64 {
	return s.Succeeded + s.Failed + s.Panicked + s.TimedOut + s.Rejected + s.ShortCircuited + s.BadRequests + s.Canceled + s.Stopped
}

// Everything happens on a grid of milliseconds, so on the fake clock timeouts,
// cancellations, admissions and the ends of runs keep landing on one instant.
func TestRacingCallsEachHaveOneOutcomeAndLeakNoSlot(t *testing.T) {
	const callers, callsEach, slots = 8, 300, 3
	inModes(t, modes, func(t *testing.T, m mode) {
		pools := newRegistry(t)
		pool, err := pools.New("orders", executor.Config{CorePoolSize: slots, QueueCapacity: 2})
		require.NoError(t, err)
		told := command.Closed
		f := m.buildOn(t, pools, command.Config{
			MaxConcurrent: slots, FallbackMaxConcurrent: callers, Timeout: 2 * time.Millisecond,
			Breaker: command.BreakerConfig{ErrorPercent: 70, SleepWindow: time.Millisecond, Window: 50 * time.Millisecond},
		}, command.WithStateListener(func(_ string, from, to command.State) {
			assert.Equal(t, told, from, "changes come in order")
			told = to
		}))

		var running, fresh, fallbacks atomic.Int64
		var group sync.WaitGroup
		for seed := range uint64(callers) {
			group.Go(func() {
				random := rand.New(rand.NewPCG(seed, 4))
				millis := func(n int) time.Duration { return time.Duration(random.IntN(n)) * time.Millisecond }
				for range callsEach {
					work, ending := millis(4), []runFunc{healthy, watchful, broken, malformed, patient}[random.IntN(5)]
					ctx, cancel := context.WithTimeout(bg, millis(12))
					canceller := time.AfterFunc(millis(12), cancel)
					var fellBack atomic.Bool
					value, err := f.call(ctx, func(ctx context.Context) (string, error) {
						assert.LessOrEqual(t, running.Add(1), int64(slots))
						defer running.Add(-1)
						time.Sleep(work)
						return ending(ctx)
					}, func(context.Context, error) (string, error) {
						assert.False(t, fellBack.Swap(true), "a second fallback")
						fallbacks.Add(1)
						return "cached", nil
					})
					canceller.Stop()
					cancel()
					assert.Equal(t, fellBack.Load(), value == "cached")
					if value == "fresh" {
						fresh.Add(1)
					}
					if err != nil && !errors.Is(err, command.ErrBadRequest) {
						assert.Contains(t, []error{context.Canceled, context.DeadlineExceeded}, err)
					}
					if random.IntN(50) == 0 {
						assert.NoError(t, f.Reconfigure(func(c *command.Config) {
							c.Timeout, c.Breaker.SleepWindow = time.Millisecond+millis(3), time.Millisecond+millis(2)
						}))
					}
					time.Sleep(millis(3))
				}
			})
		}
		group.Wait()
		time.Sleep(time.Second)

		s := f.Stats()
		assert.EqualValues(t, callers*callsEach, outcomes(s))
		assert.EqualValues(t, fresh.Load(), s.Succeeded)
		assert.EqualValues(t, fallbacks.Load(), s.Failed+s.TimedOut+s.Rejected+s.ShortCircuited)
		assert.EqualValues(t, fallbacks.Load(), s.FallbackSucceeded)
		assert.NotContains(t, []uint64{s.Succeeded, s.Failed, s.TimedOut, s.Rejected, s.ShortCircuited, s.BadRequests, s.Canceled}, uint64(0))
		assert.Zero(t, s.InFlight+pool.Stats().Active+pool.Stats().Queued)

		require.NoError(t, f.try(healthy), "the breaker is not stuck")
		for range slots {
			group.Go(func() { assert.NoError(t, f.try(deaf(time.Microsecond))) })
		}
		synctest.Wait()
		assert.Equal(t, slots, f.Stats().InFlight)
		group.Wait()
	})
}

func TestSequentialCallsAreNeverRefusedAtALimitOfOne(t *testing.T) {
	for _, m := range modes {
		f := m.build(t, command.Config{
			MaxConcurrent: 1, FallbackMaxConcurrent: 1, Timeout: time.Hour, Breaker: command.BreakerConfig{ForceClosed: true},
		})
		for range 1000 {
			require.NoError(t, f.try(healthy))
			_, err := f.call(bg, broken, cached)
			require.NoError(t, err)
		}
		assert.Equal(t, command.Stats{Succeeded: 1000, Failed: 1000, FallbackSucceeded: 1000}, f.counts(), m.name)
	}
}

func TestQueueRacingCloseIsRefusedOrCompleteByThen(t *testing.T) {
	inModes(t, queuedModes, func(t *testing.T, m mode) {
		for range 100 {
			f := m.build(t, command.Config{FallbackMaxConcurrent: 100})
			var closed atomic.Bool
			var callers sync.WaitGroup
			for range 4 {
				callers.Go(func() {
					_, err := f.call(bg, broken, func(context.Context, error) (string, error) {
						runtime.Gosched()
						assert.False(t, closed.Load(), "a fallback ran after the drain")
						return "cached", nil
					})
					if err != nil {
						assert.ErrorIs(t, err, executor.ErrShutdown)
					}
				})
			}
			runtime.Gosched()
			require.NoError(t, f.pools.Close(bg))
			closed.Store(true)
			callers.Wait()
			assert.EqualValues(t, 4, outcomes(f.Stats()))
		}
	})
}

func TestFloodOfRefusedQueueCallsDoesNotPileUpGoroutines(t *testing.T) {
	const calls = 10_000
	f := modes[1].build(t, forcedOpen)
	before, peak := runtime.NumGoroutine(), 0
	for range calls {
		command.Queue(bg, f.Command, healthy, cached)
		peak = max(peak, runtime.NumGoroutine()-before)
	}
	require.NoError(t, f.pools.Close(bg))
	t.Logf("peak of %d goroutines; %d fallbacks refused", peak, f.Stats().FallbackRejected)
	assert.Less(t, peak, calls/20)
	assert.EqualValues(t, calls, f.Stats().FallbackSucceeded+f.Stats().FallbackRejected)
}
