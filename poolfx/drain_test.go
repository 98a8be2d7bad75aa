package poolfx_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

func TestNoOrderIsLostInAnyParameterOrder(t *testing.T) {
	t.Parallel()
	var db *database
	wire := func(lc fx.Lifecycle, a poolA, b poolB, d *database) {
		db = d
		pipeline(newServer(lc), a.Pool, b.Pool, d, ownContext)
	}
	for order, constructor := range map[string]any{
		"a b db": func(lc fx.Lifecycle, a poolA, b poolB, d *database) { wire(lc, a, b, d) },
		"a db b": func(lc fx.Lifecycle, a poolA, d *database, b poolB) { wire(lc, a, b, d) },
		"b a db": func(lc fx.Lifecycle, b poolB, a poolA, d *database) { wire(lc, a, b, d) },
		"b db a": func(lc fx.Lifecycle, b poolB, d *database, a poolA) { wire(lc, a, b, d) },
		"db a b": func(lc fx.Lifecycle, d *database, a poolA, b poolB) { wire(lc, a, b, d) },
		"db b a": func(lc fx.Lifecycle, d *database, b poolB, a poolA) { wire(lc, a, b, d) },
	} {
		// In a module listed first, the service is built before poolfx's own Invoke runs.
		for where, service := range map[string]fx.Option{"root": fx.Invoke(constructor), "module": fx.Module("shop", fx.Invoke(constructor))} {
			bubble(t, order+" in "+where, func(t *testing.T) {
				app := startApp(t, service, fx.Provide(newDatabase), twoPools, poolfx.Module)
				time.Sleep(200 * time.Millisecond)
				app.requireStopWithin(t, 150*time.Millisecond)
				db.requireNothingLost(t)
			})
		}
	}
}

func TestDrain(t *testing.T) {
	t.Parallel()
	for name, pick := range map[string]func(context.Context) context.Context{"own context": ownContext, "background": noContext} {
		bubble(t, "two services, follow-ups with "+name, func(t *testing.T) {
			var dbs []*database
			service := fx.Invoke(func(lc fx.Lifecycle, a poolA, b poolB) {
				dbs = append(dbs, newDatabase(lc))
				s := newServer(lc)
				s.interval = 2 * time.Millisecond
				pipeline(s, a.Pool, b.Pool, dbs[len(dbs)-1], pick)
			})
			app := startApp(t, poolfx.Module, twoPools, service, service)
			time.Sleep(200 * time.Millisecond)
			app.requireStopWithin(t, 300*time.Millisecond)
			dbs[0].requireNothingLost(t)
			dbs[1].requireNothingLost(t)
		})
		bubble(t, "a 20-hop chain with "+name, func(t *testing.T) {
			var db *database
			app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(lc fx.Lifecycle, a poolA, b poolB) {
				db = newDatabase(lc)
				var hop func(left int) executor.Task
				hop = func(left int) executor.Task {
					if left == 0 {
						return db.order(0)
					}
					return func(ctx context.Context) error {
						time.Sleep(2 * time.Millisecond)
						return []*executor.Pool{a.Pool, b.Pool}[left%2].Execute(pick(ctx), hop(left-1))
					}
				}
				newServer(lc).handler = func() { db.accept(a.Execute(bg, hop(20))) }
			}))
			time.Sleep(100 * time.Millisecond)
			app.requireStopWithin(t, 100*time.Millisecond)
			db.requireNothingLost(t)
		})
	}
	bubble(t, "a task submitted from an OnStop hook", func(t *testing.T) {
		var db *database
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			db = newDatabase(lc)
			lc.Append(fx.StopHook(func(ctx context.Context) { db.accept(a.Execute(ctx, db.order(time.Second))) }))
		}))
		app.requireStopWithin(t, time.Second)
		db.requireNothingLost(t)
	})
	bubble(t, "tasks that their submitters run", func(t *testing.T) {
		var db *database
		var pool *executor.Pool
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Config{CorePoolSize: 1, Rejection: executor.CallerRuns}),
			fx.Invoke(func(lc fx.Lifecycle, a poolA) { db, pool = newDatabase(lc), a.Pool }))
		db.accept(pool.Execute(bg, db.order(time.Second)))
		go func() { db.accept(pool.Execute(bg, db.order(2*time.Second))) }()
		synctest.Wait()
		app.requireStopWithin(t, 2*time.Second)
		synctest.Wait()
		db.requireNothingLost(t)
	})
	bubble(t, "an idle app waits for nothing", func(t *testing.T) {
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(newDatabase, func(a poolA) { a.Prestart() }))
		app.requireStopWithin(t, 0)
	})
	bubble(t, "progress is logged each second, and the time at the end", func(t *testing.T) {
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(a poolA) error {
			return a.Execute(bg, new(database).order(2500*time.Millisecond))
		}))
		app.requireStopWithin(t, 3*time.Second)
		progress := app.logs.FilterMessage("draining").All()
		require.Len(t, progress, 2)
		assert.Equal(t, map[string]any{"pool": "a", "active": int64(1), "queued": int64(0)}, progress[0].ContextMap())
		assert.Equal(t, 1, app.logs.FilterMessage("pools drained").FilterField(zap.Duration("took", 2500*time.Millisecond)).Len())
	})
}

