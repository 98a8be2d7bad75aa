package executor_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/executortest"
	"github.com/threadpool/threadpool/executor/schedule"
)

const tenth = 100 * time.Millisecond

// A startLog records when a pool's attempts start.
type startLog struct {
	born time.Time

	mu sync.Mutex
	at []time.Duration
}

func newStartLog() *startLog { return &startLog{born: time.Now()} }

func (l *startLog) hook() executor.Option {
	return executor.WithHooks(executor.Hooks{BeforeExecute: func(ctx context.Context) context.Context {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.at = append(l.at, time.Since(l.born))
		return ctx
	}})
}

func (l *startLog) read() []time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.at)
}

// spaced returns n times, the given gap apart.
func spaced(first, gap time.Duration, n int) (times []time.Duration) {
	for i := range n {
		times = append(times, first+time.Duration(i)*gap)
	}
	return times
}

func loggedPool(t *testing.T, cfg executor.Config) (*executor.Pool, *startLog) {
	starts := newStartLog()
	return executortest.New(t, cfg, starts.hook()), starts
}

func setRate(t *testing.T, p *executor.Pool, rate float64) {
	require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.Rate = rate }))
}

func setPaused(t *testing.T, p *executor.Pool, paused bool) {
	require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.Paused = paused }))
}

// A wayIn makes five attempts on a pool that has one worker and a queue of one, and blocks.
type wayIn func(*executor.Registry, *executor.Pool) error

func times(n int, step func() error) (err error) {
	for i := 0; i < n && err == nil; i++ {
		err = step()
	}
	return err
}

func one(context.Context) (int, error) { return 1, nil }

func get[T any](f *executor.Future[T], err error) error {
	if err == nil {
		_, err = f.Get(bg)
	}
	return err
}

// fromAWorker makes the first attempt, from which way makes four more.
func fromAWorker(way func(context.Context, *executor.Pool) error) wayIn {
	return func(_ *executor.Registry, p *executor.Pool) error {
		return get(executor.Submit(bg, p, func(ctx context.Context) (int, error) { return 0, way(ctx, p) }))
	}
}

func forEachOf(ctx context.Context, p *executor.Pool, n int) error {
	return executor.ForEach(ctx, p, slices.Values(upTo(n)), func(context.Context, int) error { return nil })
}

func addRows(ctx context.Context, p *executor.Pool, n int, add func(*batch.Batcher[int], context.Context, int) error) error {
	rows, err := batch.New(p, "rows", batch.Config{Size: 1, Capacity: 1, Wait: time.Hour}, func(context.Context, []int) error { return nil })
	if err != nil {
		return err
	}
	return errors.Join(times(n, func() error { return add(rows, ctx, 0) }), rows.Close(ctx))
}

