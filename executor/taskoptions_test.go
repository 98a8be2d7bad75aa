package executor_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

type opts = executor.TaskOptions

func submitWith(t *testing.T, p *executor.Pool, o opts, task executor.Task) *executor.Future[int] {
	t.Helper()
	f, err := executor.SubmitWith(bg, p, o, func(ctx context.Context) (int, error) { return 1, task(ctx) })
	require.NoError(t, err)
	synctest.Wait()
	return f
}

func failAlways(context.Context) error { return assert.AnError }

// everySecond has a task tried n times, exactly a second apart.
func everySecond(n int, task executor.Task) (executor.Retry, executor.Task) {
	return executor.Retry{Attempts: n}, func(ctx context.Context) error { return executor.RetryAfter(task(ctx), time.Second) }
}

func TestImpossibleOptionsAreRefused(t *testing.T) {
	t.Parallel()
	p := executortest.New(t, executor.Single())
	for want, o := range map[string]opts{
		"TaskOptions.Delay is -1s: it must be 0 or more": {Delay: -time.Second},
		"Retry.Attempts is -1: it must be":               {Retry: executor.Retry{Attempts: -1}},
		"Retry.Backoff is -1s: it must be":               {Retry: executor.Retry{Backoff: -time.Second}},
		"Retry.MaxBackoff is -1s: it must be":            {Retry: executor.Retry{MaxBackoff: -time.Second}},
		"Retry.Backoff is 2s, above Retry.MaxBackoff 1s": {Retry: executor.Retry{Backoff: 2 * time.Second, MaxBackoff: time.Second}},
	} {
		o.OnAbandon = func(context.Context, error) error { t.Error("OnAbandon ran"); return nil }
		require.ErrorContains(t, p.ExecuteWith(bg, o, noop), want)
		f, err := executor.SubmitWith(bg, p, o, after(0, 1, nil))
		require.ErrorContains(t, err, want)
		assert.Nil(t, f)
	}
	require.ErrorContains(t, p.ExecuteWith(bg, opts{}, nil), "the task is nil")
	assert.Zero(t, p.Stats().Accepted)

	for field, cfg := range map[string]executor.Config{
		"MaxQueueWait": {MaxQueueWait: -1}, "TaskTimeout": {TaskTimeout: -1}, "KeyQueueCapacity": {KeyQueueCapacity: -1},
	} {
		cfg.CorePoolSize = 1
		_, err := executor.New("x", cfg)
		require.ErrorContains(t, err, field+" is -1")
	}
}

func TestWaitingTakesNoWorkerAndNoGoroutine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(4))
		before := runtime.NumGoroutine()
		var info executor.Info
		for i := range 1000 {
			require.NoError(t, p.ExecuteWith(bg, opts{Key: fmt.Sprint(i % 10), Delay: time.Second}, noop))
		}
		submitWith(t, p, opts{Key: "k", Delay: time.Minute}, func(ctx context.Context) error { info, _ = executor.TaskInfo(ctx); return nil })
		s := p.Stats()
		assert.Equal(t, []int{0, 1001, 1001}, []int{s.PoolSize, s.Queued, s.Deferred})
		assert.LessOrEqual(t, runtime.NumGoroutine(), before)

		time.Sleep(time.Minute - 1)
		requireCounts(t, p, counts{Accepted: 1001, Completed: 1000, Queued: 1})
		time.Sleep(time.Nanosecond)
		synctest.Wait()
		assert.Equal(t, executor.Info{Pool: "test", Worker: info.Worker, Key: "k", Attempt: 1}, info)
		assert.Zero(t, p.Stats().QueueWait.Max(), "the wait is counted from when a task could start")
	})
}

