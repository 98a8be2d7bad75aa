package poolfx_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

// withPayment is newConfigured with the command "payment", of the group "Bank".
func withPayment(t *testing.T, content string, opts ...fx.Option) (*configured, *command.Command) {
	var in struct {
		fx.In
		Payment *command.Command `name:"payment"`
	}
	c := newConfigured(t, content, poolfx.Command("payment", command.Config{Group: "Bank"}), fx.Populate(&in), fx.Options(opts...))
	return c, in.Payment
}

func TestEveryCommandSettingIsReachable(t *testing.T) {
	want := command.Config{
		Group: "G", Pool: "P", Isolation: command.Semaphore, MaxConcurrent: 3, Timeout: 200 * time.Millisecond, FallbackMaxConcurrent: 4,
		Breaker: command.BreakerConfig{
			MinRequests: 5, ErrorPercent: 60, Window: time.Minute, SleepWindow: time.Hour, ForceOpen: true, ForceClosed: true,
		},
	}
	c, payment := withPayment(t, `
poolfx:
  commands:
    payment:
      group: G
      pool: P
      isolation: SEMAPHORE
      max-concurrent: 3
      timeout: 200ms
      fallback-max-concurrent: 4
      breaker: {min-requests: 5, error-percent: 60%, window: 1m, sleep-window: 1h, force-open: true}
      circuitBreaker.forceClosed: yes
`)
	require.NoError(t, c.Err())
	assert.Equal(t, want, payment.Config())

	for key, value := range map[string]string{
		"GROUP": "G", "POOL": "P", "ISOLATION": "semaphore", "MAX_CONCURRENT": "3", "TIMEOUT": "PT0.2S", "FALLBACK_MAX_CONCURRENT": "4",
		"BREAKER_MINREQUESTS": "5", "BREAKER_ERROR_PERCENT": "60", "BREAKER_WINDOW": "1m", "BREAKER_SLEEP_WINDOW": "1h",
		"BREAKER_FORCEOPEN": "true", "BREAKER_FORCE_CLOSED": "1",
	} {
		t.Setenv("POOLFX_COMMANDS_PAYMENT_"+key, value)
	}
	c, payment = withPayment(t, "")
	require.NoError(t, c.Err())
	assert.Equal(t, want, payment.Config())
}

func TestPoolsThatCommandsCreateAreConfigurable(t *testing.T) {
	t.Parallel()
	c, _ := withPayment(t, "poolfx.executors.Bank: {core-size: 20, queue-capacity: 5}")
	assert.Equal(t, executor.Config{
		CorePoolSize: 20, MaxPoolSize: 20, QueueCapacity: 5, KeepAlive: time.Minute, AllowCoreTimeout: true, ThreadNameFormat: "Bank-%d",
	}, c.pool("Bank").Config())

	c, _ = withPayment(t, "poolfx: {executors.Cards.core-size: 3, commands.payment.pool: Cards}")
	assert.Equal(t, 3, c.pool("Cards").Config().MaxPoolSize)

	c, _ = withPayment(t, "poolfx: {executors.applicationTaskExecutor.core-size: 3, commands.payment.pool: applicationTaskExecutor}")
	assert.Equal(t, 3, c.pool("applicationTaskExecutor").Config().MaxPoolSize)

	c, _ = withPayment(t, "poolfx: {executors.Bank.core-size: 3, commands.payment.isolation: semaphore}")
	require.NoError(t, c.Err())
	assert.Len(t, c.registry.Pools(), 1, "a semaphore needs no pool")
}

func TestMistakesInCommands(t *testing.T) {
	t.Setenv("POOLFX_COMMANDS_PAYMENT_FALLBACK_MAX_CONCURRENT", "1")
	c, _ := withPayment(t, `poolfx.commands.payment:
  timeout: 0
  isolation: process
  breaker:
    error-percent: 0.5
    sleep-windw: 1s
poolfx.commands.paymnt.timeout: 1s
`, poolfx.Command("payment-fallback", command.Config{}))
	mistakes := c.mistakes()
	require.Len(t, mistakes, 6)
	for i, want := range []string{
		`:2: .*timeout = "0": it must be more than 0`,
		`:3: .*thread or semaphore`,
		`:5: .*from 1 to 100`,
		`:6: .*did you mean "breaker.sleep-window"`,
		`:7: .*no command named "paymnt".*did you mean "payment"`,
		`could mean .*payment.fallback-max-concurrent or .*payment-fallback.max-concurrent`,
	} {
		assert.Regexp(t, want, mistakes[i])
	}
}

func TestReloadOfCommands(t *testing.T) {
	t.Parallel()
	bubble(t, "changes calls and their pool", func(t *testing.T) {
		c, payment := withPayment(t, "")
		call := func() error {
			_, err := command.Execute(bg, payment, func(ctx context.Context) (int, error) {
				select {
				case <-ctx.Done():
					return 0, ctx.Err()
				case <-time.After(500 * time.Millisecond):
					return 1, nil
				}
			}, nil)
			return err
		}
		c.run().edit("poolfx: {commands.payment.timeout: 200ms, executors.Bank.core-size: 4}")
		assert.ErrorIs(t, call(), command.ErrTimeout)
		assert.Equal(t, []string{"poolfx.executors.Bank.core-size 10 4", "poolfx.commands.payment.timeout 1s 200ms"},
			c.changes("setting changed"))

		c.edit("poolfx.commands.payment.breaker.force-open: true")
		assert.ErrorIs(t, call(), command.ErrOpen)
		c.edit("poolfx: {}")
		assert.NoError(t, call())
		assert.Equal(t, 10, c.pool("Bank").Config().MaxPoolSize)
	})

	bubble(t, "defers a move to another pool, and applies the rest", func(t *testing.T) {
		c, payment := withPayment(t, "poolfx.executors.Bank.core-size: 4")
		c.run().edit("poolfx: {commands.payment: {pool: Cards, isolation: thread, timeout: 3s}, executors.Cards.core-size: 4}")
		assert.Equal(t, 3*time.Second, payment.Config().Timeout)
		assert.Equal(t, 4, c.pool("Bank").Config().CorePoolSize, "the command still runs there")
		assert.Equal(t, []string{"poolfx.commands.payment.pool"}, c.ledger.File().NeedsRestart)
		assert.Equal(t, []string{"poolfx.commands.payment.pool Bank Cards"}, c.changes("setting changed in the file, but needs a restart"))

		c.edit("poolfx: {}")
		assert.Equal(t, 10, c.pool("Bank").Config().CorePoolSize, "the move is off, and the key is gone")
		assert.Empty(t, c.ledger.File().NeedsRestart)
	})
}
