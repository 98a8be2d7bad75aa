package broker_test

import (
	"context"
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
	"github.com/threadpool/threadpool/test/broker"
)

func TestAMissingStreamFailsStart(t *testing.T) {
	r := newRig(t)
	for _, settings := range []*jetstream.ConsumerConfig{nil, {}} {
		err := r.build(executor.Single(), natsfx.Config{Stream: "NOPE", Consumer: "c", Pool: "p", Settings: settings}, succeed).Start(bg)
		assert.ErrorIs(t, err, jetstream.ErrStreamNotFound)
		assert.ErrorContains(t, err, `natsfx: feed "NOPE/c": there is no stream "NOPE"`)
	}
}

func TestABadNameFailsStart(t *testing.T) {
	r := newRig(t)
	cfg := config()
	cfg.Consumer = "a.b"
	assert.ErrorIs(t, r.build(executor.Single(), cfg, succeed).Start(bg), jetstream.ErrInvalidConsumerName)
}

func TestAStoppedAppsFeedLeavesThePrometheusRegistry(t *testing.T) {
	r, registry := newRig(t), prometheus.NewRegistry()
	for range 2 {
		a := r.start(executor.Single(), config(), succeed, fx.Decorate(func(prometheus.Registerer) prometheus.Registerer { return registry }))
		a.metrics = registry
		assert.Zero(t, a.outcomes("acked"))
		require.NoError(t, a.stop())
		families, err := registry.Gather()
		require.NoError(t, err)
		assert.Empty(t, families)
	}
}

func startWith(ctx context.Context, t *testing.T, conn *nats.Conn) error {
	t.Cleanup(conn.Close)
	return newApp(t, poolfx.Module, poolfx.Pool("p", executor.Single()), fx.Supply(conn, handler(succeed)), natsfx.Feed[handler](config())).Start(ctx)
}

func TestAnUnreachableServerFailsStart(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	address := listener.Addr().String()
	conn, err := nats.Connect("nats://user:secret@"+address, nats.RetryOnFailedConnect(true))
	require.NoError(t, err)

	ctx, cancel := context.WithTimeout(bg, 3*time.Second)
	defer cancel()
	err = startWith(ctx, t, conn)
	require.ErrorContains(t, err, "cannot reach NATS at [nats://"+address+"]")
	assert.NotContains(t, err.Error(), "secret")
}

func TestAServerWithoutJetStreamFailsStart(t *testing.T) {
	t.Parallel()
	server, err := broker.Start(broker.Options("", broker.AnyPort))
	require.NoError(t, err)
	defer broker.Stop(server)
	conn, err := nats.Connect(server.ClientURL())
	require.NoError(t, err)
	assert.Regexp(t, "(?i)jetstream.*enabled", startWith(bg, t, conn))
}

func TestAConsumerThatCannotFeedAPoolFailsStart(t *testing.T) {
	r := newRig(t)
	_, err := r.js.CreateConsumer(bg, "S", jetstream.ConsumerConfig{Durable: "all", AckPolicy: jetstream.AckAllPolicy})
	require.NoError(t, err)
	_, err = r.js.CreatePushConsumer(bg, "S", jetstream.ConsumerConfig{Durable: "push", DeliverSubject: "pushed"})
	require.NoError(t, err)

	for consumer, want := range map[string]string{"all": "ack policy is AckAll", "push": "not a pull consumer"} {
		err := r.build(executor.Single(), natsfx.Config{Stream: "S", Consumer: consumer, Pool: "p"}, succeed).Start(bg)
		assert.ErrorContains(t, err, want)
	}
}

func TestOnlySettingsChangeAConsumer(t *testing.T) {
	r := newRig(t)
	without := config()
	without.Settings = nil
	ackWaitAfter := func(cfg natsfx.Config) time.Duration {
		require.NoError(t, r.start(executor.Single(), cfg, succeed).stop())
		require.Equal(t, "c", r.info().Config.Durable)
		return r.info().Config.AckWait
	}
	assert.Equal(t, 30*time.Second, ackWaitAfter(without), "created with the broker's defaults")
	assert.Equal(t, time.Hour, ackWaitAfter(config()), "updated")
	assert.Equal(t, time.Hour, ackWaitAfter(without), "left alone")
}

func TestAFeedUsesTheAppsJetStreamAndTheDefaultPool(t *testing.T) {
	r := newRig(t)
	cfg := natsfx.Config{Stream: "LATE", Consumer: "c", Pool: "applicationTaskExecutor"}
	g := newGate()
	g.open()
	a := newApp(t, poolfx.Module, fx.Supply(g), fx.Provide(func() jetstream.JetStream { return r.js }),
		fx.Invoke(func(lc fx.Lifecycle) { // an earlier Invoke may create the stream
			lc.Append(fx.StartHook(func() error {
				_, err := r.js.CreateStream(bg, jetstream.StreamConfig{Name: "LATE"})
				return err
			}))
		}),
		natsfx.Feed[*gate](cfg))
	require.NoError(t, a.Start(bg))
	_, err := r.js.Publish(bg, "LATE", nil)
	require.NoError(t, err)
	r.until(g.has(1))
}

func TestAStartThatFailsLaterLeavesNothingUnacked(t *testing.T) {
	r := newRig(t)
	r.publish(50)
	g := newGate()
	a := r.build(executor.Fixed(2), config(), g.Handle, fx.Invoke(func(lc fx.Lifecycle) {
		lc.Append(fx.StartStopHook(func() error {
			r.until(g.has(2))
			g.open()
			return assert.AnError
		}, func() {}))
	}))
	require.ErrorIs(t, a.Start(bg), assert.AnError)
	r.until(func() bool { return r.info().NumAckPending == 0 })
	assert.EqualValues(t, r.deliveries(), g.entered.Load())
}
