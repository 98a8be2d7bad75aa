package executor_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/executortest"
)

func TestAPauseCoversEveryWayIn(t *testing.T) {
	t.Parallel()
	t.Run("from the start", func(t *testing.T) {
		eachWayIn(t, 0, func(t *testing.T, p *executor.Pool, starts *startLog, enter func() error) {
			setPaused(t, p, true)
			entered := async(enter)
			time.Sleep(time.Minute)
			assert.Empty(t, starts.read())
			setPaused(t, p, false)
			require.NoError(t, <-entered)
			executortest.Wait(t, p)
			assert.Len(t, starts.read(), 5)
		})
	})
	t.Run("half way", func(t *testing.T) {
		eachWayIn(t, 10, func(t *testing.T, p *executor.Pool, starts *startLog, enter func() error) {
			entered := async(enter)
			time.Sleep(tenth + tenth/2)
			setPaused(t, p, true)
			time.Sleep(time.Minute - tenth - tenth/2)
			setPaused(t, p, false)
			require.NoError(t, <-entered)
			executortest.Wait(t, p)
			assert.Equal(t, append(spaced(0, tenth, 2), spaced(time.Minute, tenth, 3)...), starts.read())
		})
	})
}

func TestPause(t *testing.T) {
	t.Parallel()
	bubble(t, "lets running tasks finish, and holds the queue in order", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		s := newStage(t)
		s.execute(p, 0, 1)
		setPaused(t, p, true)
		s.finish(0)
		s.execute(p, 2)
		requireCounts(t, p, counts{Accepted: 3, Completed: 1, Queued: 2})
		setPaused(t, p, false)
		s.finish(1, 2)
		assert.Equal(t, []int{0, 1, 2}, s.order())
	})
	for _, policy := range []executor.Policy{executor.Abort, executor.CallerRuns} {
		bubble(t, "has a full pool say why it refuses, under "+policy.String(), func(t *testing.T) {
			p, starts := loggedPool(t, executor.Config{CorePoolSize: 4, QueueCapacity: 2, Rejection: policy, Paused: true})
			executeAll(t, p, 2, noop)
			err := p.Execute(bg, noop)
			require.ErrorIs(t, err, executor.ErrSaturated)
			assert.ErrorContains(t, err, "the pool is paused")
			assert.Empty(t, starts.read())
		})
	}
	bubble(t, "blocks a submitter until it ends, even with no queue", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, Rejection: executor.Block, Paused: true})
		blocked := async(func() error { return p.Execute(bg, noop) })
		requireWaiting(t, blocked)
		setPaused(t, p, false)
		require.NoError(t, outcome(t, blocked))
		requireCounts(t, p, counts{Accepted: 1, Completed: 1})
	})
	bubble(t, "does not keep a task from being cancelled, or from expiring", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 2, MaxQueueWait: time.Second, Paused: true})
		cancelled, expired := submit(t, p, noop), submit(t, p, noop)
		cancelled.Cancel()
		assert.ErrorIs(t, get(cancelled, nil), context.Canceled)
		assert.ErrorIs(t, get(expired, nil), executor.ErrExpired)
	})
	bubble(t, "lets a waiting worker go when its context ends, or its future is cancelled", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		ctx, cancel := context.WithCancel(bg)
		inner := make(chan *executor.Future[int], 1)
		outer := submit(t, p, func(context.Context) error {
			setPaused(t, p, true)
			f := submit(t, p, noop)
			_, err := f.Get(ctx)
			assert.ErrorIs(t, err, context.Canceled)
			inner <- f
			return get(f, nil)
		})
		synctest.Wait()
		cancel()
		synctest.Wait()
		(<-inner).Cancel()
		assert.ErrorIs(t, get(outer, nil), context.Canceled)
	})
}

func TestAStopResumesAPausedPoolButSavesWhatItCan(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*executor.Registry, *executor.Pool) error{
		"Close":            func(_ *executor.Registry, p *executor.Pool) error { return p.Close(bg) },
		"Shutdown":         func(_ *executor.Registry, p *executor.Pool) error { p.Shutdown(); return p.AwaitTermination(bg) },
		"a registry's own": func(r *executor.Registry, _ *executor.Pool) error { return r.Close(bg) },
		"Remove":           func(r *executor.Registry, p *executor.Pool) error { return r.Remove(bg, p.Name()) },
	} {
		bubble(t, name, func(t *testing.T) {
			var ran, saved journal
			run := func(name string, err error) executor.Task {
				return func(context.Context) error { time.Sleep(time.Second); ran.add("%s", name); return err }
			}
			saving := func(name string, opts executor.TaskOptions) executor.TaskOptions {
				opts.OnAbandon = func(_ context.Context, reason error) error {
					assert.ErrorIs(t, reason, executor.ErrStopped)
					saved.add("%s", name)
					return nil
				}
				return opts
			}
			r := executor.NewRegistry()
			p, err := r.New("mail", executor.Single())
			require.NoError(t, err)
			flush := func(ctx context.Context, rows []string) error { return run(rows[0], nil)(ctx) }
			plainRows, err := batch.New(p, "plain", batch.Config{Size: 2, Wait: time.Hour}, flush)
			require.NoError(t, err)
			savedRows, err := batch.New(p, "saved", batch.Config{Size: 2, Wait: time.Hour}, flush,
				batch.OnAbandon(func(_ context.Context, rows []string, _ error) error { saved.add("%s", rows[0]); return nil }))
			require.NoError(t, err)

			require.NoError(t, p.ExecuteWith(bg, saving("retry", executor.TaskOptions{Retry: executor.Retry{Attempts: 2}}), run("first attempt", errors.New("down"))))
			synctest.Wait()
			setPaused(t, p, true)
			require.NoError(t, errors.Join(
				p.Execute(bg, run("plain", nil)),
				p.ExecuteWith(bg, saving("first of key", executor.TaskOptions{Key: "k"}), run("first of key", nil)),
				p.ExecuteWith(bg, saving("second of key", executor.TaskOptions{Key: "k"}), run("second of key", nil)),
				p.ExecuteWith(bg, executor.TaskOptions{Key: "k"}, run("keyed", nil)),
				p.ExecuteWith(bg, saving("delayed", executor.TaskOptions{Delay: time.Millisecond}), run("delayed", nil)),
				plainRows.Add(bg, "plain row"), savedRows.Add(bg, "saved row"),
			))

			require.NoError(t, stop(r, p))
			assert.Equal(t, []string{"first attempt", "plain", "keyed", "plain row"}, ran.read())
			assert.Equal(t, []string{"first of key", "second of key", "delayed", "saved row", "retry"}, saved.read())
		})
	}
}

func TestShutdownNowStartsNothingThatAPauseHeld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, starts := loggedPool(t, executor.Config{CorePoolSize: 2, QueueCapacity: 5, Paused: true})
		p.Prestart()
		executeAll(t, p, 3, noop)
		assert.Equal(t, 3, p.ShutdownNow())
		require.NoError(t, p.AwaitTermination(bg))
		assert.Empty(t, starts.read())
	})
}
