package executor_test

import (
	"context"
	"flag"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
)

var soak = flag.Duration("soak", 0, "repeat each randomized test for this long, with new seeds")

// repeat calls round once, or until the soak is over.
func repeat(round func()) {
	for end := time.Now().Add(*soak); ; {
		if round(); !time.Now().Before(end) {
			return
		}
	}
}

// seeded runs rounds in bubbles, where a lost wake-up is a deadlock that the
// runtime reports at once. The scheduler still interleaves them for real.
func seeded(t *testing.T, rounds int, round func(*testing.T, *rand.Rand)) {
	var seed uint64
	repeat(func() {
		for range rounds {
			if seed++; t.Failed() {
				return
			}
			synctest.Test(t, func(t *testing.T) {
				defer func() {
					if t.Failed() {
						t.Log("seed", seed)
					}
				}()
				round(t, rand.New(rand.NewPCG(seed, 0)))
			})
		}
	})
}

func randomConfig(r *rand.Rand) executor.Config {
	c := executor.Config{
		CorePoolSize:  r.IntN(3),
		QueueCapacity: r.IntN(4),
		KeepAlive:     time.Duration(r.IntN(2)) * time.Millisecond,
		Rejection:     executor.Policy(r.IntN(5)),
		DisableTiming: r.IntN(4) == 0,
		GrowFirst:     r.IntN(3) == 0,
		Adaptive:      r.IntN(4) == 0,
	}
	c.MaxPoolSize = max(c.CorePoolSize, 1) + r.IntN(2)
	if c.Rejection == executor.DiscardOldest {
		c.QueueCapacity++
	}
	if r.IntN(3) == 0 {
		c.Rate = float64(500 * (1 + r.IntN(8)))
	}
	return c
}

// pauseBriefly pauses the pool for a few milliseconds.
func pauseBriefly(t *testing.T, p *executor.Pool, r *rand.Rand) {
	assert.NoError(t, p.Reconfigure(func(c *executor.Config) { c.Paused = true }))
	time.Sleep(time.Duration(r.IntN(3)) * time.Millisecond)
	assert.NoError(t, p.Reconfigure(func(c *executor.Config) { c.Paused = false }))
}

// fate counts the ends of one task.
type fate struct {
	ran, dropped atomic.Int32
	refused      bool
	future       *executor.Future[int]
}

// Submitters race cancellation, resizing, a rate, pauses and each way to stop.
func TestStressEveryTaskEndsExactlyOnce(t *testing.T) {
	const producers, each = 8, 12
	seeded(t, 1000, func(t *testing.T, r *rand.Rand) {
		var terminated atomic.Bool
		p, err := executor.New("stress", randomConfig(r), executor.WithHooks(executor.Hooks{
			Dropped:    func(ctx context.Context, _ error) { ctx.Value(ctxKey{}).(*fate).dropped.Add(1) },
			Terminated: func() { assert.False(t, terminated.Swap(true), "terminated twice") },
		}))
		require.NoError(t, err)

		var fates [producers][each]fate
		var submitted atomic.Int32
		var all sync.WaitGroup
		stopAt, how := r.Int32N(producers*each)+1, r.IntN(3)
		for i := range fates {
			r := rand.New(rand.NewPCG(r.Uint64(), 0))
			all.Go(func() {
				for j := range fates[i] {
					submitRandomly(t, p, r, &fates[i][j], &terminated)
					if submitted.Add(1) == stopAt {
						all.Go([]func(){p.Shutdown, func() { p.ShutdownNow() }, func() { assert.NoError(t, p.Close(bg)) }}[how])
					}
				}
			})
		}
		all.Wait()
		require.NoError(t, p.AwaitTermination(bg))

		for i := range fates {
			for j := range fates[i] {
				f := &fates[i][j]
				ends := f.ran.Load() + f.dropped.Load()
				if f.refused {
					ends++
				}
				require.EqualValues(t, 1, ends)
				if f.future != nil {
					_ = errOf(t, f.future)
				}
			}
		}
		c := countsOf(p)
		require.Equal(t, producers*each, c.Accepted+c.Rejected)
		require.Equal(t, c.Accepted, c.Completed+c.Dropped)
	})
}

