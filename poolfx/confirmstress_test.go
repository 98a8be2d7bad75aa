package poolfx_test

import (
	"context"
	"errors"
	"flag"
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
	"github.com/threadpool/threadpool/poolfx"
)

var soak = flag.Duration("soak", 0, "run the randomized tests with new seeds, for this long each")

// An order is followed from its submitter to the database.
type order struct {
	answer           error
	started, written atomic.Bool
}

// A randomShop takes orders by random routes through two pools and a batcher.
type randomShop struct {
	pools  [2]*executor.Pool
	rows   *batch.Batcher[*order]
	closed atomic.Bool
}

func (s *randomShop) write(orders ...*order) error {
	if s.closed.Load() {
		return errors.New("the database is closed")
	}
	for _, o := range orders {
		o.written.Store(true)
	}
	return nil
}

// route returns a way to submit o, which takes so many hops.
func (s *randomShop) route(r *rand.Rand, o *order, hops int) executor.Task {
	next := func(context.Context) error { return s.write(o) }
	if hops > 1 {
		next = s.route(r, o, hops-1)
	}
	p, takes, dropsContext := s.pools[hops%2], time.Duration(r.IntN(3))*5*time.Millisecond, r.IntN(2) == 0
	task := func(ctx context.Context) error {
		o.started.Store(true)
		if time.Sleep(takes); dropsContext {
			ctx = bg
		}
		return next(ctx)
	}
	opts := executor.TaskOptions{Key: []string{"", "a", "b", "c"}[r.IntN(4)], Priority: r.IntN(2), Retry: executor.Retry{Attempts: r.IntN(3), Backoff: time.Millisecond}}
	if r.IntN(2) == 0 {
		opts.Delay = []time.Duration{0, time.Millisecond, time.Hour}[r.IntN(3)]
		opts.OnAbandon = func(context.Context, error) error { return s.write(o) }
	}
	return []executor.Task{
		func(ctx context.Context) error { return p.Execute(ctx, task) },
		func(ctx context.Context) error { return p.ExecuteWith(ctx, opts, task) },
		func(ctx context.Context) error {
			_, err := executor.Submit(ctx, p, func(ctx context.Context) (int, error) { return 0, task(ctx) })
			return err
		},
		func(ctx context.Context) error {
			return executor.ForEach(ctx, p, slices.Values([]int{1}), func(ctx context.Context, _ int) error { return task(ctx) })
		},
		func(ctx context.Context) error { return s.rows.Add(ctx, o) },
		func(ctx context.Context) error { return s.rows.Do(ctx, o) },
	}[r.IntN(6)]
}

func TestStressEveryAnswerDuringAStopIsTrue(t *testing.T) {
	seed, seeds, until := uint64(0), 100, time.Now().Add(*soak)
	if *soak > 0 {
		seed = rand.Uint64()
	}
	for ; seeds > 0 || time.Now().Before(until); seed, seeds = seed+1, seeds-1 {
		if !t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { synctest.Test(t, func(t *testing.T) { stopARandomShop(t, seed) }) }) {
			return
		}
	}
}

func stopARandomShop(t *testing.T, seed uint64) {
	r, s := rand.New(rand.NewPCG(seed, 0)), new(randomShop)
	var orders []*order
	var over atomic.Bool
	var serving sync.WaitGroup
	serve := func() {
		for ; !over.Load(); time.Sleep(5 * time.Millisecond) {
			o := new(order)
			orders = append(orders, o)
			submit := s.route(r, o, 1+r.IntN(2))
			serving.Go(func() { o.answer = submit(bg) })
		}
	}
	hooks := []fx.Option{
		hookOf(fx.StartStopHook(func() { serving.Go(serve) }, func() { over.Store(true); serving.Wait() })),
		hookOf(fx.StopHook(func() { time.Sleep(20 * time.Millisecond); s.closed.Store(true) })),
		slowHook(50 * time.Millisecond), slowHook(0),
	}
	r.Shuffle(len(hooks), func(i, j int) { hooks[i], hooks[j] = hooks[j], hooks[i] })
	// The first hop is on a, which waits for room. The last is on b, which has room for all.
	app := startApp(t, poolfx.Module, fx.Options(hooks...),
		poolfx.Pool("a", executor.Config{CorePoolSize: 1 + r.IntN(4), QueueCapacity: 1 + r.IntN(20), Rejection: executor.Block}),
		poolfx.Pool("b", executor.Fixed(1+r.IntN(4))),
		fx.Invoke(func(a poolA, b poolB) (err error) {
			s.pools = [2]*executor.Pool{a.Pool, b.Pool}
			cfg := batch.Config{Size: 1 + r.IntN(8), Wait: 20 * time.Millisecond, Capacity: 8, Concurrency: 1 + r.IntN(2)}
			cfg.Retry = executor.Retry{Attempts: 2 * r.IntN(2), Backoff: time.Millisecond}
			s.rows, err = batch.New(b.Pool, "rows", cfg, func(_ context.Context, rows []*order) error {
				if cfg.Retry.Attempts > 0 && len(rows) > 2 { // so the database may close between two halves
					return executor.Permanent(errors.New("too many rows"))
				}
				time.Sleep(5 * time.Millisecond)
				return s.write(rows...)
			})
			return err
		}))
	time.Sleep(200 * time.Millisecond)
	_, err := app.stop()
	require.NoError(t, err)

	for i, o := range orders {
		if o.answer == nil {
			assert.True(t, o.written.Load(), "order %d got nil", i)
		} else {
			assert.False(t, o.written.Load(), "order %d got %v", i, o.answer)
		}
		if errors.Is(o.answer, executor.ErrShutdown) && o.started.Load() && !errors.Is(o.answer, executor.ErrUnconfirmed) {
			assert.ErrorContains(t, o.answer, `executor "b"`, "order %d had started, so only a later hop may not have", i)
		}
	}
	for _, p := range s.pools {
		stats := p.Stats()
		assert.Equal(t, stats.Accepted, stats.Completed+stats.Dropped)
	}
}
