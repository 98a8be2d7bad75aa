package poolfx_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

func failing(context.Context) error { return assert.AnError }

func TestStopReports(t *testing.T) {
	bubble(t, "how many tasks failed after the database's hook", func(t *testing.T) {
		db, _, err := runShop(t, workloads()["short tasks"], wirings["server, database"], false, true)
		lost := db.lost.Load()
		require.ErrorContains(t, err, "after the stop hook github.com/threadpool/threadpool/poolfx_test.closeDatabaseFromInvoke")
		assert.ErrorContains(t, err, fmt.Sprintf(`%d of %d tasks of executor "a" failed`, lost, lost))
		assert.ErrorContains(t, err, "poolfx.Intake")
	})
	bubble(t, "a flush that gave way to a hook that did not stop the producer, with the final counts", func(t *testing.T) {
		db, _, err := runShop(t, workloads()["a backlog of 7s, bounded"], wirings["server, database"], false, false)
		require.ErrorAs(t, err, new(*executor.DrainError))
		assert.ErrorContains(t, err, fmt.Sprintf(`from then on 0 of %d tasks of executor "a" failed`, db.lost.Load()))
		assert.NotContains(t, err.Error(), "still queued")
	})
	bubble(t, "that too if the tasks then end at once", func(t *testing.T) {
		load := workloads()["a backlog of 7s, bounded"]
		load.produce = func(s shop) {
			s.serve(12500*time.Microsecond, func() {
				s.db.accept(s.a.Execute(bg, func(ctx context.Context) error {
					if s.db.closed.Load() {
						return nil
					}
					return s.order(100 * time.Millisecond)(ctx)
				}))
			})
		}
		_, _, err := runShop(t, load, wirings["server, database"], false, false)
		require.ErrorContains(t, err, "backlog was growing")
	})
	bubble(t, "failures after a buffer's hook, even with DependsOn for its database", func(t *testing.T) {
		buffer := new(database)
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Single()), poolfx.DependsOn[*database](), fx.Provide(newDatabase),
			fx.Invoke(func(lc fx.Lifecycle, a poolA) {
				lc.Append(fx.StopHook(func() { buffer.closed.Store(true) }))
				for range 14 {
					buffer.accept(a.Execute(bg, buffer.loudOrder(650*time.Millisecond)))
				}
			}))
		_, err := app.stop()
		require.ErrorContains(t, err, `5 of 5 tasks of executor "a" failed`)
	})
	bubble(t, "a ShutdownNow during a flush", func(t *testing.T) {
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Single()), fx.Invoke(newDatabase, func(a poolA) {
			for range 3 {
				assert.NoError(t, a.Execute(bg, new(database).order(time.Second)))
			}
			time.AfterFunc(500*time.Millisecond, func() { a.ShutdownNow() })
		}))
		_, err := app.stop()
		require.ErrorIs(t, err, executor.ErrStopped)
		assert.ErrorContains(t, err, `executor "a": 2 dropped`)
	})
	bubble(t, "an eviction, but only in the log", func(t *testing.T) {
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.DiscardOldest}),
			fx.Invoke(newDatabase, func(a poolA) {
				submit := func() { assert.NoError(t, a.Execute(bg, new(database).order(time.Second))) }
				submit()
				submit()
				time.AfterFunc(500*time.Millisecond, submit)
			}))
		app.requireStopWithin(t, 2*time.Second)
		warnings := app.logs.FilterMessageSnippet("own policy dropped").All()
		require.Len(t, warnings, 1)
		assert.Equal(t, map[string]any{"pool": "a", "dropped": uint64(1)}, warnings[0].ContextMap())
	})
	bubble(t, "a warning for work that a start hook submitted, if it was no loop", func(t *testing.T) {
		db := new(database)
		app := startApp(t, poolfx.Module, twoPools, fx.Supply(db), fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			lc.Append(fx.StartStopHook(func() error { return a.Execute(bg, db.order(time.Second)) }, func() {}))
		}), slowHook(2*time.Second), fx.Invoke(closeDatabaseFromInvoke))
		app.requireStopWithin(t, 2*time.Second)
		require.Len(t, app.orderWarnings(), 1)
		assert.Contains(t, app.orderWarnings()[0], "closeDatabaseFromInvoke")
	})
}

