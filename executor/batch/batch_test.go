package batch_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/executortest"
)

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler)) // many tests fail batches on purpose
	goleak.VerifyTestMain(m)
}

var bg = context.Background()

func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// A sink records batches.
type sink struct {
	takes time.Duration
	fail  func(items []int) error // may be nil

	mu      sync.Mutex
	batches [][]int
}

func (s *sink) flush(_ context.Context, items []int) error {
	s.mu.Lock()
	s.batches = append(s.batches, items)
	s.mu.Unlock()
	if time.Sleep(s.takes); s.fail != nil {
		return s.fail(items)
	}
	return nil
}

func (s *sink) save(ctx context.Context, items []int, _ error) error { return s.flush(ctx, items) }

func (s *sink) read() [][]int {
	synctest.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.batches)
}

func alwaysFail([]int) error { return assert.AnError }

// newBatcher makes one named "events", with a suffix if the pool has that already.
func newBatcher(t *testing.T, p *executor.Pool, cfg batch.Config, s *sink, opts ...batch.Option[int]) *batch.Batcher[int] {
	t.Helper()
	b, err := batch.New(p, "events", cfg, s.flush, opts...)
	if err != nil {
		b, err = batch.New(p, "events-2", cfg, s.flush, opts...)
	}
	require.NoError(t, err)
	return b
}

func add(t *testing.T, b *batch.Batcher[int], items ...int) {
	t.Helper()
	for _, item := range items {
		require.NoError(t, b.Add(bg, item))
	}
}

func sleepTask(d time.Duration) executor.Task {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func TestMistakesNameTheBatcherAndTheField(t *testing.T) {
	p, flush := executortest.New(t, executor.Single()), new(sink).flush
	for want, cfg := range map[string]batch.Config{
		"Size is 0":            {Wait: 1},
		"Wait is 0s":           {Size: 1},
		"Capacity is 9":        {Size: 10, Wait: 1, Capacity: 9},
		"Capacity is -1":       {Size: 1, Wait: 1, Capacity: -1},
		"Retry.Backoff is 2s":  {Size: 1, Wait: 1, Retry: executor.Retry{Backoff: 2 * time.Second, MaxBackoff: time.Second}},
		"Concurrency is -1":    {Size: 1, Wait: 1, Concurrency: -1},
		"Retry.Attempts is -1": {Size: 1, Wait: 1, Retry: executor.Retry{Attempts: -1}},
	} {
		_, err := batch.New(p, "events", cfg, flush)
		require.ErrorContains(t, err, `batcher "events": `+want)
	}
	valid := batch.Config{Size: 1, Wait: 1}
	_, err := batch.New(p, " ", valid, flush)
	require.ErrorContains(t, err, "the name must be")
	_, err = batch.New(nil, "events", valid, flush)
	require.ErrorContains(t, err, "the pool is nil")
	_, err = batch.New[int](p, "events", valid, nil)
	require.ErrorContains(t, err, "flush is nil")
}

func TestWhenABatchIsFlushed(t *testing.T) {
	cfg := batch.Config{Size: 3, Wait: time.Second}
	bubble(t, "when it is full, or has waited", func(t *testing.T) {
		var s sink
		add(t, newBatcher(t, executortest.New(t, executor.Single()), cfg, &s), 1, 2, 3, 4)
		time.Sleep(time.Second - 1)
		assert.Equal(t, [][]int{{1, 2, 3}}, s.read())
		time.Sleep(time.Nanosecond)
		assert.Equal(t, [][]int{{1, 2, 3}, {4}}, s.read())
	})
	for policy := executor.Abort; policy <= executor.Block; policy++ {
		bubble(t, "even by a full pool, and it takes items until then, under "+policy.String(), func(t *testing.T) {
			p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, MaxQueueWait: time.Second, Rejection: policy})
			var s sink
			b := newBatcher(t, p, cfg, &s)
			add(t, b, 1)
			require.NoError(t, p.Execute(bg, sleepTask(time.Minute)))
			require.NoError(t, p.ExecuteWith(bg, executor.TaskOptions{MaxWait: -1}, sleepTask(0)))
			assert.Zero(t, p.Stats().Rejected, "a batch that is filling takes no room")
			time.Sleep(30 * time.Second)
			if policy == executor.DiscardOldest {
				require.NoError(t, errors.Join(p.Execute(bg, sleepTask(0)), p.Execute(bg, sleepTask(0))))
			}
			add(t, b, 2)
			time.Sleep(30 * time.Second)
			assert.Equal(t, [][]int{{1, 2}}, s.read())
		})
	}
	bubble(t, "one at a time and in order, retries included", func(t *testing.T) {
		failed := false
		s := sink{fail: func([]int) (err error) {
			if !failed {
				failed, err = true, assert.AnError
			}
			return err
		}}
		cfg := batch.Config{Size: 1, Wait: time.Second, Retry: executor.Retry{Attempts: 2}}
		add(t, newBatcher(t, executortest.New(t, executor.Fixed(4)), cfg, &s), 1, 2, 3)
		time.Sleep(time.Second)
		assert.Equal(t, [][]int{{1}, {1}, {2}, {3}}, s.read())
	})
	bubble(t, "or as many at once as Concurrency says", func(t *testing.T) {
		s := sink{takes: time.Second}
		add(t, newBatcher(t, executortest.New(t, executor.Fixed(4)), batch.Config{Size: 1, Wait: time.Second, Concurrency: 2}, &s), 1, 2, 3, 4, 5)
		for _, want := range []int{2, 4, 5} {
			assert.Len(t, s.read(), want)
			time.Sleep(time.Second)
		}
	})
	bubble(t, "without its adders' values", func(t *testing.T) {
		type key struct{}
		b, err := batch.New(executortest.New(t, executor.Single()), "events", cfg, func(ctx context.Context, _ []int) error {
			assert.Nil(t, ctx.Value(key{}))
			return assert.AnError
		})
		require.NoError(t, err)
		require.Equal(t, assert.AnError, b.Do(context.WithValue(bg, key{}, 1), 1))
	})
}

