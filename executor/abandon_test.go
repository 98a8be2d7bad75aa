package executor_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

// saver returns an OnAbandon that notes the name, and whether a stop was the reason.
func (j *journal) saver(name string) func(context.Context, error) error {
	return func(ctx context.Context, reason error) error {
		j.add("saved %s, stopped %v", name, errors.Is(reason, executor.ErrStopped))
		return ctx.Err()
	}
}

func closeWithin(p *executor.Pool, d time.Duration) (time.Duration, error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(bg, d)
	defer cancel()
	err := p.Close(ctx)
	return time.Since(start), err
}

func requireUndrained(t *testing.T, err error, want executor.Undrained) {
	t.Helper()
	var left *executor.DrainError
	require.ErrorAs(t, err, &left)
	want.Pool = "test"
	assert.Equal(t, []executor.Undrained{want}, left.Pools)
}

func TestOnAbandon(t *testing.T) {
	t.Parallel()
	bubble(t, "runs on the worker with the submitter's values, and holds the key", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(2))
		s := newStage(t)
		require.NoError(t, p.ExecuteWith(tagged("x"), opts{Key: "k", OnAbandon: func(ctx context.Context, reason error) error {
			assert.Equal(t, []any{"x", "test-0", assert.AnError}, []any{ctx.Value(ctxKey{}), executor.WorkerName(ctx), reason})
			return s.task(0)(ctx)
		}}, failAlways))
		submitWith(t, p, opts{Key: "k"}, s.task(1))
		assert.Equal(t, []int{0}, s.active())
		s.finish(0)
		assert.Equal(t, []int{1}, s.active())
	})
	bubble(t, "keeps an expired task's place until it returns", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.Block})
		s := newStage(t)
		s.execute(p, 0)
		f := submitWith(t, p, opts{MaxWait: time.Second, OnAbandon: func(ctx context.Context, _ error) error { return s.task(1)(ctx) }}, noop)
		time.Sleep(time.Minute)
		require.ErrorIs(t, errOf(t, f), executor.ErrExpired)
		blocked := async(func() error { return p.Execute(bg, noop) })
		requireWaiting(t, blocked)
		s.finish(1)
		require.NoError(t, outcome(t, blocked))
	})
	bubble(t, "is waited for by Close, which takes its follow-up work", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		var j journal
		submitWith(t, p, opts{Delay: time.Hour, OnAbandon: func(context.Context, error) error {
			time.Sleep(time.Second)
			return p.Execute(bg, func(context.Context) error { j.add("follow-up"); return nil })
		}}, noop)
		took, err := closeWithin(p, time.Minute)
		require.NoError(t, err)
		assert.Equal(t, time.Second, took)
		assert.Equal(t, []string{"follow-up"}, j.read())
	})
	bubble(t, "runs for each in the order accepted, whatever the others do", func(t *testing.T) {
		p := executortest.New(t, executor.Single(), executor.WithHooks(executor.Hooks{Dropped: func(context.Context, error) { runtime.Goexit() }}))
		var j journal
		submit(t, p, untilCancelled)
		submitWith(t, p, opts{Delay: time.Second, OnAbandon: j.saver("1")}, noop)
		submitWith(t, p, opts{OnAbandon: func(context.Context, error) error { panic("boom") }}, noop)
		submitWith(t, p, opts{Key: "k", OnAbandon: j.saver("2")}, noop)
		submitWith(t, p, opts{OnAbandon: func(context.Context, error) error { runtime.Goexit(); return nil }}, noop)
		submitWith(t, p, opts{Key: "k", OnAbandon: j.saver("3")}, noop)
		submitWith(t, p, opts{Priority: 1, OnAbandon: j.saver("4")}, noop)
		go p.ShutdownNow()
		require.NoError(t, p.AwaitTermination(bg))
		assert.Equal(t, []string{"saved 1, stopped true", "saved 2, stopped true", "saved 3, stopped true", "saved 4, stopped true"}, j.read())
	})
}

