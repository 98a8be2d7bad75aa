package command_test

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor/command"
)

// touchy opens at the first error.
var touchy = command.Config{Breaker: command.BreakerConfig{MinRequests: 1}}

const sleepWindow = 5 * time.Second // the default

// play makes one call a letter: s succeeds, f fails, b is a bad request.
func (f fixture) play(t *testing.T, script string) {
	t.Helper()
	runs := map[rune]runFunc{'s': healthy, 'f': broken, 'b': malformed}
	for i, letter := range script {
		require.NotErrorIs(t, f.try(runs[letter]), command.ErrOpen, "call %d of %s", i+1, script)
	}
}

func malformed(context.Context) (string, error) { return "", command.BadRequest(errDown) }

// awaitProbe opens a touchy breaker and waits out its sleep window.
func (f fixture) awaitProbe(t *testing.T) {
	t.Helper()
	f.play(t, "f")
	require.Equal(t, command.Open, f.Stats().State)
	time.Sleep(sleepWindow + 1)
}

// A journal records a breaker's changes.
type journal struct {
	mu      sync.Mutex
	changes []string
}

func (j *journal) option() command.Option {
	return command.WithStateListener(func(name string, from, to command.State) {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.changes = append(j.changes, name+" "+from.String()+">"+to.String())
	})
}

func (j *journal) read() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.changes
}

func TestBreakerOpensByHystrixsRule(t *testing.T) {
	for _, tc := range []struct {
		min, percent int
		script       string
		want         command.State
	}{
		{0, 0, strings.Repeat("f", 19), command.Closed},
		{0, 0, strings.Repeat("f", 20), command.Open},
		{0, 0, strings.Repeat("s", 11) + strings.Repeat("f", 10), command.Closed},
		{0, 0, strings.Repeat("s", 10) + strings.Repeat("f", 10), command.Open},
		{4, 50, "ffss", command.Open}, // a success reaches the volume
		{3, 66, "sff", command.Open},
		{3, 67, "sff", command.Closed}, // 66.7 is truncated
		{2, 100, "sfffff", command.Closed},
		{3, 50, "ffbbbb", command.Closed}, // bad requests add no volume
		{2, 100, "fbbbbf", command.Open},  // and dilute nothing
	} {
		inModes(t, modes, func(t *testing.T, m mode) {
			f := m.build(t, command.Config{Breaker: command.BreakerConfig{MinRequests: tc.min, ErrorPercent: tc.percent}})
			f.play(t, tc.script)
			assert.Equal(t, tc.want, f.Stats().State, "%+v", tc)
		})
	}
}

func TestWindowRolls(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{Breaker: command.BreakerConfig{MinRequests: 4}})
		f.play(t, "f")
		time.Sleep(9 * time.Second)
		f.play(t, "ff")
		time.Sleep(2 * time.Second)
		f.play(t, "f")
		assert.Equal(t, command.Closed, f.Stats().State, "the first error has left the window")
		f.play(t, "f")
		assert.Equal(t, command.Open, f.Stats().State, "the next two have not")
	})
}

func TestCallsInFlightAddNoVolume(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{Breaker: command.BreakerConfig{MinRequests: 2, ErrorPercent: 1}})
		wait := f.begin(bg, deaf(time.Millisecond), nil)
		f.play(t, "f")
		assert.Equal(t, command.Closed, f.Stats().State)
		assert.NoError(t, wait())
	})
}

func TestTimeoutLongerThanTheWindowCounts(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{Timeout: time.Minute, Breaker: touchy.Breaker})
		require.ErrorIs(t, f.try(patient), command.ErrTimeout)
		assert.Equal(t, command.Open, f.Stats().State)
	})
}

func TestBreakerSleepsProbesAndClosesWithNoFallback(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		var j journal
		f := m.build(t, command.Config{Breaker: command.BreakerConfig{MinRequests: 2}}, j.option())
		f.play(t, "ff")
		time.Sleep(sleepWindow)
		assert.EqualError(t, f.try(healthy), `command "orders": circuit breaker is open: calls were failing with: `+errDown.Error())

		time.Sleep(time.Nanosecond)
		f.play(t, "f")
		time.Sleep(sleepWindow)
		assert.ErrorIs(t, f.try(healthy), command.ErrOpen, "a failed probe starts the sleep anew")

		time.Sleep(time.Nanosecond)
		f.play(t, "sf") // the window was emptied, so one error is too few
		synctest.Wait()
		assert.Equal(t, command.Stats{Succeeded: 1, Failed: 4, ShortCircuited: 2}, f.counts())
		assert.Equal(t, []string{
			"orders CLOSED>OPEN", "orders OPEN>HALF_OPEN", "orders HALF_OPEN>OPEN", "orders OPEN>HALF_OPEN", "orders HALF_OPEN>CLOSED",
		}, j.read())
	})
}

func TestHalfOpenAdmitsOneProbe(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, touchy)
		f.awaitProbe(t)
		var callers sync.WaitGroup
		for range 50 {
			callers.Go(func() { _ = f.try(deaf(time.Millisecond)) })
		}
		synctest.Wait()
		assert.Equal(t, command.Stats{State: command.HalfOpen, InFlight: 1, Failed: 1, ShortCircuited: 49}, f.counts())
		callers.Wait()
		assert.Equal(t, command.Closed, f.Stats().State)
	})
}

