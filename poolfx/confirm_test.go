package poolfx_test

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/poolfx"
)

// A stopping app is inside an ordinary stop hook until the test calls finish. The test's own
// goroutine then stands for a request that has come in meanwhile.
type stopping struct {
	t       *testing.T
	a, b    *executor.Pool
	began   time.Time
	release chan struct{}
	result  chan error
}

// beginStop calls before, which may be nil, just ahead of the stop. Pool b has 32 workers.
func beginStop(t *testing.T, a executor.Config, before func(*stopping)) *stopping {
	s := &stopping{t: t, release: make(chan struct{}), result: make(chan error, 1)}
	app := startApp(t, poolfx.Module, poolfx.Pool("a", a), poolfx.Pool("b", executor.Fixed(32)), fx.Invoke(func(lc fx.Lifecycle, a poolA, b poolB) {
		s.a, s.b = a.Pool, b.Pool
		lc.Append(fx.StopHook(func() { <-s.release }))
	}))
	if before != nil {
		before(s)
	}
	synctest.Wait()
	s.began = time.Now()
	go func() { _, err := app.stop(); s.result <- err }()
	synctest.Wait()
	return s
}

func (s *stopping) elapsed() time.Duration { return time.Since(s.began) }

// finish ends the hook, and returns Stop's error.
func (s *stopping) finish() error {
	close(s.release)
	defer time.Sleep(time.Hour)
	return <-s.result
}

// request runs a handler on a goroutine that no constructor has started, until it returns or waits.
func request(handler func() error) <-chan error {
	answer := make(chan error, 1)
	time.AfterFunc(0, func() { answer <- handler() })
	synctest.Wait()
	return answer
}

func taking(d time.Duration, result error) executor.Task {
	return func(context.Context) error { time.Sleep(d); return result }
}

func assertNotDone(t *testing.T, err, cause error, started bool) {
	t.Helper()
	assert.ErrorIs(t, err, executor.ErrShutdown)
	if cause != nil {
		assert.ErrorIs(t, err, cause)
	}
	assert.Equal(t, started, errors.Is(err, executor.ErrUnconfirmed), "%v", err)
}

// submissions are the ways in that wait during a stop.
var submissions = map[string]func(context.Context, *executor.Pool, executor.Task) error{
	"Execute": func(ctx context.Context, p *executor.Pool, task executor.Task) error { return p.Execute(ctx, task) },
	"ExecuteWith": func(ctx context.Context, p *executor.Pool, task executor.Task) error {
		return p.ExecuteWith(ctx, executor.TaskOptions{Key: "k"}, task)
	},
	"Submit": func(ctx context.Context, p *executor.Pool, task executor.Task) error {
		_, err := executor.Submit(ctx, p, func(ctx context.Context) (int, error) { return 0, task(ctx) })
		return err
	},
	"SubmitWith": func(ctx context.Context, p *executor.Pool, task executor.Task) error {
		_, err := executor.SubmitWith(ctx, p, executor.TaskOptions{Priority: 1}, func(ctx context.Context) (int, error) { return 0, task(ctx) })
		return err
	},
	"Add": func(ctx context.Context, p *executor.Pool, task executor.Task) error {
		b, err := batch.New(p, rand.Text(), batch.Config{Size: 10, Wait: time.Hour}, func(ctx context.Context, _ []int) error { return task(ctx) })
		if err != nil {
			return err
		}
		return b.Add(ctx, 1)
	},
}