func TestWhatIsLoggedOfTasksWithOptions(t *testing.T) {
	var out bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&out, nil)))
	saved := func(context.Context, error) error { return nil }
	full := func(context.Context, error) error { return errors.New("disk full") }
	retry, flaky := everySecond(3, failAlways)
	for name, c := range map[string]struct {
		opts opts
		want []string
	}{
		"only the last failure":  {opts{Retry: retry}, []string{"task failed"}},
		"nothing if it is saved": {opts{Retry: retry, OnAbandon: saved}, nil},
		"both if it is not":      {opts{OnAbandon: full}, []string{"disk full", "task failed"}},
		"an expiry":              {opts{MaxWait: 1}, []string{"task expired"}},
		"but not a saved one":    {opts{MaxWait: 1, OnAbandon: saved}, nil},
	} {
		bubble(t, name, func(t *testing.T) {
			out.Reset()
			p := executortest.New(t, executor.Single())
			require.NoError(t, p.Execute(bg, func(context.Context) error { time.Sleep(time.Second); return nil }))
			require.NoError(t, p.ExecuteWith(bg, c.opts, flaky))
			require.NoError(t, p.Close(bg))
			assert.Equal(t, len(c.want), strings.Count(out.String(), "\n"), out.String())
			for _, want := range c.want {
				assert.Contains(t, out.String(), want)
			}
		})
	}
}

