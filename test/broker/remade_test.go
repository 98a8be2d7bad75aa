package broker_test

import (
	"context"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx/natsfx"
	"github.com/threadpool/threadpool/test/broker"
)

// remakeStream replaces S and c, and stores a message with the sequence 1.
func (r *rig) remakeStream() jetstream.Consumer {
	require.NoError(r.t, r.js.DeleteStream(bg, "S"))
	_, err := r.js.CreateStream(bg, jetstream.StreamConfig{Name: "S", Subjects: []string{"s.>"}, Retention: jetstream.WorkQueuePolicy})
	require.NoError(r.t, err)
	_, err = r.js.Publish(bg, "s.new", nil)
	require.NoError(r.t, err)
	consumer, err := r.js.CreateConsumer(bg, "S", jetstream.ConsumerConfig{Durable: "c", AckWait: time.Hour})
	require.NoError(r.t, err)
	return consumer
}

// With its pool full, the feed has no open pull on which to hear of the deletion.
func TestNoAnswerIsSentForAMessageOfADeletedStream(t *testing.T) {
	t.Parallel()
	for name, result := range map[string]error{"ack": nil, "nak": assert.AnError, "term": natsfx.ErrPoison} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.publish(1)
			g, acks := newGate(), r.acks()
			a := r.start(executor.Config{CorePoolSize: 1}, config(), func(ctx context.Context, msg natsfx.Message) error {
				_ = g.Handle(ctx, msg)
				return result
			})
			r.until(g.has(1))
			_, err := r.remakeStream().Next() // as another process would
			require.NoError(t, err)

			g.open()
			r.until(func() bool { return a.metric("natsfx_held_messages") == 0 })
			require.NoError(t, a.stop())
			_, err = acks.NextMsg(aWhile)
			assert.Error(t, err, "an answer was sent")
			assert.Equal(t, 1, r.info().NumAckPending)
			assert.Zero(t, a.metric("natsfx_messages_total"))
			assert.True(t, a.logged("deleted and made anew"))
		})
	}
}

func TestOnlyTheNewMessageOfASequenceIsAcked(t *testing.T) {
	t.Parallel()
	for name, workers := range map[string]int{"one after the other": 1, "both at once": 2} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.publish(1)
			old, fresh := newGate(), newGate()
			a := r.start(executor.Config{CorePoolSize: workers}, config(), func(ctx context.Context, msg natsfx.Message) error {
				return map[string]*gate{"s.x": old, "s.new": fresh}[msg.Subject].Handle(ctx, msg)
			})
			r.until(old.has(1))
			r.remakeStream()
			r.until(fresh.has(workers - 1))

			old.open()
			r.until(fresh.has(1))
			time.Sleep(aWhile)
			assert.Equal(t, 1, r.info().NumAckPending)
			fresh.open()
			r.awaitSettled()
			require.NoError(t, a.stop())
			assert.Equal(t, 1, a.outcomes("acked"))
		})
	}
}

func TestAnAckThatWaitedOutAnOutageIsNotSentToANewStream(t *testing.T) {
	r := newRig(t)
	r.publish(1)
	g := newGate()
	a := r.start(executor.Config{CorePoolSize: 1}, config(), g.Handle)
	r.until(g.has(1))

	// The stream is made anew while the broker is on a port that the app does not know.
	r.stopBroker()
	r.until(a.isDown)
	g.open()
	elsewhere := &rig{t: t, dir: r.dir, port: broker.AnyPort, program: r.program}
	elsewhere.startBroker()
	conn, err := connect(elsewhere.url)
	require.NoError(t, err)
	defer conn.Close()
	elsewhere.js, err = jetstream.New(conn)
	require.NoError(t, err)
	_, err = elsewhere.remakeStream().Next()
	require.NoError(t, err)
	elsewhere.stopBroker()
	r.startBroker()

	r.until(func() bool { return a.isUp() && a.metric("natsfx_held_messages") == 0 })
	time.Sleep(aWhile)
	assert.Equal(t, 1, r.info().NumAckPending)
}

func TestAMessageHeldWhileOnlyItsConsumerIsMadeAnewRunsOnce(t *testing.T) {
	r := newRig(t)
	r.publish(1)
	g := newGate()
	a := r.start(executor.Fixed(2), config(), g.Handle)
	r.until(g.has(1))
	require.NoError(t, r.js.DeleteConsumer(bg, "S", "c"))
	r.until(a.isDown)
	_, err := r.js.CreateConsumer(bg, "S", jetstream.ConsumerConfig{Durable: "c", AckWait: time.Hour})
	require.NoError(t, err)
	r.requireDeliveriesStopAt(1)

	g.open()
	r.awaitSettled()
	assert.EqualValues(t, 1, g.entered.Load())
}

func TestAnUpdateOrARestartDoesNotMakeAConsumerNew(t *testing.T) {
	r := newRig(t)
	r.publish(1)
	g := newGate()
	a := r.start(executor.Config{CorePoolSize: 1}, config(), g.Handle)
	r.until(g.has(1))
	_, err := r.js.UpdateConsumer(bg, "S", jetstream.ConsumerConfig{Durable: "c", AckWait: 2 * time.Hour})
	require.NoError(t, err)
	r.stopBroker()
	r.until(a.isDown)
	g.open()
	r.startBroker()
	r.awaitSettled()
	assert.Equal(t, 1, r.deliveries())
}