func TestASubmitterHearsNilOnlyWhenItsWorkIsDone(t *testing.T) {
	t.Parallel()
	for name, submit := range submissions {
		bubble(t, name+" waits for follow-up work, whatever its context", func(t *testing.T) {
			s := beginStop(t, executor.Single(), nil)
			ctx, cancel := context.WithCancel(bg)
			cancel()
			require.NoError(t, submit(ctx, s.a, func(context.Context) error { return s.b.Execute(bg, taking(time.Second, nil)) }))
			assert.Equal(t, time.Second, s.elapsed())
			require.NoError(t, s.finish())
		})
		bubble(t, name+" gets the task's error, which Stop then does not report", func(t *testing.T) {
			s := beginStop(t, executor.Single(), nil)
			assertNotDone(t, submit(bg, s.a, failing), assert.AnError, true)
			require.NoError(t, s.finish())
		})
		bubble(t, name+" as follow-up work passes its error on", func(t *testing.T) {
			s := beginStop(t, executor.Single(), nil)
			err := s.a.Execute(bg, func(ctx context.Context) error { return submit(ctx, s.b, taking(time.Second, assert.AnError)) })
			assertNotDone(t, err, assert.AnError, true)
			require.NoError(t, s.finish())
		})
		bubble(t, name+" from a group's item on the pool's only worker", func(t *testing.T) {
			s := beginStop(t, executor.Single(), nil)
			err := executor.ForEach(bg, s.a, slices.Values([]int{1}), func(ctx context.Context, _ int) error {
				return submit(ctx, s.a, func(ctx context.Context) error { return s.a.Execute(ctx, failing) })
			})
			assertNotDone(t, err, assert.AnError, true)
			assert.Zero(t, s.elapsed())
			require.NoError(t, s.finish())
		})
		bubble(t, name+" gives up on a stalled pool, and its task never runs", func(t *testing.T) {
			s := beginStop(t, executor.Single(), nil)
			stuck := request(func() error { return s.a.Execute(bg, taking(time.Minute, nil)) })
			err := submit(bg, s.a, func(context.Context) error { t.Error("it ran"); return nil })
			assertNotDone(t, err, nil, false)
			assertNotDone(t, <-stuck, nil, true)
			assert.Equal(t, 4*time.Second, s.elapsed())
			assertNotDone(t, submit(bg, s.a, succeeding), nil, false)
			require.NoError(t, submit(bg, s.b, succeeding), "another pool")
			require.ErrorContains(t, s.finish(), "3 submitters gave up waiting")
		})
	}
	bubble(t, "a panic", func(t *testing.T) {
		s := beginStop(t, executor.Single(), nil)
		err := s.a.Execute(bg, func(context.Context) error { panic("boom") })
		assertNotDone(t, err, nil, true)
		assert.ErrorAs(t, err, new(*executor.PanicError))
		require.NoError(t, s.finish())
	})
	bubble(t, "an error that the task has dealt with does not count", func(t *testing.T) {
		s := beginStop(t, executor.Single(), nil)
		rows, err := batch.New(s.b, "rows", batch.Config{Size: 10, Wait: time.Hour}, func(context.Context, []int) error { return assert.AnError })
		require.NoError(t, err)
		require.NoError(t, s.a.Execute(bg, func(ctx context.Context) error {
			read, _ := executor.Submit(ctx, s.b, func(context.Context) (int, error) { return 0, assert.AnError })
			_, err := read.Get(ctx)
			assert.Error(t, err)
			cancelled, _ := executor.SubmitWith(ctx, s.b, executor.TaskOptions{Delay: time.Second}, func(context.Context) (int, error) { return 0, nil })
			cancelled.Cancel()
			assert.Error(t, rows.Do(ctx, 1))
			return nil
		}))
		require.NoError(t, s.finish())
	})
	for name, opts := range map[string]executor.TaskOptions{"failed": {}, "was due too late": {Delay: time.Hour}} {
		bubble(t, "OnAbandon answers for a task that "+name, func(t *testing.T) {
			s := beginStop(t, executor.Single(), nil)
			opts.OnAbandon = func(ctx context.Context, _ error) error { return s.b.Execute(ctx, taking(time.Second, nil)) }
			require.NoError(t, s.a.ExecuteWith(bg, opts, failing))
			assert.Equal(t, time.Second, s.elapsed())
			opts.OnAbandon = func(context.Context, error) error { return errors.New("disk full") }
			assertNotDone(t, s.a.ExecuteWith(bg, opts, failing), nil, opts.Delay == 0)
			require.NoError(t, s.finish())
		})
	}
	for cause, cfg := range map[error]executor.Config{
		executor.ErrDiscarded: {CorePoolSize: 1, Rejection: executor.Discard},
		executor.ErrExpired:   {CorePoolSize: 1, QueueCapacity: 1, MaxQueueWait: time.Millisecond},
	} {
		bubble(t, cause.Error(), func(t *testing.T) {
			s := beginStop(t, cfg, nil)
			first := request(func() error { return s.a.Execute(bg, taking(time.Second, nil)) })
			assertNotDone(t, s.a.Execute(bg, succeeding), cause, false)
			require.NoError(t, errors.Join(<-first, s.finish()))
		})
	}
	bubble(t, "one that was blocked when the flush began", func(t *testing.T) {
		var answer <-chan error
		s := beginStop(t, executor.Config{CorePoolSize: 1, Rejection: executor.Block}, func(s *stopping) {
			require.NoError(t, s.a.Execute(bg, taking(time.Second, nil)))
			answer = request(func() error { return s.a.Execute(bg, failing) })
		})
		assertNotDone(t, <-answer, assert.AnError, true)
		require.NoError(t, s.finish())
	})
	bubble(t, "a batch answers all who joined it", func(t *testing.T) {
		var rows *batch.Batcher[int]
		var flushed [][]int
		s := beginStop(t, executor.Fixed(2), func(s *stopping) {
			rows, _ = batch.New(s.a, "rows", batch.Config{Size: 10, Wait: time.Hour}, func(_ context.Context, items []int) error {
				flushed = append(flushed, items)
				return assert.AnError
			})
			require.NoError(t, errors.Join(rows.Add(bg, 1), s.b.Execute(bg, taking(time.Second, nil))))
		})
		second, third := request(func() error { return rows.Add(bg, 2) }), request(func() error { return rows.Do(bg, 3) })
		assertNotDone(t, <-second, assert.AnError, true)
		assert.Equal(t, assert.AnError, <-third)
		assert.Equal(t, [][]int{{1, 2, 3}}, flushed)
		require.ErrorContains(t, s.finish(), "1 failed during the stop", "for the item that was acknowledged")
	})
}