func TestWaiting(t *testing.T) {
	small := batch.Config{Size: 2, Wait: time.Second, Capacity: 2}
	bubble(t, "Add waits only for capacity, and refuses the item if its context ends", func(t *testing.T) {
		s, start := sink{takes: time.Minute}, time.Now()
		b := newBatcher(t, executortest.New(t, executor.Single()), small, &s)
		add(t, b, 1, 2)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		require.ErrorIs(t, b.Add(ctx, 3), context.DeadlineExceeded)
		add(t, b, 4)
		assert.Equal(t, time.Minute, time.Since(start))
		time.Sleep(time.Hour)
		assert.Equal(t, [][]int{{1, 2}, {4}}, s.read())
	})
	bubble(t, "the pool's only worker flushes what it waits for, deadline or not", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		var s sink
		b := newBatcher(t, p, small, &s)
		f, err := executor.Submit(bg, p, func(ctx context.Context) (int, error) {
			ctx, cancel := context.WithTimeout(ctx, time.Hour)
			defer cancel()
			return 0, errors.Join(b.Add(ctx, 1), b.Add(ctx, 2), b.Add(ctx, 3), b.Do(ctx, 4), b.Do(bg, 5))
		})
		require.NoError(t, err)
		_, err = f.Get(bg)
		require.NoError(t, err)
		assert.Equal(t, [][]int{{1, 2}, {3, 4}, {5}}, s.read())
	})
	bubble(t, "a worker's Add takes the room that any batch leaves", func(t *testing.T) {
		p, start := executortest.New(t, executor.Single()), time.Now()
		s := sink{fail: func(items []int) error {
			if items[0] == 1 {
				return executor.RetryAfter(assert.AnError, time.Hour)
			}
			return nil
		}}
		b := newBatcher(t, p, batch.Config{Size: 1, Wait: time.Second, Capacity: 2, Concurrency: 2, Retry: executor.Retry{Attempts: 2}}, &s)
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error {
			assert.NoError(t, errors.Join(b.Add(ctx, 1), b.Add(ctx, 2), b.Add(ctx, 3), b.Add(ctx, 4)))
			assert.Zero(t, time.Since(start))
			return nil
		}))
		time.Sleep(2 * time.Hour)
	})
	for _, concurrency := range []int{1, 2} {
		bubble(t, "a flush cannot wait for its own batcher", func(t *testing.T) {
			cfg := batch.Config{Size: 1, Wait: time.Second, Capacity: 1, Concurrency: concurrency}
			var b *batch.Batcher[int]
			b, err := batch.New(executortest.New(t, executor.Fixed(4)), "events", cfg, func(ctx context.Context, _ []int) error {
				assert.ErrorContains(t, b.Do(bg, 2), "own batcher")
				assert.ErrorContains(t, b.Add(bg, 2), "own batcher")
				var helper sync.WaitGroup
				helper.Go(func() { assert.ErrorContains(t, b.Do(ctx, 2), "own batcher") })
				helper.Wait()
				return nil
			})
			require.NoError(t, err)
			require.NoError(t, b.Do(bg, 1))
		})
	}
}

