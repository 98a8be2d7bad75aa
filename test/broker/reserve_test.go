package broker_test

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// twoWorkers is a pool of which a feed holds four messages, and at most 60 more in reserve.
var twoWorkers = executor.Config{CorePoolSize: 2, QueueCapacity: 62}

// A slowdown is a handler that is quick up to a sequence, and then waits at a gate.
type slowdown struct {
	quickUpTo atomic.Uint64
	gate      atomic.Pointer[gate]
	published int
}

func (s *slowdown) Handle(ctx context.Context, msg natsfx.Message) error {
	if msg.Sequence <= s.quickUpTo.Load() {
		return nil
	}
	return s.gate.Load().Handle(ctx, msg)
}

// strike publishes quick messages and then slow ones, until a is caught with a reserve, which a busy
// machine can put off. It returns how many messages a holds.
func (s *slowdown) strike(r *rig, a *app) (held int) {
	r.until(func() bool {
		s.quickUpTo.Store(uint64(s.published + 200))
		g := newGate()
		if last := s.gate.Swap(g); last != nil {
			last.open()
		}
		s.published += 300
		r.publish(300)
		r.until(g.has(2))
		time.Sleep(aWhile)
		held = a.feed().Stats().Held
		return held > 10
	})
	return held
}

func TestASuddenSlowdownCostsNoDeliveryAndEndsTheReserve(t *testing.T) {
	r, s, cfg := newRig(t), new(slowdown), config()
	cfg.Settings.AckWait = 3 * time.Second
	a := r.start(twoWorkers, cfg, s.Handle)
	held := s.strike(r, a)
	assert.LessOrEqual(t, held, 64)
	assert.Equal(t, 2, a.pool().Stats().Queued, "the reserve leaves the queue to other tasks")
	assert.Equal(t, held, r.info().NumAckPending, "the quick ones have been acked")

	other := r.start(executor.Single(), cfg, succeed) // would get whatever expired
	time.Sleep(cfg.Settings.AckWait * 3 / 2)
	r.until(func() bool { return r.info().NumPending == 0 })
	require.NoError(t, other.stop())

	r.publish(100)
	next := newGate()
	defer next.open()
	s.quickUpTo.Store(uint64(s.published))
	s.gate.Swap(next).open()
	r.until(next.has(2))
	assert.Zero(t, a.feed().Stats().Redeliveries+uint64(other.metric("natsfx_redeliveries_total")))
	r.requireDeliveriesStopAt(s.published + 4)
}

func TestAStopGivesBackAReserveThatHasTurnedSlow(t *testing.T) {
	r, s := newRig(t), new(slowdown)
	a := r.start(twoWorkers, config(), s.Handle)
	held := s.strike(r, a)
	stopped := a.stopInBackground()
	r.until(func() bool { return a.outcomes("returned") >= held-4 })
	s.gate.Load().open()
	require.NoError(t, <-stopped)
	assert.Equal(t, held-4, a.outcomes("returned"))

	next := r.start(executor.Single(), config(), succeed)
	r.until(func() bool { return a.outcomes("acked")+next.outcomes("acked") == s.published })
}

// largestPull returns a function that reports the most messages that a pull has asked for since its last call.
func (r *rig) largestPull() func() int {
	pulls := r.subscribe("$JS.API.CONSUMER.MSG.NEXT.S.*")
	return func() (largest int) {
		require.NoError(r.t, r.js.Conn().Flush())
		for n, _, _ := pulls.Pending(); n > 0; n-- {
			var pull struct{ Batch int }
			require.NoError(r.t, json.Unmarshal([]byte(r.next(pulls)), &pull))
			largest = max(largest, pull.Batch)
		}
		return largest
	}
}

func TestOnlyQuickSuccessesThatCanComeAgainEarnAReserve(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		maxDeliver int
		handle     handler
	}{
		"slow":          {0, func(context.Context, natsfx.Message) error { time.Sleep(11 * time.Millisecond); return nil }},
		"failing":       {0, func(context.Context, natsfx.Message) error { return assert.AnError }},
		"last delivery": {1, succeed},
	} {
		t.Run(name, func(t *testing.T) {
			r, cfg := newRig(t), config()
			cfg.Settings.MaxDeliver = test.maxDeliver
			largest := r.largestPull()
			r.publish(100)
			a := r.start(twoWorkers, cfg, test.handle)
			r.until(func() bool { return a.metric("natsfx_messages_total") >= 100 })
			assert.Equal(t, 4, largest())
		})
	}
}

func TestTheReserveEndsWithTheBacklog(t *testing.T) {
	r := newRig(t)
	largest := r.largestPull()
	r.start(twoWorkers, config(), succeed)
	r.until(func() bool { r.publish(200); r.awaitSettled(); return largest() > 10 })
	r.until(func() bool { time.Sleep(aWhile); return largest() == 4 })
}

func TestAPullThatBringsSeveralMessagesOfAPartitionKeepsTheirOrder(t *testing.T) {
	r := newRig(t).needs(10)
	largest := r.largestPull()
	var mu sync.Mutex
	var handled []uint64
	for range 2 {
		r.start(twoWorkers, partitioned(1), func(_ context.Context, msg natsfx.Message) error {
			mu.Lock()
			defer mu.Unlock()
			handled = append(handled, msg.Sequence)
			return nil
		})
	}
	published := 0
	for most := 0; most < 8; most = max(most, largest()) {
		require.Less(t, published, 10_000, "no pull asks for several")
		for range 100 {
			r.publishTo("s.0.x")
		}
		published += 100
	}
	r.until(func() bool { mu.Lock(); defer mu.Unlock(); return len(handled) == published })
	assert.IsIncreasing(t, handled)
}

func TestAcksThatAreSentTogetherShareAConfirmation(t *testing.T) {
	r := newRig(t)
	acks := r.acks()
	r.publish(1000)
	a := r.start(executor.Fixed(8), config(), succeed)
	confirmations := 0
	for range 1000 {
		msg, err := acks.NextMsg(patience)
		require.NoError(t, err)
		if msg.Reply != "" {
			confirmations++
		}
	}
	assert.Less(t, confirmations, 1000)
	require.NoError(t, a.stop())
	assert.Equal(t, 1000, a.outcomes("acked"))
}

func TestAConfirmationDoesNotStandForARefusedAck(t *testing.T) {
	r := newRig(t, users(), func(o *server.Options) {
		for _, sequence := range []int{3, 7} {
			publish := o.Users[1].Permissions.Publish
			publish.Deny = append(publish.Deny, fmt.Sprintf("$JS.ACK.S.c.*.%d.>", sequence))
		}
	})
	r.connectAppsAs("app")
	r.publish(20)
	g := newGate()
	a := r.start(executor.Fixed(20), config(), g.Handle)
	r.until(g.has(20))
	g.open()
	r.until(func() bool { return a.outcomes("acked")+a.metric("natsfx_ack_errors_total") == 20 })
	assert.LessOrEqual(t, a.outcomes("acked"), 18)

	r.allowAllBut()
	r.publish(1)
	r.until(func() bool { return r.info().Delivered.Stream == 21 && r.info().NumAckPending == 2 && a.isUp() })
}