func TestAWaitersPatience(t *testing.T) {
	t.Parallel()
	bubble(t, "a delay and a backoff are no stall", func(t *testing.T) {
		s := beginStop(t, executor.Single(), nil)
		opts := executor.TaskOptions{Key: "k", Delay: 5 * time.Second, Retry: executor.Retry{Attempts: 2}}
		first := request(func() error {
			return s.a.ExecuteWith(bg, opts, func(ctx context.Context) error {
				if info, _ := executor.TaskInfo(ctx); info.Attempt == 1 {
					return executor.RetryAfter(assert.AnError, 4500*time.Millisecond)
				}
				return nil
			})
		})
		require.NoError(t, s.a.ExecuteWith(bg, executor.TaskOptions{Key: "k"}, succeeding))
		assert.Equal(t, 9500*time.Millisecond, s.elapsed())
		require.NoError(t, errors.Join(<-first, s.finish()))
	})
	bubble(t, "nor is a task that takes twice the mean, leaving out a loop that has just ended", func(t *testing.T) {
		s := beginStop(t, executor.Fixed(2), func(s *stopping) {
			require.NoError(t, errors.Join(s.a.Execute(bg, taking(3*time.Second, nil)), s.a.Execute(bg, func(ctx context.Context) error {
				ctx, cancel := executor.UntilDrain(ctx)
				defer cancel()
				<-ctx.Done()
				return nil
			})))
			time.Sleep(time.Hour)
		})
		assertNotDone(t, s.a.Execute(bg, taking(7*time.Second, nil)), nil, true)
		assert.Equal(t, 6*time.Second, s.elapsed())
		require.Error(t, s.finish())
	})
	bubble(t, "it is short if acknowledged tasks are queued, which may need what the waiter holds", func(t *testing.T) {
		held := make(chan struct{})
		s := beginStop(t, executor.Single(), func(s *stopping) {
			require.NoError(t, errors.Join(s.a.Execute(bg, func(context.Context) error { <-held; return nil }), s.a.Execute(bg, succeeding)))
		})
		assertNotDone(t, s.a.Execute(bg, succeeding), nil, false)
		assert.Equal(t, time.Second, s.elapsed())
		close(held)
		require.ErrorContains(t, s.finish(), "0 dropped, 1 submitters gave up")
		assert.EqualValues(t, 2, s.a.Stats().Completed)
	})
	bubble(t, "other waiters' tasks do not hide that one is stuck with acknowledged work", func(t *testing.T) {
		held := make(chan struct{})
		needsLock := func(context.Context) error { <-held; return nil }
		s := beginStop(t, executor.Fixed(4), func(s *stopping) { require.NoError(t, s.a.Execute(bg, needsLock)) })
		request(func() (err error) {
			for err == nil {
				err = s.a.Execute(bg, taking(300*time.Millisecond, nil))
			}
			return err
		})
		assertNotDone(t, s.a.Execute(bg, needsLock), nil, true)
		assert.Equal(t, 4*time.Second, s.elapsed())
		close(held)
		require.Error(t, s.finish())
	})
	bubble(t, "it ends at the cutoff, though a hook runs on, and gives no retry and no OnAbandon", func(t *testing.T) {
		s := beginStop(t, executor.Single(), nil)
		time.Sleep(11 * time.Second)
		opts := executor.TaskOptions{Retry: executor.Retry{Attempts: 2}, OnAbandon: func(context.Context, error) error { t.Error("it was saved"); return nil }}
		assertNotDone(t, s.a.ExecuteWith(bg, opts, taking(2*time.Second, assert.AnError)), context.DeadlineExceeded, true)
		assert.Equal(t, 12*time.Second, s.elapsed())
		assertNotDone(t, s.b.Execute(bg, succeeding), context.DeadlineExceeded, false)
		time.Sleep(2 * time.Second)
		require.Error(t, s.finish())
		assert.Zero(t, s.a.Stats().Retried)
	})
}

