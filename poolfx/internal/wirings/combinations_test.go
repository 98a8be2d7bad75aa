package wirings_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

// dispatcher drains a channel and ignores errors. how says who starts its goroutine.
func dispatcher(how string, left int, takes time.Duration) fx.Option {
	return fx.Invoke(func(lc fx.Lifecycle, s *shop, p orders) {
		ids := make(chan int, 5000)
		s.handler = func(id int) error { ids <- id; return nil }
		var running sync.WaitGroup
		loop := func() {
			for id := range ids {
				time.Sleep(ms)
				_ = p.Execute(bg, s.write(id, takes))
			}
		}
		if how == "constructor" {
			running.Go(loop)
		}
		lc.Append(fx.StartStopHook(func() {
			switch how {
			case "hook", "hook-no-wait":
				running.Go(loop)
			case "grandchild":
				running.Go(func() { running.Go(loop) })
			case "loop":
				running.Add(1)
				_ = p.Execute(bg, func(context.Context) error { defer running.Done(); loop(); return nil })
			}
		}, func() {
			if close(ids); how != "hook-no-wait" {
				running.Wait()
			}
		}))
		time.AfterFunc(2*sec-ms, func() {
			for range left {
				_ = s.order(s.handler)
			}
		})
	})
}

func TestDispatchers(t *testing.T) {
	for _, how := range []string{"constructor", "hook", "loop", "grandchild"} {
		run(t, how, 2*sec, clean, workers(8), db, dispatcher(how, 1000, 20*ms), server)
	}
	run(t, "hook-no-wait", 2*sec, clean, workers(8), db, dispatcher("hook-no-wait", 0, 20*ms), server, idleHook(sec))
	run(t, "hook-no-wait-busy", 2*sec, clean, workers(8), db, dispatcher("hook-no-wait", 300, 20*ms), server)
	consumer := fx.Invoke(func(lc fx.Lifecycle, s *shop, p orders) {
		var quit atomic.Bool
		var running sync.WaitGroup
		running.Go(func() {
			for ; !quit.Load(); time.Sleep(5 * ms) {
				_ = s.order(func(id int) error { return p.Execute(bg, s.write(id, 20*ms)) })
			}
		})
		lc.Append(fx.StopHook(func() { quit.Store(true); running.Wait() }))
	})
	lateDB := fx.Invoke(func(lc fx.Lifecycle, s *shop) {
		lc.Append(fx.StopHook(func() { time.Sleep(sec); s.closed.Store(true) }))
	})
	run(t, "constructor-consumer/sound", 2*sec, clean, workers(8), db, consumer, idleHook(0), idleHook(0))
	run(t, "constructor-consumer/wrong", 2*sec, lossless, workers(8), consumer, db, idleHook(0))
	run(t, "constructor-consumer/wrong-late-db", 2*sec, reported, workers(8), consumer, lateDB)
}

