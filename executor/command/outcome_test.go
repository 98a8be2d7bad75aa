package command_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

func TestEachOutcomeHasItsErrorCounterAndFallback(t *testing.T) {
	// One error opens the breaker, so State shows whether the outcome counted.
	cfg := command.Config{Breaker: command.BreakerConfig{MinRequests: 1}}
	const open = command.Open
	cases := map[string]struct {
		run       runFunc
		patience  time.Duration // the caller's deadline
		err       error
		fallsBack bool
		stats     command.Stats
	}{
		"success": {run: healthy, stats: command.Stats{Succeeded: 1}},
		"failure": {run: broken, err: errDown, fallsBack: true, stats: command.Stats{State: open, Failed: 1}},
		"panic": {
			run: func(context.Context) (string, error) { panic(errDown) },
			err: errDown, fallsBack: true, stats: command.Stats{State: open, Panicked: 1},
		},
		"timeout": {run: patient, err: command.ErrTimeout, fallsBack: true, stats: command.Stats{State: open, TimedOut: 1}},
		"timeout before the caller's deadline": {
			run: patient, patience: time.Second + 1,
			err: command.ErrTimeout, fallsBack: true, stats: command.Stats{State: open, TimedOut: 1},
		},
		"run's own deadline": {
			run: func(context.Context) (string, error) { return "", context.DeadlineExceeded },
			err: context.DeadlineExceeded, fallsBack: true, stats: command.Stats{State: open, Failed: 1},
		},
		"bad request": {
			run: func(context.Context) (string, error) { return "", fmt.Errorf("order: %w", command.BadRequest(errDown)) },
			err: errDown, stats: command.Stats{BadRequests: 1},
		},
		"caller's deadline":         {run: patient, patience: time.Millisecond, err: context.DeadlineExceeded, stats: command.Stats{State: open, Canceled: 1}},
		"caller's deadline, a tie":  {run: patient, patience: time.Second, err: context.DeadlineExceeded, stats: command.Stats{State: open, Canceled: 1}},
		"caller's deadline, passed": {run: healthy, patience: -1, err: context.DeadlineExceeded, stats: command.Stats{Canceled: 1}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			inModes(t, modes, func(t *testing.T, m mode) {
				call := func(fallback fallbackFunc) (string, command.Stats, error) {
					ctx, cancel := bg, func() {}
					if tc.patience != 0 {
						ctx, cancel = context.WithTimeout(bg, tc.patience)
					}
					defer cancel()
					f := m.build(t, cfg)
					value, err := f.call(ctx, tc.run, fallback)
					synctest.Wait()
					return value, f.counts(), err
				}

				value, stats, err := call(nil)
				assert.ErrorIs(t, err, tc.err)
				assert.Equal(t, err == nil, value != "", "a value or an error, not both")
				assert.Equal(t, tc.stats, stats)

				var reason error
				value, stats, err = call(func(_ context.Context, err error) (string, error) {
					reason = err
					return "cached", nil
				})
				want := tc.stats
				if tc.fallsBack {
					want.FallbackSucceeded = 1
					assert.NoError(t, err)
					assert.Equal(t, "cached", value)
					assert.ErrorIs(t, reason, tc.err)
				} else {
					assert.ErrorIs(t, err, tc.err)
					assert.NoError(t, reason)
				}
				assert.Equal(t, want, stats)
			})
		})
	}
}

func TestCallersCancellationIsNoFailureWhateverRunReturns(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{Breaker: command.BreakerConfig{MinRequests: 1}})
		ctx, cancel := context.WithCancel(bg)
		wait := f.begin(ctx, func(ctx context.Context) (string, error) {
			<-ctx.Done()
			return "", errDown
		}, cached)
		cancel()
		assert.Equal(t, context.Canceled, wait())
		synctest.Wait()
		assert.Equal(t, command.Stats{Canceled: 1}, f.counts())
	})
}

func TestCancellationThatRunIgnoresDoesNotBecomeATimeout(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		ctx, cancel := context.WithCancel(bg)
		wait := f.begin(ctx, deaf(time.Minute), cached)
		cancel()
		assert.Equal(t, context.Canceled, wait())
		time.Sleep(2 * time.Minute)
		assert.Equal(t, command.Stats{Canceled: 1}, f.counts())
	})
}

func TestCancellingJustAfterSuccessChangesNothing(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		ctx, cancel := context.WithCancel(bg)
		wait := f.begin(ctx, healthy, cached)
		cancel()
		assert.NoError(t, wait())
		time.Sleep(time.Minute)
		assert.Equal(t, command.Stats{Succeeded: 1}, f.counts())
	})
}