func TestConsumerLoopsDoNotWaitOutATimeout(t *testing.T) {
	t.Parallel()
	// consumers runs two loops on a, which pass orders to target, between a
	// database and a later hook.
	consumers := func(t *testing.T, target string, until func(context.Context, <-chan struct{}) (<-chan struct{}, func()), startTakes time.Duration) (time.Duration, error) {
		var db *database
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Fixed(2)), poolfx.Pool("b", executor.Fixed(32)),
			fx.Invoke(func(lc fx.Lifecycle, a poolA, r *executor.Registry) {
				db = newDatabase(lc)
				next, _ := r.Get(target)
				quit := make(chan struct{})
				loop := func(ctx context.Context) error {
					done, release := until(ctx, quit)
					defer release()
					for {
						db.accept(next.Execute(ctx, db.order(time.Millisecond)))
						select {
						case <-done:
							return nil
						case <-time.After(time.Millisecond):
						}
					}
				}
				lc.Append(fx.StartStopHook(
					func(ctx context.Context) error {
						defer time.Sleep(startTakes)
						return errors.Join(a.Execute(ctx, loop), a.Execute(ctx, loop))
					},
					func() { close(quit) },
				))
				lc.Append(fx.StopHook(func() { time.Sleep(5 * time.Millisecond) }))
			}))
		time.Sleep(1050 * time.Millisecond) // long enough to be taken for loops
		took, err := app.stop()
		db.requireNothingLost(t)
		return took, err
	}
	untilDrain := func(ctx context.Context, _ <-chan struct{}) (<-chan struct{}, func()) {
		ctx, cancel := executor.UntilDrain(ctx)
		return ctx.Done(), cancel
	}
	untilOnStop := func(_ context.Context, quit <-chan struct{}) (<-chan struct{}, func()) { return quit, func() {} }
	for name, until := range map[string]func(context.Context, <-chan struct{}) (<-chan struct{}, func()){"UntilDrain": untilDrain, "their own OnStop": untilOnStop} {
		bubble(t, "ended by "+name+", feeding another pool", func(t *testing.T) {
			took, err := consumers(t, "b", until, 0)
			require.NoError(t, err)
			assert.Less(t, took, 100*time.Millisecond)
		})
	}
	const backlog = 1100 * time.Millisecond
	bubble(t, "ended by UntilDrain, feeding their own, fully held pool", func(t *testing.T) {
		took, err := consumers(t, "a", untilDrain, 0)
		require.NoError(t, err)
		assert.Less(t, took, backlog)
	})
	bubble(t, "ended by their own OnStop, and so leaving their own pool's tasks to run after a hook", func(t *testing.T) {
		took, err := consumers(t, "a", untilOnStop, 0)
		require.ErrorContains(t, err, "left behind loops")
		assert.Less(t, took, backlog)
	})
	bubble(t, "whose first orders were queued behind them before their start hook returned", func(t *testing.T) {
		took, err := consumers(t, "a", untilOnStop, time.Millisecond)
		require.ErrorContains(t, err, "left behind loops")
		assert.Less(t, took, backlog)
	})
	bubble(t, "started and ended by the annotations fx.OnStart and fx.OnStop", func(t *testing.T) {
		type service struct {
			pool *executor.Pool
			quit chan struct{}
		}
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(service) {}), fx.Provide(fx.Annotate(
			func(p *executor.Pool) service { return service{p, make(chan struct{})} },
			fx.ParamTags(`name:"a"`),
			fx.OnStart(func(s service) error {
				return s.pool.Execute(bg, func(context.Context) error { <-s.quit; return nil })
			}),
			fx.OnStop(func(s service) { close(s.quit) }),
		)))
		app.requireStopWithin(t, time.Second)
	})
	bubble(t, "a start hook and a stop hook appended apart are not one", func(t *testing.T) {
		db := new(database)
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			lc.Append(fx.StartHook(func() { db.accept(a.Execute(bg, db.order(time.Second))) }))
			lc.Append(fx.StopHook(func() { db.closed.Store(true) }))
		}))
		app.requireStopWithin(t, time.Second)
		db.requireNothingLost(t)
	})
	bubble(t, "nor are the annotations of two constructors", func(t *testing.T) {
		type warmer struct{}
		db := new(database)
		var pools *executor.Registry
		app := startApp(t, poolfx.Module, twoPools, fx.Populate(&pools),
			fx.Provide(
				fx.Annotate(func() warmer { return warmer{} },
					fx.OnStart(func() { db.accept(pools.Pools()[0].Execute(bg, db.order(time.Second))) })),
				fx.Annotate(func() *database { return db }, fx.OnStop(func() { db.closed.Store(true) })),
			),
			fx.Invoke(func(warmer) {}, func(*database) {}))
		app.requireStopWithin(t, time.Second)
		db.requireNothingLost(t)
	})
	bubble(t, "the context of a task that has ended does not disown a loop", func(t *testing.T) {
		var stale context.Context
		quit := make(chan struct{})
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Single()), fx.Invoke(func(lc fx.Lifecycle, a poolA) error {
			loop := func(context.Context) error { <-quit; return nil }
			lc.Append(fx.StartStopHook(func() error { return a.Execute(bg, loop) }, func() { close(quit) }))
			return a.Execute(bg, func(ctx context.Context) error { stale = ctx; return nil })
		}))
		synctest.Wait()
		_, cancel := executor.UntilDrain(stale)
		defer cancel()
		app.requireStopWithin(t, time.Second)
	})
	bubble(t, "a task's follow-up counts even if it has the loop's context", func(t *testing.T) {
		var db *database
		quit := make(chan struct{})
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(lc fx.Lifecycle, a poolA, b poolB) {
			loop := func(loopCtx context.Context) error {
				time.Sleep(time.Millisecond)
				db.accept(a.Execute(loopCtx, func(context.Context) error {
					time.Sleep(time.Second)
					return b.Execute(loopCtx, db.order(time.Second))
				}))
				<-quit
				return nil
			}
			lc.Append(fx.StartStopHook(func() error { return a.Execute(bg, loop) }, func() { close(quit) }))
			db = newDatabase(lc)
		}))
		time.Sleep(2 * time.Millisecond)
		app.requireStopWithin(t, 2*time.Second)
		db.requireNothingLost(t)
	})
	bubble(t, "a loop that calls UntilDrain is waited for before its own hook", func(t *testing.T) {
		db := new(database)
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			lc.Append(fx.StartStopHook(func() {
				db.accept(a.Execute(bg, func(ctx context.Context) error {
					ctx, cancel := executor.UntilDrain(ctx)
					defer cancel()
					<-ctx.Done()
					return db.order(time.Second)(ctx)
				}))
			}, func() { db.closed.Store(true) }))
		}))
		synctest.Wait()
		app.requireStopWithin(t, time.Second)
		db.requireNothingLost(t)
	})
}