func TestProbeThatProvesNothingLeavesRoomForTheNext(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, touchy)
		f.awaitProbe(t)

		ctx, cancel := context.WithCancel(bg)
		wait := f.begin(ctx, patient, nil)
		cancel()
		require.Equal(t, context.Canceled, wait())

		require.ErrorIs(t, f.try(malformed), command.ErrBadRequest)
		assert.Equal(t, command.HalfOpen, f.Stats().State)
		require.NoError(t, f.try(healthy))
		assert.Equal(t, command.Closed, f.Stats().State)
	})
}

func TestCancelledProbeThatCarriesOnLeavesRoomForTheNext(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, touchy)
		f.awaitProbe(t)
		ctx, cancel := context.WithCancel(bg)
		wait := f.begin(ctx, deaf(time.Hour), nil)
		cancel()
		synctest.Wait()
		require.NoError(t, f.try(healthy))
		assert.Equal(t, context.Canceled, wait())
	})
}

func TestHungProbeReopensTheBreakerAtItsTimeout(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		var j journal
		f := m.build(t, touchy, j.option())
		f.awaitProbe(t)
		wait := f.begin(bg, deaf(time.Hour), nil)
		time.Sleep(time.Second)
		synctest.Wait()
		assert.Equal(t, []string{"orders CLOSED>OPEN", "orders OPEN>HALF_OPEN", "orders HALF_OPEN>OPEN"}, j.read())

		time.Sleep(sleepWindow + 1)
		require.NoError(t, f.try(healthy))
		assert.ErrorIs(t, wait(), command.ErrTimeout)
		time.Sleep(time.Hour)
		assert.Equal(t, command.Stats{Failed: 1, TimedOut: 1, Succeeded: 1}, f.counts())
	})
}

func TestEarlierCallThatEndsDuringTheProbeDoesNotSpeakForIt(t *testing.T) {
	for name, ending := range map[string]runFunc{"success": healthy, "failure": broken, "bad request": malformed} {
		t.Run(name, func(t *testing.T) {
			inModes(t, modes, func(t *testing.T, m mode) {
				f := m.build(t, command.Config{Timeout: time.Hour, Breaker: touchy.Breaker})
				earlier := f.begin(bg, func(ctx context.Context) (string, error) {
					time.Sleep(10 * time.Second)
					return ending(ctx)
				}, nil)
				f.awaitProbe(t)
				probe := f.begin(bg, deaf(time.Minute), nil)

				_ = earlier()
				assert.Equal(t, command.HalfOpen, f.Stats().State)
				assert.ErrorIs(t, f.try(healthy), command.ErrOpen)
				require.NoError(t, probe())
				assert.Equal(t, command.Closed, f.Stats().State)
			})
		})
	}
}

func TestForcingTheBreaker(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		var j journal
		f := m.build(t, touchy, j.option())
		force := func(open, closed bool) {
			require.NoError(t, f.Reconfigure(func(c *command.Config) { c.Breaker.ForceOpen, c.Breaker.ForceClosed = open, closed }))
		}
		f.play(t, "f")
		force(false, true)
		f.play(t, "ffff")

		force(true, true)
		time.Sleep(time.Hour)
		value, err := f.call(bg, healthy, cached)
		require.NoError(t, err)
		assert.Equal(t, "cached", value, "ForceOpen wins, and admits no probe")

		force(false, false)
		f.play(t, "sf")
		synctest.Wait()
		assert.Equal(t, []string{
			"orders CLOSED>OPEN", "orders OPEN>CLOSED", "orders CLOSED>OPEN", "orders OPEN>CLOSED", "orders CLOSED>OPEN",
		}, j.read())
	})
}

func TestListenerMayUseTheCommandAndMayPanic(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		var f fixture
		var j journal
		meddler := command.WithStateListener(func(_ string, _, to command.State) {
			if to == command.Open {
				assert.Equal(t, command.Open, f.Stats().State)
				assert.ErrorIs(t, f.try(healthy), command.ErrOpen)
				assert.NoError(t, f.Reconfigure(func(c *command.Config) { c.Breaker.ForceClosed = true }))
				panic("boom")
			}
		})
		f = m.build(t, touchy, meddler, j.option())
		assert.Equal(t, errDown, f.try(broken))
		synctest.Wait()
		assert.Equal(t, []string{"orders CLOSED>OPEN", "orders OPEN>CLOSED"}, j.read())
	})
}

func TestACallersDeadlineCountsAmongSuccessesOnlyNearTheTimeout(t *testing.T) {
	for deadline, want := range map[time.Duration]command.State{
		time.Second:            command.Open,
		900 * time.Millisecond: command.Open,
		899 * time.Millisecond: command.Closed,
	} {
		for _, run := range []runFunc{patient, deaf(2 * time.Second)} {
			inModes(t, modes, func(t *testing.T, m mode) {
				f := m.build(t, command.Config{Timeout: time.Second, Breaker: command.BreakerConfig{MinRequests: 4}})
				f.play(t, "s")
				for range 3 {
					ctx, cancel := context.WithTimeout(bg, deadline)
					_, err := f.call(ctx, run, cached)
					cancel()
					require.ErrorIs(t, err, context.DeadlineExceeded)
				}
				synctest.Wait() // or the last run may end between the two readings
				assert.Equal(t, command.Stats{State: want, Succeeded: 1, Canceled: 3, InFlight: f.Stats().InFlight}, f.counts(), deadline)
			})
		}
	}
}