func submitRandomly(t *testing.T, p *executor.Pool, r *rand.Rand, f *fate, terminated *atomic.Bool) {
	ctx, act := context.WithValue(bg, ctxKey{}, f), r.IntN(40)
	task := func(ctx context.Context) error {
		assert.False(t, terminated.Load(), "a task started after termination")
		f.ran.Add(1)
		switch {
		case act == 0 && executor.WorkerName(ctx) != "":
			runtime.Goexit()
		case act == 1:
			panic("stress")
		case act < 4:
			time.Sleep(time.Millisecond)
		case act < 12:
			ctx.Done()
			runtime.Gosched()
		}
		return ctx.Err()
	}

	var err error
	if r.IntN(2) == 0 {
		err = p.Execute(ctx, task)
	} else {
		f.future, err = executor.Submit(ctx, p, func(ctx context.Context) (int, error) { return 0, task(ctx) })
	}
	f.refused = err != nil

	switch n := r.IntN(20); {
	case n == 0:
		assert.NoError(t, p.Reconfigure(func(c *executor.Config) { *c = randomConfig(r) }))
	case n == 1:
		c := countsOf(p)
		assert.Equal(t, c.Accepted, c.Completed+c.Dropped+c.Active+c.Queued)
		assert.GreaterOrEqual(t, min(c.Active, c.Queued), 0)
		p.Workers()
	case n < 5 && f.future != nil:
		f.future.Cancel()
	case n < 8 && f.future != nil:
		_, _ = f.future.Get(bg)
	case n == 8:
		pauseBriefly(t, p, r)
	}
}

// Exactly as many callers as the pool has slots, each with one task in flight.
func TestStressNoFalseRejectionAndNoExcessWorker(t *testing.T) {
	seeded(t, 200, func(t *testing.T, r *rand.Rand) {
		cfg := randomConfig(r)
		cfg.Rejection, cfg.Rate = executor.Abort, 0 // under a rate, an idle worker is no slot
		p, err := executor.New("stress", cfg)
		require.NoError(t, err)

		var running atomic.Int32
		task := func(context.Context) (int, error) {
			defer running.Add(-1)
			assert.LessOrEqual(t, int(running.Add(1)), cfg.MaxPoolSize)
			runtime.Gosched()
			return 0, nil
		}
		var callers sync.WaitGroup
		for range cfg.MaxPoolSize + cfg.QueueCapacity {
			callers.Go(func() {
				for i := range 50 {
					f, err := executor.Submit(bg, p, task)
					if !assert.NoError(t, err) {
						return
					}
					if i%7 == 0 {
						f.Cancel()
					}
					_, _ = f.Get(bg)
				}
			})
		}
		callers.Wait()
		require.NoError(t, p.Close(bg))
	})
}

// A submitter that spins on the result sends its next task just as the worker
// goes to park or to leave, which is when a wake-up can be lost.
func TestStressNoTaskIsStrandedInTheQueue(t *testing.T) {
	seeded(t, 40, func(t *testing.T, r *rand.Rand) {
		cfg := executor.Config{CorePoolSize: r.IntN(2), MaxPoolSize: 1, QueueCapacity: executor.Unbounded, Rate: float64(r.IntN(3) / 2)}
		p, err := executor.New("stress", cfg)
		require.NoError(t, err)
		defer p.ShutdownNow()

		var ran atomic.Int64
		task := func(context.Context) error { ran.Add(1); return nil }
		for n := range int64(1000) {
			require.NoError(t, p.Execute(bg, task))
			for spins := 0; ran.Load() == n; spins++ {
				if spins > 5000 {
					time.Sleep(time.Duration(cfg.Rate) * time.Second)
					synctest.Wait()
					require.Equal(t, n+1, ran.Load(), "the pool is at rest with a task in its queue")
				}
			}
			for range r.IntN(400) {
				ran.Load()
			}
		}
	})
}

// Workers wake one at a time, so a burst depends on each waking the next.
func TestStressABurstReachesEveryIdleWorker(t *testing.T) {
	seeded(t, 100, func(t *testing.T, r *rand.Rand) {
		workers := 2 + r.IntN(8)
		p, err := executor.New("stress", executor.Config{CorePoolSize: workers, QueueCapacity: r.IntN(2) * 100})
		require.NoError(t, err)
		defer p.ShutdownNow()
		p.Prestart()
		synctest.Wait()

		var started atomic.Int32
		for range workers {
			require.NoError(t, p.Execute(bg, func(ctx context.Context) error { started.Add(1); <-ctx.Done(); return nil }))
		}
		synctest.Wait()
		require.EqualValues(t, workers, started.Load())
	})
}
