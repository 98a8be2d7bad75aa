package poolfx_test

import (
	"context"
	"fmt"
	"math/rand/v2"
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
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

func TestAWaiterDoesNotGiveUpOnAPoolThatIsOnlySlow(t *testing.T) {
	t.Parallel()
	bubble(t, "blocked behind a delay", func(t *testing.T) {
		s := beginStop(t, executor.Config{CorePoolSize: 2, QueueCapacity: 1, Rejection: executor.Block}, func(s *stopping) {
			require.NoError(t, s.a.ExecuteWith(bg, executor.TaskOptions{Key: "k", Delay: 5 * time.Second}, succeeding))
		})
		assert.NoError(t, <-request(func() error { return s.a.ExecuteWith(bg, executor.TaskOptions{Key: "k"}, succeeding) }))
		assert.NoError(t, s.finish())
	})
	bubble(t, "an Add behind a batch's backoff", func(t *testing.T) {
		var rows *batch.Batcher[int]
		var calls atomic.Int64
		s := beginStop(t, executor.Fixed(4), func(s *stopping) {
			rows, _ = batch.New(s.a, "rows", batch.Config{Size: 2, Wait: time.Second, Capacity: 100, Retry: executor.Retry{Attempts: 2}}, func(context.Context, []int) error {
				if calls.Add(1) == 1 {
					return executor.RetryAfter(assert.AnError, 5*time.Second)
				}
				return nil
			})
			for i := range 4 {
				require.NoError(t, rows.Add(bg, i))
			}
		})
		assert.NoError(t, <-request(func() error { return rows.Add(bg, 9) }))
		assert.NoError(t, s.finish())
	})
	bubble(t, "behind a moving key, beside one long acknowledged task", func(t *testing.T) {
		s := beginStop(t, executor.Fixed(4), func(s *stopping) { require.NoError(t, s.a.Execute(bg, taking(6*time.Second, nil))) })
		var answers []<-chan error
		for range 50 {
			answers = append(answers, request(func() error {
				return s.a.ExecuteWith(bg, executor.TaskOptions{Key: "k"}, taking(100*time.Millisecond, nil))
			}))
		}
		refused := 0
		for _, answer := range answers {
			if <-answer != nil {
				refused++
			}
		}
		assert.Zero(t, refused)
		assert.NoError(t, s.finish())
	})
}

func TestWhatADroppedHookSubmitsDoesNotHoldUpTheSaves(t *testing.T) {
	t.Parallel()
	for name, n := range map[string]int{"Execute": 2000, "Add": 20} {
		bubble(t, name, func(t *testing.T) {
			var a, b *executor.Pool
			var audit *batch.Batcher[int]
			var saved, audited atomic.Int64
			dropped := func(ctx context.Context, _ error) {
				if name == "Add" {
					_ = audit.Add(ctx, 1)
					return
				}
				_ = b.Execute(ctx, func(context.Context) error { time.Sleep(10 * time.Millisecond); audited.Add(1); return nil })
			}
			app := startApp(t, poolfx.Module, poolfx.Pool("b", executor.Fixed(32)),
				poolfx.Pool("a", executor.Fixed(16), executor.WithHooks(executor.Hooks{Dropped: dropped})),
				fx.Invoke(func(pa poolA, pb poolB) { a, b = pa.Pool, pb.Pool }), slowHook(0))
			audit, _ = batch.New(b, "audit", batch.Config{Size: 100, Wait: time.Second}, func(_ context.Context, v []int) error { audited.Add(int64(len(v))); return nil })
			for range n {
				require.NoError(t, a.ExecuteWith(bg, executor.TaskOptions{Delay: time.Hour, OnAbandon: func(context.Context, error) error {
					time.Sleep(20 * time.Millisecond)
					saved.Add(1)
					return nil
				}}, succeeding))
			}
			took, err := app.stop()
			assert.NoError(t, err)
			assert.Less(t, took, 5*time.Second)
			assert.EqualValues(t, n, saved.Load(), "saved")
			assert.EqualValues(t, n, audited.Load(), "audited")
			time.Sleep(time.Hour)
		})
	}
}

func TestAFutureThatWasReadIsExcusedThoughTheStopShortenedItsBackoff(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		s := beginStop(t, executor.Fixed(2), func(s *stopping) {
			require.NoError(t, s.b.Execute(bg, func(ctx context.Context) error {
				f, _ := executor.SubmitWith(ctx, s.a, executor.TaskOptions{Retry: executor.Retry{Attempts: 2, Backoff: time.Minute}},
					func(context.Context) (int, error) { return 0, assert.AnError })
				_, err := f.Get(ctx)
				assert.Error(t, err)
				return nil
			}))
		})
		assert.NoError(t, s.finish())
	})
}

func TestAWaiterHearsThatAQueuedCallOfItsTaskWasRefused(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var reg *executor.Registry
		release := make(chan struct{})
		app := startApp(t, poolfx.Module, fx.Populate(&reg), hookOf(fx.StopHook(func() { <-release })))
		p, _ := reg.New("tenant", executor.Single())
		c, _ := command.New(reg, "c", command.Config{Isolation: command.Semaphore})
		go func() { _, _ = app.stop() }()
		synctest.Wait()
		var ran atomic.Bool
		answer := request(func() error {
			return p.Execute(bg, func(ctx context.Context) error {
				time.Sleep(time.Second)
				command.Queue(context.WithoutCancel(ctx), c, func(context.Context) (int, error) { ran.Store(true); return 0, nil }, nil)
				return nil
			})
		})
		ctx, cancel := context.WithTimeout(bg, time.Millisecond)
		defer cancel()
		_ = reg.Close(ctx)
		assert.True(t, <-answer != nil || ran.Load(), "nil, though the follow-up never ran")
		close(release)
		time.Sleep(time.Minute)
	})
}

