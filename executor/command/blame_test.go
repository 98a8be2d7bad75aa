package command_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

// taking is a healthy dependency that answers in d.
func taking(d time.Duration) runFunc {
	return func(ctx context.Context) (string, error) {
		select {
		case <-time.After(d):
			return "fresh", nil
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// hangs are the two ways in which a call hangs.
var hangs = map[string]runFunc{"obeys its context": patient, "ignores its context": deaf(time.Hour)}

func inModesAndHangs(t *testing.T, test func(*testing.T, mode, runFunc)) {
	for name, hang := range hangs {
		t.Run(name, func(t *testing.T) {
			inModes(t, modes, func(t *testing.T, m mode) {
				defer time.Sleep(2 * time.Hour) // until the hung calls have returned
				test(t, m, hang)
			})
		})
	}
}

// traffic starts n calls, one every gap, whose callers each allow patience.
func (f fixture) traffic(n int, gap, patience time.Duration, run runFunc) {
	for range n {
		go func() {
			ctx, cancel := context.WithTimeout(bg, patience)
			defer cancel()
			_, _ = f.call(ctx, run, cached)
		}()
		synctest.Wait()
		time.Sleep(gap)
	}
}

// stateAfter returns the breaker's state once d has passed.
func (f fixture) stateAfter(d time.Duration) command.State {
	time.Sleep(d)
	synctest.Wait()
	return f.Stats().State
}

func TestBurstLeavesAHealthyDependencysBreakerClosed(t *testing.T) {
	for _, before := range []string{"", "s", "f", "sssfff", "bbb"} {
		inModes(t, modes, func(t *testing.T, m mode) {
			f := m.build(t, command.Config{})
			f.play(t, before)
			f.traffic(30, 0, time.Hour, taking(50*time.Millisecond))
			assert.Equal(t, command.Closed, f.stateAfter(time.Second), "after %q", before)
			assert.EqualValues(t, 20, f.Stats().Rejected)
		})
	}
}

func TestBurstWithOneFailureLeavesTheBreakerClosed(t *testing.T) {
	for _, failsAt := range []time.Duration{time.Millisecond, 100 * time.Millisecond} { // first, and last
		inModes(t, modes, func(t *testing.T, m mode) {
			f := m.build(t, command.Config{})
			f.begin(bg, func(context.Context) (string, error) { time.Sleep(failsAt); return "", errDown }, nil)
			f.traffic(29, 0, time.Hour, taking(50*time.Millisecond))
			assert.Equal(t, command.Closed, f.stateAfter(time.Second))
		})
	}
}

func TestLastingOverloadKeepsAHealthyDependencyBusy(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		f.traffic(1500, 10*time.Millisecond, time.Hour, taking(495*time.Millisecond))
		assert.Equal(t, command.Closed, f.stateAfter(time.Second))
		assert.Equal(t, command.Stats{Succeeded: 300, Rejected: 1200, FallbackSucceeded: 1200}, f.counts())
	})
}

func TestBurstThatTimesOutInTheQueueLeavesTheBreakerClosed(t *testing.T) {
	inModes(t, threadModes, func(t *testing.T, m mode) {
		pools := newRegistry(t)
		_, err := pools.New("orders", executor.Config{CorePoolSize: 10, QueueCapacity: 1000})
		require.NoError(t, err)
		f := m.buildOn(t, pools, command.Config{})
		f.traffic(200, 0, time.Hour, taking(300*time.Millisecond))
		assert.Equal(t, command.Closed, f.stateAfter(2*time.Second))
		assert.EqualValues(t, 170, f.Stats().TimedOut)

		f.traffic(300, 10*time.Millisecond, time.Hour, deaf(time.Minute))
		assert.Equal(t, command.Open, f.Stats().State, "but a hang behind the queue opens it")
		time.Sleep(time.Hour)
	})
}

func TestAnotherCommandsBurstOnASharedPoolIsNoFailure(t *testing.T) {
	inModes(t, threadModes, func(t *testing.T, m mode) {
		f, _ := m.onBusyPool(t, time.Second, executor.Config{})
		f.traffic(30, 0, time.Hour, healthy)
		assert.Equal(t, command.Closed, f.Stats().State)
		assert.EqualValues(t, 30, f.Stats().Rejected)
	})
}

func TestBurstAtAHungDependencyOpensTheBreakerAsItsCallsEnd(t *testing.T) {
	for _, patience := range []time.Duration{800 * time.Millisecond, time.Hour} {
		inModesAndHangs(t, func(t *testing.T, m mode, hang runFunc) {
			f := m.build(t, command.Config{})
			f.traffic(30, 0, patience, hang)
			assert.Equal(t, command.Closed, f.stateAfter(700*time.Millisecond))
			assert.Equal(t, command.Open, f.stateAfter(300*time.Millisecond))
		})
	}
}

func TestCallsThatFindNoRoomCountOnceADependencyHangs(t *testing.T) {
	inModesAndHangs(t, func(t *testing.T, m mode, hang runFunc) {
		f := m.build(t, command.Config{})
		f.play(t, strings.Repeat("s", 200))
		f.traffic(250, 10*time.Millisecond, time.Hour, hang)
		assert.Equal(t, command.Open, f.Stats().State, "well before the successes have left the window")
	})
}

func TestSlotsThatHungLongAgoOpenTheBreakerAndKeepItOpen(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		for range 10 {
			f.play(t, "s")
			f.traffic(1, time.Minute, time.Hour, deaf(time.Hour))
		}
		f.traffic(20, 0, time.Hour, healthy)
		require.Equal(t, command.Open, f.stateAfter(sleepWindow+1))
		require.ErrorIs(t, f.try(healthy), executor.ErrSaturated)
		assert.Equal(t, command.Open, f.stateAfter(time.Hour))
		assert.NoError(t, f.try(healthy))
	})
}

