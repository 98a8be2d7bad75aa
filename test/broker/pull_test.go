package broker_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

func TestTheBacklogStaysInTheBroker(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		pool          executor.Config
		held, running int
	}{
		"no queue":        {executor.Config{CorePoolSize: 3}, 3, 3},
		"short queue":     {executor.Config{CorePoolSize: 3, QueueCapacity: 1, Rejection: executor.CallerRuns}, 4, 3},
		"long queue":      {executor.Config{CorePoolSize: 3, QueueCapacity: 1000}, 6, 3},
		"unbounded queue": {executor.Fixed(3), 6, 3},
		"growing pool":    {executor.Config{CorePoolSize: 1, MaxPoolSize: 3, QueueCapacity: 10}, 13, 3},
		"cached pool":     {executor.Cached(), 30, 30},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			g := newGate()
			r.publish(30)
			a := r.start(test.pool, config(), g.Handle)
			r.until(g.has(test.running))
			r.requireDeliveriesStopAt(test.held)

			g.open()
			r.awaitSettled()
			assert.Equal(t, 30, r.deliveries())
			assert.Zero(t, a.pool().Stats().Rejected)
		})
	}
}

func TestPullsFollowALiveResize(t *testing.T) {
	r := newRig(t)
	r.publish(20)
	g, permits := newGate(), make(chan struct{})
	a := r.start(executor.Config{CorePoolSize: 2}, config(), func(context.Context, natsfx.Message) error {
		select {
		case <-permits:
		case <-g.opened:
		}
		return nil
	})
	defer g.open()
	resize := func(n int) { require.NoError(t, a.pool().Reconfigure(func(c *executor.Config) { c.CorePoolSize = n })) }
	r.requireDeliveriesStopAt(2)

	resize(5)
	r.requireDeliveriesStopAt(5)
	r.until(func() bool { return a.pool().Stats().Active == 5 })

	resize(1)
	for range 4 {
		permits <- struct{}{}
	}
	r.requireDeliveriesStopAt(5)
	permits <- struct{}{}
	r.requireDeliveriesStopAt(6)
}

func TestPullsFollowAnAdaptiveLimit(t *testing.T) {
	r := newRig(t)
	g := newGate()
	r.publish(400)
	a := r.start(executor.Adaptive(500), config(), func(ctx context.Context, msg natsfx.Message) error {
		defer time.Sleep(100 * time.Millisecond)
		return g.Handle(ctx, msg)
	})
	r.until(g.has(8))
	r.until(func() bool { return r.deliveries() >= 16 })
	assert.LessOrEqual(t, r.deliveries(), 2*a.pool().Stats().Limit)
	stalledAt := a.pool().Stats().Limit

	g.open()
	r.awaitSettled()
	assert.Greater(t, a.pool().Stats().LargestPoolSize, stalledAt+4, "the pool grows for a backlog that is in the broker")
	assert.Zero(t, a.pool().Stats().Rejected)
}

func TestAMessageWhoseRoomWasTakenWaitsForMore(t *testing.T) {
	r := newRig(t)
	cfg, other := config(), newGate()
	cfg.Settings.MaxDeliver = 1 // so a nak would lose it
	pulls := r.subscribe("$JS.API.CONSUMER.MSG.NEXT.S.c")
	a := r.start(executor.Config{CorePoolSize: 1}, cfg, succeed)

	// The message must catch the pull that was open when the other task came.
	for a.metric("natsfx_held_messages") == 0 {
		other.open()
		other = newGate()
		r.awaitSettled()
		r.until(func() bool { return a.pool().Stats().Active == 0 && a.metric("natsfx_held_messages") == 0 })
		r.next(pulls)
		task := other
		require.NoError(t, a.pool().Execute(bg, func(ctx context.Context) error { return task.Handle(ctx, natsfx.Message{}) }))
		r.publish(1)
		time.Sleep(aWhile)
	}
	other.open()
	r.awaitSettled()
	require.NoError(t, a.stop())
	assert.Equal(t, r.deliveries(), a.outcomes("acked"))
	assert.Zero(t, a.pool().Stats().Rejected)
}

func TestFeedsThatShareAPoolBothGetTheirTurn(t *testing.T) {
	r := newRig(t)
	r.publish(100)
	second := config()
	second.Consumer = "d"
	a := r.start(executor.Config{CorePoolSize: 1}, config(), func(context.Context, natsfx.Message) error {
		time.Sleep(10 * time.Millisecond)
		return nil
	}, natsfx.Feed[handler](second))

	r.until(func() bool { return a.outcomes("acked") >= 100 })
	require.NoError(t, a.stop())
	assert.Greater(t, a.metric("natsfx_messages_total", "c"), 10)
	assert.Greater(t, a.metric("natsfx_messages_total", "d"), 10)
}

func TestPullsKeepToTheConsumersLimits(t *testing.T) {
	r := newRig(t)
	r.publish(20)
	cfg := config()
	cfg.Settings = &jetstream.ConsumerConfig{MaxRequestBatch: 2, MaxRequestExpires: 100 * time.Millisecond}
	a := r.start(executor.Fixed(8), cfg, succeed)
	r.awaitSettled()
	assert.Zero(t, a.metric("natsfx_pull_errors_total"))
}

func TestAMessageThatLooksLikeAStatusIsHandledLikeAnyOther(t *testing.T) {
	r := newRig(t)
	headers := []nats.Header{
		{"Status": {"shipped"}},
		{"Status": {"shipped"}, "Description": {"by air"}},
		{"Status": {"100"}},
		{"Status": {"400"}},
		{"Status": {"404"}},
		{"Status": {"408"}},
		{"Status": {"409"}, "Description": {"Consumer Deleted"}},
		{"Status": {"503"}},
	}
	for _, header := range headers {
		_, err := r.js.PublishMsg(bg, &nats.Msg{Subject: "s.x", Header: header})
		require.NoError(t, err)
	}
	a := r.start(executor.Fixed(4), config(), func(_ context.Context, msg natsfx.Message) error {
		assert.Equal(t, headers[msg.Sequence-1], msg.Header)
		return nil
	})

	r.until(func() bool { return a.outcomes("acked") == len(headers) })
	assert.Equal(t, len(headers), r.deliveries())
	assert.Zero(t, a.metric("natsfx_pull_errors_total"))
}