func TestKeysAndPriorities(t *testing.T) {
	bubble(t, "a slow key delays no other", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(2))
		s := newStage(t)
		for id, key := range []string{"slow", "slow", "slow", "other"} {
			submitWith(t, p, opts{Key: key}, s.task(id))
		}
		assert.Equal(t, []int{0, 3}, s.active())
	})
	bubble(t, "keys take turns, and order beats priority", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		s := newStage(t)
		for id, o := range []opts{{Key: "a"}, {Key: "a"}, {Key: "a", Priority: 9}, {Key: "b"}, {Key: "b"}, {Priority: -1}, {Priority: math.MaxInt}, {Priority: math.MinInt}} {
			submitWith(t, p, o, s.task(id))
		}
		s.execute(p, 8)
		s.finishAll()
		assert.Equal(t, []int{0, 6, 3, 8, 1, 2, 4, 5, 7}, s.order())
	})
	bubble(t, "a worker started for a plain task takes the highest priority", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, MaxPoolSize: 2, QueueCapacity: 1})
		s := newStage(t)
		s.execute(p, 0)
		submitWith(t, p, opts{Priority: 1}, s.task(1))
		s.execute(p, 2)
		assert.Equal(t, []int{0, 1}, s.active())
	})
	bubble(t, "order holds across a delay and retries", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(4))
		var j journal
		retry, flaky := everySecond(2, func(context.Context) error { j.add("first"); return assert.AnError })
		submitWith(t, p, opts{Key: "k", Delay: time.Second, Retry: retry}, flaky)
		submitWith(t, p, opts{Key: "k"}, func(context.Context) error { j.add("second"); return nil })
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"first", "first", "second"}, j.read())
	})
	bubble(t, "an idle key costs no memory", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		submitWith(t, p, opts{Key: "stays", Delay: 2 * time.Second}, noop)
		requireNoGrowth(t, func() {
			for i := range 50_000 {
				_ = p.ExecuteWith(bg, opts{Key: fmt.Sprint(i), Priority: i % 3, Delay: time.Second}, noop)
			}
			time.Sleep(time.Second)
		})
	})
}