var waysIn = map[string]wayIn{
	"Execute": func(_ *executor.Registry, p *executor.Pool) error {
		return times(5, func() error { return p.Execute(bg, noop) })
	},
	"a key": func(_ *executor.Registry, p *executor.Pool) error {
		return times(5, func() error { return p.ExecuteWith(bg, executor.TaskOptions{Key: "k", Priority: 1}, noop) })
	},
	"retries": func(_ *executor.Registry, p *executor.Pool) error {
		return p.ExecuteWith(bg, executor.TaskOptions{Retry: executor.Retry{Attempts: 5, Backoff: time.Microsecond}}, failAlways)
	},
	"a group": func(_ *executor.Registry, p *executor.Pool) error { return forEachOf(bg, p, 5) },
	"InvokeAll": func(_ *executor.Registry, p *executor.Pool) error {
		_, err := executor.InvokeAll(bg, p, one, one, one, one, one)
		return err
	},
	"InvokeAny": func(_ *executor.Registry, p *executor.Pool) error {
		fail := after(0, 0, errors.New("no"))
		_, err := executor.InvokeAny(bg, p, fail, fail, fail, fail, one)
		return err
	},
	"batches": func(_ *executor.Registry, p *executor.Pool) error {
		return addRows(bg, p, 5, (*batch.Batcher[int]).Add)
	},
	"the halves of a batch": func(_ *executor.Registry, p *executor.Pool) error {
		rows, err := batch.New(p, "rows", batch.Config{Size: 4, Wait: time.Hour, Retry: executor.Retry{Attempts: 2}},
			func(_ context.Context, rows []int) error {
				if slices.Contains(rows, 4) {
					return executor.Permanent(errors.New("bad row"))
				}
				return nil
			})
		row := 0
		return errors.Join(err, times(4, func() error { row++; return rows.Add(bg, row) }))
	},
	"commands": func(r *executor.Registry, p *executor.Pool) error {
		c, err := command.New(r, "quote", command.Config{Pool: p.Name(), Timeout: time.Hour})
		return errors.Join(err, times(5, func() error { _, err := command.Execute(bg, c, one, nil); return err }))
	},
	"a job": func(r *executor.Registry, p *executor.Pool) error {
		runs := make(chan struct{})
		job, err := schedule.New(r, "sweep", schedule.Config{Pool: p.Name(), FixedDelay: time.Millisecond},
			func(context.Context) error { runs <- struct{}{}; return nil })
		if err != nil {
			return err
		}
		job.Start()
		defer job.Stop()
		return times(5, func() error { <-runs; return nil })
	},
	"a worker that reads futures": fromAWorker(func(ctx context.Context, p *executor.Pool) error {
		return times(4, func() error { return get(executor.Submit(ctx, p, one)) })
	}),
	"a worker that reads futures with options": fromAWorker(func(ctx context.Context, p *executor.Pool) error {
		return times(4, func() error { return get(executor.SubmitWith(ctx, p, executor.TaskOptions{Key: "k"}, one)) })
	}),
	"a worker that finds its pool full": fromAWorker(func(ctx context.Context, p *executor.Pool) error {
		return times(4, func() error { return p.Execute(ctx, noop) })
	}),
	"a worker's group": fromAWorker(func(ctx context.Context, p *executor.Pool) error { return forEachOf(ctx, p, 4) }),
	"a worker's InvokeAll": fromAWorker(func(ctx context.Context, p *executor.Pool) error {
		_, err := executor.InvokeAll(ctx, p, one, one, one, one)
		return err
	}),
	"a worker that fills a batcher": fromAWorker(func(ctx context.Context, p *executor.Pool) error {
		return addRows(ctx, p, 4, (*batch.Batcher[int]).Add)
	}),
	"a worker that waits for batches": fromAWorker(func(ctx context.Context, p *executor.Pool) error {
		return addRows(ctx, p, 4, (*batch.Batcher[int]).Do)
	}),
}

// eachWayIn runs test with a pool that has the given rate, and a call that makes five attempts on it.
func eachWayIn(t *testing.T, rate float64, test func(t *testing.T, p *executor.Pool, starts *startLog, enter func() error)) {
	for name, way := range waysIn {
		bubble(t, name, func(t *testing.T) {
			r, starts := executor.NewRegistry(), newStartLog()
			p, err := r.New("mail", executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.Block, Rate: rate}, starts.hook())
			require.NoError(t, err)
			defer func() { assert.NoError(t, r.Close(bg)) }()
			test(t, p, starts, func() error { return way(r, p) })
		})
	}
}

func TestTheRateCoversEveryWayIn(t *testing.T) {
	t.Parallel()
	eachWayIn(t, 10, func(t *testing.T, p *executor.Pool, starts *startLog, enter func() error) {
		require.NoError(t, enter())
		executortest.Wait(t, p)
		assert.Equal(t, spaced(0, tenth, 5), starts.read())
	})
}