func TestAcknowledgedWorkGoesFirst(t *testing.T) {
	t.Parallel()
	// flood has a request come in each millisecond, until the returned function is called.
	flood := func(handler func() error) (end func()) {
		var over atomic.Bool
		var requests sync.WaitGroup
		requests.Go(func() {
			for ; !over.Load(); time.Sleep(time.Millisecond) {
				requests.Go(func() { _ = handler() })
			}
		})
		return func() { over.Store(true); requests.Wait() }
	}
	bubble(t, "the follow-up work of a task that was running", func(t *testing.T) {
		var doneAfter time.Duration
		s := beginStop(t, executor.Fixed(2), func(s *stopping) {
			require.NoError(t, s.a.Execute(bg, func(ctx context.Context) error {
				time.Sleep(time.Second)
				return s.a.Execute(ctx, func(context.Context) error { doneAfter = s.elapsed(); return nil })
			}))
		})
		end := flood(func() error { return s.a.Execute(bg, taking(10*time.Millisecond, nil)) })
		time.Sleep(1100 * time.Millisecond)
		end()
		require.NoError(t, s.finish())
		assert.Less(t, doneAfter, 1050*time.Millisecond)
	})
	bubble(t, "tasks that wait for their key", func(t *testing.T) {
		s := beginStop(t, executor.Single(), func(s *stopping) {
			for range 1000 {
				require.NoError(t, s.a.ExecuteWith(bg, executor.TaskOptions{Key: "k"}, taking(time.Millisecond, nil)))
			}
		})
		end := flood(func() error { return s.a.Execute(bg, taking(2*time.Millisecond, nil)) })
		time.Sleep(time.Second)
		synctest.Wait()
		assert.EqualValues(t, 1000, s.a.Stats().Completed)
		end()
		require.NoError(t, s.finish())
	})
	for _, workers := range []int{1, 4} {
		bubble(t, "tasks that add to a batcher", func(t *testing.T) {
			var rows *batch.Batcher[bool]
			var acknowledged atomic.Int64
			s := beginStop(t, executor.Fixed(workers), func(s *stopping) {
				rows, _ = batch.New(s.a, "rows", batch.Config{Size: 100, Wait: time.Second}, func(_ context.Context, items []bool) error {
					time.Sleep(200 * time.Millisecond)
					acknowledged.Add(int64(len(slices.DeleteFunc(items, func(early bool) bool { return !early }))))
					return nil
				})
				for range 1000 {
					require.NoError(t, s.a.ExecuteWith(bg, executor.TaskOptions{Key: "k"}, func(ctx context.Context) error {
						time.Sleep(time.Millisecond)
						return rows.Add(ctx, true)
					}))
				}
			})
			end := flood(func() error { return rows.Add(bg, false) })
			time.Sleep(3500 * time.Millisecond)
			assert.EqualValues(t, 1000, acknowledged.Load())
			end()
			require.NoError(t, s.finish())
		})
	}
}