func TestBoundsForDeferredTasks(t *testing.T) {
	t.Parallel()
	bubble(t, "tasks in backoff fill a pool whose workers are idle", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 2, QueueCapacity: 1})
		retry, task := everySecond(2, failAlways)
		for range 3 {
			submitWith(t, p, opts{Retry: retry}, task)
		}
		require.ErrorIs(t, p.Execute(bg, noop), executor.ErrSaturated)
		time.Sleep(time.Second)
		requireCounts(t, p, counts{Accepted: 3, Completed: 3, Failed: 3, Rejected: 1})
	})
	bubble(t, "the error says which limit it was", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 8, QueueCapacity: 2, KeyQueueCapacity: 1})
		s := newStage(t)
		submitWith(t, p, opts{Key: "k"}, s.task(0))
		submitWith(t, p, opts{Key: "k"}, noop)
		require.ErrorContains(t, p.ExecuteWith(bg, opts{Key: "k"}, noop), "key queue capacity 1")
		submitWith(t, p, opts{Delay: time.Second}, noop)
		require.ErrorContains(t, p.ExecuteWith(bg, opts{Delay: time.Second}, noop), "queue capacity 2 allows no more such tasks")
		require.NoError(t, p.ExecuteWith(bg, opts{Key: "free"}, noop))
	})
	for _, policy := range []executor.Policy{executor.Abort, executor.CallerRuns, executor.Discard, executor.Block} {
		bubble(t, "no queue, no delay, under "+policy.String(), func(t *testing.T) {
			p := executortest.New(t, executor.Config{CorePoolSize: 1, Rejection: policy})
			require.ErrorIs(t, p.ExecuteWith(bg, opts{Delay: 1}, noop), executor.ErrSaturated)
		})
	}
	bubble(t, "a submitter that its key blocks holds up no other", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 2, QueueCapacity: 1, KeyQueueCapacity: 1, Rejection: executor.Block})
		s := newStage(t)
		submitWith(t, p, opts{Key: "k"}, s.task(0))
		submitWith(t, p, opts{Key: "k"}, s.task(1))
		s.execute(p, 2)
		byKey := async(func() error { return p.ExecuteWith(bg, opts{Key: "k"}, s.task(3)) })
		byLimit := async(func() error { return p.ExecuteWith(bg, opts{Delay: time.Second}, noop) })
		byRoom := async(func() error { return p.Execute(bg, s.task(4)) })
		assert.Equal(t, 3, p.Stats().Blocked)
		s.finish(2)
		require.NoError(t, outcome(t, byRoom))
		requireWaiting(t, byKey)
		requireWaiting(t, byLimit)
		s.finishAll()
		time.Sleep(time.Second)
		require.NoError(t, errors.Join(outcome(t, byKey), outcome(t, byLimit)))
	})
	bubble(t, "nor does one that only its delay blocks, on the same key", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 2, QueueCapacity: 1, Rejection: executor.Block})
		s := newStage(t)
		submitWith(t, p, opts{Key: "k"}, s.task(0))
		submitWith(t, p, opts{Delay: time.Second}, noop)
		delayed := async(func() error { return p.ExecuteWith(bg, opts{Key: "k", Delay: time.Second}, noop) })
		prompt := async(func() error { return p.ExecuteWith(bg, opts{Key: "k"}, noop) })
		s.finish(0)
		require.NoError(t, outcome(t, prompt))
		requireWaiting(t, delayed)
		require.NoError(t, <-delayed)
	})
	for name, o := range map[string]opts{"key": {Key: "k"}, "delay": {Delay: 1}, "retry": {Retry: executor.Retry{Attempts: 2}}} {
		bubble(t, "its submitter never runs a task with a "+name, func(t *testing.T) {
			mustNotRun := func(context.Context) error { t.Error("it ran"); return nil }
			p, _ := fullPool(t, executor.CallerRuns)
			require.ErrorIs(t, p.ExecuteWith(bg, o, mustNotRun), executor.ErrSaturated)
			p, _ = fullPool(t, executor.Abort, executor.WithRejectionHandler(func(ctx context.Context, task executor.Task) error { return task(ctx) }))
			require.ErrorIs(t, p.ExecuteWith(bg, o, mustNotRun), executor.ErrSaturated)

			p = executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.Block})
			own := submitWith(t, p, opts{}, func(ctx context.Context) error {
				return errors.Join(p.Execute(ctx, noop), p.ExecuteWith(ctx, o, mustNotRun))
			})
			require.ErrorIs(t, errOf(t, own), executor.ErrSaturated)
		})
	}
	bubble(t, "DiscardOldest finds plain tasks behind a queue of retries", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 102, Rejection: executor.DiscardOldest})
		retry, task := everySecond(2, failAlways)
		for range 100 {
			submitWith(t, p, opts{Retry: retry}, task)
		}
		newStage(t).execute(p, 0)
		time.Sleep(time.Minute)
		queue := []*executor.Future[int]{submit(t, p, noop), submit(t, p, noop)}
		for i := range 300 {
			queue = append(queue, submit(t, p, noop))
			require.ErrorIs(t, errOf(t, queue[i]), executor.ErrDiscarded)
			require.False(t, isClosed(queue[i+1].Done()))
		}
	})
	bubble(t, "DiscardOldest weighs plain tasks and those with options alike", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 3, Rejection: executor.DiscardOldest})
		newStage(t).execute(p, 0)
		queue := []*executor.Future[int]{submitWith(t, p, opts{Delay: time.Second}, noop), submit(t, p, noop), submitWith(t, p, opts{Key: "k"}, noop)}
		require.ErrorIs(t, errOf(t, submitWith(t, p, opts{Priority: -1}, noop)), executor.ErrDiscarded)
		for _, oldest := range queue {
			assert.False(t, isClosed(oldest.Done()))
			submitWith(t, p, opts{Priority: 1}, noop)
			require.ErrorIs(t, errOf(t, oldest), executor.ErrDiscarded)
		}
		require.ErrorIs(t, errOf(t, submit(t, p, noop)), executor.ErrDiscarded)
	})
}