func TestDeferredTasksAtAStop(t *testing.T) {
	t.Parallel()
	slow := executor.Retry{Attempts: 5, Backoff: time.Hour}
	bubble(t, "run their course if there is no deadline", func(t *testing.T) {
		for _, stop := range []func(*executor.Pool){(*executor.Pool).Shutdown, func(p *executor.Pool) { _ = p.Close(bg) }} {
			p, start := executortest.New(t, executor.Single()), time.Now()
			retry, task := everySecond(3, failAlways)
			f := submitWith(t, p, opts{Delay: time.Hour, Retry: retry}, task)
			stop(p)
			require.NoError(t, p.AwaitTermination(bg))
			assert.Equal(t, time.Hour+2*time.Second, time.Since(start))
			require.NotErrorIs(t, errOf(t, f), executor.ErrStopped)
		}
	})
	bubble(t, "a delay is waited for or dropped at once, and never cut short", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		soon, late := submitWith(t, p, opts{Delay: 3 * time.Second}, noop), submitWith(t, p, opts{Delay: math.MaxInt64}, noop)
		go func() { <-late.Done(); assert.False(t, isClosed(soon.Done())) }()
		took, err := closeWithin(p, 12*time.Second)
		assert.Equal(t, 3*time.Second, took)
		requireUndrained(t, err, executor.Undrained{Dropped: 1})
		require.NoError(t, errOf(t, soon))
		require.ErrorIs(t, errOf(t, late), executor.ErrStopped)
	})
	bubble(t, "backoffs shorten until all the attempts fit", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		var times []time.Time
		f := submitWith(t, p, opts{Retry: slow}, func(context.Context) error { times = append(times, time.Now()); return assert.AnError })
		took, err := closeWithin(p, 12*time.Second)
		assert.Equal(t, 9*time.Second, took)
		assert.Len(t, times, 5)
		requireUndrained(t, err, executor.Undrained{Failed: 1})
		require.ErrorContains(t, err, "0 dropped, 1 failed during the stop")
		require.ErrorIs(t, errOf(t, f), executor.ErrStopped)
		require.ErrorIs(t, errOf(t, f), assert.AnError)
	})
	bubble(t, "but to no less than 10 ms, and what is cut off has its last error", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		f := submitWith(t, p, opts{Retry: executor.Retry{Attempts: math.MaxInt}}, failAlways)
		_, err := closeWithin(p, 105*time.Millisecond)
		requireUndrained(t, err, executor.Undrained{Dropped: 1})
		assert.EqualValues(t, 10, p.Stats().Retried)
		require.ErrorIs(t, errOf(t, f), executor.ErrStopped)
		require.ErrorIs(t, errOf(t, f), assert.AnError)
	})
	bubble(t, "a backoff that fits is left alone, and its failure is an ordinary one", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		retry, task := everySecond(3, failAlways)
		f := submitWith(t, p, opts{Retry: retry}, task)
		took, err := closeWithin(p, 12*time.Second)
		require.NoError(t, err)
		assert.Equal(t, 2*time.Second, took)
		require.NotErrorIs(t, errOf(t, f), executor.ErrStopped)
	})
	bubble(t, "a wait that RetryAfter asks for is cut short only if the task cannot be saved", func(t *testing.T) {
		p, start := executortest.New(t, executor.Single()), time.Now()
		var j journal
		askOnce := func(name string, wait time.Duration) executor.Task {
			return func(ctx context.Context) error {
				if info, _ := executor.TaskInfo(ctx); info.Attempt == 1 {
					return executor.RetryAfter(assert.AnError, wait)
				}
				j.add("retried %s after %v", name, time.Since(start))
				return nil
			}
		}
		long := submitWith(t, p, opts{Key: "k", Retry: slow, OnAbandon: j.saver("long")}, askOnce("long", time.Minute))
		submitWith(t, p, opts{Key: "k", OnAbandon: j.saver("behind it")}, noop)
		submitWith(t, p, opts{Retry: slow, OnAbandon: j.saver("short")}, askOnce("short", 3*time.Second))
		submitWith(t, p, opts{Retry: slow}, askOnce("unsavable", time.Minute))
		_, err := closeWithin(p, 12*time.Second)
		require.NoError(t, err)
		assert.Equal(t, []string{
			"saved long, stopped true", "saved behind it, stopped true", "retried unsavable after 2.25s", "retried short after 3s",
		}, j.read())
		require.ErrorIs(t, errOf(t, long), assert.AnError)
	})
	bubble(t, "a long key whose tasks each fail once still fits", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		for range 300 {
			submitWith(t, p, opts{Key: "k", Retry: slow}, func(ctx context.Context) error {
				if info, _ := executor.TaskInfo(ctx); info.Attempt == 1 {
					return assert.AnError
				}
				return nil
			})
		}
		_, err := closeWithin(p, 12*time.Second)
		require.NoError(t, err)
	})
	for name, first := range map[string]opts{"hurried": {Retry: slow}, "delayed": {Delay: time.Hour}} {
		bubble(t, "a key whose "+name+" task is lost gives up the later ones that can be saved", func(t *testing.T) {
			p := executortest.New(t, executor.Fixed(2))
			var j journal
			run := func(context.Context) error { j.add("ran"); return nil }
			first.Key, first.OnAbandon = "k", j.saver("1")
			submitWith(t, p, first, failAlways)
			submitWith(t, p, opts{Key: "k", OnAbandon: j.saver("2")}, run)
			submitWith(t, p, opts{Key: "k"}, func(ctx context.Context) error {
				time.Sleep(time.Second)
				return errors.Join(run(ctx), p.ExecuteWith(ctx, opts{Key: "k", OnAbandon: j.saver("4")}, run))
			})
			_, err := closeWithin(p, 12*time.Second)
			require.NoError(t, err, "all that was given up is saved")
			assert.Equal(t, []string{"saved 1, stopped true", "saved 2, stopped true", "ran", "saved 4, stopped true"}, j.read())
		})
	}
	bubble(t, "and does so again for an earlier task that is lost later", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		var j journal
		for i, o := range []opts{{Retry: slow}, {}, {Delay: time.Hour}, {}} {
			o.Key, o.OnAbandon = "k", j.saver(strconv.Itoa(i))
			submitWith(t, p, o, failAlways)
		}
		_, err := closeWithin(p, 12*time.Second)
		require.NoError(t, err)
		assert.Equal(t, []string{"saved 0, stopped true", "saved 1, stopped true", "saved 2, stopped true", "saved 3, stopped true"}, j.read())
	})
	bubble(t, "at the deadline, a cancelled task is saved before those behind it, and before Close returns", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		var j journal
		submitWith(t, p, opts{Key: "k", Retry: slow, OnAbandon: func(ctx context.Context, reason error) error {
			time.Sleep(time.Second)
			return j.saver("1")(ctx, reason)
		}}, func(ctx context.Context) error { <-ctx.Done(); time.Sleep(time.Millisecond); return ctx.Err() })
		submitWith(t, p, opts{Key: "k", OnAbandon: j.saver("2")}, noop)
		_, err := closeWithin(p, time.Second)
		j.add("closed")
		requireUndrained(t, err, executor.Undrained{Running: []string{"test-0"}})
		assert.Equal(t, []string{"saved 1, stopped true", "saved 2, stopped true", "closed"}, j.read())
	})
	bubble(t, "one that was waiting is not reported if its OnAbandon saves it past the deadline", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		submitWith(t, p, opts{Delay: time.Hour, OnAbandon: func(context.Context, error) error { time.Sleep(2 * time.Second); return nil }}, noop)
		took, err := closeWithin(p, time.Second)
		require.NoError(t, err)
		assert.Equal(t, 2*time.Second, took)
	})
	bubble(t, "a loop that the drain has ended is not started again", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		submitWith(t, p, opts{Retry: executor.Retry{Attempts: math.MaxInt}}, func(ctx context.Context) error {
			ctx, cancel := executor.UntilDrain(ctx)
			defer cancel()
			<-ctx.Done()
			return ctx.Err()
		})
		took, err := closeWithin(p, time.Minute)
		require.NoError(t, err)
		assert.Zero(t, took)
	})
	bubble(t, "one that ignores its context does not hold Close for long", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		s := newStage(t)
		var j journal
		submitWith(t, p, opts{Key: "k", OnAbandon: j.saver("1")}, s.task(0))
		submitWith(t, p, opts{Key: "k", OnAbandon: j.saver("2")}, noop)
		took, _ := closeWithin(p, time.Second)
		assert.Equal(t, 1100*time.Millisecond, took)
		synctest.Wait()
		assert.Equal(t, []string{"saved 2, stopped true"}, j.read())
	})
}