func TestProbeThatFindsOthersInThePoolLeavesRoomForTheNext(t *testing.T) {
	inModes(t, threadModes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{MaxConcurrent: 1, Breaker: touchy.Breaker})
		f.awaitProbe(t)
		pool, _ := f.pools.Get("orders")
		require.NoError(t, pool.Execute(bg, func(context.Context) error { time.Sleep(time.Millisecond); return nil }))
		require.ErrorIs(t, f.try(healthy), executor.ErrSaturated)
		time.Sleep(2 * time.Millisecond)
		assert.NoError(t, f.try(healthy))
	})
}

func TestHangOpensTheBreakerThoughCallersGiveUpBeforeTheTimeout(t *testing.T) {
	inModesAndHangs(t, func(t *testing.T, m mode, hang runFunc) {
		var j journal
		f := m.build(t, command.Config{MaxConcurrent: 100}, j.option())
		f.traffic(600, 100*time.Millisecond, 800*time.Millisecond, hang)
		assert.Greater(t, f.Stats().FallbackSucceeded, uint64(550))
		assert.Contains(t, j.read(), "orders HALF_OPEN>OPEN", "a probe that its caller's deadline ends has failed")
		assert.NotContains(t, j.read(), "orders HALF_OPEN>CLOSED")
	})
}

func TestCallersDeadlinesCountOnlyOnceTheWindowHasNoSuccess(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		f.play(t, "s")
		f.traffic(95, 100*time.Millisecond, 10*time.Millisecond, patient)
		assert.Equal(t, command.Closed, f.Stats().State)
		f.traffic(10, 100*time.Millisecond, 10*time.Millisecond, patient)
		assert.Equal(t, command.Open, f.Stats().State)
	})
}

func TestBurstOfImpatientCallersLeavesAHealthyDependencysBreakerClosed(t *testing.T) {
	for _, run := range []runFunc{taking(50 * time.Millisecond), deaf(50 * time.Millisecond)} {
		inModes(t, modes, func(t *testing.T, m mode) {
			f := m.build(t, command.Config{})
			f.play(t, "s")
			f.traffic(30, 0, 10*time.Millisecond, run)
			assert.Equal(t, command.Closed, f.stateAfter(2*time.Second))
		})
	}
}

func TestCallsThatHangAfterTheirCallersCancelledMakeRefusalsCount(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		ctx, cancel := context.WithCancel(bg)
		for range 10 {
			f.begin(ctx, deaf(time.Minute), nil)
		}
		cancel()
		f.traffic(20, 0, time.Hour, healthy)
		assert.Equal(t, command.Closed, f.stateAfter(time.Second), "until their timeout they may be healthy")
		f.traffic(1, 0, time.Hour, healthy)
		assert.Equal(t, command.Open, f.stateAfter(time.Minute))
	})
}

// overdue is a context whose deadline has passed, and whose timer has yet to fire.
type overdue struct{ context.Context }

func (overdue) Deadline() (time.Time, bool) { return time.Now().Add(-time.Minute), true }

func TestCallsThatArriveExpiredOrAreCancelledNeverCount(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, touchy)
		f.traffic(30, 0, 0, healthy)
		_, err := f.call(overdue{bg}, broken, nil)
		require.Equal(t, context.DeadlineExceeded, err)

		ctx, cancel := context.WithTimeout(bg, 800*time.Millisecond)
		time.AfterFunc(700*time.Millisecond, cancel)
		_, err = f.call(ctx, patient, nil)
		require.Equal(t, context.Canceled, err)
		synctest.Wait()
		assert.Equal(t, command.Stats{Canceled: 32}, f.counts())
	})
}
