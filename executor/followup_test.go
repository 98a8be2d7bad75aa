package executor_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/executortest"
	"github.com/threadpool/threadpool/internal/seam"
)

// A message stands for a feed's: it wants to know how its handler's follow-up work ends.
type message struct {
	handle executor.Task
	done   chan error
}

func (m *message) Run(ctx context.Context) error { return m.handle(ctx) }
func (m *message) Finish(error)                  {}
func (m *message) Done(err error)                { m.done <- err }

func deliver(t *testing.T, p *executor.Pool, handle executor.Task) <-chan error {
	t.Helper()
	m := &message{handle, make(chan error, 2)}
	_, err := p.Seam().Offer(t.Context(), m, seam.PoolTimeout)
	require.NoError(t, err)
	return m.done
}

// A site is what a handler has to work with.
type site struct {
	registry *executor.Registry
	pool     *executor.Pool
	rows     *batch.Batcher[error] // a flush takes a second, and fails with its first item
}

func newSite(t *testing.T) site {
	t.Helper()
	s := site{registry: executor.NewRegistry()}
	t.Cleanup(func() { _ = s.registry.Close(context.Background()) })
	var err error
	s.pool, err = s.registry.New("followUps", executor.Config{CorePoolSize: 4, QueueCapacity: 100})
	require.NoError(t, err)
	s.rows, err = batch.New(s.pool, "rows", batch.Config{Size: 10, Wait: time.Second}, func(ctx context.Context, rows []error) error {
		return afterASecond(rows[0])(ctx)
	})
	require.NoError(t, err)
	return s
}

func afterASecond(err error) executor.Task {
	return func(context.Context) error {
		time.Sleep(time.Second)
		return err
	}
}

