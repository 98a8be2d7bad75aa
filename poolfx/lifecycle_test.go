package poolfx_test

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/fx/fxtest"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
	"github.com/threadpool/threadpool/poolfx"
)

func TestAFailedStartDrainsAndEndsTheWorkers(t *testing.T) {
	t.Parallel()
	failAfter := func(t *testing.T, d, wait time.Duration) *database {
		var db *database
		var r *executor.Registry
		app := newApp(poolfx.Module, twoPools, fx.Populate(&r), fx.Invoke(func(lc fx.Lifecycle, a poolA) {
			db = newDatabase(lc)
			lc.Append(fx.StartStopHook(func() error {
				time.Sleep(d)
				db.accept(a.Execute(bg, db.order(time.Second)))
				return assert.AnError
			}, func() { t.Error("the hook that failed was stopped") }))
		}))
		ctx, cancel := context.WithTimeout(bg, 15*time.Second)
		defer cancel()
		require.Error(t, app.Start(ctx))
		time.Sleep(wait)
		assert.Equal(t, executor.Terminated, r.Pools()[0].Stats().State)
		return db
	}
	bubble(t, "with a rollback", func(t *testing.T) { failAfter(t, 0, 0).requireNothingLost(t) })
	bubble(t, "by timeout, if the process outlives Start, which App.Run does not let it", func(t *testing.T) {
		assert.EqualValues(t, 1, failAfter(t, time.Minute, time.Hour).written.Load())
	})
}

func TestStopTwiceAndRestart(t *testing.T) {
	t.Parallel()
	app := startApp(t, poolfx.Module, twoPools, fx.Invoke(newDatabase))
	require.NoError(t, app.Stop(bg))
	require.NoError(t, app.Stop(bg))
	require.ErrorContains(t, app.Start(bg), "cannot start again")
}

func TestAnAppThatNeverStartsLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	opts := fx.Options(fx.NopLogger, poolfx.Module, twoPools, fx.Provide(newDatabase))
	require.NoError(t, fx.ValidateApp(opts, fx.Invoke(func(poolA) {})))
	require.ErrorIs(t, fx.New(opts, fx.Invoke(func(poolA) error { return assert.AnError })).Err(), assert.AnError)
}

func TestTwoAppsShareNothing(t *testing.T) {
	t.Parallel()
	opts := fx.Options(poolfx.Module, twoPools)
	var one, two poolA
	first, second := fxtest.New(t, opts, fx.Populate(&one)).RequireStart(), fxtest.New(t, opts, fx.Populate(&two)).RequireStart()
	first.RequireStop()
	require.ErrorIs(t, one.Execute(bg, new(database).order(0)), executor.ErrShutdown)
	require.NoError(t, two.Execute(bg, new(database).order(0)))
	second.RequireStop()
}

func TestAReplacedPool(t *testing.T) {
	t.Parallel()
	replace := func(p *executor.Pool) fx.Option { return fx.Replace(fx.Annotate(p, fx.ResultTags(`name:"a"`))) }
	for name, with := range map[string]func(*executor.Pool) fx.Option{
		"fx.Replace": replace,
		"fx.Decorate": func(p *executor.Pool) fx.Option {
			return fx.Decorate(fx.Annotate(func() *executor.Pool { return p }, fx.ResultTags(`name:"a"`)))
		},
	} {
		bubble(t, "is drained after "+name, func(t *testing.T) {
			replacement := executortest.New(t, executor.Single())
			var db *database
			app := startApp(t, fx.Invoke(func(lc fx.Lifecycle, a poolA, b poolB) {
				assert.Same(t, replacement, a.Pool)
				db = newDatabase(lc)
				for range 20 {
					db.accept(a.Execute(bg, func(context.Context) error {
						time.Sleep(100 * time.Millisecond)
						return b.Execute(bg, db.order(time.Second))
					}))
				}
			}), poolfx.Module, twoPools, with(replacement))
			app.requireStopWithin(t, 3*time.Second)
			db.requireNothingLost(t)
			assert.Equal(t, executor.Terminated, replacement.Stats().State)
		})
	}
	for name, where := range map[string]func(fx.Option) fx.Option{
		"applicationTaskExecutor": func(o fx.Option) fx.Option { return o },
		"a":                       func(o fx.Option) fx.Option { return fx.Module("outer", fx.Module("inner", o)) },
	} {
		bubble(t, "is drained if it is the default pool, or in a module: "+name, func(t *testing.T) {
			mine, tag := executortest.New(t, executor.Single()), `name:"`+name+`"`
			app := startApp(t, poolfx.Module, twoPools, where(fx.Options(
				fx.Replace(fx.Annotate(mine, fx.ResultTags(tag))),
				fx.Invoke(fx.Annotate(func(p *executor.Pool) {
					for range 20 {
						assert.NoError(t, p.Execute(bg, taking(100*time.Millisecond, nil)))
					}
				}, fx.ParamTags(tag))))))
			app.requireStopWithin(t, 2*time.Second)
			assert.EqualValues(t, 20, mine.Stats().Completed)
		})
	}
	bubble(t, "is refused if the drain cannot take it over", func(t *testing.T) {
		used := executortest.New(t, executor.Single())
		used.Prestart()
		assert.Regexp(t, `the pool "a" was replaced.*used already.*Reconfigure`, newApp(poolfx.Module, twoPools, replace(used)).Err())
		foreign, err := executor.NewRegistry().New("other", executor.Single())
		require.NoError(t, err)
		assert.ErrorContains(t, newApp(poolfx.Module, twoPools, replace(foreign)).Err(), "another registry")
	})
}

