package executor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
	"github.com/threadpool/threadpool/internal/goid"
	"github.com/threadpool/threadpool/internal/testproc"
)

func upTo(n int) []int {
	items := make([]int, n)
	for i := range items {
		items[i] = i
	}
	return items
}

func slowDouble(_ context.Context, i int) (int, error) {
	time.Sleep(time.Duration(1+i%3) * time.Millisecond)
	return 2 * i, nil
}

func TestMapKeepsTheOrderAndWaitsForRoomUnderEveryPolicy(t *testing.T) {
	t.Parallel()
	for policy := executor.Abort; policy <= executor.Block; policy++ {
		bubble(t, policy.String(), func(t *testing.T) {
			p, s := fullPool(t, policy)
			var results []int
			mapped := async(func() (err error) {
				results, err = executor.Map(bg, p, upTo(4), func(ctx context.Context, i int) (int, error) {
					assert.NotEmpty(t, executor.WorkerName(ctx))
					return slowDouble(ctx, i)
				})
				return err
			})
			requireWaiting(t, mapped)
			s.finishAll()
			require.NoError(t, <-mapped)
			assert.Equal(t, []int{0, 2, 4, 6}, results)
			requireCounts(t, p, counts{Accepted: 6, Completed: 6})
		})
	}
}

func TestAGroupKeepsThePoolBusyAndReadsLittleAhead(t *testing.T) {
	t.Parallel()
	for want, cfg := range map[int]executor.Config{
		4: {CorePoolSize: 4}, 5: {CorePoolSize: 4, QueueCapacity: 3}, 8: executor.Fixed(4), 100: executor.Cached(),
	} {
		bubble(t, "", func(t *testing.T) {
			p := executortest.New(t, cfg)
			s := newStage(t)
			var read atomic.Int32
			items := func(yield func(int) bool) {
				for i := 0; i < 100 && read.Add(1) > 0 && yield(i); i++ {
				}
			}
			done := async(func() error {
				return executor.ForEach(bg, p, items, func(ctx context.Context, i int) error { return s.task(i)(ctx) })
			})
			for finished := range 50 {
				c := countsOf(p)
				require.Equal(t, min(p.Config().MaxPoolSize, 100-finished), c.Active)
				require.LessOrEqual(t, c.Active+c.Queued, want)
				require.LessOrEqual(t, int(read.Load()), c.Accepted+1)
				s.finish(finished)
			}
			s.finishAll()
			require.NoError(t, outcome(t, done))
		})
	}
}

func TestAGroupOfSlowItemsFollowsTheLimitUp(t *testing.T) {
	t.Parallel()
	// mapSlowly starts a group whose items outlast the test's checks.
	mapSlowly := func(t *testing.T, cfg executor.Config) *executor.Pool {
		p := executortest.New(t, cfg)
		mapped := async(func() error {
			return executor.ForEach(bg, p, slices.Values(upTo(50)), func(ctx context.Context, _ int) error { return sleep(time.Hour)(ctx) })
		})
		t.Cleanup(func() { assert.NoError(t, <-mapped) })
		return p
	}
	bubble(t, "after a resize", func(t *testing.T) {
		p := mapSlowly(t, executor.Fixed(1))
		require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.CorePoolSize, c.MaxPoolSize = 16, 16 }))
		synctest.Wait()
		assert.Equal(t, 16, p.Stats().Active)
	})
	bubble(t, "in an adaptive pool", func(t *testing.T) {
		p := mapSlowly(t, executor.Adaptive(32))
		time.Sleep(30 * time.Minute)
		assert.Equal(t, 32, p.Stats().Active, "as many as if each item had been given to Execute")
	})
}