func TestTasksThatWillNotEnd(t *testing.T) {
	t.Parallel()
	// run has task on pool a, with two orders queued behind it, under two stop hooks.
	run := func(t *testing.T, task func(*executor.Pool) executor.Task, opts ...fx.Option) (time.Duration, testApp, error) {
		var db *database
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Single()), fx.Options(opts...), fx.Invoke(newDatabase),
			fx.Invoke(func(lc fx.Lifecycle, a poolA) error {
				db = newDatabase(lc)
				return errors.Join(a.Execute(bg, task(a.Pool)), a.Execute(bg, db.order(0)), a.Execute(bg, db.order(0)))
			}))
		took, err := app.stop()
		assert.True(t, db.closed.Load(), "later hooks still run")
		time.Sleep(time.Hour)
		return took, app, err
	}
	deaf := func(*executor.Pool) executor.Task { return new(database).order(time.Minute) }

	bubble(t, "one that ignores cancellation", func(t *testing.T) {
		took, app, err := run(t, deaf)
		assert.Equal(t, 12*time.Second, took)
		var left *executor.DrainError
		require.ErrorAs(t, err, &left)
		assert.Equal(t, []executor.Undrained{{Pool: "a", Dropped: 2, Running: []string{"a-0"}}}, left.Pools)
		assert.ErrorContains(t, err, `executor "a": 2 dropped, 1 still running on a-0`)
		assert.Equal(t, 1, app.logs.FilterMessage("drain ended with tasks left").Len())
	})
	bubble(t, "one that resubmits for ever", func(t *testing.T) {
		took, _, err := run(t, func(p *executor.Pool) (again executor.Task) {
			again = func(ctx context.Context) error { time.Sleep(7 * time.Millisecond); return p.Execute(ctx, again) }
			return again
		})
		assert.Equal(t, 12*time.Second, took)
		assert.ErrorContains(t, err, `executor "a": 0 dropped, 1 still running on a-0`)
	})
	bubble(t, "AwaitTermination shortens the drain", func(t *testing.T) {
		took, _, err := run(t, deaf, poolfx.AwaitTermination(2*time.Second))
		require.Error(t, err)
		assert.Equal(t, 2*time.Second, took)
	})
	bubble(t, "AwaitTermination stays within fx's timeout", func(t *testing.T) {
		took, _, err := run(t, deaf, poolfx.AwaitTermination(time.Hour), fx.StopTimeout(10*time.Second))
		require.Error(t, err)
		assert.Equal(t, 8*time.Second, took)
	})
	bubble(t, "a stop without a deadline has a default", func(t *testing.T) {
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(a poolA) error { return a.Execute(bg, deaf(nil)) }))
		start := time.Now()
		require.Error(t, app.Stop(bg))
		assert.Equal(t, 12*time.Second, time.Since(start))
		time.Sleep(time.Hour)
	})
	bubble(t, "one that is slow is waited for before any hook", func(t *testing.T) {
		var stops []time.Duration
		start := time.Now()
		hook := fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StopHook(func() { stops = append(stops, time.Since(start)) })) })
		app := startApp(t, poolfx.Module, twoPools, hook, hook,
			fx.Invoke(func(a poolA) error { return a.Execute(bg, new(database).order(8*time.Second)) }))
		app.requireStopWithin(t, 8*time.Second)
		assert.Equal(t, []time.Duration{8 * time.Second, 8 * time.Second}, stops)
	})
	bubble(t, "slow Dropped hooks do not make fx skip later stop hooks", func(t *testing.T) {
		took, _, err := run(t, deaf, poolfx.Hooks(func() executor.Hooks {
			return executor.Hooks{Dropped: func(context.Context, error) { time.Sleep(time.Minute) }}
		}))
		assert.Equal(t, 13500*time.Millisecond, took)
		assert.ErrorContains(t, err, `executor "a": 2 dropped`)
	})
	bubble(t, "workers end even if another hook uses up fx's timeout", func(t *testing.T) {
		var r *executor.Registry
		app := startApp(t, poolfx.Module, twoPools, fx.Populate(&r), fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			a.Prestart()
			lc.Append(fx.StopHook(func() { time.Sleep(time.Minute) }))
		}))
		_, err := app.stop()
		require.ErrorIs(t, err, context.DeadlineExceeded)
		time.Sleep(time.Hour)
		assert.Equal(t, executor.Terminated, r.Pools()[0].Stats().State)
	})
}