func TestAWorkerThatWaitsForATaskWithOptions(t *testing.T) {
	t.Parallel()
	bubble(t, "runs it and those ahead of it on its key, as they become ready", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		var j journal
		note := func(s string) executor.Task { return func(context.Context) error { j.add("%s", s); return nil } }
		start := time.Now()
		_, err := submit(t, p, func(ctx context.Context) error {
			retry, flaky := everySecond(2, func(context.Context) error { j.add("ahead"); return assert.AnError })
			_ = p.ExecuteWith(ctx, opts{}, note("unrelated"))
			_ = p.ExecuteWith(ctx, opts{Key: "k", Retry: retry}, flaky)
			f, _ := executor.SubmitWith(ctx, p, opts{Key: "k", Delay: 5 * time.Second, Priority: -1}, func(ctx context.Context) (int, error) { return 0, note("own")(ctx) })
			_, err := f.Get(bg)
			return err
		}).Get(bg)
		require.NoError(t, err)
		assert.Equal(t, []string{"ahead", "ahead", "own", "unrelated"}, j.read())
		assert.Equal(t, 5*time.Second, time.Since(start))
	})
	bubble(t, "gets an error if that is behind it on its own key", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(2))
		var behind *executor.Future[int]
		outer := submitWith(t, p, opts{Key: "k"}, func(ctx context.Context) error {
			behind, _ = executor.SubmitWith(ctx, p, opts{Key: "k"}, after(0, 1, nil))
			_, err := behind.Get(ctx)
			return err
		})
		require.ErrorContains(t, errOf(t, outer), "own key")
		require.NoError(t, errOf(t, behind))
	})
}

func TestExpiry(t *testing.T) {
	t.Parallel()
	for _, untimed := range []bool{false, true} {
		bubble(t, "is on time with every worker stuck", func(t *testing.T) {
			p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1000, MaxQueueWait: time.Second, DisableTiming: untimed})
			s := newStage(t)
			submitWith(t, p, opts{Key: "k"}, s.task(0))
			patient := submitWith(t, p, opts{MaxWait: -1}, noop)
			for range 2 { // the second time, the timer has been idle
				start := time.Now()
				expiresAfter := map[time.Duration]*executor.Future[int]{
					time.Second:             submit(t, p, noop),
					1100 * time.Millisecond: submitWith(t, p, opts{Key: "k", MaxWait: 1100 * time.Millisecond}, noop),
					3 * time.Second:         submitWith(t, p, opts{Delay: 2 * time.Second}, noop),
				}
				time.Sleep(500 * time.Millisecond)
				expiresAfter[1500*time.Millisecond] = submit(t, p, noop)
				for want, f := range expiresAfter {
					go func() {
						_, err := f.Get(bg)
						assert.ErrorIs(t, err, executor.ErrExpired)
						assert.Equal(t, want, time.Since(start))
					}()
				}
				time.Sleep(time.Minute)
			}
			stats := p.Stats()
			assert.Equal(t, []uint64{8, 8}, []uint64{stats.Expired, stats.Dropped})
			s.finish(0)
			require.NoError(t, errOf(t, patient))
			assert.Equal(t, untimed, p.Stats().RunTime.Count() == 0)
		})
		bubble(t, "applies to waiting tasks once it is set", func(t *testing.T) {
			p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 9, DisableTiming: untimed})
			newStage(t).execute(p, 0)
			plain, keyed := submit(t, p, noop), submitWith(t, p, opts{Key: "k"}, noop)
			require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.MaxQueueWait = time.Second }))
			time.Sleep(time.Second)
			synctest.Wait()
			require.ErrorIs(t, errOf(t, plain), executor.ErrExpired)
			require.ErrorIs(t, errOf(t, keyed), executor.ErrExpired)
		})
	}
	bubble(t, "finds plain tasks among many that are exempt, as the queue moves", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: executor.Unbounded, MaxQueueWait: time.Second})
		var lastExpired time.Time
		for range 3 {
			s := newStage(t)
			s.execute(p, 0)
			for i := range 400 {
				if i < 100 || i%10 == 0 {
					require.NoError(t, p.ExecuteWith(bg, opts{MaxWait: -1}, noop))
					continue
				}
				f, due := submit(t, p, noop), time.Now().Add(time.Second)
				go func() { <-f.Done(); assert.Equal(t, due, time.Now()) }()
				lastExpired = due
				time.Sleep(10 * time.Millisecond)
			}
			time.Sleep(time.Until(lastExpired))
			synctest.Wait()
			s.finishAll()
		}
		requireCounts(t, p, counts{Accepted: 1203, Completed: 393, Dropped: 810})
	})
	bubble(t, "drops in the order accepted, and lets a blocked submitter in", func(t *testing.T) {
		var j journal
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 2, MaxQueueWait: time.Second, Rejection: executor.Block}, j.hooks())
		newStage(t).execute(p, 0)
		require.NoError(t, errors.Join(p.ExecuteWith(tagged("1"), opts{Key: "k"}, noop), p.Execute(tagged("2"), noop)))
		time.Sleep(time.Second)
		assert.Equal(t, []string{"dropped 1: " + executor.ErrExpired.Error(), "dropped 2: " + executor.ErrExpired.Error()}, j.read())

		require.NoError(t, errors.Join(p.Execute(bg, noop), p.Execute(bg, noop)))
		blocked := async(func() error { return p.Execute(bg, noop) })
		time.Sleep(time.Second)
		require.NoError(t, outcome(t, blocked))
	})
	bubble(t, "spares a retry", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 9, MaxQueueWait: time.Second})
		retry, task := everySecond(2, failAlways)
		f := submitWith(t, p, opts{Retry: retry}, task)
		require.NoError(t, p.Execute(bg, func(context.Context) error { time.Sleep(time.Minute); return nil }))
		_, err := f.Get(bg)
		require.NotErrorIs(t, err, executor.ErrExpired)
		assert.EqualValues(t, 1, p.Stats().Retried)
	})
}