func TestAGroupEnds(t *testing.T) {
	var out bytes.Buffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&out, nil)))
	type trigger func(context.Context, *executor.Pool, context.CancelFunc) error
	for name, c := range map[string]struct {
		trigger trigger
		want    error
	}{
		"at an error":     {func(context.Context, *executor.Pool, context.CancelFunc) error { return assert.AnError }, assert.AnError},
		"at a panic":      {func(context.Context, *executor.Pool, context.CancelFunc) error { panic(assert.AnError) }, assert.AnError},
		"with its caller": {func(_ context.Context, _ *executor.Pool, cancel context.CancelFunc) error { cancel(); return nil }, context.Canceled},
		"at its deadline": {func(ctx context.Context, _ *executor.Pool, _ context.CancelFunc) error {
			deadline, _ := ctx.Deadline()
			assert.Equal(t, 59*time.Second, time.Until(deadline))
			<-ctx.Done()
			assert.Equal(t, context.DeadlineExceeded, ctx.Err())
			return nil
		}, context.DeadlineExceeded},
		"at a hard stop": {func(_ context.Context, p *executor.Pool, _ context.CancelFunc) error { p.ShutdownNow(); return nil }, executor.ErrStopped},
	} {
		for _, timeout := range []time.Duration{0, time.Hour} { // which gives each task a context of its own
			bubble(t, name, func(t *testing.T) {
				p := executortest.New(t, executor.Config{CorePoolSize: 3, QueueCapacity: 9, TaskTimeout: timeout})
				ctx, cancel := context.WithTimeout(tagged("x"), time.Minute)
				defer cancel()
				var started, running atomic.Int32
				results, err := executor.Map(ctx, p, upTo(100), func(ctx context.Context, i int) (int, error) {
					started.Add(1)
					defer running.Add(-1)
					running.Add(1)
					assert.Equal(t, "x", ctx.Value(ctxKey{}))
					if i == 0 {
						time.Sleep(time.Second)
						return 1, c.trigger(ctx, p, cancel)
					}
					child, release := context.WithCancel(ctx)
					defer release()
					assert.ErrorIs(t, untilCancelled(child), c.want)
					time.Sleep(time.Second)
					return 1, ctx.Err()
				})
				require.ErrorIs(t, err, c.want)
				assert.Nil(t, results)
				assert.Zero(t, running.Load())
				assert.EqualValues(t, 3, started.Load())
				assert.Zero(t, p.Stats().Queued)
				assert.Empty(t, out.String())
			})
		}
	}
	bubble(t, "at a drop", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 9, MaxQueueWait: time.Second})
		newStage(t).execute(p, 0)
		_, err := executor.Map(bg, p, upTo(3), slowDouble)
		require.ErrorIs(t, err, executor.ErrExpired)
		assert.Empty(t, out.String())
	})
	bubble(t, "while it waits for room, which is no rejection", func(t *testing.T) {
		p, _ := fullPool(t, executor.Abort)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		_, err := executor.Map(ctx, p, upTo(3), slowDouble)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Zero(t, p.Stats().Rejected)
	})
	bubble(t, "when its sequence panics, with no task left running", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		assert.Panics(t, func() {
			_ = executor.ForEach(bg, p, func(yield func(int) bool) { yield(1); synctest.Wait(); panic("boom") },
				func(ctx context.Context, _ int) error { return untilCancelled(ctx) })
		})
		assert.Zero(t, p.Stats().Active)
	})
	bubble(t, "and then its tasks' contexts have ended", func(t *testing.T) {
		kept, err := executor.Map(bg, executortest.New(t, executor.Single()), upTo(1), func(ctx context.Context, _ int) (context.Context, error) { return ctx, nil })
		require.NoError(t, err)
		require.ErrorIs(t, kept[0].Err(), context.Canceled)
	})
}

func TestGroupsDuringClose(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Fixed(2))
		inside := submit(t, p, func(ctx context.Context) error { _, err := executor.Map(ctx, p, upTo(100), slowDouble); return err })
		outside := async(func() error { _, err := executor.Map(bg, p, upTo(100), slowDouble); return err })
		require.NoError(t, p.Close(bg))
		require.NoError(t, errOf(t, inside))
		require.ErrorIs(t, outcome(t, outside), executor.ErrShutdown)
	})
}

func TestGroupsRefuseNilArguments(t *testing.T) {
	t.Parallel()
	p := executortest.New(t, executor.Single())
	_, err := executor.Map[int, int](bg, p, nil, nil)
	require.ErrorContains(t, err, "the task is nil")
	require.ErrorContains(t, executor.ForEach(bg, p, nil, func(context.Context, int) error { return nil }), "the items are nil")
	results, err := executor.Map(bg, p, nil, slowDouble)
	require.NoError(t, err)
	assert.Empty(t, results)
}

func TestForEachHoldsNoMoreForALongerSequence(t *testing.T) { streamInConstantMemory(t, 100_000) }

func TestForEachStreamsTenMillionItems(t *testing.T) {
	testproc.Slow(t)
	streamInConstantMemory(t, 10_000_000)
}