func TestABackoffIsShortenedOnlyAsFarAsTheStopDemands(t *testing.T) {
	t.Parallel()
	downFor := func(d time.Duration) executor.Task {
		back := time.Now().Add(d)
		return func(context.Context) error {
			if time.Sleep(10 * time.Millisecond); time.Now().Before(back) {
				return assert.AnError
			}
			return nil
		}
	}
	for name, c := range map[string]struct {
		tasks int
		opts  opts
		down  time.Duration
	}{
		"100 tasks on a key": {100, opts{Key: "k", Retry: executor.Retry{Attempts: 5}}, 500 * time.Millisecond},
		"1,000 on a key":     {1000, opts{Key: "k", Retry: executor.Retry{Attempts: 5}}, 500 * time.Millisecond},
		"one long backoff":   {1, opts{Retry: executor.Retry{Attempts: 2, Backoff: time.Minute}}, 8 * time.Second},
	} {
		bubble(t, name, func(t *testing.T) {
			p, task := executortest.New(t, executor.Fixed(4)), downFor(c.down)
			for range c.tasks {
				require.NoError(t, p.ExecuteWith(bg, c.opts, task))
			}
			_, err := closeWithin(p, 12*time.Second)
			require.NoError(t, err)
			assert.Zero(t, p.Stats().Failed)
		})
	}
	bubble(t, "but far enough for all the retries to fit", func(t *testing.T) {
		p, task := executortest.New(t, executor.Single()), downFor(6*time.Second)
		for range 500 {
			require.NoError(t, p.ExecuteWith(bg, opts{Retry: executor.Retry{Attempts: 2, Backoff: time.Hour}}, task))
		}
		time.Sleep(6 * time.Second)
		_, err := closeWithin(p, 12*time.Second)
		require.NoError(t, err)
	})
}

func TestAnAdaptivePoolCountsTheWorkBehindKeysAtAStop(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Adaptive(500))
		for i := range 32 * 4 {
			require.NoError(t, p.ExecuteWith(bg, opts{Key: strconv.Itoa(i % 32)}, func(context.Context) error { time.Sleep(2 * time.Second); return nil }))
		}
		_, err := closeWithin(p, 12*time.Second)
		time.Sleep(time.Minute)
		require.NoError(t, err)
	})
}

func TestABlockedTaskThatAStopDropsAtOncePassesItsTurnOn(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		pools := executor.NewRegistry()
		full, _ := pools.New("full", executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.Block})
		others, _ := pools.New("others", executor.Fixed(2))
		slow := func(context.Context) error { time.Sleep(time.Second); return nil }
		require.NoError(t, errors.Join(full.Execute(bg, slow), full.Execute(bg, slow)))
		for _, o := range []opts{{Delay: time.Hour, OnAbandon: new(journal).saver("late")}, {}} {
			require.NoError(t, others.Execute(bg, func(ctx context.Context) error { return full.ExecuteWith(ctx, o, noop) }))
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(bg, time.Minute)
		defer cancel()
		require.NoError(t, pools.Close(ctx))
	})
}
