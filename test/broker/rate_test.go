package broker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
)

func (a *app) pausePool(paused bool) {
	require.NoError(a.t, a.pool().Reconfigure(func(c *executor.Config) { c.Paused = paused }))
}

func TestAPausedPoolGetsNoMessageAndGivesBackThoseThatWait(t *testing.T) {
	r, g := newRig(t), newGate()
	r.publish(10)
	a := r.start(executor.Config{CorePoolSize: 2, QueueCapacity: 10, Paused: true}, config(), g.Handle)
	r.requireDeliveriesStopAt(0)
	a.pausePool(false)
	r.until(func() bool { return g.has(2)() && a.pool().Stats().Queued == 2 })

	a.pausePool(true)
	r.until(func() bool { return a.outcomes("returned") == 2 && a.pool().Stats().Queued == 0 })
	g.open()
	r.until(func() bool { return a.outcomes("acked") == 2 })
	r.requireDeliveriesStopAt(4)
	assert.True(t, a.isUp())
	assert.Empty(t, a.feed().Stats().Outcomes.Errors)

	other := r.start(executor.Single(), config(), succeed)
	r.until(func() bool { return other.outcomes("acked") == 8 })
}

func TestAPausedPoolKeepsAMessageOnItsLastDelivery(t *testing.T) {
	r, g, cfg := newRig(t), newGate(), config()
	cfg.Settings.MaxDeliver, cfg.Settings.AckWait = 1, 2*time.Second
	r.publish(2)
	a := r.start(executor.Single(), cfg, g.Handle)
	r.until(func() bool { return g.has(1)() && a.pool().Stats().Queued == 1 })
	a.pausePool(true)
	g.open()
	time.Sleep(cfg.Settings.AckWait * 3 / 2)
	assert.Equal(t, 1, a.metric("natsfx_messages_total"))

	a.pausePool(false)
	r.until(func() bool { return a.outcomes("acked") == 2 })
	assert.Empty(t, r.letters())
}

func TestAFeedHoldsASecondsWorthOfItsPoolsRate(t *testing.T) {
	r := newRig(t)
	r.publish(12)
	a := r.start(executor.Config{CorePoolSize: 50, QueueCapacity: 50, Rate: 4}, config(), succeed)
	r.until(func() bool {
		s := a.pool().Stats()
		require.LessOrEqual(t, s.Queued, 5)
		return s.Completed == 12
	})
	assert.Equal(t, 12, r.deliveries())
	assert.Zero(t, a.pool().Stats().Rejected)
}

func TestAStopDoesNotWaitForASlowRate(t *testing.T) {
	r, cfg := newRig(t).needs(10), partitioned(8)
	cfg.Settings.AckWait = 2 * time.Second
	for n := range 8 {
		r.publishTo(fmt.Sprintf("s.%d.x", n))
	}
	a := r.start(executor.Config{CorePoolSize: 2, Rate: 1.0 / 3600}, cfg, succeed)
	r.until(func() bool { return a.outcomes("acked") == 1 && a.feed().Stats().Held == 7 })
	time.Sleep(cfg.Settings.AckWait * 3 / 2)
	assert.Zero(t, a.feed().Stats().Redeliveries, "they are kept while they wait")

	require.NoError(t, a.stop())
	assert.Equal(t, 7, a.outcomes("returned"))
	next := r.start(executor.Single(), cfg, succeed)
	r.until(func() bool { return next.outcomes("acked") == 7 })
}