func TestAMessageIsDoneWhenItsFollowUpWorkIs(t *testing.T) {
	broken := errors.New("broken")
	failing := func(ctx context.Context) (int, error) { return 0, afterASecond(broken)(ctx) }
	saved := func(ctx context.Context, _ error) error { return afterASecond(nil)(ctx) }
	type key struct{}
	cases := map[string]struct {
		handle  func(context.Context, *testing.T, site) error
		seconds time.Duration
		want    error
	}{
		"none": {handle: func(context.Context, *testing.T, site) error { return broken }},
		"a task": {seconds: 1, want: broken, handle: func(ctx context.Context, _ *testing.T, s site) error {
			return s.pool.Execute(ctx, afterASecond(broken))
		}},
		"a derived context": {seconds: 1, handle: func(ctx context.Context, _ *testing.T, s site) error {
			ctx, cancel := context.WithTimeout(context.WithValue(ctx, key{}, 1), time.Millisecond)
			defer cancel()
			return s.pool.Execute(ctx, afterASecond(nil))
		}},
		"a pool in no registry": {seconds: 1, handle: func(ctx context.Context, t *testing.T, _ site) error {
			return executortest.New(t, executor.Single()).Execute(ctx, afterASecond(nil))
		}},
		"another context": {handle: func(_ context.Context, _ *testing.T, s site) error {
			return s.pool.Execute(context.Background(), afterASecond(broken))
		}},
		"a task's task": {seconds: 2, want: broken, handle: func(ctx context.Context, _ *testing.T, s site) error {
			return s.pool.Execute(ctx, func(ctx context.Context) error {
				time.Sleep(time.Second)
				return s.pool.Execute(ctx, afterASecond(broken))
			})
		}},
		"a task that uses the handler's context": {seconds: 2, handle: func(ctx context.Context, _ *testing.T, s site) error {
			return s.pool.Execute(ctx, func(context.Context) error {
				time.Sleep(time.Second)
				return s.pool.Execute(ctx, afterASecond(nil))
			})
		}},
		"a retry": {seconds: 1, handle: func(ctx context.Context, _ *testing.T, s site) error {
			return s.pool.ExecuteWith(ctx, executor.TaskOptions{Retry: executor.Retry{Attempts: 2}}, func(ctx context.Context) error {
				if info, _ := executor.TaskInfo(ctx); info.Attempt == 1 {
					return executor.RetryAfter(broken, time.Second)
				}
				return nil
			})
		}},
		"a task that is saved": {seconds: 2, handle: func(ctx context.Context, _ *testing.T, s site) error {
			return s.pool.ExecuteWith(ctx, executor.TaskOptions{OnAbandon: saved}, afterASecond(broken))
		}},
		"a task that is discarded": {want: executor.ErrDiscarded, handle: func(ctx context.Context, t *testing.T, _ site) error {
			full := executortest.New(t, executor.Config{CorePoolSize: 1, Rejection: executor.Discard})
			return errors.Join(full.Execute(context.Background(), afterASecond(nil)), full.Execute(ctx, afterASecond(nil)))
		}},
		"a task that is refused": {handle: func(ctx context.Context, t *testing.T, _ site) error {
			full := executortest.New(t, executor.Config{CorePoolSize: 1})
			return errors.Join(full.Execute(context.Background(), afterASecond(nil)), full.Execute(ctx, afterASecond(nil)))
		}},
		"a delayed task": {handle: func(ctx context.Context, _ *testing.T, s site) error {
			return s.pool.ExecuteWith(ctx, executor.TaskOptions{Delay: time.Second}, afterASecond(broken))
		}},
		"a loop, and what it submits": {seconds: 1, handle: func(ctx context.Context, _ *testing.T, s site) error {
			return errors.Join(s.pool.Execute(ctx, afterASecond(nil)), s.pool.Execute(ctx, func(ctx context.Context) error {
				ctx, cancel := executor.UntilDrain(ctx)
				defer cancel()
				err := s.rows.Add(ctx, broken)
				<-ctx.Done()
				return err
			}))
		}},
		"a future that is not read": {seconds: 1, want: broken, handle: func(ctx context.Context, _ *testing.T, s site) error {
			_, err := executor.Submit(ctx, s.pool, failing)
			return err
		}},
		"a future that is read": {seconds: 1, handle: func(ctx context.Context, t *testing.T, s site) error {
			f, err := executor.Submit(ctx, s.pool, failing)
			if assert.NoError(t, err) {
				_, err = f.Get(ctx)
			}
			return err
		}},
		"a future that is cancelled": {handle: func(ctx context.Context, t *testing.T, s site) error {
			f, err := executor.Submit(ctx, s.pool, func(ctx context.Context) (int, error) {
				<-ctx.Done()
				return 0, ctx.Err()
			})
			if assert.NoError(t, err) {
				f.Cancel()
			}
			return err
		}},
		"a row": {seconds: 2, want: broken, handle: func(ctx context.Context, _ *testing.T, s site) error {
			return s.rows.Add(ctx, broken)
		}},
		"Do": {seconds: 2, handle: func(ctx context.Context, _ *testing.T, s site) error {
			return s.rows.Do(ctx, broken)
		}},
		"a group": {seconds: 1, handle: func(ctx context.Context, _ *testing.T, s site) error {
			return executor.ForEach(ctx, s.pool, slices.Values([]int{1}), func(ctx context.Context, _ int) error { return afterASecond(broken)(ctx) })
		}},
		"a group's row": {seconds: 2, want: broken, handle: func(ctx context.Context, _ *testing.T, s site) error {
			return executor.ForEach(ctx, s.pool, slices.Values([]int{1}), func(ctx context.Context, _ int) error { return s.rows.Add(ctx, broken) })
		}},
		"a command that hangs, and its row": {seconds: 2, handle: func(ctx context.Context, t *testing.T, s site) error {
			c, err := command.New(s.registry, "hangs", command.Config{Timeout: time.Second})
			if assert.NoError(t, err) {
				_, err = command.Execute(ctx, c, func(ctx context.Context) (int, error) {
					defer time.Sleep(time.Minute)
					return 0, s.rows.Add(ctx, nil)
				}, nil)
			}
			return err
		}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				s, began := newSite(t), time.Now()
				done := deliver(t, executortest.New(t, executor.Config{CorePoolSize: 2}), func(ctx context.Context) error { return c.handle(ctx, t, s) })
				require.ErrorIs(t, <-done, c.want)
				assert.Equal(t, c.seconds*time.Second, time.Since(began))
				time.Sleep(time.Hour)
				assert.Empty(t, done, "it was done twice")
			})
		})
	}
}