// The race detector is the judge here, so it is repeated.
func TestABatchWhoseFlushAddsManyItemsToOthersIsConfirmed(t *testing.T) {
	t.Parallel()
	for range 100 {
		synctest.Test(t, func(t *testing.T) {
			s := beginStop(t, executor.Fixed(4), nil)
			slow := func(context.Context, []int) error { time.Sleep(time.Millisecond); return nil }
			x, _ := batch.New(s.b, "x", batch.Config{Size: 50, Wait: time.Hour}, slow)
			y, _ := batch.New(s.b, "y", batch.Config{Size: 50, Wait: time.Hour}, slow)
			front, _ := batch.New(s.a, "front", batch.Config{Size: 1, Wait: time.Hour}, func(ctx context.Context, _ []int) error {
				for i := range 50 {
					_, _ = x.Add(ctx, i), y.Add(ctx, i)
				}
				return nil
			})
			require.NoError(t, front.Add(bg, 1))
			require.NoError(t, s.finish())
		})
	}
}

// Likewise.
func TestDoMayTimeOutJustAsItGivesUp(t *testing.T) {
	t.Parallel()
	for range 100 {
		synctest.Test(t, func(t *testing.T) {
			s := beginStop(t, executor.Single(), nil)
			rows, _ := batch.New(s.a, "rows", batch.Config{Size: 100, Wait: time.Hour}, func(context.Context, []int) error { return nil })
			request(func() error { return s.a.Execute(bg, taking(5*time.Second, nil)) })
			ctx, cancel := context.WithTimeout(bg, 4*time.Second)
			defer cancel()
			var answers []<-chan error
			for range 20 {
				answers = append(answers, request(func() error { return rows.Do(ctx, 1) }))
			}
			for _, answer := range answers {
				err := <-answer
				assert.Error(t, err)
				assert.NotErrorIs(t, err, executor.ErrUnconfirmed)
			}
			require.ErrorContains(t, s.finish(), "gave up waiting")
		})
	}
}

func TestEachTaskIsDoneOrSavedOnceAndAKeysSavesAreInOrder(t *testing.T) {
	t.Parallel()
	for seed := range uint64(50) {
		bubble(t, fmt.Sprint(seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 3))
			cfg := executor.Config{CorePoolSize: 1 + r.IntN(4), QueueCapacity: 5 + r.IntN(60), Rejection: []executor.Policy{executor.Abort, executor.Block}[r.IntN(2)]}
			var p *executor.Pool
			app := startApp(t, poolfx.Module, poolfx.Pool("a", cfg), slowHook(time.Second), fx.Invoke(func(a poolA) { p = a.Pool }))
			var mu sync.Mutex
			saved, ends := map[string][]int{}, map[int]int{}
			var accepted []int
			long := r.IntN(2) == 0
			for i := range 60 {
				key, fails, takes, saveTakes := fmt.Sprint(r.IntN(4)), r.IntN(3) == 0, time.Duration(r.IntN(50))*time.Millisecond, time.Duration(r.IntN(10))*time.Millisecond
				if long {
					takes *= 30
				}
				o := executor.TaskOptions{Key: key, Priority: r.IntN(2), Delay: []time.Duration{0, 0, 0, 0, time.Second, time.Hour}[r.IntN(6)],
					MaxWait: []time.Duration{0, 0, 100 * time.Millisecond}[r.IntN(3)], Retry: executor.Retry{Attempts: r.IntN(3), Backoff: time.Duration(1+r.IntN(9)) * time.Second},
					OnAbandon: func(context.Context, error) error {
						mu.Lock()
						saved[key] = append(saved[key], i)
						ends[i]++
						mu.Unlock()
						time.Sleep(saveTakes)
						return nil
					}}
				ctx, cancel := context.WithTimeout(bg, time.Millisecond)
				if p.ExecuteWith(ctx, o, func(ctx context.Context) error {
					select {
					case <-time.After(takes):
					case <-ctx.Done():
						return ctx.Err()
					}
					if fails {
						return assert.AnError
					}
					mu.Lock()
					defer mu.Unlock()
					ends[i]++
					return nil
				}) == nil {
					accepted = append(accepted, i)
				}
				cancel()
			}
			if r.IntN(3) == 0 {
				time.AfterFunc(time.Duration(r.IntN(500))*time.Millisecond, func() { p.ShutdownNow() })
			}
			_, err := app.stop()
			mu.Lock()
			defer mu.Unlock()
			for _, i := range accepted {
				assert.Equal(t, 1, ends[i], "task %d, Stop: %v", i, err)
			}
			for key, order := range saved {
				assert.True(t, slices.IsSorted(order), "%s: %v", key, order)
			}
			mu.Unlock()
			time.Sleep(time.Hour)
			mu.Lock()
		})
	}
}