func TestAFlushWaitsWhileItsBacklogShrinks(t *testing.T) {
	for name, submit := range map[string]func(*database, *executor.Pool){
		"many short tasks": func(db *database, p *executor.Pool) {
			for range 110 {
				db.accept(p.Execute(bg, db.order(100*time.Millisecond)))
			}
		},
		"a few long ones": func(db *database, p *executor.Pool) {
			db.accept(p.Execute(bg, db.order(5*time.Second)))
			db.accept(p.Execute(bg, db.order(5*time.Second)))
		},
		"one that fans out after a larger backlog has gone": func(db *database, p *executor.Pool) {
			for range 100 {
				db.accept(p.Execute(bg, db.order(time.Millisecond)))
			}
			_ = p.Execute(bg, func(ctx context.Context) error {
				time.Sleep(time.Second)
				for range 80 {
					db.accept(p.Execute(ctx, db.order(100*time.Millisecond)))
				}
				return nil
			})
		},
		"one that fans out": func(db *database, p *executor.Pool) {
			_ = p.Execute(bg, func(ctx context.Context) error {
				time.Sleep(time.Second)
				for range 100 {
					db.accept(p.Execute(ctx, db.order(100*time.Millisecond)))
				}
				return nil
			})
		},
	} {
		bubble(t, name, func(t *testing.T) {
			var db *database
			app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Single()), fx.Invoke(func(lc fx.Lifecycle, a poolA) {
				db = newDatabase(lc)
				submit(db, a.Pool)
			}))
			app.requireStopWithin(t, 11*time.Second)
			db.requireNothingLost(t)
		})
	}
}

func TestAFlushGivesWayEarlyToStopAProducer(t *testing.T) {
	for _, queue := range []string{"bounded", "blocking", "unbounded"} {
		bubble(t, queue, func(t *testing.T) {
			load := workloads()["a backlog of 7s, "+queue]
			start, stopped := time.Now(), time.Time{}
			w := wiring{arrange: func(p, db fx.Option) fx.Option {
				return fx.Options(db, p)
			}}
			produce := load.produce
			load.produce = func(s shop) {
				produce(shop{hookSpy{s.lc, func() { stopped = time.Now() }}, s.a, s.b, s.db, s.order})
			}
			_, _, err := runShop(t, load, w, false, true)
			require.NoError(t, err)
			assert.Less(t, stopped.Sub(start)-load.runFor, 500*time.Millisecond)
		})
	}
}

// A hookSpy calls stopping before each OnStop.
type hookSpy struct {
	fx.Lifecycle
	stopping func()
}

func (s hookSpy) Append(h fx.Hook) {
	s.Lifecycle.Append(fx.Hook{OnStart: h.OnStart, OnStop: func(ctx context.Context) error { s.stopping(); return h.OnStop(ctx) }})
}

func TestSoundStopsStayClean(t *testing.T) {
	bubble(t, "requests in flight, and serving while deregistering", func(t *testing.T) {
		var db *database
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			db = newDatabase(lc)
			newServer(lc).handler = func() {
				time.Sleep(20 * time.Millisecond)
				db.accept(a.Execute(bg, db.loudOrder(30*time.Millisecond)))
			}
		}), slowHook(3*time.Second))
		time.Sleep(time.Second)
		app.requireStopWithin(t, 4*time.Second)
		db.requireNothingLost(t)
		assert.Zero(t, db.refused.Load())
	})
	for _, percent := range []int{10, 30, 90} {
		for seed := range uint64(20) {
			bubble(t, fmt.Sprintf("%d%% of tasks fail for ordinary reasons", percent), func(t *testing.T) {
				r := rand.New(rand.NewPCG(seed, 0))
				app := startApp(t, poolfx.Module, twoPools, fx.Invoke(newDatabase, func(lc fx.Lifecycle, a poolA) {
					s := newServer(lc)
					s.interval = 10 * time.Millisecond
					s.handler = func() {
						fails := r.IntN(100) < percent
						_ = a.Execute(bg, func(ctx context.Context) error {
							if time.Sleep(25 * time.Millisecond); fails {
								return assert.AnError
							}
							return nil
						})
					}
				}), slowHook(0))
				time.Sleep(time.Second)
				app.requireStopWithin(t, time.Second)
			})
		}
	}
	bubble(t, "a stop hook that fans out, and deals with the failures itself", func(t *testing.T) {
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			for range 20 {
				assert.NoError(t, a.Execute(bg, new(database).order(0)))
			}
			lc.Append(fx.StopHook(func() {
				var wg sync.WaitGroup
				for range 10 {
					assert.NoError(t, a.Execute(bg, failing))
					wg.Go(func() { assert.NoError(t, a.Execute(bg, failing)) })
				}
				wg.Wait()
			}))
		}), slowHook(0))
		app.requireStopWithin(t, 0)
	})
	bubble(t, "a ShutdownNow before the stop", func(t *testing.T) {
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(a poolA) {
			assert.NoError(t, a.Execute(bg, func(ctx context.Context) error { <-ctx.Done(); return nil }))
			a.ShutdownNow()
		}))
		app.requireStopWithin(t, 0)
	})
	bubble(t, "loops get no warning", func(t *testing.T) {
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(newDatabase, func(lc fx.Lifecycle, a poolA) {
			shop{lc: lc, a: a.Pool, db: new(database)}.loops(2, func(context.Context) {})
		}), slowHook(time.Second))
		app.requireStopWithin(t, time.Second)
		assert.Empty(t, app.orderWarnings())
	})
}
