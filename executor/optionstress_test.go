package executor_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
)

// optionFate counts what happened to one task with options.
type optionFate struct {
	attempts, succeeded, dropped, abandoned atomic.Int32
	refused, cancelled                      bool
	future                                  *executor.Future[int]
}

// keyOrder checks the tasks of one key, which one producer submits in order.
type keyOrder struct{ running, last atomic.Int32 }

func randomOptionConfig(r *rand.Rand) executor.Config {
	c := randomConfig(r)
	c.KeyQueueCapacity = r.IntN(3)
	c.MaxQueueWait = time.Duration(r.IntN(2)) * 3 * time.Millisecond
	c.TaskTimeout = time.Duration(r.IntN(2)) * time.Millisecond
	return c
}

// Tasks with every option race cancellation, resizing, a rate, pauses and each way to stop.
func TestStressTasksWithOptionsKeepTheirOrderAndEndOnce(t *testing.T) {
	const producers, each = 6, 14
	seeded(t, 500, func(t *testing.T, r *rand.Rand) {
		p, err := executor.New("stress", randomOptionConfig(r), executor.WithHooks(executor.Hooks{
			Dropped: func(ctx context.Context, _ error) {
				if f, ok := ctx.Value(ctxKey{}).(*optionFate); ok {
					f.dropped.Add(1)
				}
			},
		}))
		require.NoError(t, err)
		closeWithin := time.Duration(r.IntN(60)) * time.Millisecond
		stop := []func(){p.Shutdown, func() { p.ShutdownNow() }, func() { _ = p.Close(bg) }, func() {
			ctx, cancel := context.WithTimeout(bg, closeWithin)
			defer cancel()
			_ = p.Close(ctx)
		}}[r.IntN(4)]

		var fates [producers][each]optionFate
		var submitted atomic.Int32
		var all sync.WaitGroup
		stopAt := r.Int32N(producers*each) + 1
		for i := range fates {
			r, order := rand.New(rand.NewPCG(r.Uint64(), 0)), new(keyOrder)
			all.Go(func() {
				for j := range fates[i] {
					submitWithRandomOptions(t, p, r, &fates[i][j], fmt.Sprint(i), int32(j), order)
					if submitted.Add(1) == stopAt {
						all.Go(stop)
					}
				}
			})
		}
		all.Wait()
		require.NoError(t, p.AwaitTermination(bg))

		var retried uint64
		for i := range fates {
			for j := range fates[i] {
				f := &fates[i][j]
				retried += uint64(max(0, f.attempts.Load()-1))
				switch ends := f.succeeded.Load() + f.abandoned.Load(); {
				case f.refused:
					require.Zero(t, ends+f.attempts.Load()+f.dropped.Load())
				case f.cancelled:
					require.LessOrEqual(t, ends, int32(1))
				default:
					require.EqualValues(t, 1, ends, "a task succeeds or is abandoned")
				}
				require.LessOrEqual(t, f.succeeded.Load()+f.dropped.Load(), int32(1))
				if f.future != nil {
					_ = errOf(t, f.future)
				}
			}
		}
		s := p.Stats()
		require.Equal(t, s.Accepted, s.Completed+s.Dropped)
		require.Equal(t, retried, s.Retried)
		require.Zero(t, s.Deferred+s.Queued+s.Active+s.Blocked)
	})
}

func submitWithRandomOptions(t *testing.T, p *executor.Pool, r *rand.Rand, f *optionFate, key string, place int32, order *keyOrder) {
	millis := func(n int) time.Duration { return time.Duration(max(0, r.IntN(2*n)-n)) * time.Millisecond }
	opts := executor.TaskOptions{
		Priority: r.IntN(3) - 1, Delay: millis(4), MaxWait: millis(4), Timeout: millis(2),
		Retry:     executor.Retry{Attempts: r.IntN(4), Backoff: time.Millisecond + millis(30)},
		OnAbandon: func(context.Context, error) error { f.abandoned.Add(1); return nil },
	}
	if r.IntN(3) > 0 {
		opts.Key = key
	}
	ctx, act, failures := context.WithValue(bg, ctxKey{}, f), r.IntN(20), r.Int32N(3)
	task := func(ctx context.Context) (int, error) {
		if opts.Key != "" {
			defer order.running.Add(-1)
			assert.EqualValues(t, 1, order.running.Add(1), "two tasks of a key ran at once")
			assert.LessOrEqual(t, order.last.Swap(place), place, "a key's tasks ran out of order")
		}
		attempt := f.attempts.Add(1)
		switch {
		case act == 0 && executor.WorkerName(ctx) != "":
			runtime.Goexit()
		case act == 1:
			panic("stress")
		case act == 2: // it waits for a task of its own, which has another key
			inner, err := executor.SubmitWith(bg, p, executor.TaskOptions{Key: "inner", Delay: opts.Delay}, after(0, 1, nil))
			if err == nil {
				_, _ = inner.Get(bg)
			}
		case act == 3:
			_ = p.Execute(bg, noop)
		case act < 8:
			time.Sleep(2 * time.Millisecond)
		}
		if attempt <= failures {
			return 0, errors.New("flaky")
		}
		f.succeeded.Add(1)
		return 0, nil
	}

	var err error
	if r.IntN(2) == 0 {
		err = p.ExecuteWith(ctx, opts, func(ctx context.Context) error { _, err := task(ctx); return err })
	} else {
		f.future, err = executor.SubmitWith(ctx, p, opts, task)
	}
	f.refused = err != nil

	switch n := r.IntN(20); {
	case n == 0:
		assert.NoError(t, p.Reconfigure(func(c *executor.Config) { *c = randomOptionConfig(r) }))
	case n == 1:
		s := p.Stats()
		assert.EqualValues(t, s.Accepted, s.Completed+s.Dropped+uint64(s.Active+s.Queued))
		assert.True(t, 0 <= s.Deferred && s.Deferred <= s.Queued && s.Expired <= s.Dropped)
	case n < 5 && f.future != nil:
		time.Sleep(millis(3))
		f.cancelled = true
		f.future.Cancel()
	case n < 8 && f.future != nil:
		_, _ = f.future.Get(bg)
	case n == 8:
		pauseBriefly(t, p, r)
	}
}