func TestRetries(t *testing.T) {
	t.Parallel()
	bubble(t, "back off, and are one task with hooks around each attempt", func(t *testing.T) {
		var j journal
		p := executortest.New(t, executor.Single(), j.hooks())
		var times []time.Time
		f, err := executor.SubmitWith(tagged("x"), p, opts{Retry: executor.Retry{Attempts: 100}}, func(ctx context.Context) (int, error) {
			info, _ := executor.TaskInfo(ctx)
			if times = append(times, time.Now()); info.Attempt == 2 {
				panic("boom")
			}
			return info.Attempt, assert.AnError
		})
		require.NoError(t, err)
		attempt, err := f.Get(bg)
		require.Equal(t, assert.AnError, err)
		assert.Equal(t, 100, attempt)
		for i, most := 1, 100*time.Millisecond; i < len(times); i, most = i+1, min(2*most, 30*time.Second) {
			assert.InDelta(t, most*3/4, times[i].Sub(times[i-1]), float64(most/4))
		}
		assert.NotEqual(t, times[99].Sub(times[98]), times[98].Sub(times[97]), "waits are random")
		assert.Len(t, j.read(), 200)
		assert.EqualValues(t, 99, p.Stats().Retried)
		requireCounts(t, p, counts{Accepted: 1, Completed: 1, Failed: 1})
	})
	bubble(t, "stop at a permanent error", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		f := submitWith(t, p, opts{Retry: executor.Retry{Attempts: 5}}, func(context.Context) error {
			return fmt.Errorf("wrapped: %w", executor.RetryAfter(executor.Permanent(assert.AnError), 0))
		})
		require.ErrorIs(t, errOf(t, f), assert.AnError)
		require.NoError(t, errors.Join(executor.Permanent(nil), executor.RetryAfter(nil, time.Second)))
	})
	bubble(t, "wait as long as asked, past the longest backoff", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		start := time.Now()
		_, _ = submitWith(t, p, opts{Retry: executor.Retry{Attempts: 2}}, func(context.Context) error {
			return executor.RetryAfter(assert.AnError, time.Hour)
		}).Get(bg)
		assert.Equal(t, time.Hour, time.Since(start))
	})
	bubble(t, "end when the future is cancelled in a later attempt", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		attempts := 0
		retry, task := everySecond(9, func(ctx context.Context) error {
			if attempts++; attempts == 1 {
				ctx.Done()
				return assert.AnError
			}
			return untilCancelled(ctx)
		})
		f := submitWith(t, p, opts{Retry: retry}, task)
		time.Sleep(time.Minute)
		f.Cancel()
		requireCounts(t, p, counts{Accepted: 1, Completed: 1, Failed: 1})
		require.ErrorIs(t, errOf(t, f), context.Canceled)
	})
}