func TestAFailedNewDrainsWhatAnInvokeSubmitted(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		db, bystander := new(database), new(poolA)
		other := startApp(t, poolfx.Module, twoPools, fx.Populate(bystander))
		var pool *executor.Pool
		app := newApp(poolfx.Module, twoPools, fx.Invoke(
			func(a poolA) { pool = a.Pool; db.accept(a.Execute(bg, db.order(time.Second))) },
			func() error { return assert.AnError }))
		require.ErrorIs(t, app.Err(), assert.AnError)
		assert.EqualValues(t, 1, db.written.Load())
		assert.Equal(t, executor.Terminated, pool.Stats().State)
		assert.Equal(t, executor.Running, bystander.Stats().State)
		other.requireStopWithin(t, 0)
	})
}

func TestANestedModuleIsRefused(t *testing.T) {
	t.Parallel()
	assert.ErrorContains(t, newApp(fx.Module("infra", poolfx.Module), twoPools).Err(), "pass it to fx.New itself")
	assert.NoError(t, newApp(fx.Options(poolfx.Module), fx.Module("infra", twoPools)).Err())
}

func TestATestCanResizeADeclaredPool(t *testing.T) {
	t.Parallel()
	var got poolA
	app := fxtest.New(t, poolfx.Module, twoPools, fx.Populate(&got),
		fx.Decorate(fx.Annotate(func(p *executor.Pool) (*executor.Pool, error) {
			return p, p.Reconfigure(func(cfg *executor.Config) { *cfg = executor.Single() })
		}, fx.ParamTags(`name:"a"`), fx.ResultTags(`name:"a"`))),
	)
	app.RequireStart().RequireStop()
	assert.Equal(t, 1, got.Config().MaxPoolSize)
	assert.Equal(t, executor.Terminated, got.Stats().State)
}

func TestALoggerWithAStopHookIsBuiltOnce(t *testing.T) {
	t.Parallel()
	built := 0
	app := fx.New(poolfx.Module, twoPools,
		fx.Provide(func(lc fx.Lifecycle) *zap.Logger {
			built++
			lc.Append(fx.StopHook(func() {}))
			return zap.NewNop()
		}),
		fx.WithLogger(func(log *zap.Logger) fxevent.Logger { return &fxevent.ZapLogger{Logger: log} }))
	require.NoError(t, app.Start(bg))
	require.NoError(t, app.Stop(bg))
	assert.Equal(t, 1, built)
}

func openShop(context.Context) error  { return nil }
func closeShop(context.Context) error { return nil }
func lockDoor()                       {}

func TestFxLogsTheHooksOwnNames(t *testing.T) {
	t.Parallel()
	var log bytes.Buffer
	app := fx.New(poolfx.Module, fx.WithLogger(func() fxevent.Logger { return &fxevent.ConsoleLogger{W: &log} }),
		fx.Invoke(func(lc fx.Lifecycle) {
			lc.Append(fx.Hook{OnStart: openShop, OnStop: closeShop})
			lc.Append(fx.StopHook(lockDoor))
		}))
	require.NoError(t, app.Start(bg))
	require.NoError(t, app.Stop(bg))
	for _, name := range []string{"openShop", "closeShop", "lockDoor"} {
		assert.Contains(t, log.String(), "poolfx_test."+name+"() executing")
	}
}
