package broker_test

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// failUpTo fails the messages up to a sequence.
func failUpTo(sequence uint64, err error) handler {
	return func(_ context.Context, msg natsfx.Message) error {
		if msg.Sequence <= sequence {
			return err
		}
		return nil
	}
}

// keepPublishing publishes a message now and then, until done.
func (r *rig) keepPublishing(done func() bool) {
	r.t.Helper()
	r.until(func() bool { r.publish(1); return done() })
}

func TestAThousandFailingMessagesDoNotStopTheOthers(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.RetryDelay = time.Hour
	r.publish(1060)
	a := r.start(executor.Fixed(16), cfg, failUpTo(1050, assert.AnError))
	r.until(func() bool { return a.outcomes("acked") == 10 })
	assert.False(t, a.stats().Stalled)
}

func TestAFeedShowsThatItIsStalledAtMaxAckPending(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.MaxRetryDelay, cfg.Settings.MaxAckPending = 100*time.Millisecond, 5
	r.publish(8)
	var mended atomic.Bool
	a := r.start(executor.Fixed(2), cfg, func(ctx context.Context, msg natsfx.Message) error {
		if mended.Load() {
			return nil
		}
		return assert.AnError
	})
	r.until(func() bool { return a.metric("natsfx_stalled") == 1 })
	s := a.feed().Stats()
	assert.Equal(t, []int{3, 5, 5}, []int{int(s.Backlog), s.Pending, s.MaxAckPending})
	mended.Store(true)
	r.until(func() bool { return !a.feed().Stats().Stalled })
}

func TestAnOutageTouchesFewMessagesAndASuccessEndsTheDelay(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.RetryDelay = time.Hour
	r.publish(3000)
	var mended atomic.Bool
	began := time.Now()
	a := r.start(executor.Fixed(8), cfg, func(context.Context, natsfx.Message) error {
		if mended.Load() {
			return nil
		}
		return assert.AnError
	})
	r.until(func() bool { return a.outcomes("retried") >= 700 })
	assert.Greater(t, time.Since(began), 2*time.Second, "the delays for 684 add up to 2.3 s")
	mended.Store(true)
	r.until(func() bool { return a.metric("natsfx_messages_total") == 3000 })
}

func TestAMessageThatKeepsFailingWhileOthersSucceedIsKept(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.MaxRetryDelay = time.Millisecond
	r.publish(1)
	// The other message succeeds between the ninth delivery and the tenth.
	a := r.start(executor.Single(), cfg, func(ctx context.Context, msg natsfx.Message) error {
		if msg.Sequence == 1 && msg.Delivery == 9 {
			r.publish(1)
			r.until(func() bool { return r.deliveries() == 10 })
		}
		return failUpTo(1, assert.AnError)(ctx, msg)
	})
	r.until(func() bool { return a.outcomes("exhausted") == 1 })
	require.Len(t, r.letters(), 1)
	assert.Equal(t, "10", r.letters()[0].Header.Get("Poolfx-Deliveries"))
	assert.True(t, a.logged("keeps failing while others succeed"))
	r.awaitSettled()
}

func TestAnOutageMakesNoDeadLettersEvenAsItEnds(t *testing.T) {
	r, cfg, g := newRig(t), config(), newGate()
	cfg.MaxRetryDelay = time.Millisecond
	r.publish(2)
	a := r.start(executor.Fixed(2), cfg, func(ctx context.Context, msg natsfx.Message) error {
		switch {
		case msg.Sequence == 1 && msg.Delivery == 15: // this call fails only after the other message has succeeded
			return ignoring(g, assert.AnError)(ctx, msg)
		case g.has(1)():
			return nil
		}
		return assert.AnError
	})
	r.until(func() bool { return a.outcomes("acked") == 1 })
	g.open()
	r.awaitSettled()
	assert.Empty(t, r.letters())
}

func TestWhatTheAppHasAskedToBeRetriedIsNotGivenUp(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		err        error
		maxDeliver int
	}{
		"RetryAfter":          {executor.RetryAfter(assert.AnError, 10*time.Millisecond), 0},
		"a MaxDeliver":        {assert.AnError, 1000},
		"a MaxDeliver of -1":  {assert.AnError, -1},
		"a breaker's refusal": {command.ErrOpen, 0},
	} {
		t.Run(name, func(t *testing.T) {
			r, cfg := newRig(t), config()
			cfg.MaxRetryDelay, cfg.Settings.MaxDeliver = 10*time.Millisecond, test.maxDeliver
			a := r.start(executor.Fixed(2), cfg, failUpTo(1, test.err))
			r.keepPublishing(func() bool { return a.outcomes("retried") >= 20 || a.outcomes("exhausted") > 0 })
			assert.Empty(t, r.letters())
		})
	}
}

