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
	"go.uber.org/fx/fxtest"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

type defaultPool struct {
	fx.In
	*executor.Pool `name:"applicationTaskExecutor"`
}

func TestPoolsAreInjectedByNameFromAnyModule(t *testing.T) {
	t.Parallel()
	var a poolA
	var r *executor.Registry
	app := newApp(fx.Populate(&a, &r), fx.Module("outer", fx.Module("inner", twoPools)), poolfx.Module)
	require.NoError(t, app.Err())
	require.Len(t, r.Pools(), 2, "the default pool is built only if it is injected")
	assert.Same(t, r.Pools()[0], a.Pool)
}

func TestTheDefaultPool(t *testing.T) {
	t.Parallel()
	var p defaultPool
	require.NoError(t, newApp(poolfx.Module, fx.Populate(&p)).Err())
	assert.Equal(t, executor.Config{
		CorePoolSize: 8, MaxPoolSize: 8, QueueCapacity: 10_000, Rejection: executor.Block,
		KeepAlive: time.Minute, AllowCoreTimeout: true, ThreadNameFormat: "task-%d",
	}, p.Config())

	require.NoError(t, newApp(poolfx.Module, poolfx.Pool("applicationTaskExecutor", executor.Fixed(3)), fx.Populate(&p)).Err())
	assert.Equal(t, 3, p.Config().CorePoolSize)
}

func TestMistakesFailNew(t *testing.T) {
	t.Parallel()
	a := poolfx.Pool("a", executor.Single())
	for want, opts := range map[string][]fx.Option{
		`(?s)"a": CorePoolSize is -1.*"b": QueueCapacity is -5`: {
			poolfx.Module, poolfx.Pool("a", executor.Fixed(-1)), poolfx.Pool("b", executor.Config{CorePoolSize: 1, QueueCapacity: -5}),
		},
		`name is empty`:                          {poolfx.Module, poolfx.Pool("", executor.Single())},
		`(?s)name="a".*already provided`:         {poolfx.Module, a, fx.Module("other", a)},
		`poolfx.Pool\("a"\) needs poolfx.Module`: {a},
		`(?s)name="a".*add poolfx.Module`:        {fx.Module("early", fx.Invoke(func(poolA) {})), a},
		`poolfx.Hooks got int`:                   {poolfx.Module, poolfx.Hooks(3)},
		`poolfx.Hooks got func\(\) \*executor`:   {poolfx.Module, poolfx.Hooks(func() *executor.Hooks { return nil })},
		`AwaitTermination got -1s`:               {poolfx.Module, poolfx.AwaitTermination(-time.Second)},
	} {
		err := newApp(opts...).Err()
		require.Error(t, err, want)
		assert.Regexp(t, want, err.Error())
	}
}

func TestAMisspeltNameTagListsTheNamesThatExist(t *testing.T) {
	stderr := stderrOf(t, func() {
		require.Error(t, newApp(poolfx.Module, poolfx.Pool("orders", executor.Single()), fx.Invoke(func(poolA) {})).Err())
	})
	assert.Contains(t, stderr, "nothing provides *executor.Pool[name=\"a\"]; this app declares `name:\"orders\"`")
	assert.Empty(t, stderrOf(t, func() { newApp(poolfx.Module, twoPools, fx.Invoke(func(*server) {})) }))
}

func TestHooksAreBuiltFromInjectedDependencies(t *testing.T) {
	t.Parallel()
	type tracer struct{ spans chan string }
	tr := &tracer{make(chan string, 2)}
	app := startApp(t, poolfx.Module, twoPools, fx.Supply(tr),
		poolfx.Hooks(func(tr *tracer) executor.Hooks {
			return executor.Hooks{AfterExecute: func(ctx context.Context, _ error) { tr.spans <- executor.WorkerName(ctx) }}
		}),
		fx.Invoke(func(a poolA, d defaultPool) error {
			return errors.Join(a.Execute(bg, new(database).order(0)), d.Execute(bg, new(database).order(0)))
		}))
	require.NoError(t, app.Stop(bg))
	assert.ElementsMatch(t, []string{"a-0", "task-0"}, []string{<-tr.spans, <-tr.spans})
}

func TestFailuresAreLogged(t *testing.T) {
	pool := poolfx.Pool("a", executor.Single())
	storm := fx.Invoke(func(a poolA) error {
		for range 1000 {
			_ = a.Execute(bg, func(context.Context) error { return errors.New("no stock") })
		}
		return a.Execute(bg, func(context.Context) error { panic("boom") })
	})
	bubble(t, "with pool, worker and stack, and not a thousand times", func(t *testing.T) {
		app := startApp(t, poolfx.Module, pool, storm)
		synctest.Wait()
		failed, panicked := app.logs.FilterMessage("task failed").All(), app.logs.FilterMessage("task panicked").All()
		require.Len(t, failed, 10)
		assert.Equal(t, map[string]any{"pool": "a", "worker": "a-0", "error": "no stock"}, failed[0].ContextMap())
		require.Len(t, panicked, 1)
		assert.Contains(t, panicked[0].ContextMap()["stack"], "pool_test.go")
		require.NoError(t, app.Stop(bg))
	})
	t.Run("on standard error if the app has no logger", func(t *testing.T) {
		stderr := stderrOf(t, func() { fxtest.New(t, poolfx.Module, pool, storm).RequireStart().RequireStop() })
		assert.Regexp(t, `task panicked.*a-0.*boom`, stderr)
	})
}