func TestRate(t *testing.T) {
	t.Parallel()
	rated := executor.Config{CorePoolSize: 4, QueueCapacity: 100, Rate: 10}
	bubble(t, "saves up no burst, whether the pool was idle or busy", func(t *testing.T) {
		p, starts := loggedPool(t, rated)
		executeAll(t, p, 2, noop)
		time.Sleep(time.Minute)
		executeAll(t, p, 4, sleep(time.Second))
		executeAll(t, p, 3, noop)
		executortest.Wait(t, p)
		assert.Equal(t, slices.Concat(spaced(0, tenth, 2), spaced(time.Minute, tenth, 4), spaced(61*time.Second, tenth, 3)), starts.read())
	})
	bubble(t, "may be below one a second", func(t *testing.T) {
		p, starts := loggedPool(t, executor.Config{MaxPoolSize: 1, QueueCapacity: 5, Rate: 0.25})
		executeAll(t, p, 3, noop)
		executortest.Wait(t, p)
		assert.Equal(t, spaced(0, 4*time.Second, 3), starts.read())
	})
	bubble(t, "takes no worker for a task that waits, nor its timeout", func(t *testing.T) {
		p, _ := loggedPool(t, executor.Config{MaxPoolSize: 50, GrowFirst: true, QueueCapacity: 50, Rate: 1, TaskTimeout: tenth})
		executeAll(t, p, 20, func(ctx context.Context) error { return ctx.Err() })
		time.Sleep(tenth)
		requireCounts(t, p, counts{Accepted: 20, Completed: 1, Queued: 19})
		executortest.Wait(t, p)
		requireCounts(t, p, counts{Accepted: 20, Completed: 20})
		assert.Equal(t, 1, p.Stats().LargestPoolSize)
	})
	bubble(t, "is reached by a pool that must grow for it", func(t *testing.T) {
		for _, cfg := range []executor.Config{executor.Cached(), executor.Fixed(20), {MaxPoolSize: 20, GrowFirst: true, QueueCapacity: 50}} {
			cfg.Rate = 10
			p, starts := loggedPool(t, cfg)
			executeAll(t, p, 30, sleep(time.Second))
			executortest.Wait(t, p)
			assert.Equal(t, spaced(0, tenth, 30), starts.read())
		}
	})
	bubble(t, "starts the highest priority first", func(t *testing.T) {
		p, _ := loggedPool(t, rated)
		s := newStage(t)
		s.execute(p, 0, 1)
		require.NoError(t, p.ExecuteWith(bg, executor.TaskOptions{Priority: 1}, s.task(2)))
		time.Sleep(time.Second)
		assert.Equal(t, []int{0, 2, 1}, s.order())
	})
	bubble(t, "is not bypassed by CallerRuns", func(t *testing.T) {
		p, starts := loggedPool(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.CallerRuns, Rate: 10})
		newStage(t).execute(p, 0, 1)
		err := p.Execute(bg, noop)
		require.ErrorIs(t, err, executor.ErrSaturated)
		assert.ErrorContains(t, err, "rate 10 a second")
		assert.Len(t, starts.read(), 1)
	})
	bubble(t, "lets blocked submitters in as tasks start, oldest first", func(t *testing.T) {
		p, _ := loggedPool(t, executor.Config{CorePoolSize: 4, QueueCapacity: 4, Rejection: executor.Block, Rate: 10})
		s := newStage(t)
		s.execute(p, 0, 1, 2, 3, 4)
		first, second := async(func() error { return p.Execute(bg, noop) }), async(func() error { return p.Execute(bg, noop) })
		requireWaiting(t, first)
		time.Sleep(tenth)
		require.NoError(t, outcome(t, first))
		requireWaiting(t, second)
		time.Sleep(tenth)
		require.NoError(t, outcome(t, second))
	})
	bubble(t, "applies a change to the tasks that wait", func(t *testing.T) {
		p, starts := loggedPool(t, executor.Config{CorePoolSize: 1, QueueCapacity: 10, Rate: 1.0 / 3600})
		executeAll(t, p, 6, noop)
		time.Sleep(tenth / 2)
		setRate(t, p, 10)
		time.Sleep(2 * tenth)
		setRate(t, p, 1)
		time.Sleep(time.Second)
		setRate(t, p, 0)
		executortest.Wait(t, p)
		assert.Equal(t, slices.Concat(spaced(0, tenth, 3), spaced(12*tenth, 0, 1), spaced(12*tenth+tenth/2, 0, 2)), starts.read())
	})
	bubble(t, "gives no start for a change that leaves it as it was", func(t *testing.T) {
		p, starts := loggedPool(t, rated)
		executeAll(t, p, 3, noop)
		for range 30 {
			time.Sleep(tenth / 10)
			setRate(t, p, 10)
		}
		assert.Equal(t, spaced(0, tenth, 3), starts.read())
	})
	bubble(t, "once it is taken away, has a worker for each task that the queue has no room for", func(t *testing.T) {
		cfg := executor.Cached()
		cfg.Rate = 1
		p, _ := loggedPool(t, cfg)
		s := newStage(t)
		s.execute(p, 0, 1, 2, 3)
		setRate(t, p, 0)
		assert.Equal(t, []int{0, 1, 2, 3}, s.active())
	})
	bubble(t, "holds during a stop, which loses nothing", func(t *testing.T) {
		for _, stop := range []func(*executor.Pool){(*executor.Pool).Shutdown, func(p *executor.Pool) { assert.NoError(t, p.Close(bg)) }} {
			p, starts := loggedPool(t, rated)
			executeAll(t, p, 20, noop)
			stop(p)
			require.NoError(t, p.AwaitTermination(bg))
			assert.Equal(t, spaced(0, tenth, 20), starts.read())
			assert.Equal(t, 19*tenth, time.Since(starts.born))
		}
	})
	bubble(t, "leaves a stop that is too short to save or report the rest", func(t *testing.T) {
		p, _ := loggedPool(t, rated)
		var saved journal
		for i := range 20 {
			opts := executor.TaskOptions{}
			if i%2 == 1 {
				opts.OnAbandon = func(context.Context, error) error { saved.add("%d", i); return nil }
			}
			require.NoError(t, p.ExecuteWith(bg, opts, noop))
		}
		ctx, cancel := context.WithTimeout(bg, 15*tenth+tenth/2)
		defer cancel()
		failure, ok := errors.AsType[*executor.DrainError](p.Close(ctx))
		require.True(t, ok)
		assert.Equal(t, 2, failure.Pools[0].Dropped)
		assert.ElementsMatch(t, []string{"17", "19"}, saved.read())
	})
}