func TestCombinations(t *testing.T) {
	var flood []fx.Option
	for range 10 {
		flood = append(flood, server)
	}
	run(t, "flood", 200*ms, lossless, workers(8), handle(twoHops), fx.Options(flood...), db, fx.Invoke(func(s *shop) {
		for range 3200 {
			_ = s.order(s.handler)
		}
	}))
	lateDB := fx.Invoke(func(lc fx.Lifecycle, s *shop) {
		lc.Append(fx.StopHook(func() { time.Sleep(sec); s.closed.Store(true) }))
	})
	run(t, "db-closes-late", serves, lossless, workers(8), writes(20*ms), server, lateDB)
	run(t, "5s-tasks-known", 6*sec, clean, workers(1000), writes(5*sec), db, server)
	run(t, "5s-tasks-cold", sec, lossless, workers(1000), writes(5*sec), db, server)
	run(t, "blocked-at-stop", serves, lossless, writes(50*ms), server, db,
		poolfx.Pool("orders", executor.Config{CorePoolSize: 2, QueueCapacity: 1, Rejection: executor.Block}))
	for name, policy := range map[string]executor.Policy{"caller-runs": executor.CallerRuns, "abort": executor.Abort} {
		run(t, name, serves, lossless, writes(50*ms), server, idleHook(sec), db,
			poolfx.Pool("orders", executor.Config{CorePoolSize: 2, QueueCapacity: 1, Rejection: policy}))
	}
	both := func(name string, opts ...fx.Option) {
		run(t, "sound/"+name, serves, clean, fx.Options(opts...), db, server, idleHook(sec))
		run(t, "wrong/"+name, serves, lossless, fx.Options(opts...), server, idleHook(sec), db)
	}
	both("handled-follow-up", workers(8), handle(func(s *shop, p orders, id int) error {
		return p.Execute(bg, func(ctx context.Context) error {
			f, _ := executor.Submit(ctx, p.Pool, func(context.Context) (int, error) { return 0, errors.New("cache miss") })
			_, _ = f.Get(ctx)
			return s.write(id, 20*ms)(ctx)
		})
	}))
	both("foreach-submits", workers(8), handle(func(s *shop, p orders, id int) error {
		return executor.ForEach(bg, p.Pool, slices.Values(make([]int, 16)), func(ctx context.Context, _ int) error { return p.Execute(ctx, s.write(id, 2*ms)) })
	}))
	both("task-adds-to-batch", workers(8), fx.Invoke(func(s *shop, p orders) {
		b, _ := batch.New(p.Pool, "b", batch.Config{Size: 50, Wait: 300 * ms}, func(_ context.Context, ids []int) error { time.Sleep(20 * ms); return s.store(ids...) })
		s.handler = func(id int) error { return p.Execute(bg, func(ctx context.Context) error { return b.Add(ctx, id) }) }
	}))
	both("abandon-adds-to-batch", workers(8), fx.Invoke(func(s *shop, p orders) {
		b, _ := batch.New(p.Pool, "b", batch.Config{Size: 50, Wait: 300 * ms}, func(_ context.Context, ids []int) error { time.Sleep(20 * ms); return s.store(ids...) })
		s.handler = func(id int) error {
			return p.ExecuteWith(bg, executor.TaskOptions{Delay: time.Hour, OnAbandon: func(ctx context.Context, _ error) error { return b.Add(ctx, id) }}, s.write(id, ms))
		}
	}))
	both("2s-delay", workers(8), handle(func(s *shop, p orders, id int) error {
		return p.ExecuteWith(bg, executor.TaskOptions{Delay: 1500 * ms}, s.write(id, ms))
	}))
	both("command-submits", workers(8), poolfx.Command("c", command.Config{}), fx.Invoke(fx.Annotate(func(s *shop, c *command.Command, p *executor.Pool) {
		s.handler = func(id int) error {
			_, err := command.Execute(bg, c, func(ctx context.Context) (int, error) {
				time.Sleep(10 * ms)
				return 0, p.Execute(ctx, s.write(id, 20*ms))
			}, nil)
			return err
		}
	}, fx.ParamTags("", `name:"c"`, `name:"orders"`))))
	run(t, "queue-is-read", serves, func(t *testing.T, s *shop) { lossless(t, s); assert.NoError(t, s.err) }, poolfx.Command("c", command.Config{}), fx.Invoke(fx.Annotate(func(s *shop, c *command.Command) {
		s.handler = func(id int) error {
			_, err := command.Queue(bg, c, func(ctx context.Context) (int, error) { return 0, s.write(id, 20*ms)(ctx) }, nil).Get(bg)
			return err
		}
	}, fx.ParamTags("", `name:"c"`))), server, db)

	var now, most atomic.Int64
	run(t, "slow-replay-keeps-single", 100*ms, func(t *testing.T, s *shop) { clean(t, s); assert.EqualValues(t, 1, most.Load()) }, workers(1),
		fx.Invoke(func(lc fx.Lifecycle, s *shop, p orders) {
			lc.Append(fx.StartStopHook(func() {
				for range 4 {
					_ = s.order(func(id int) error {
						return p.Execute(bg, func(ctx context.Context) error {
							most.Store(max(most.Load(), now.Add(1)))
							defer now.Add(-1)
							return s.write(id, 2*sec)(ctx)
						})
					})
				}
			}, func() {}))
		}), db)
	var hooks []fx.Option
	for range 20 {
		hooks = append(hooks, idleHook(ms))
	}
	run(t, "20-hooks-2s-tasks", serves, clean, workers(500), writes(2*sec), db, server, fx.Options(hooks...))
}
