package broker_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

func TestAPauseHoldsForTheFleetAndThroughRestarts(t *testing.T) {
	t.Parallel()
	for _, cfg := range []natsfx.Config{config(), partitioned(2)} {
		t.Run(fmt.Sprint(cfg.Partitions, " partitions"), func(t *testing.T) {
			r, g := newRig(t).needs(11), newGate()
			r.publishTo("s.0.x")
			a := r.start(executor.Fixed(2), cfg, g.Handle)
			r.until(g.has(1))
			require.NoError(t, a.feed().Pause(bg, true))
			assert.True(t, a.feed().Stats().Paused)
			r.publishTo("s.0.x", "s.1.x")
			g.open()
			r.until(func() bool { return a.outcomes("acked") == 1 })
			require.NoError(t, a.stop())
			r.stopBroker()
			r.startBroker()

			cfg.Settings.AckWait *= 2 // so the start updates the consumers
			b := r.start(executor.Fixed(2), cfg, g.Handle)
			assert.Equal(t, 1, b.metric("natsfx_paused"))
			time.Sleep(3 * aWhile)
			s := b.stats()
			assert.Equal(t, []any{true, uint64(2), 0, nil}, []any{s.Paused, s.Backlog, s.Pending, s.Down})

			require.NoError(t, b.feed().Pause(bg, false))
			assert.False(t, b.feed().Stats().Paused)
			r.until(func() bool { return b.outcomes("acked") == 2 })
			assert.Zero(t, b.feed().Stats().Redeliveries)
		})
	}
}

func TestAPauseMadeWithAnotherToolShows(t *testing.T) {
	r := newRig(t).needs(11)
	a := r.start(executor.Single(), config(), succeed)
	_, err := r.js.PauseConsumer(bg, "S", "c", time.Now().Add(time.Hour))
	require.NoError(t, err)
	r.until(func() bool { return a.feed().Stats().Paused })
	assert.True(t, a.isUp())
}

func TestAPauseThatFailedDoesNotArriveLater(t *testing.T) {
	r := newRig(t).needs(11)
	a := r.start(executor.Single(), config(), succeed)
	r.stopBroker()
	r.until(a.isDown)
	assert.ErrorContains(t, a.feed().Pause(bg, true), "cannot reach NATS")
	r.startBroker()
	r.until(a.isUp)
	assert.False(t, a.stats().Paused)
}
