package poolfx_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
)

// ownSettings stands for what an app reads with its own library.
type ownSettings struct {
	workers int
	timeout time.Duration
}

func (s ownSettings) pool() executor.Config {
	return executor.Config{CorePoolSize: s.workers, QueueCapacity: 7, KeepAlive: time.Second}
}

func (s ownSettings) command() command.Config { return command.Config{Pool: "a", Timeout: s.timeout} }

var (
	fromSettings = fx.Options(poolfx.PoolFrom("a", ownSettings.pool), poolfx.CommandFrom("pay", ownSettings.command))
	someSettings = fx.Supply(ownSettings{workers: 3, timeout: time.Hour})
)

type payCommand struct {
	fx.In
	*command.Command `name:"pay"`
}

func TestSettingsFromTheAppAreOverriddenLikeAnyOthers(t *testing.T) {
	t.Setenv("POOLFX_EXECUTORS_A_KEEPALIVE", "9s")
	bubble(t, "", func(t *testing.T) {
		var pay payCommand
		c := newConfigured(t, "poolfx: {executors: {a: {queue-capacity: 20}}, commands: {pay: {timeout: 2s}}}",
			fromSettings, someSettings, exposeAll, fx.Populate(&pay))
		cfg := c.pool("a").Config()
		assert.Equal(t, []any{3, 20, 9 * time.Second}, []any{cfg.CorePoolSize, cfg.QueueCapacity, cfg.KeepAlive})
		assert.Equal(t, 2*time.Second, pay.Config().Timeout)
		assert.Contains(t, ask(c.handler, "executors/a").Body.String(), `"corePoolSize":{"source":"code"}`)

		require.NoError(t, c.Start(bg))
		c.edit("poolfx: {}")
		assert.Equal(t, 7, c.pool("a").Config().QueueCapacity)
		assert.Equal(t, time.Hour, pay.Config().Timeout)
		c.requireStopWithin(t, time.Second)
	})
}

func TestCommandsAndJobsCanNameAPoolFromSettings(t *testing.T) {
	t.Parallel()
	bubble(t, "", func(t *testing.T) {
		var pay payCommand
		var a poolA
		ranOn := make(chan string, 1)
		app := startApp(t, fx.Populate(&pay, &a), fromSettings, someSettings, poolfx.Module,
			poolfx.Schedule("sweep", schedule.Config{FixedRate: time.Hour, Pool: "a"}, func(_ ownSettings, ctx context.Context) error {
				ranOn <- executor.WorkerName(ctx)
				return nil
			}))
		assert.Equal(t, "a-0", <-ranOn)
		worker, err := command.Execute(bg, pay.Command, func(ctx context.Context) (string, error) { return executor.WorkerName(ctx), nil }, nil)
		require.NoError(t, err)
		assert.Equal(t, "a-1", worker)
		assert.Equal(t, 3, a.Config().CorePoolSize)
		app.requireStopWithin(t, 0)
	})
}

func TestSettingsAreBuiltOnceAndBeforePoolsAndInvokes(t *testing.T) {
	t.Parallel()
	var order []string
	note := func(event string) { order = append(order, event) }
	type named struct {
		fx.In
		Workers int `name:"workers"`
	}
	var pools *executor.Registry
	app := newApp(
		fx.Invoke(func() { note("invoke") }),
		fx.Module("orders",
			fx.Provide(fx.Private, fx.Annotate(func() int { note("settings"); return 5 }, fx.ResultTags(`name:"workers"`))),
			poolfx.PoolFrom("applicationTaskExecutor", func(in named) executor.Config { note("config"); return executor.Fixed(in.Workers) }),
		),
		poolfx.Module, fx.Populate(&pools),
	)
	require.NoError(t, app.Err())
	assert.Equal(t, []string{"settings", "config", "invoke"}, order)
	require.Len(t, pools.Pools(), 1)
	assert.Equal(t, 5, pools.Pools()[0].Config().CorePoolSize)
}

func TestSettingsThatInjectWhatTheyConfigureFailWithTheRemedy(t *testing.T) {
	t.Parallel()
	for name, constructor := range map[string]any{
		"a pool":       func(poolA) (s ownSettings) { return s },
		"another pool": func(poolB) (s ownSettings) { return s },
		"a command":    func(payCommand) (s ownSettings) { return s },
		"the registry": func(*executor.Registry) (s ownSettings) { return s },
	} {
		for _, declared := range []fx.Option{
			fromSettings,
			fx.Options(poolfx.Pool("a", executor.Single()), poolfx.CommandFrom("pay", ownSettings.command)),
		} {
			for _, opts := range []fx.Option{
				fx.Options(declared, fx.Provide(constructor)),
				fx.Module("nested", declared, fx.Provide(constructor)),
				fx.Module("private", declared, fx.Provide(fx.Private, constructor)),
			} {
				err := newApp(poolfx.Module, poolfx.Pool("b", executor.Single()), opts).Err()
				assert.ErrorContains(t, err, "poolfx.PoolFrom and poolfx.CommandFrom build poolfx_test.ownSettings before the pools", name)
			}
		}
	}
}

func TestMistakesWithSettingsFromTheApp(t *testing.T) {
	t.Parallel()
	for want, opts := range map[string]fx.Option{
		"missing type: poolfx_test.ownSettings":       fx.Options(poolfx.Module, fromSettings),
		`poolfx.PoolFrom("a") needs poolfx.Module`:    fx.Options(fromSettings, someSettings),
		`poolfx.PoolFrom("a") got a nil function`:     fx.Options(poolfx.Module, poolfx.PoolFrom[int]("a", nil)),
		`poolfx.CommandFrom("c") got a nil function`:  fx.Options(poolfx.Module, poolfx.CommandFrom[int]("c", nil)),
		`executor "a": CorePoolSize is -1`:            fx.Options(poolfx.Module, fromSettings, fx.Supply(ownSettings{workers: -1})),
		`*executor.Pool[name="a"] from [0]: already `: fx.Options(poolfx.Module, fromSettings, someSettings, poolfx.Pool("a", executor.Single())),
		"no such file": fx.Options(poolfx.Module, fromSettings,
			fx.Provide(func() (s ownSettings, err error) { return s, errors.New("no such file") })),
	} {
		assert.ErrorContains(t, newApp(opts).Err(), want)
	}
}

func TestSettingsThatInjectAPoolFailWhenThatPoolIsAskedForFirst(t *testing.T) {
	t.Parallel()
	err := newApp(fx.Module("early", fx.Invoke(func(ownSettings) {})), poolfx.Module, fromSettings,
		fx.Provide(func(poolA) (s ownSettings) { return s })).Err()
	assert.ErrorContains(t, err, "poolfx.PoolFrom")
}
