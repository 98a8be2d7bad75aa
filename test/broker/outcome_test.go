package broker_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

func TestAFeedsErrorsOutlastTheSuccessThatEndsItsStreak(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.RetryDelay = time.Hour
	a := r.start(executor.Single(), cfg, failUpTo(3, assert.AnError))
	r.publishTo("s.a", "s.b", "s.c")
	r.until(func() bool { return a.outcomes("retried") == 3 })
	assert.True(t, a.stats().Outcomes.Streak.IsProblem())

	r.publish(1)
	r.until(func() bool { return a.outcomes("acked") == 1 })
	report := a.feed().Stats().Outcomes
	assert.Zero(t, report.Streak)
	require.Len(t, report.Errors, 1)
	assert.Equal(t, []any{assert.AnError.Error(), uint64(3), "s.c"}, []any{report.Errors[0].Text, report.Errors[0].Count, report.Errors[0].Key})
}

func TestAStreakEndsWhenAnotherProcessSucceedsWithItsMessage(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.MaxRetryDelay = 10 * time.Millisecond
	r.publish(1)
	a := r.start(executor.Single(), cfg, fail)
	r.until(func() bool { return a.stats().Outcomes.Streak.IsProblem() })
	r.start(executor.Single(), cfg, succeed)
	r.until(func() bool { return a.stats().Outcomes.Streak.Failures == 0 })
	assert.Zero(t, a.stats().Outcomes.FailingKeys)
}

func TestPoisonIsAProblemOnlyIfItIsLost(t *testing.T) {
	t.Parallel()
	for name, lost := range map[string]bool{"kept": false, "lost": true} {
		t.Run(name, func(t *testing.T) {
			r, cfg := newRig(t), config()
			cfg.NoDeadLetters = lost
			r.publish(3)
			a := r.start(executor.Single(), cfg, poison)
			r.until(func() bool { return a.outcomes("poisoned") == 3 })
			report := a.stats().Outcomes
			assert.Len(t, report.Errors, 1)
			assert.Equal(t, lost, report.Streak.IsProblem())
		})
	}
}

func TestEveryFailureIsLoggedOrCountedAndEveryLossIsLogged(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.NoDeadLetters, cfg.RetryDelay, cfg.Settings.MaxDeliver = true, time.Millisecond, 2
	a := r.start(executor.Fixed(8), cfg, fail)
	accountedFor := func() int {
		n := a.logs.FilterMessage("message failed and will be delivered again").Len()
		for _, line := range a.logs.FilterFieldKey("suppressed").All() {
			n += int(line.ContextMap()["suppressed"].(int64))
		}
		return n
	}
	r.publish(50)
	r.until(func() bool { return accountedFor() == 50 })
	r.publish(50)
	r.until(func() bool { return a.outcomes("exhausted") == 100 })
	require.NoError(t, a.stop())
	assert.Equal(t, 100, accountedFor())
	assert.Equal(t, 100, a.logs.FilterMessageSnippet("has no dead letter").Len())
}

// A contextLog passes on the context of each line about a failed message.
type contextLog struct {
	slog.Handler
	contexts chan context.Context
}

func (l contextLog) Enabled(context.Context, slog.Level) bool { return true }
func (l contextLog) WithAttrs([]slog.Attr) slog.Handler       { return l }

func (l contextLog) Handle(ctx context.Context, line slog.Record) error {
	if line.Message == "message failed and will be delivered again" {
		l.contexts <- ctx
	}
	return nil
}

func TestAFailureGoesToSlogWithTheTasksContext(t *testing.T) {
	r, cfg, log := newRig(t), config(), contextLog{slog.DiscardHandler, make(chan context.Context, 1)}
	cfg.RetryDelay = time.Hour
	r.publish(1)
	a := fx.New(fx.NopLogger, poolfx.Module, poolfx.Slog, fx.Supply(slog.New(log)), poolfx.Pool("p", executor.Single()),
		fx.Provide(r.connection), fx.Supply(handler(fail)), natsfx.Feed[handler](cfg))
	require.NoError(t, a.Start(bg))
	assert.NotEmpty(t, executor.WorkerName(<-log.contexts))
	assert.NoError(t, a.Stop(bg))
}
