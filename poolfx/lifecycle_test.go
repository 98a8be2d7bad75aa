package poolfx_test

import (
	"bytes"
	"context"
	"testing"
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
	for _, module := range []fx.Option{poolfx.Module, poolfx.PlainModule} {
		app := startApp(t, module, twoPools, fx.Invoke(newDatabase))
		require.NoError(t, app.Stop(bg))
		require.NoError(t, app.Stop(bg))
		require.ErrorContains(t, app.Start(bg), "cannot start again")
	}
}

func TestAnAppThatNeverStartsLeavesNoGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	opts := fx.Options(fx.NopLogger, poolfx.Module, twoPools, fx.Provide(newDatabase), poolfx.DependsOn[*database]())
	require.NoError(t, fx.ValidateApp(opts, fx.Invoke(func(poolA) {})))
	require.ErrorIs(t, fx.New(opts, fx.Invoke(func(poolA) error { return assert.AnError })).Err(), assert.AnError)
}

func TestTwoAppsShareNothing(t *testing.T) {
	opts := fx.Options(poolfx.Module, twoPools)
	var one, two poolA
	first, second := fxtest.New(t, opts, fx.Populate(&one)).RequireStart(), fxtest.New(t, opts, fx.Populate(&two)).RequireStart()
	first.RequireStop()
	require.ErrorIs(t, one.Execute(bg, new(database).order(0)), executor.ErrShutdown)
	require.NoError(t, two.Execute(bg, new(database).order(0)))
	second.RequireStop()
}

func TestATestCanReplaceAPool(t *testing.T) {
	replacement := executortest.New(t, executor.Single())
	var got poolA
	app := fxtest.New(t, poolfx.Module, twoPools, fx.Populate(&got), fx.Replace(fx.Annotate(replacement, fx.ResultTags(`name:"a"`))))
	app.RequireStart().RequireStop()
	assert.Same(t, replacement, got.Pool)
}

func TestATestCanResizeADeclaredPool(t *testing.T) {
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