func TestDeliveriesThatABreakerRefusedDoNotCountAgainstAMessage(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.MaxRetryDelay = 10 * time.Millisecond
	a := r.start(executor.Fixed(2), cfg, func(ctx context.Context, msg natsfx.Message) error {
		if msg.Delivery <= 15 {
			return failUpTo(1, command.ErrOpen)(ctx, msg)
		}
		return assert.AnError
	})
	r.keepPublishing(func() bool { return a.outcomes("exhausted") == 1 })
	assert.GreaterOrEqual(t, a.outcomes("retried"), 24)
}

func nakDelay(t *testing.T, answer string) time.Duration {
	var nak server.ConsumerNakOptions
	require.NoError(t, json.Unmarshal([]byte(strings.TrimPrefix(answer, "-NAK")), &nak), answer)
	return nak.Delay
}

func TestRetryAfterSetsTheDelayUpToAnHour(t *testing.T) {
	r := newRig(t)
	acks, waits := r.acks(), []time.Duration{3 * time.Minute, 1000 * time.Hour, 0}
	r.start(executor.Single(), config(), func(_ context.Context, msg natsfx.Message) error {
		return fmt.Errorf("wrapped: %w", executor.RetryAfter(assert.AnError, waits[msg.Sequence-1]))
	})
	r.publish(3)
	for _, want := range []time.Duration{3 * time.Minute, time.Hour, time.Second} {
		assert.Equal(t, want, nakDelay(t, r.next(acks)))
	}
}

// The broker redelivers first, so these retries would keep the worker from ever reaching the last message.
func TestRetriesThatOutnumberTheWorkersLeaveTimeForOthers(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.MaxRetryDelay, cfg.Settings.MaxDeliver = 10*time.Millisecond, -1
	r.publish(21)
	a := r.start(executor.Single(), cfg, func(ctx context.Context, msg natsfx.Message) error {
		time.Sleep(20 * time.Millisecond)
		return failUpTo(20, assert.AnError)(ctx, msg)
	})
	r.until(func() bool { return a.outcomes("acked") == 1 && r.info().NumRedelivered == 20 })
	acks := r.acks()
	r.until(func() bool { return nakDelay(t, r.next(acks)) >= 2*20*20*time.Millisecond })
}

// behindAForcedBreaker starts an app whose handler calls a command, and returns what closes its breaker.
func (r *rig) behindAForcedBreaker(cfg natsfx.Config) (a *app, closeBreaker func()) {
	var provider struct {
		fx.In
		*command.Command `name:"provider"`
	}
	a = r.start(executor.Config{CorePoolSize: 1}, cfg, func(ctx context.Context, _ natsfx.Message) error {
		_, err := command.Execute(ctx, provider.Command, func(context.Context) (int, error) { return 0, nil }, nil)
		return err
	}, fx.Populate(&provider), poolfx.Command("provider", command.Config{
		Timeout: time.Hour, Breaker: command.BreakerConfig{ForceOpen: true, SleepWindow: 50 * time.Millisecond},
	}))
	return a, func() {
		require.NoError(r.t, provider.Reconfigure(func(c *command.Config) { c.Breaker.ForceOpen = false }))
	}
}

func TestAForcedBreakerUsesUpNoDeliveries(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.MaxRetryDelay, cfg.Settings.MaxDeliver, cfg.Settings.AckWait = time.Millisecond, 2, 2*time.Second
	r.publish(100)
	a, closeBreaker := r.behindAForcedBreaker(cfg)
	r.until(func() bool { return a.feed().Stats().WaitingForBreaker >= 64 })
	time.Sleep(cfg.Settings.AckWait * 3 / 2)
	assert.Zero(t, a.metric("natsfx_messages_total"))

	closeBreaker()
	r.until(func() bool { return a.outcomes("acked") == 100 })
	assert.Equal(t, 100, r.deliveries())
}

func TestAStopGivesBackWhatWaitsForABreaker(t *testing.T) {
	r, cfg := newRig(t), config()
	cfg.Settings.MaxDeliver = 5
	r.publish(3)
	a, _ := r.behindAForcedBreaker(cfg)
	r.until(func() bool { return a.feed().Stats().WaitingForBreaker == 3 })
	require.NoError(t, a.stop())
	next := r.start(executor.Single(), cfg, succeed)
	r.until(func() bool { return next.outcomes("acked") == 3 })
}
