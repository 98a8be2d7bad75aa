package broker_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

func TestMessageIsHandledOnThePoolAndAckedAfterwards(t *testing.T) {
	r := newRig(t)
	g, got := newGate(), make(chan natsfx.Message, 1)
	a := r.start(executor.Single(), config(), func(ctx context.Context, msg natsfx.Message) error {
		assert.Equal(t, "p-0", executor.WorkerName(ctx))
		got <- msg
		return g.Handle(ctx, msg)
	})
	_, err := r.js.PublishMsg(bg, &nats.Msg{Subject: "s.order", Data: []byte("body"), Header: nats.Header{"Trace": {"7"}}})
	require.NoError(t, err)

	r.requireDeliveriesStopAt(1)
	assert.Equal(t, 1, r.info().NumAckPending, "no ack while the handler runs")
	r.until(func() bool { return a.metric("natsfx_held_messages") == 1 })
	g.open()
	r.awaitSettled()

	stream, err := r.js.Stream(bg, "S")
	require.NoError(t, err)
	msg := <-got
	assert.True(t, stream.CachedInfo().State.LastTime.Equal(msg.Published))
	assert.Equal(t, natsfx.Message{
		Subject: "s.order", Header: nats.Header{"Trace": {"7"}}, Data: []byte("body"), Sequence: 1, Published: msg.Published, Delivery: 1,
	}, msg)
	require.NoError(t, a.stop())
	assert.Equal(t, 1, a.outcomes("acked"))
	assert.Zero(t, a.metric("natsfx_held_messages"))
}

// A brokenError panics when it is asked anything.
type brokenError struct{ inner error }

func (e *brokenError) Error() string { return e.inner.Error() }
func (e *brokenError) Unwrap() error { return e.inner }

func TestFailuresAreRetriedWithADoublingDelay(t *testing.T) {
	r := newRig(t)
	acks, cfg := r.acks(), config()
	cfg.RetryDelay, cfg.MaxRetryDelay = 10*time.Millisecond, 50*time.Millisecond
	a := r.start(executor.Single(), cfg, func(_ context.Context, msg natsfx.Message) error {
		switch msg.Delivery {
		case 1:
			return errors.New("no luck")
		case 2:
			panic("oops")
		case 3:
			runtime.Goexit()
		case 4:
			return (*brokenError)(nil)
		case 5:
			return context.Canceled
		}
		return nil
	})
	r.publish(1)

	for _, ms := range []time.Duration{10, 20, 40, 50, 50} {
		assert.Equal(t, fmt.Sprintf(`-NAK {"delay": %d}`, ms*time.Millisecond), r.next(acks))
	}
	assert.Equal(t, "+ACK", r.next(acks))
	require.NoError(t, a.stop())
	assert.Equal(t, 5, a.outcomes("retried"))
	assert.Equal(t, 5, a.metric("natsfx_redeliveries_total"))
	first := a.logs.FilterMessageSnippet("message failed").All()[0].ContextMap()
	assert.Subset(t, first, map[string]any{"feed": "S/c", "subject": "s.x", "sequence": uint64(1), "error": "no luck"})
}

func TestRetryDelayDefaultsToASecond(t *testing.T) {
	r := newRig(t)
	acks := r.acks()
	r.start(executor.Single(), config(), func(context.Context, natsfx.Message) error { return assert.AnError })
	r.publish(1)
	assert.Equal(t, `-NAK {"delay": 1000000000}`, r.next(acks))
}

func TestRetryDelayDoesNotOverflow(t *testing.T) {
	r := newRig(t)
	acks, cfg := r.acks(), config()
	cfg.MaxRetryDelay = time.Microsecond
	r.start(executor.Single(), cfg, func(context.Context, natsfx.Message) error { return assert.AnError })
	r.publish(1)
	for range 70 {
		require.Equal(t, `-NAK {"delay": 1000}`, r.next(acks))
	}
}

func TestRunningAndQueuedWorkOutlastsTheAckWait(t *testing.T) {
	t.Parallel()
	const wait = 2 * time.Second
	for name, settings := range map[string]jetstream.ConsumerConfig{
		"AckWait": {AckWait: wait},
		"BackOff": {BackOff: []time.Duration{wait, time.Hour}, MaxDeliver: 3},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			g, cfg := newGate(), config()
			cfg.Settings = &settings
			r.publish(2)
			r.start(executor.Config{CorePoolSize: 1, QueueCapacity: 1}, cfg, g.Handle)
			r.until(func() bool { return r.deliveries() == 2 })
			r.start(executor.Single(), cfg, succeed) // would get whatever expired

			time.Sleep(wait * 3 / 2)
			g.open()
			r.awaitSettled()
			assert.Equal(t, 2, r.deliveries())
		})
	}
}

func TestWhatThePoolDropsIsGivenBack(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		drop     func(*executor.Pool)
		returned int
	}{
		"DiscardOldest": {func(p *executor.Pool) { _ = p.Execute(bg, func(context.Context) error { return nil }) }, 1},
		"ShutdownNow":   {func(p *executor.Pool) { p.ShutdownNow() }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			g := newGate()
			r.publish(2)
			a := r.start(executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.DiscardOldest}, config(), g.Handle)
			r.until(func() bool { return g.has(1)() && a.pool().Stats().Queued == 1 })

			test.drop(a.pool())
			r.until(func() bool { return a.outcomes("returned") == test.returned })
			g.open()
			r.start(executor.Single(), config(), succeed)
			r.awaitSettled()
			assert.Equal(t, 2+test.returned, r.deliveries())
		})
	}
}

func TestAStoppedPoolDoesNotUseUpDeliveries(t *testing.T) {
	r := newRig(t)
	g := newGate()
	a := r.start(executor.Fixed(20), config(), g.Handle)
	r.publish(1)
	r.until(g.has(1))
	a.pool().ShutdownNow() // while a pull for many more is open
	r.until(func() bool { return a.outcomes("returned") > 0 })
	r.requireDeliveriesStopAt(1)
}