func TestOverload(t *testing.T) {
	t.Parallel()
	// overload serves 200 orders a second with room for 100, for the given
	// time, and then stops. Each second of it leaves a second of backlog.
	overload := func(t *testing.T, d time.Duration, opts ...fx.Option) (*database, error) {
		var db *database
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Single()),
			fx.Provide(newDatabase), fx.Populate(&db), fx.Invoke(func(lc fx.Lifecycle, a poolA, db *database) {
				s := newServer(lc)
				s.interval = 5 * time.Millisecond
				s.handler = func() { db.accept(a.Execute(bg, db.order(10*time.Millisecond))) }
			}), fx.Options(opts...))
		time.Sleep(d)
		_, err := app.stop()
		time.Sleep(time.Second)
		return db, err
	}
	bubble(t, "a small backlog is simply waited for", func(t *testing.T) {
		db, err := overload(t, time.Second)
		require.NoError(t, err)
		db.requireNothingLost(t)
	})
	bubble(t, "so is one that takes most of the drain, since the server cannot add to it", func(t *testing.T) {
		db, err := overload(t, 11*time.Second)
		require.NoError(t, err)
		db.requireNothingLost(t)
	})
	bubble(t, "queued commands, which cannot be held back, get a second flush", func(t *testing.T) {
		var db *database
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Single()), poolfx.Command("a", command.Config{Timeout: time.Hour}),
			fx.Invoke(fx.Annotate(func(lc fx.Lifecycle, c *command.Command) {
				db = newDatabase(lc)
				s := newServer(lc)
				s.interval = 5 * time.Millisecond
				s.handler = func() {
					command.Queue(bg, c, func(ctx context.Context) (int, error) { return 0, db.order(10 * time.Millisecond)(ctx) }, nil)
					db.accept(nil)
				}
			}, fx.ParamTags("", `name:"a"`))))
		time.Sleep(3 * time.Second)
		_, err := app.stop()
		require.NoError(t, err)
		db.requireNothingLost(t)
	})
	bubble(t, "a backlog beyond the cutoff is dropped before the database closes, and reported", func(t *testing.T) {
		db, err := overload(t, 14*time.Second)
		var left *executor.DrainError
		require.ErrorAs(t, err, &left)
		assert.EqualValues(t, db.accepted.Load()-db.written.Load()-db.lost.Load(), left.Pools[0].Dropped)
		assert.LessOrEqual(t, db.lost.Load(), int64(1), "only the running task can find the database closed")
	})
	bubble(t, "a pool that keeps up is still waited for", func(t *testing.T) {
		var other *database
		_, err := overload(t, 4*time.Second, poolfx.Pool("b", executor.Single()), fx.Invoke(func(lc fx.Lifecycle, b poolB) {
			other = newDatabase(lc)
			other.accept(b.Execute(bg, other.order(5*time.Second)))
		}))
		require.NoError(t, err)
		other.requireNothingLost(t)
	})
}