func TestStopping(t *testing.T) {
	patient := batch.Config{Size: 10, Wait: time.Hour}
	closeWithin := func(p *executor.Pool, d time.Duration) error {
		ctx, cancel := context.WithTimeout(bg, d)
		defer cancel()
		return p.Close(ctx)
	}
	bubble(t, "Close flushes once draining tasks have added theirs, and refuses others", func(t *testing.T) {
		p, start := executortest.New(t, executor.Fixed(2)), time.Now()
		var s sink
		b := newBatcher(t, p, patient, &s)
		add(t, b, 1)
		require.NoError(t, p.Execute(bg, func(context.Context) error { time.Sleep(time.Second); return b.Add(bg, 2) }))
		time.AfterFunc(time.Millisecond, func() { assert.ErrorIs(t, b.Add(bg, 3), executor.ErrShutdown) })
		require.NoError(t, p.Close(bg))
		assert.Equal(t, [][]int{{1, 2}}, s.read())
		assert.Equal(t, time.Second, time.Since(start))
	})
	for _, workers := range []int{1, 4} {
		bubble(t, "it is no slower than normal running", func(t *testing.T) {
			work := func(finish func(*executor.Pool)) (last time.Duration) {
				p, start := executortest.New(t, executor.Fixed(workers)), time.Now()
				b, err := batch.New(p, "events", batch.Config{Size: 100, Wait: time.Second}, func(context.Context, []int) error {
					time.Sleep(100 * time.Millisecond)
					last = time.Since(start)
					return nil
				})
				require.NoError(t, err)
				for item := range 1000 {
					require.NoError(t, p.ExecuteWith(bg, executor.TaskOptions{Key: "k"}, func(ctx context.Context) error {
						time.Sleep(2 * time.Millisecond)
						return b.Add(ctx, item)
					}))
				}
				finish(p)
				require.NoError(t, closeWithin(p, 12*time.Second))
				return last
			}
			assert.LessOrEqual(t, work(func(*executor.Pool) {}), work(func(*executor.Pool) { time.Sleep(time.Minute) }))
		})
	}
	bubble(t, "tasks that wait in Do can add no more", func(t *testing.T) {
		p, start := executortest.New(t, executor.Fixed(3)), time.Now()
		var s sink
		b := newBatcher(t, p, patient, &s)
		for item := range 6 {
			require.NoError(t, p.Execute(bg, func(context.Context) error { time.Sleep(time.Second); return b.Do(bg, item/3) }))
		}
		require.NoError(t, p.Close(bg))
		assert.Equal(t, [][]int{{0, 0, 0}, {1, 1, 1}}, s.read())
		assert.Equal(t, 2*time.Second, time.Since(start))
	})
	bubble(t, "a task that never ends does not keep a batch from the deadline", func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(2))
		var s sink
		add(t, newBatcher(t, p, patient, &s), 1)
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error { <-ctx.Done(); return nil }))
		require.Error(t, closeWithin(p, 12*time.Second))
		assert.Equal(t, [][]int{{1}}, s.read())
	})
	bubble(t, "Shutdown flushes at once, and also ends the wait for capacity", func(t *testing.T) {
		p, s := executortest.New(t, executor.Single()), sink{takes: time.Minute}
		b := newBatcher(t, p, batch.Config{Size: 2, Wait: time.Hour, Capacity: 3}, &s)
		add(t, b, 1, 2, 3)
		start := time.Now()
		time.AfterFunc(time.Second, p.Shutdown)
		require.ErrorIs(t, b.Add(bg, 4), executor.ErrShutdown)
		assert.Equal(t, time.Second, time.Since(start))
		require.NoError(t, p.AwaitTermination(bg))
		assert.Equal(t, [][]int{{1, 2}, {3}}, s.read())
		assert.Equal(t, 2*time.Minute, time.Since(start))
	})
	bubble(t, "so does removing the pool", func(t *testing.T) {
		pools, start := executor.NewRegistry(), time.Now()
		p, err := pools.New("tenant", executor.Single())
		require.NoError(t, err)
		var s sink
		add(t, newBatcher(t, p, patient, &s), 1)
		require.NoError(t, pools.Remove(bg, "tenant"))
		assert.Equal(t, [][]int{{1}}, s.read())
		assert.Zero(t, time.Since(start))
	})
	bubble(t, "a batch that fails then is reported, unless it is saved", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		var saved sink
		add(t, newBatcher(t, p, patient, &sink{fail: alwaysFail}), 1)
		add(t, newBatcher(t, p, patient, &sink{fail: alwaysFail}, batch.OnAbandon(saved.save)), 2)
		var left *executor.DrainError
		require.ErrorAs(t, p.Close(bg), &left)
		assert.Equal(t, []executor.Undrained{{Pool: "test", Failed: 1}}, left.Pools)
		assert.ErrorContains(t, left, "0 dropped, 1 failed during the stop")
		assert.Equal(t, [][]int{{2}}, saved.read())
	})
	bubble(t, "even if it failed between Shutdown and Close", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		add(t, newBatcher(t, p, patient, &sink{fail: alwaysFail}), 1)
		p.Shutdown()
		synctest.Wait()
		require.ErrorContains(t, p.Close(bg), "1 failed")
		require.NoError(t, p.Close(bg), "it is reported once")
	})
	bubble(t, "and so is one that is dropped", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error { <-ctx.Done(); return nil }))
		var s, saved sink
		add(t, newBatcher(t, p, patient, &s), 1)
		b := newBatcher(t, p, batch.Config{Size: 2, Wait: time.Hour}, &s, batch.OnAbandon(saved.save))
		add(t, b, 2, 3)
		go func() { assert.ErrorIs(t, b.Do(bg, 4), executor.ErrStopped) }()
		synctest.Wait()
		var left *executor.DrainError
		require.ErrorAs(t, closeWithin(p, time.Second), &left)
		assert.Equal(t, 1, left.Pools[0].Dropped)
		assert.Equal(t, [][]int{{2, 3}, {4}}, saved.read())
		assert.Empty(t, s.read())
	})
	bubble(t, "a hard stop ends a wait for capacity that Close had allowed", func(t *testing.T) {
		p, start := executortest.New(t, executor.Fixed(2)), time.Now()
		b := newBatcher(t, p, batch.Config{Size: 1, Wait: time.Hour, Capacity: 1}, &sink{takes: time.Minute})
		add(t, b, 1)
		require.NoError(t, p.Execute(bg, func(context.Context) error {
			assert.ErrorIs(t, b.Add(bg, 2), executor.ErrShutdown)
			assert.Equal(t, time.Second, time.Since(start))
			return nil
		}))
		require.Error(t, closeWithin(p, time.Second))
		require.NoError(t, p.AwaitTermination(bg))
	})
	bubble(t, "a task's OnAbandon can wait for a batcher whose batches are being abandoned", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		var saved sink
		cfg := batch.Config{Size: 1, Wait: time.Hour, Capacity: 1, Retry: executor.Retry{Attempts: 2, Backoff: time.Hour}}
		b := newBatcher(t, p, cfg, &sink{fail: alwaysFail}, batch.OnAbandon(saved.save))
		for item := range 3 {
			later := executor.TaskOptions{Delay: time.Hour, OnAbandon: func(ctx context.Context, _ error) error { return b.Add(ctx, item) }}
			require.NoError(t, p.ExecuteWith(bg, later, sleepTask(0)))
		}
		require.NoError(t, closeWithin(p, time.Minute))
		assert.Equal(t, [][]int{{0}, {1}, {2}}, saved.read())
	})
	bubble(t, "a batch that is dropped and not saved is logged with the name and its size", func(t *testing.T) {
		var out bytes.Buffer
		defer slog.SetDefault(slog.Default())
		slog.SetDefault(slog.New(slog.NewTextHandler(&out, nil)))
		p := executortest.New(t, executor.Single())
		require.NoError(t, p.Execute(bg, func(ctx context.Context) error { <-ctx.Done(); return nil }))
		var s, saved sink
		add(t, newBatcher(t, p, patient, &s), 1, 2)
		add(t, newBatcher(t, p, patient, &s, batch.OnAbandon(saved.save)), 3)
		require.Error(t, closeWithin(p, time.Second))
		assert.Regexp(t, `a stop dropped a batch: .*from batcher \\"events\\".*items lost: 2`, out.String())
		assert.Equal(t, 1, strings.Count(out.String(), "a stop dropped a batch"))
	})
	bubble(t, "an earlier failure is logged with the name, and is not Close's to report", func(t *testing.T) {
		var out bytes.Buffer
		defer slog.SetDefault(slog.Default())
		slog.SetDefault(slog.New(slog.NewTextHandler(&out, nil)))
		p := executortest.New(t, executor.Single())
		require.Error(t, newBatcher(t, p, patient, &sink{fail: alwaysFail}).Do(bg, 1))
		require.NoError(t, p.Close(bg))
		assert.Contains(t, out.String(), `batcher \"events\": `+assert.AnError.Error())
	})
}

