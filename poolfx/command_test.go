package poolfx_test

import (
	"context"
	"errors"
	"fmt"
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

// commandNamed fills c with the app's command of that name.
func commandNamed(name string, c **command.Command) fx.Option {
	return fx.Populate(fx.Annotate(c, fx.ParamTags(fmt.Sprintf("name:%q", name))))
}

func nameOfWorker(ctx context.Context) (string, error) { return executor.WorkerName(ctx), nil }

func TestCommandUsesADeclaredPoolOrGetsOneThatIsLogged(t *testing.T) {
	t.Parallel()
	var declared, created, byDefault *command.Command
	var registry *executor.Registry
	app := startApp(t,
		commandNamed("declared", &declared), commandNamed("created", &created), commandNamed("default", &byDefault),
		fx.Module("nested", poolfx.Command("declared", command.Config{Group: "a"})),
		poolfx.Command("created", command.Config{Pool: "shared"}),
		poolfx.Command("never injected", command.Config{Pool: "shared"}),
		poolfx.Command("poolless", command.Config{Isolation: command.Semaphore}),
		poolfx.Command("default", command.Config{Pool: "applicationTaskExecutor"}),
		poolfx.Pool("a", executor.Config{CorePoolSize: 1, ThreadNameFormat: "mine-%d"}),
		poolfx.Module, fx.Populate(&registry),
	)
	for want, c := range map[string]*command.Command{"mine-0": declared, "shared-0": created, "task-0": byDefault} {
		worker, err := command.Execute(bg, c, nameOfWorker, nil)
		require.NoError(t, err)
		assert.Equal(t, want, worker)
	}

	logged := app.logs.FilterMessageSnippet("created a pool").All()
	require.Len(t, logged, 1)
	assert.Subset(t, logged[0].ContextMap(), map[string]any{"pool": "shared", "command": "created", "workers": int64(10), "queueCapacity": int64(0)})

	require.NoError(t, app.Stop(bg))
	require.Len(t, registry.Pools(), 3)
	for _, p := range registry.Pools() {
		assert.Equal(t, executor.Terminated, p.Stats().State, p.Name())
	}
}

func TestBadCommandDeclarationsFailNew(t *testing.T) {
	err := newApp(poolfx.Module,
		poolfx.Command("a", command.Config{Timeout: -1}),
		poolfx.Command("b", command.Config{Breaker: command.BreakerConfig{ErrorPercent: 200}}),
	).Err()
	assert.ErrorContains(t, err, `command "a": Timeout is -1ns`)
	assert.ErrorContains(t, err, `command "b": Breaker.ErrorPercent is 200`)

	a := poolfx.Command("a", command.Config{})
	assert.ErrorContains(t, newApp(poolfx.Module, a, a).Err(), "already provided")
	assert.ErrorContains(t, newApp(poolfx.Module, poolfx.Command("", command.Config{})).Err(), "the name must be")
	assert.ErrorContains(t, newApp(a).Err(), `poolfx.Command("a") needs poolfx.Module`)

	hint := stderrOf(t, func() { assert.Error(t, newApp(poolfx.Module, a, commandNamed("A", new(*command.Command))).Err()) })
	assert.Contains(t, hint, "this app declares `name:\"a\"`")
}

func TestBreakerChangesAndMaskedPanicsAreLogged(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var c *command.Command
		var heard []command.State
		app := startApp(t, poolfx.Module, commandNamed("orders", &c), poolfx.Command("orders",
			command.Config{Isolation: command.Semaphore, Breaker: command.BreakerConfig{MinRequests: 1}},
			command.WithStateListener(func(_ string, _, to command.State) { heard = append(heard, to) }),
		))
		_, err := command.Execute(bg, c,
			func(context.Context) (string, error) { panic("boom") },
			func(context.Context, error) (string, error) { return "cached", nil })
		require.NoError(t, err)
		time.Sleep(time.Minute)
		_, err = command.Execute(bg, c, nameOfWorker, nil)
		require.NoError(t, err)
		app.requireStopWithin(t, 0)

		var changes []string
		for _, line := range app.logs.FilterMessage("circuit breaker changed state").FilterField(zap.String("command", "orders")).All() {
			changes = append(changes, fmt.Sprint(line.Level, " ", line.ContextMap()["from"], ">", line.ContextMap()["to"]))
		}
		assert.Equal(t, []string{"warn CLOSED>OPEN", "info OPEN>HALF_OPEN", "info HALF_OPEN>CLOSED"}, changes)
		assert.Equal(t, []command.State{command.Open, command.HalfOpen, command.Closed}, heard)

		panics := app.logs.FilterMessage("command run panicked").All()
		require.Len(t, panics, 1)
		assert.Equal(t, "command orders", panics[0].ContextMap()["worker"])
		assert.Contains(t, panics[0].ContextMap()["stack"], "command_test.go")
	})
}

func TestStopHooksWaitForAQueuedCommandsFallback(t *testing.T) {
	t.Parallel()
	for _, isolation := range []command.Isolation{command.Thread, command.Semaphore} {
		bubble(t, isolation.String(), func(t *testing.T) {
			var c *command.Command
			var events []string
			app := startApp(t, poolfx.Module, poolfx.Command("orders", command.Config{Isolation: isolation}), commandNamed("orders", &c),
				fx.Invoke(func(lc fx.Lifecycle) {
					lc.Append(fx.StopHook(func() { events = append(events, "database closed") }))
				}))
			command.Queue(bg, c, func(ctx context.Context) (string, error) {
				<-ctx.Done()
				return "", errors.New("no answer")
			}, func(context.Context, error) (string, error) {
				time.Sleep(time.Second)
				events = append(events, "fallback wrote")
				return "", nil
			})
			app.requireStopWithin(t, 2*time.Second)
			assert.Equal(t, []string{"fallback wrote", "database closed"}, events)
		})
	}
}

func TestStopNamesAQueuedCommandThatOutlastsTheDrain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		var c *command.Command
		app := startApp(t, poolfx.Module, poolfx.Command("orders", command.Config{Breaker: command.BreakerConfig{ForceOpen: true}}), commandNamed("orders", &c))
		future := command.Queue(bg, c, nameOfWorker, func(ctx context.Context, _ error) (string, error) {
			<-ctx.Done()
			return "", context.Cause(ctx)
		})
		_, err := app.stop()
		assert.ErrorContains(t, err, "still running on command orders")
		_, err = future.Get(bg)
		assert.ErrorIs(t, err, executor.ErrStopped)
	})
}