func TestAnInvalidRateIsNamed(t *testing.T) {
	for _, rate := range []float64{-1, math.NaN(), math.Inf(1)} {
		_, err := executor.New("mail", executor.Config{CorePoolSize: 1, Rate: rate})
		assert.ErrorContains(t, err, `executor "mail": Rate is`)
	}
}

func TestExtremeRatesWork(t *testing.T) {
	for rate, want := range map[float64]int{math.SmallestNonzeroFloat64: 1, math.MaxFloat64: 3} {
		synctest.Test(t, func(t *testing.T) {
			p, starts := loggedPool(t, executor.Config{CorePoolSize: 1, QueueCapacity: 3, Rate: rate})
			executeAll(t, p, 3, noop)
			time.Sleep(1000 * time.Hour)
			assert.Equal(t, 3-want, p.ShutdownNow())
			assert.Len(t, starts.read(), want)
		})
	}
}

func TestAnAdaptivePoolLearnsNothingFromItsGate(t *testing.T) {
	t.Parallel()
	bubble(t, "a backlog at the rate does not raise the limit", func(t *testing.T) {
		cfg := executor.Adaptive(500)
		cfg.Rate = 100
		p, starts := loggedPool(t, cfg)
		offer(p, sleep(runTime), 200, 30*time.Second)
		assert.InDelta(t, 3000, len(starts.read()), 30)
		assert.LessOrEqual(t, limitOf(p), 8)
		executortest.Wait(t, p)
	})
	bubble(t, "it grows until it reaches the rate", func(t *testing.T) {
		cfg := executor.Adaptive(500)
		cfg.Rate = 1000 // which takes 50 workers
		p, starts := loggedPool(t, cfg)
		offer(p, sleep(runTime), 1250, 10*time.Second)
		before := len(starts.read())
		offer(p, sleep(runTime), 1250, 10*time.Second)
		assert.InDelta(t, 10_000, len(starts.read())-before, 500)
		assert.LessOrEqual(t, limitOf(p), 150)
	})
	bubble(t, "a pause leaves the limit as it was", func(t *testing.T) {
		p, _ := loggedPool(t, executor.Adaptive(500))
		s := newStage(t)
		executeAll(t, p, 4, sleep(runTime))
		s.execute(p, 0)
		setPaused(t, p, true)
		offer(p, sleep(runTime), 100, time.Minute)
		assert.InDelta(t, 8, limitOf(p), 1, "the task that has run for a minute may count as a loop")
	})
}
