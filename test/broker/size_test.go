package broker_test

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

func times(n int, sizes ...int) []int { return slices.Repeat(sizes, n) }

// publishSizes stores a message of each size, each on a subject of its own.
func (r *rig) publishSizes(sizes []int) {
	body := make([]byte, slices.Max(sizes))
	for i, size := range sizes {
		_, err := r.js.Publish(bg, fmt.Sprint("s.", i), body[:size])
		require.NoError(r.t, err)
	}
}

// A tally is a handler that records the sizes of what it gets.
type tally struct {
	mu    sync.Mutex
	sizes []int
}

func (h *tally) Handle(_ context.Context, msg natsfx.Message) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sizes = append(h.sizes, len(msg.Data))
	return nil
}

func TestMessagesOfAnySizeAreHandledOnceOnAnyLink(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		sizes    []int
		rate     int // 0: loopback
		settings jetstream.ConsumerConfig
		slow     bool
	}{
		"large at 100 Mbit/s":         {sizes: times(64, 512*kiB), rate: 100 * mbit},
		"more than the broker queues": {sizes: times(200, 1_000_000), slow: true},
		"small, then large":           {sizes: slices.Concat(times(300, 10), times(12, 600*kiB)), rate: 20 * mbit},
		"mixed":                       {sizes: times(8, 0, 900*kiB, 100, 40*kiB, 1), rate: 20 * mbit},
		"many at 2 Mbit/s":            {sizes: times(64, 16*kiB), rate: 2 * mbit},
		"one that takes four seconds": {sizes: []int{10, 1_000_000, 10}, rate: 2 * mbit},
		"a backlog at 1 Mbit/s":       {sizes: times(24, 100*kiB), rate: mbit, settings: jetstream.ConsumerConfig{AckWait: 5 * time.Second}, slow: true},
		"one above the feed's cap":    {sizes: []int{10, 6 * miB, 10}},
		"MaxRequestMaxBytes":          {sizes: times(50, 300), settings: jetstream.ConsumerConfig{MaxRequestMaxBytes: 1000}},
		"above MaxRequestMaxBytes":    {sizes: times(10, 10, 5000, 5000), settings: jetstream.ConsumerConfig{MaxRequestMaxBytes: 1000}},
		"last per subject": {sizes: times(10, 10, 20*kiB, 100*kiB), settings: jetstream.ConsumerConfig{
			DeliverPolicy: jetstream.DeliverLastPerSubjectPolicy, FilterSubject: "s.>",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			if test.slow {
				testproc.Slow(t)
			}
			r := newRig(t, func(o *server.Options) { o.MaxPayload = 8 * miB })
			r.publishSizes(test.sizes)
			if test.rate > 0 {
				r.throttle(test.rate)
			}
			cfg, handled := config(), new(tally)
			cfg.Settings = &test.settings
			cfg.Settings.MaxDeliver = 1 // so a delivery that goes astray is a loss
			var conn *nats.Conn
			a := r.start(executor.Fixed(128), cfg, handled.Handle, fx.Populate(&conn))

			r.until(func() bool { return a.outcomes("acked") == len(test.sizes) })
			require.NoError(t, a.stop())
			assert.ElementsMatch(t, test.sizes, handled.sizes)
			assert.Zero(t, conn.Stats().Reconnects)
			assert.Zero(t, a.metric("natsfx_pull_errors_total"))
			assert.Zero(t, a.metric("natsfx_ack_errors_total"))
		})
	}
}

func TestBatchesResumeAfterTheLastMessageOfEachSubject(t *testing.T) {
	r := newRig(t)
	r.publishSizes(times(5, 10))
	pulls, cfg := r.subscribe("$JS.API.CONSUMER.MSG.NEXT.S.c"), config()
	cfg.Settings.DeliverPolicy, cfg.Settings.FilterSubject = jetstream.DeliverLastPerSubjectPolicy, "s.>"
	r.start(executor.Fixed(4), cfg, succeed)
	r.awaitSettled()
	assert.Contains(t, r.next(pulls), `"batch":1,`)
	r.publish(1)
	r.until(func() bool { return strings.Contains(r.next(pulls), `"batch":8,`) })
}

// The broker sends no status when a pull's messages add up to its limit exactly.
func TestAPullThatIsFilledToTheByteEnds(t *testing.T) {
	r := newRig(t)
	r.publishSizes(times(99, 100)) // too many for the test to outlast an audit of each pull
	other, err := r.js.CreateConsumer(bg, "S", jetstream.ConsumerConfig{Durable: "d"})
	require.NoError(t, err)
	var msg jetstream.Msg
	for range 20 { // to one with two digits in each number of its subjects, as most have
		msg, err = other.Next()
		require.NoError(t, err)
	}
	cfg := config()
	cfg.Settings.MaxRequestMaxBytes = len(msg.Subject()) + len(msg.Reply()) + len(msg.Data())

	a := r.start(executor.Fixed(4), cfg, succeed)
	r.awaitSettled()
	assert.Zero(t, a.metric("natsfx_pull_errors_total"))
}

func TestPullsGrowOnAFastLinkUpToALimit(t *testing.T) {
	r := newRig(t)
	r.publishSizes(times(100, 256*kiB))
	pulls := r.subscribe("$JS.API.CONSUMER.MSG.NEXT.S.c")
	r.start(executor.Fixed(64), config(), succeed)
	r.awaitSettled()

	most := 0
	for n, _, _ := pulls.Pending(); n > 0; n-- {
		var pull server.JSApiConsumerGetNextRequest
		require.NoError(t, json.Unmarshal([]byte(r.next(pulls)), &pull))
		require.True(t, pull.MaxBytes > 0 || pull.Batch == 1, "a pull has no limit: %+v", pull)
		most = max(most, pull.MaxBytes)
	}
	assert.Greater(t, most, 256*kiB)
	assert.LessOrEqual(t, most, 4*miB)
}

func TestAStopWaitsForAMessageThatIsOnItsWay(t *testing.T) {
	r := newRig(t)
	r.publishSizes([]int{1_000_000})
	r.throttle(2 * mbit)
	a := r.start(executor.Single(), config(), succeed)
	r.until(func() bool { return r.deliveries() == 1 })
	require.NoError(t, a.stop())
	assert.Equal(t, 1, a.outcomes("acked"))
}

func TestASilentLinkIsDownAndLosesNothing(t *testing.T) {
	r := newRig(t)
	link, cfg := r.throttle(100*mbit), config()
	cfg.Settings.MaxDeliver = 1
	a := r.start(executor.Fixed(4), cfg, succeed)
	thaw := link.freeze()
	defer thaw()
	r.publish(5)
	r.until(a.isDown)

	thaw()
	r.until(func() bool { return a.outcomes("acked") == 5 && a.isUp() })
}

func TestAnIdleFeedStopsOnASilentLink(t *testing.T) {
	r := newRig(t)
	link := r.throttle(100 * mbit)
	a := r.start(executor.Single(), config(), succeed)
	defer link.freeze()()
	time.Sleep(aWhile)
	assert.NoError(t, a.stop())
}