func TestFallbackThatOutlastsTheTimeoutRunsOnceAndToItsEnd(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		value, err := f.call(bg, broken, func(ctx context.Context, _ error) (string, error) {
			time.Sleep(time.Minute)
			return "cached", ctx.Err()
		})
		require.NoError(t, err)
		assert.Equal(t, "cached", value)
		assert.Equal(t, command.Stats{Failed: 1, FallbackSucceeded: 1}, f.counts())
	})
}

func TestTimeoutIsOnTimeAndTheSlotLastsAsLongAsRun(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{MaxConcurrent: 1})
		start := time.Now()
		wait := f.begin(bg, deaf(time.Minute), nil)
		time.Sleep(time.Second)
		synctest.Wait()
		assert.Equal(t, command.Stats{TimedOut: 1, InFlight: 1}, f.counts())
		assert.ErrorIs(t, f.try(healthy), executor.ErrSaturated)

		assert.EqualError(t, wait(), `command "orders": timed out after 1s`)
		if m.inline() {
			assert.Equal(t, time.Minute, time.Since(start))
		} else {
			assert.Equal(t, time.Second, time.Since(start))
		}

		time.Sleep(time.Minute)
		assert.NoError(t, f.try(healthy))
		assert.Equal(t, command.Stats{TimedOut: 1, Rejected: 1, Succeeded: 1}, f.counts())
	})
}

func TestFailedFallbackKeepsBothErrors(t *testing.T) {
	errCold := errors.New("cache is cold")
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		value, err := f.call(bg, broken, func(context.Context, error) (string, error) { return "stale", errCold })
		assert.Empty(t, value)
		assert.ErrorIs(t, err, errDown)
		assert.ErrorIs(t, err, errCold)

		_, err = f.call(bg, broken, func(context.Context, error) (string, error) { panic("boom") })
		assert.ErrorIs(t, err, errDown)
		var panicked *executor.PanicError
		require.ErrorAs(t, err, &panicked)
		assert.Equal(t, "boom", panicked.Value)
		assert.Contains(t, string(panicked.Stack), "outcome_test.go")

		_, err = f.call(bg, broken, func(_ context.Context, reason error) (string, error) { return "", reason })
		assert.Equal(t, errDown, err, "a reason that is passed on is not repeated")
		assert.Equal(t, command.Stats{Failed: 3, FallbackFailed: 3}, f.counts())
	})
}

func TestFallbacksBeyondTheLimitAreRefusedAtOnce(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{FallbackMaxConcurrent: 1})
		wait := f.begin(bg, broken, func(context.Context, error) (string, error) { return deaf(time.Minute)(bg) })
		_, err := f.call(bg, broken, cached)
		assert.ErrorIs(t, err, errDown)
		assert.ErrorContains(t, err, "FallbackMaxConcurrent is 1")

		require.NoError(t, wait())
		_, err = f.call(bg, broken, cached)
		assert.NoError(t, err)
		assert.Equal(t, command.Stats{Failed: 3, FallbackSucceeded: 2, FallbackRejected: 1}, f.counts())
	})
}

func TestGoexitCostsNoSlotAndHangsNoFuture(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{MaxConcurrent: 1, FallbackMaxConcurrent: 1})
		exit := func(context.Context) (string, error) { runtime.Goexit(); return "", nil }
		inRun := f.begin(bg, exit, nil)
		inFallback := f.begin(bg, broken, func(context.Context, error) (string, error) { return exit(bg) })
		if !m.inline() {
			assert.ErrorAs(t, inRun(), new(*executor.PanicError))
		}
		if m.queued {
			assert.ErrorAs(t, inFallback(), new(*executor.PanicError))
		}
		_, err := f.call(bg, broken, cached)
		assert.NoError(t, err)
		assert.Equal(t, command.Stats{Panicked: 1, Failed: 2, FallbackFailed: 1, FallbackSucceeded: 1}, f.counts())
	})
}

func TestLatencyLeavesOutFallbacksAndRefusals(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{Breaker: command.BreakerConfig{MinRequests: 2}})
		require.NoError(t, f.try(deaf(200*time.Millisecond)))
		_, err := f.call(bg, patient, func(context.Context, error) (string, error) { return deaf(2 * time.Second)(bg) })
		require.NoError(t, err)
		require.ErrorIs(t, f.try(healthy), command.ErrOpen)

		latency := f.Stats().Latency
		assert.EqualValues(t, 2, latency.Count())
		assert.Equal(t, time.Second, latency.Max())
		assert.Equal(t, 600*time.Millisecond, latency.Mean())
	})
}

func TestBadRequestKeepsItsError(t *testing.T) {
	err := command.BadRequest(errDown)
	assert.EqualError(t, err, errDown.Error())
	assert.ErrorIs(t, err, errDown)
	assert.ErrorIs(t, err, command.ErrBadRequest)
	assert.NoError(t, command.BadRequest(nil))
}