// Close has a batch start before it has told all its pools' loops to end.
func TestStressABatchThatFailsAsCloseBeginsIsReported(t *testing.T) {
	for range 20 {
		pools := executor.NewRegistry()
		var last *executor.Pool
		for i := range 200 {
			last, _ = pools.New(fmt.Sprintf("pool %03d", i), executor.Single())
		}
		add(t, newBatcher(t, last, batch.Config{Size: 10, Wait: time.Hour}, &sink{fail: alwaysFail}), 1)
		require.ErrorContains(t, pools.Close(bg), "1 failed")
	}
}

// Adders, some of them the pool's own tasks, race failures and each way to stop.
func TestStressEveryAcceptedItemIsFlushedOrSavedOnce(t *testing.T) {
	const adders, each = 4, 30
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 0))
			p := executortest.New(t, executor.Config{CorePoolSize: 1 + r.IntN(3), QueueCapacity: r.IntN(3), Rejection: executor.Block})
			cfg := batch.Config{Size: 1 + r.IntN(5), Wait: time.Millisecond, Capacity: 5 + r.IntN(5), Concurrency: r.IntN(3), Retry: executor.Retry{Attempts: 2}}
			var accepted, ended [adders * each]atomic.Int32
			var flushes, added atomic.Int32
			end := func(_ context.Context, items []int, _ error) error {
				for _, item := range items {
					ended[item].Add(1)
				}
				return nil
			}
			b, err := batch.New(p, "events", cfg, func(ctx context.Context, items []int) error {
				assert.True(t, 0 < len(items) && len(items) <= cfg.Size)
				if time.Sleep(time.Millisecond); flushes.Add(1)%3 == 0 {
					return assert.AnError
				}
				return end(ctx, items, nil)
			}, batch.OnAbandon(end))
			require.NoError(t, err)

			ctx, cancel := context.WithTimeout(bg, time.Second)
			defer cancel()
			stop, stopAt := []func(){p.Shutdown, func() { p.ShutdownNow() }, func() { _ = p.Close(ctx) }}[r.IntN(3)], r.Int32N(adders*each)+1
			var all sync.WaitGroup
			for adder := range adders {
				all.Go(func() {
					for item := adder * each; item < (adder+1)*each; item++ {
						task := func(context.Context) error {
							if b.Add(bg, item) == nil {
								accepted[item].Add(1)
							}
							return nil
						}
						if adder%2 == 0 {
							_ = task(bg)
						} else {
							_ = p.Execute(bg, task)
						}
						if added.Add(1) == stopAt {
							all.Go(stop)
						}
					}
				})
			}
			all.Wait()
			require.NoError(t, p.AwaitTermination(bg))
			for item := range accepted {
				require.Equal(t, accepted[item].Load(), ended[item].Load(), "item %d, seed %d", item, seed)
			}
		})
	}
}
