package poolfx_test

import (
	"context"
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

// warned returns the warnings about the file or a variable that were logged since the last call.
func (a testApp) warned() (messages []string) {
	for _, entry := range a.logs.TakeAll() {
		if f := entry.ContextMap(); entry.Level == zap.WarnLevel && (f["file"] != nil || f["variable"] != nil) {
			messages = append(messages, entry.Message)
		}
	}
	return messages
}

func TestASettingThatDoesNotDoWhatItSaysGetsAWarning(t *testing.T) {
	t.Parallel()
	const payment, good = "poolfx.commands.payment: ", "poolfx.commands.payment.timeout: 2s\n"
	for content, want := range map[string]string{
		orderPool("queue-capacity: 2147483647", "max-size: 9"):     `:5: poolfx.executors.orderPool.max-size 9 is out of reach: .*queue-capacity is 2147483647`,
		orderPool("keep-alive: 1m"):                                `:4: .*orderPool.keep-alive has no effect: .*allow-core-timeout`,
		orderPool("queue-capacity: unbounded", "rejection: block"): `:5: .*orderPool.rejection has no effect: queue-capacity is unbounded`,
		orderPool("stuck-after: 1s", "disable-timing: true"):       `:4: .*orderPool.stuck-after has no effect: disable-timing`,
		orderPool("grow-first: true"):                              `:4: .*grow-first has no effect`,
		orderPool("adaptive: true"):                                `:4: .*adaptive has no effect: .*both are 2`,
		orderPool("max-queue-wait: 1s", "queue-capacity: 0"):       `:4: .*max-queue-wait has no effect: queue-capacity is 0`,
		"poolfx.executors.Bank.task-timeout: 1s":                   `:1: .*Bank.task-timeout has no effect on a command`,
		"poolfx.executors.Bank.rejection: caller-runs":             `:1: .*Bank.rejection has no effect on a command`,
		"poolfx.executors.applicationTaskExecutor.core-size: 2":    `:1: .*core-size has no effect: nothing in the app uses this pool`,
		payment + "{max-concurrent: 10}":                           `:1: poolfx.commands.payment.max-concurrent has no effect: isolation is thread`,
		payment + "{isolation: semaphore, pool: orderPool}":        `:1: .*payment.pool has no effect: isolation is semaphore`,
		payment + "{breaker: {force-open: on, force-closed: on}}":  `:1: .*breaker.force-closed has no effect: breaker.force-open`,
		payment + "{breaker: {force-closed: on, min-requests: 5}}": `:1: .*breaker.min-requests has no effect: breaker.force-closed`,
		"poolfx.shutdown.await-termination: 30s":                   `:1: poolfx.shutdown.await-termination is 30s, but the drain ends after 12s.*fx.StopTimeout`,
		"poolfx: {}":                                               `: the configuration file has nothing under the key poolfx`,
	} {
		bubble(t, content, func(t *testing.T) {
			check := func(c *configured) {
				shown, logged := c.status().Warnings, c.warned()
				require.Len(t, shown, 1)
				require.Len(t, logged, 1)
				assert.Regexp(t, "^app.yaml"+want, shown[0])
				assert.Contains(t, shown[0], logged[0])
			}
			c, _ := withPayment(t, content, served)
			check(c.run())

			c, _ = withPayment(t, good, served)
			c.run().edit(content)
			check(c)
			c.edit(good)
			assert.Empty(t, c.status().Warnings)
			assert.Empty(t, c.warned())
		})
	}
}

func TestSettingsThatWorkGetNoWarning(t *testing.T) {
	t.Parallel()
	for _, content := range []string{
		orderPool("core-size: 4"), // the code's keep-alive had no effect already
		orderPool("core-size: 4", "max-size: 8", "keep-alive: 1m", "queue-capacity: 10000", "rejection: block", "stuck-after: 1s"),
		orderPool("keep-alive: 1m", "allow-core-timeout: true", "queue-capacity: 2147483647"),
		orderPool("max-size: 9", "queue-capacity: 2147483647", "grow-first: true", "max-queue-wait: 1s"),
		orderPool("max-size: 9", "queue-capacity: 2147483647", "adaptive: true"),
		orderPool("queue-capacity: unbounded", "key-queue-capacity: 5", "rejection: block"),
		"poolfx.executors.Bank: {core-size: 4, rejection: abort}",
		"poolfx.commands.payment: {isolation: semaphore, max-concurrent: 5, breaker: {force-open: true, window: 1m}}",
		"poolfx.shutdown.await-termination: 12s",
		"spring.profiles.active: dev\n" + orderPool("core-size: 4") + "---\nspring.config.activate.on-profile: test\nserver.port: 0",
	} {
		bubble(t, content, func(t *testing.T) {
			c, _ := withPayment(t, content, served)
			assert.Empty(t, c.run().warned())
			assert.Empty(t, c.status().Warnings)
		})
	}
}

func TestWarningsThatDependOnTheCode(t *testing.T) {
	t.Parallel()
	bubble(t, "the file takes away the effect of the code's setting", func(t *testing.T) {
		c := newConfigured(t, "poolfx.commands.pay.isolation: thread", served,
			poolfx.Command("pay", command.Config{Isolation: command.Semaphore, MaxConcurrent: 5}))
		assert.Regexp(t, `^\[app.yaml:1: poolfx.commands.pay.max-concurrent has no effect`, c.status().Warnings)
	})
	bubble(t, "the stop timeout is the app's own", func(t *testing.T) {
		c := newConfigured(t, "poolfx.shutdown.await-termination: 48s", fx.StopTimeout(time.Minute))
		require.NoError(t, c.Start(bg))
		assert.Empty(t, c.warned())
		c.edit("poolfx.shutdown.await-termination: 49s")
		assert.Regexp(t, "the drain ends after 48s", c.warned())

		require.NoError(t, c.pool("orderPool").Execute(bg, func(ctx context.Context) error { <-ctx.Done(); return nil }))
		took, _ := c.stop()
		assert.Equal(t, 48*time.Second, took.Truncate(time.Second))
	})
	bubble(t, "the app decorates its Shutdowner, with a pool", func(t *testing.T) {
		type own struct{ fx.Shutdowner }
		decorate := fx.Decorate(func(s fx.Shutdowner, _ *executor.Registry) fx.Shutdowner { return own{s} })
		newConfigured(t, "poolfx.shutdown.await-termination: 30s", decorate).run()
	})
	bubble(t, "the default pool is injected", func(t *testing.T) {
		c := newConfigured(t, "poolfx.executors.applicationTaskExecutor.core-size: 2", fx.Invoke(func(defaultPool) {}))
		assert.Empty(t, c.run().warned())
	})
}

func TestVariablesGetWarningsWithoutAFile(t *testing.T) {
	t.Setenv("POOLFX_SHUTDOWN_AWAITTERMINATION", "1m")
	t.Setenv("POOLFX_EXECUTORS_APPLICATIONTASKEXECUTOR_CORESIZE", "3")
	t.Setenv("POOLFX_ACTUATOR_TOKEN", "$ADMIN_TOKEN")
	app := startApp(t, poolfx.Module)
	assert.Equal(t, 1, app.logs.FilterField(zap.String("variable", "POOLFX_ACTUATOR_TOKEN")).FilterMessageSnippet("looks like a placeholder").Len())
	assert.Len(t, app.warned(), 3)
	require.NoError(t, app.Stop(bg))
}

func TestAProfileExplainsAKeyThatIsSetTwice(t *testing.T) {
	t.Parallel()
	mistakes := newConfigured(t, orderPool("core-size: 4")+"---\nspring.config.activate.on-profile: test\n"+orderPool("core-size: 1")).mistakes()
	require.Len(t, mistakes, 2)
	assert.Contains(t, mistakes[0], "poolfx has no profiles")
	assert.Contains(t, mistakes[1], "set twice")
}

func TestAPostThatHasNoEffectSaysSoInTheLog(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		c, _ := withPayment(t, "", served)
		c.post("commands/payment", `{"maxConcurrent": 5}`)
		c.post("commands/payment", `{"timeout": "5s"}`)
		posts := c.logs.FilterMessageSnippet("through the actuator").All()
		assert.Regexp(t, "MaxConcurrent has no effect", posts[0].ContextMap()["warnings"])
		assert.NotContains(t, posts[1].ContextMap(), "warnings")
	})
}