func TestADispatcherIsTrustedWhileItsHookStops(t *testing.T) {
	t.Parallel()
	// waits runs tasks of a second from a goroutine of a hook that is stopping, and says which it waited for.
	waits := func(t *testing.T, onIntake bool, results ...error) (waited []bool) {
		app := startApp(t, poolfx.Module, twoPools, slowHook(0), fx.Invoke(func(lc fx.Lifecycle, intake poolfx.Intake, a poolA) {
			stop := make(chan struct{})
			var dispatcher sync.WaitGroup
			dispatch := func() {
				<-stop
				for _, result := range results {
					start := time.Now()
					_ = a.Execute(bg, taking(time.Second, result))
					if waited = append(waited, time.Since(start) > 0); result != nil {
						time.Sleep(1100 * time.Millisecond)
					}
					time.Sleep(time.Millisecond)
				}
			}
			if onIntake { // and it does not wait for the dispatcher
				intake.Append(fx.StartStopHook(func() { dispatcher.Go(dispatch) }, func() error {
					defer close(stop)
					return a.Execute(bg, taking(time.Millisecond, nil))
				}))
				lc.Append(fx.StopHook(dispatcher.Wait))
				return
			}
			lc.Append(fx.StartStopHook(func() { dispatcher.Go(dispatch) }, func() { close(stop); dispatcher.Wait() }))
		}))
		_, _ = app.stop()
		return waited
	}
	bubble(t, "after a success, and until a failure", func(t *testing.T) {
		assert.Equal(t, []bool{true, true, false, false, true, false}, waits(t, false, assert.AnError, nil, nil, assert.AnError, nil, nil))
	})
	bubble(t, "from the first, on Intake", func(t *testing.T) {
		assert.Equal(t, []bool{false, false, false}, waits(t, true, nil, nil, nil))
	})
	bubble(t, "but no other goroutine is, before the hook has used half of the time", func(t *testing.T) {
		s := beginStop(t, executor.Fixed(32), nil)
		require.NoError(t, <-request(func() error {
			for waited := true; waited; {
				start := time.Now()
				if err := s.a.Execute(bg, taking(100*time.Millisecond, nil)); err != nil {
					return err
				}
				waited = time.Since(start) > 0
			}
			return nil
		}))
		assert.InDelta(t, 6, s.elapsed().Seconds(), 0.11)
		require.NoError(t, s.finish())
	})
}
