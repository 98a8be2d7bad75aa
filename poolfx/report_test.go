package poolfx_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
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
	t.Parallel()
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
			fx.Invoke(newDatabase, func(lc poolfx.Intake, a poolA) {
				submit := func() { assert.NoError(t, a.Execute(bg, new(database).order(time.Second))) }
				submit()
				submit()
				lc.Append(fx.StopHook(submit))
			}))
		app.requireStopWithin(t, 2*time.Second)
		warnings := app.logs.FilterMessageSnippet("own policy dropped").All()
		require.Len(t, warnings, 1)
		assert.Equal(t, map[string]any{"pool": "a", "dropped": uint64(1)}, warnings[0].ContextMap())
	})
	bubble(t, "acknowledged tasks that fail after a hook has begun, and the hooks that they outlived", func(t *testing.T) {
		db := new(database)
		app := startApp(t, poolfx.Module, twoPools, fx.Supply(db), slowHook(0), fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			lc.Append(fx.StopHook(func() {
				for range 3 {
					assert.NoError(t, a.Execute(bg, db.loudOrder(time.Second)))
				}
			}))
		}, closeDatabaseFromInvoke))
		_, err := app.stop()
		require.ErrorAs(t, err, new(*executor.DrainError))
		assert.ErrorContains(t, err, `executor "a": 0 dropped, 3 failed during the stop`)
		require.Len(t, app.orderWarnings(), 1)
		assert.Regexp(t, `^\S+closeDatabaseFromInvoke\S+, \S+TestStopReports\S+$`, app.orderWarnings()[0])
	})
	for result, reported := range map[error]bool{context.Canceled: false, executor.ErrShutdown: false, assert.AnError: true} {
		bubble(t, fmt.Sprintf("a loop that ends with %q: %v", result, reported), func(t *testing.T) {
			app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(lc fx.Lifecycle, a poolA) {
				quit := make(chan struct{})
				loop := func(context.Context) error { <-quit; return fmt.Errorf("polling: %w", result) }
				lc.Append(fx.StartStopHook(func() error { return a.Execute(bg, loop) }, func() { close(quit) }))
			}))
			_, err := app.stop()
			assert.Equal(t, reported, err != nil, "%v", err)
		})
	}
	bubble(t, "tasks that wait behind loops, without waiting for the cutoff", func(t *testing.T) {
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Fixed(2)), fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			shop{lc: lc, a: a.Pool, db: new(database)}.loops(2, func(context.Context) {})
			time.AfterFunc(time.Second, func() { assert.NoError(t, a.Execute(bg, succeeding)) })
		}))
		time.Sleep(2 * time.Second)
		took, err := app.stop()
		var left *executor.DrainError
		require.ErrorAs(t, err, &left)
		assert.Equal(t, []executor.Undrained{{Pool: "a", Queued: 1}}, left.Pools)
		assert.Zero(t, took)
	})
	bubble(t, "a task that it drops, though a removal saves another meanwhile", func(t *testing.T) {
		a := startTenantApp(t)
		tenant := a.newPool("tenant", executor.Single())
		require.NoError(t, tenant.ExecuteWith(bg, new(database).savedIfLate(time.Second), failing))
		a.submit(tenant, 1, func(ctx context.Context) error {
			time.Sleep(2 * time.Second)
			return tenant.ExecuteWith(ctx, executor.TaskOptions{Delay: 11 * time.Second}, succeeding)
		})
		go func() {
			ctx, cancel := context.WithTimeout(bg, time.Minute)
			defer cancel()
			assert.Error(t, a.pools.Remove(ctx, "tenant"))
		}()
		time.Sleep(time.Second / 2)
		_, err := a.stop()
		require.ErrorContains(t, err, `executor "tenant": 1 dropped`)
	})
}

func TestAFlushWaitsForAllItsBacklog(t *testing.T) {
	t.Parallel()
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

func TestSoundStopsStayClean(t *testing.T) {
	t.Parallel()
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
					f, err := executor.Submit(bg, a.Pool, func(context.Context) (int, error) { return 0, assert.AnError })
					require.NoError(t, err)
					wg.Go(func() { _, _ = f.Get(bg) })
					assert.Error(t, executor.ForEach(bg, a.Pool, slices.Values([]int{1}), func(context.Context, int) error { return assert.AnError }))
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
		time.Sleep(time.Second)
		app.requireStopWithin(t, time.Second)
		assert.Empty(t, app.orderWarnings())
	})
}
