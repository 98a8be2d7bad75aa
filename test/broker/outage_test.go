package broker_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/zap/zaptest/observer"

	"github.com/threadpool/threadpool/executor"
)

func TestAMessageStillHeldAfterAnOutageIsNotStartedTwice(t *testing.T) {
	r := newRig(t)
	r.publish(1)
	g, cfg := newGate(), config()
	cfg.Settings.AckWait = 200 * time.Millisecond
	link := r.throttle(100 * mbit)
	a := r.start(executor.Fixed(2), cfg, g.Handle)
	r.until(g.has(1))

	// An in-progress ack may win the race once the network is back, so try until one loses.
	r.until(func() bool {
		mend := link.cut()
		time.Sleep(2 * cfg.Settings.AckWait)
		mend()
		time.Sleep(aWhile)
		return a.metric("natsfx_redeliveries_total") > 0
	})
	g.open()
	r.awaitSettled()
	assert.EqualValues(t, 1, g.entered.Load())
}

func TestAFeedReportsADeletedConsumerAndResumesWhenItIsBack(t *testing.T) {
	r := newRig(t)
	a := r.start(executor.Single(), config(), succeed)
	require.NoError(t, r.js.DeleteConsumer(bg, "S", "c"))
	r.until(func() bool { return a.metric("natsfx_up") == 0 && a.metric("natsfx_pull_errors_total") >= 2 })
	assert.Positive(t, a.logs.FilterMessageSnippet("pull failed").Len())

	_, err := r.js.CreateConsumer(bg, "S", jetstream.ConsumerConfig{Durable: "c"})
	require.NoError(t, err)
	r.publish(1)
	r.awaitSettled()
	r.until(func() bool { return a.metric("natsfx_up") == 1 })
}

func TestTheBacklogMetricFollowsTheBroker(t *testing.T) {
	r := newRig(t)
	g := newGate()
	defer g.open()
	a := r.start(executor.Config{CorePoolSize: 1}, config(), g.Handle)
	r.publish(10)
	r.until(func() bool { return a.metric("natsfx_backlog_messages") == 9 })
}

func TestPullsThatGetNoReplyAreAFault(t *testing.T) {
	r := newRig(t)
	a := r.start(executor.Single(), config(), succeed)
	r.subscribe("$JS.API.CONSUMER.MSG.NEXT.S.c") // takes the pulls, so the server cannot say that nobody does
	require.NoError(t, r.js.DeleteConsumer(bg, "S", "c"))
	r.until(func() bool { return a.logs.FilterMessageSnippet("pull failed").Filter(unanswered).Len() > 0 })
	assert.Zero(t, a.metric("natsfx_up"))
}

// While a cluster elects a consumer's leader, a single pull may find nobody.
func TestOnePullWithNoResponderIsTriedAgain(t *testing.T) {
	r := newRig(t)
	r.publish(3)
	var pulls atomic.Int32
	conn := r.js.Conn()
	_, err := conn.Subscribe("relay.>", func(request *nats.Msg) {
		if strings.Contains(request.Subject, "MSG.NEXT") && pulls.Add(1) == 2 {
			assert.NoError(t, request.RespondMsg(&nats.Msg{Header: nats.Header{"Status": {"503"}}}))
			return
		}
		assert.NoError(t, conn.PublishRequest(strings.Replace(request.Subject, "relay", "$JS.API", 1), request.Reply, request.Data))
	})
	require.NoError(t, err)
	require.NoError(t, conn.Flush())

	cfg := config()
	cfg.Settings.MaxRequestBatch = 1
	a := r.start(executor.Single(), cfg, succeed, fx.Provide(func(conn *nats.Conn) (jetstream.JetStream, error) {
		return jetstream.NewWithAPIPrefix(conn, "relay")
	}))
	r.until(func() bool { return a.outcomes("acked") == 3 })
	assert.Equal(t, 1, a.metric("natsfx_pull_errors_total"))
	assert.True(t, a.isUp())
}

func unanswered(e observer.LoggedEntry) bool {
	return strings.Contains(fmt.Sprint(e.ContextMap()["error"]), "the consumer does not answer")
}
