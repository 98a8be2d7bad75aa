package command_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

// A retried is a task with five attempts, each of which makes a call.
type retried struct {
	*executor.Future[string]
	attempts []time.Duration // when each began, since the task was submitted
}

func (f fixture) retry(t *testing.T, run runFunc, fallback fallbackFunc) *retried {
	tasks, found := f.pools.Get("tasks")
	var err error
	if !found {
		tasks, err = f.pools.New("tasks", executor.Config{CorePoolSize: 100, QueueCapacity: 100})
		require.NoError(t, err)
	}
	r, start := new(retried), time.Now()
	r.Future, err = executor.SubmitWith(bg, tasks, executor.TaskOptions{Retry: executor.Retry{Attempts: 5}},
		func(ctx context.Context) (string, error) {
			r.attempts = append(r.attempts, time.Since(start))
			return f.call(ctx, run, fallback)
		})
	require.NoError(t, err)
	return r
}

func (r *retried) wait() error {
	_, err := r.Get(bg)
	return err
}

func TestTaskThatMeetsAnOpenBreakerWaitsOutTheSleepWindow(t *testing.T) {
	for name, fallback := range map[string]fallbackFunc{
		"no fallback":             nil,
		"one that fails":          func(context.Context, error) (string, error) { return "", errors.New("cache is cold") },
		"one that declines":       func(_ context.Context, reason error) (string, error) { return "", reason },
		"one that panics":         func(context.Context, error) (string, error) { panic("boom") },
		"one that fails for good": func(context.Context, error) (string, error) { return "", executor.Permanent(errDown) },
		"one with a wait of its own": func(context.Context, error) (string, error) {
			return "", executor.RetryAfter(errDown, time.Millisecond)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inModes(t, modes, func(t *testing.T, m mode) {
				f := m.build(t, touchy)
				f.play(t, "f")
				time.Sleep(2 * time.Second)
				task := f.retry(t, healthy, fallback)
				require.NoError(t, task.wait())
				assert.Equal(t, []time.Duration{0, 3*time.Second + 1}, task.attempts)
			})
		})
	}
}

func TestFallbackCanEndTheRetriesByMarkingTheReason(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		task := m.build(t, forcedOpen).retry(t, healthy, func(_ context.Context, reason error) (string, error) {
			return "", executor.Permanent(reason)
		})
		require.ErrorIs(t, task.wait(), command.ErrOpen)
		assert.Len(t, task.attempts, 1)
	})
}

func TestTaskThatMeetsTheProbeWaitsForItsOutcome(t *testing.T) {
	for timeout, wait := range map[time.Duration]time.Duration{3 * time.Second: 3 * time.Second, time.Hour: sleepWindow} {
		inModes(t, modes, func(t *testing.T, m mode) {
			f := m.build(t, command.Config{Timeout: timeout, Breaker: touchy.Breaker})
			f.awaitProbe(t)
			f.begin(bg, taking(2900*time.Millisecond), nil)
			task := f.retry(t, healthy, nil)
			require.NoError(t, task.wait())
			assert.Equal(t, []time.Duration{0, wait + 1}, task.attempts)
		})
	}
}

func TestTaskThatMeetsAForcedBreakerComesBackEachSleepWindow(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, forcedOpen)
		task := f.retry(t, healthy, nil)
		time.Sleep(12 * time.Second)
		require.NoError(t, f.Reconfigure(func(c *command.Config) { c.Breaker.ForceOpen = false }))
		require.NoError(t, task.wait())
		require.Len(t, task.attempts, 4)
		assert.InDelta(t, 15, task.attempts[3].Seconds(), 0.1)
	})
}

func TestTasksThatWaitedForOneBreakerAllGetThrough(t *testing.T) {
	for _, takes := range []time.Duration{time.Millisecond, 100 * time.Millisecond} {
		inModes(t, modes, func(t *testing.T, m mode) {
			f := m.build(t, command.Config{})
			f.play(t, strings.Repeat("f", 20))
			var tasks []*retried
			for range 100 { // ten times as many as the command has room for
				tasks = append(tasks, f.retry(t, taking(takes), nil))
			}
			for _, task := range tasks {
				assert.NoError(t, task.wait())
			}
		})
	}
}

func TestRunsMarksReachTheTaskThatMadeTheCall(t *testing.T) {
	failing := func(context.Context, error) (string, error) { return "", errors.New("cache is cold") }
	for name, tc := range map[string]struct {
		err      error
		attempts int
		blamed   uint64
	}{
		"permanent":             {executor.Permanent(errDown), 1, 1},
		"permanent bad request": {command.BadRequest(executor.Permanent(errDown)), 1, 0},
		"wait":                  {executor.RetryAfter(errDown, time.Minute), 5, 5},
		"bad request with wait": {executor.RetryAfter(command.BadRequest(errDown), time.Minute), 5, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inModes(t, modes, func(t *testing.T, m mode) {
				f := m.build(t, command.Config{})
				task := f.retry(t, func(context.Context) (string, error) { return "", tc.err }, failing)
				require.ErrorIs(t, task.wait(), errDown)
				require.Len(t, task.attempts, tc.attempts)
				assert.Equal(t, time.Duration(tc.attempts-1)*time.Minute, task.attempts[tc.attempts-1])
				assert.Equal(t, tc.blamed, f.Stats().Failed)
			})
		})
	}
}

func TestHungCommandOpensItsBreakerThoughItsTasksTimeOutFirst(t *testing.T) {
	const limit = 300 * time.Millisecond
	for name, tc := range map[string]struct{ ofTask, ofPool time.Duration }{"Timeout": {ofTask: limit}, "TaskTimeout": {ofPool: limit}} {
		t.Run(name, func(t *testing.T) {
			inModesAndHangs(t, func(t *testing.T, m mode, hang runFunc) {
				f := m.build(t, command.Config{MaxConcurrent: 100})
				tasks, err := f.pools.New("tasks", executor.Config{CorePoolSize: 100, TaskTimeout: tc.ofPool})
				require.NoError(t, err)
				var last *executor.Future[string]
				for range 35 {
					last, err = executor.SubmitWith(bg, tasks, executor.TaskOptions{Timeout: tc.ofTask},
						func(ctx context.Context) (string, error) { return f.call(ctx, hang, cached) })
					require.NoError(t, err)
					time.Sleep(100 * time.Millisecond)
				}
				require.Equal(t, command.Open, f.Stats().State)
				value, err := last.Get(bg)
				require.NoError(t, err)
				assert.Equal(t, "cached", value)
			})
		})
	}
}
