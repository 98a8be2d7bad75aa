package executor_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

func TestTimeouts(t *testing.T) {
	t.Parallel()
	limited := executor.Config{CorePoolSize: 1, QueueCapacity: 9, TaskTimeout: time.Second}
	bubble(t, "give each attempt a deadline, and its error is retried", func(t *testing.T) {
		p := executortest.New(t, limited)
		var took []time.Duration
		_, err := submitWith(t, p, opts{Timeout: 2 * time.Second, Retry: executor.Retry{Attempts: 2}}, func(ctx context.Context) error {
			start := time.Now()
			deadline, _ := ctx.Deadline()
			assert.Equal(t, 2*time.Second, time.Until(deadline))
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			assert.Equal(t, []error{executor.ErrTimeout, executor.ErrTimeout}, []error{untilCancelled(child), untilCancelled(ctx)})
			assert.Equal(t, []error{context.DeadlineExceeded, context.DeadlineExceeded}, []error{child.Err(), ctx.Err()})
			took = append(took, time.Since(start))
			return assert.AnError
		}).Get(bg)
		require.ErrorIs(t, err, executor.ErrTimeout)
		require.ErrorIs(t, err, assert.AnError)
		assert.Equal(t, []time.Duration{2 * time.Second, 2 * time.Second}, took)
	})
	bubble(t, "of the pool reach plain tasks, but not a late success, a kept context or the next task", func(t *testing.T) {
		p := executortest.New(t, limited)
		var kept context.Context
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error { kept = ctx; return nil }))
		_, err := executor.Submit(bg, p, after(time.Hour, 1, nil))
		require.NoError(t, err)
		_, err = submit(t, p, func(context.Context) error { time.Sleep(time.Minute); return nil }).Get(bg)
		require.NoError(t, err)
		requireCounts(t, p, counts{Accepted: 3, Completed: 3, Failed: 1})
		require.NoError(t, kept.Err())
	})
	bubble(t, "of the pool spare loops, and tasks that opt out", func(t *testing.T) {
		p := executortest.New(t, limited)
		outlast := func(ctx context.Context) error { time.Sleep(time.Minute); return ctx.Err() }
		loop := submit(t, p, func(ctx context.Context) error {
			ctx, cancel := executor.UntilDrain(ctx)
			defer cancel()
			_, hasDeadline := ctx.Deadline()
			assert.False(t, hasDeadline)
			return outlast(ctx)
		})
		_, err := submitWith(t, p, opts{Timeout: -1}, outlast).Get(bg)
		require.NoError(t, errors.Join(err, errOf(t, loop)))
	})
	bubble(t, "are blamed by a task that only reads the deadline", func(t *testing.T) {
		p := executortest.New(t, limited)
		_, err := submit(t, p, func(ctx context.Context) error {
			deadline, _ := ctx.Deadline()
			time.Sleep(time.Until(deadline))
			return os.ErrDeadlineExceeded
		}).Get(bg)
		require.ErrorIs(t, err, executor.ErrTimeout)
	})
	bubble(t, "give way to a hard stop and to Cancel", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 2, TaskTimeout: time.Second})
		ending := func(ctx context.Context) error { return errors.Join(untilCancelled(ctx), ctx.Err()) }
		cancelled, stopped := submit(t, p, ending), submit(t, p, ending)
		synctest.Wait()
		cancelled.Cancel()
		synctest.Wait()
		p.ShutdownNow()
		synctest.Wait()
		assert.Equal(t, errors.Join(context.Canceled, context.Canceled), errOf(t, cancelled))
		assert.Equal(t, errors.Join(executor.ErrStopped, context.Canceled), errOf(t, stopped))
	})
	bubble(t, "are not lifted by a loop that the task has submitted", func(t *testing.T) {
		p, loops := executortest.New(t, limited), executortest.New(t, executor.Single())
		_, err := submit(t, p, func(ctx context.Context) error {
			assert.NoError(t, loops.Execute(context.WithValue(ctx, ctxKey{}, 1), func(ctx context.Context) error {
				_, cancel := executor.UntilDrain(ctx)
				cancel()
				return nil
			}))
			return untilCancelled(ctx)
		}).Get(bg)
		require.ErrorIs(t, err, executor.ErrTimeout)
	})
	for name, through := range map[string]func(context.Context, *executor.Pool, executor.Task) error{
		"directly": func(ctx context.Context, _ *executor.Pool, task executor.Task) error { return task(ctx) },
		"in a group": func(ctx context.Context, p *executor.Pool, task executor.Task) error {
			time.Sleep(time.Millisecond) // so that the item's own deadline is not the caller's
			return executor.ForEach(ctx, p, slices.Values(upTo(1)), func(ctx context.Context, _ int) error { return task(ctx) })
		},
	} {
		bubble(t, "do not keep a task from running a future that it waits for "+name, func(t *testing.T) {
			p := executortest.New(t, limited)
			_, err := submit(t, p, func(ctx context.Context) error {
				return through(ctx, p, func(ctx context.Context) error {
					inner, err := executor.Submit(ctx, p, after(0, 1, nil))
					if err == nil {
						_, err = inner.Get(ctx)
					}
					return err
				})
			}).Get(bg)
			require.NoError(t, err)
		})
	}
	bubble(t, "reach the items of the task's group", func(t *testing.T) {
		p, items := executortest.New(t, limited), executortest.New(t, executor.Config{CorePoolSize: 1, TaskTimeout: time.Hour})
		_, err := submit(t, p, func(ctx context.Context) error {
			return executor.ForEach(ctx, items, slices.Values(upTo(1)), func(ctx context.Context, _ int) error {
				deadline, _ := ctx.Deadline()
				assert.Equal(t, time.Second, time.Until(deadline))
				assert.Equal(t, executor.ErrTimeout, untilCancelled(ctx))
				return ctx.Err()
			})
		}).Get(bg)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}

// One timer serves all of a worker's tasks.
func TestEachTaskOfAWorkerTimesOutAtItsOwnDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		for _, c := range []struct{ timeout, takes, want time.Duration }{
			{10, 1, 1}, {20, 99, 20}, {50, 1, 1}, {5, 99, 5}, {3, 1, 1}, {-1, 99, 99}, {7, 99, 7},
		} {
			require.NoError(t, p.ExecuteWith(bg, opts{Timeout: c.timeout * time.Second}, func(ctx context.Context) error {
				began := time.Now()
				select {
				case <-ctx.Done():
				case <-time.After(c.takes * time.Second):
				}
				assert.Equal(t, c.want*time.Second, time.Since(began))
				return nil
			}))
		}
		executortest.Wait(t, p)
	})
}