// streamInConstantMemory weighs the heap ten times on the way. The queue is unbounded, so
// only ForEach can keep it short.
func streamInConstantMemory(t *testing.T, n int64) {
	p := executortest.New(t, executor.Config{CorePoolSize: 4, QueueCapacity: executor.Unbounded})
	before := liveHeap()
	items := func(yield func(int64) bool) {
		for i := int64(1); i <= n && yield(i); i++ {
			if i%(n/10) == 0 {
				assert.Less(t, liveHeap()-before, int64(512<<10), "after %d items", i)
			}
		}
	}
	var sum atomic.Int64
	require.NoError(t, executor.ForEach(bg, p, items, func(_ context.Context, i int64) error { sum.Add(i); return nil }))
	assert.Equal(t, n*(n+1)/2, sum.Load())
}

func TestWhichGoroutineDoesAGroupsWork(t *testing.T) {
	t.Parallel()
	bubble(t, "an outside caller reads the items, and runs none", func(t *testing.T) {
		p, caller := executortest.New(t, executor.Config{CorePoolSize: 1, Rejection: executor.CallerRuns}), goid.Current()
		items := func(yield func(int) bool) {
			for i := 0; i < 10 && yield(i); i++ {
				assert.Equal(t, caller, goid.Current())
			}
		}
		require.NoError(t, executor.ForEach(bg, p, items, func(context.Context, int) error {
			assert.NotEqual(t, caller, goid.Current())
			time.Sleep(time.Second)
			return nil
		}))
	})
	bubble(t, "the only worker runs its own group, with no deadline too", func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		_, err := submit(t, p, func(context.Context) error {
			results, err := executor.Map(bg, p, upTo(3), func(_ context.Context, i int) (int, error) { return 2 * i, nil })
			assert.Equal(t, []int{0, 2, 4}, results)
			return err
		}).Get(bg)
		require.NoError(t, err)
		requireCounts(t, p, counts{Accepted: 4, Completed: 4})
	})
}

// Groups nest three deep on small pools, with a deadline, beside other callers.
func TestStressNestedGroupsFinish(t *testing.T) {
	seeded(t, 100, func(t *testing.T, r *rand.Rand) {
		cfg := randomConfig(r)
		p := executortest.New(t, cfg)
		ctx, cancel := context.WithTimeout(bg, time.Hour)
		defer cancel()
		var leaves atomic.Int32
		var walk func(ctx context.Context, depth int) error
		walk = func(ctx context.Context, depth int) error {
			if depth == 0 {
				leaves.Add(1)
				runtime.Gosched()
				return nil
			}
			return executor.ForEach(ctx, p, slices.Values(upTo(3)), func(ctx context.Context, _ int) error { return walk(ctx, depth-1) })
		}
		var callers sync.WaitGroup
		for range 3 {
			callers.Go(func() { assert.NoError(t, walk(ctx, 3)) })
		}
		callers.Wait()
		assert.EqualValues(t, 81, leaves.Load())
		requireCounts(t, p, counts{Accepted: 117, Completed: 117})
	})
}

func TestAGroupThatRunsOutOfTimeReturnsWhatItsItemSaid(t *testing.T) {
	t.Parallel()
	for want, fail := range map[string]func(context.Context) error{
		"shard 7: context deadline exceeded": func(ctx context.Context) error { return fmt.Errorf("shard 7: %w", ctx.Err()) },
		"shard 7: bad connection":            func(context.Context) error { return errors.New("shard 7: bad connection") },
	} {
		for _, timeout := range []time.Duration{0, time.Hour} {
			bubble(t, want, func(t *testing.T) {
				p := executortest.New(t, executor.Config{CorePoolSize: 8, TaskTimeout: timeout})
				ctx, cancel := context.WithTimeout(bg, time.Second)
				defer cancel()
				_, err := executor.Map(ctx, p, upTo(8), func(ctx context.Context, i int) (int, error) {
					if <-ctx.Done(); i < 7 {
						return 0, ctx.Err()
					}
					time.Sleep(time.Millisecond)
					return 0, fail(ctx)
				})
				require.EqualError(t, err, want)
				require.ErrorIs(t, err, context.DeadlineExceeded)
			})
		}
	}
	bubble(t, "InvokeAny", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		_, err := executor.InvokeAny(ctx, executortest.New(t, executor.Fixed(2)), after(0, 0, assert.AnError), after(time.Hour, 1, nil))
		require.ErrorIs(t, err, assert.AnError)
		require.ErrorIs(t, err, context.DeadlineExceeded)
	})
}