func TestMessagesThatWaitForABatchHoldNoWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := newSite(t), time.Now()
		handlers := executortest.New(t, executor.Single())
		var all []<-chan error
		for range 10 {
			all = append(all, deliver(t, handlers, func(ctx context.Context) error { return s.rows.Add(ctx, nil) }))
		}
		for _, done := range all {
			require.NoError(t, <-done)
		}
		assert.Equal(t, time.Second, time.Since(began), "one full batch, which did not wait")
	})
}

func TestAMessageIsDoneWhenAHardStopDropsItsWork(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		handlers, others := executortest.New(t, executor.Single()), executortest.New(t, executor.Single())
		require.NoError(t, others.Execute(t.Context(), afterASecond(nil)))
		done := deliver(t, handlers, func(ctx context.Context) error { return others.Execute(ctx, afterASecond(nil)) })
		synctest.Wait()
		others.ShutdownNow()
		require.ErrorIs(t, <-done, executor.ErrStopped)
	})
}

func TestAFlushOrAnOnAbandonThatWatchesForTheDrainIsNoLoop(t *testing.T) {
	broken := errors.New("broken")
	watchful := func(ctx context.Context) error {
		ctx, cancel := executor.UntilDrain(ctx)
		defer cancel()
		return afterASecond(broken)(ctx)
	}
	for name, handle := range map[string]func(context.Context, *executor.Pool) error{
		"a flush": func(ctx context.Context, p *executor.Pool) error {
			rows, err := batch.New(p, "rows", batch.Config{Size: 1, Wait: time.Second}, func(ctx context.Context, _ []int) error { return watchful(ctx) })
			if err != nil {
				return err
			}
			return rows.Add(ctx, 1)
		},
		"an OnAbandon": func(ctx context.Context, p *executor.Pool) error {
			save := func(ctx context.Context, _ error) error { return watchful(ctx) }
			return p.ExecuteWith(ctx, executor.TaskOptions{OnAbandon: save}, afterASecond(broken))
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := executortest.New(t, executor.Single())
				assert.ErrorIs(t, <-deliver(t, p, func(ctx context.Context) error { return handle(ctx, p) }), broken)
			})
		})
	}
}

// This one fails only under the race detector.
func TestACommandThatAFlushLeftBehindMayStartDuringAStop(t *testing.T) {
	for range 100 {
		synctest.Test(t, func(t *testing.T) {
			s, p := newSite(t), executortest.New(t, executor.Single())
			for range 4 {
				require.NoError(t, s.pool.Execute(t.Context(), afterASecond(nil)))
			}
			late, err := command.New(s.registry, "late", command.Config{Pool: s.pool.Name(), Timeout: time.Minute})
			require.NoError(t, err)
			rows, err := batch.New(p, "rows", batch.Config{Size: 1, Wait: time.Second}, func(ctx context.Context, _ []int) error {
				command.Queue(ctx, late, func(context.Context) (int, error) { return 0, nil }, nil)
				return afterASecond(nil)(ctx)
			})
			require.NoError(t, err)
			done := deliver(t, p, func(ctx context.Context) error { return rows.Add(ctx, 1) })
			synctest.Wait()
			require.NoError(t, s.registry.Close(t.Context()))
			require.NoError(t, <-done)
		})
	}
}
