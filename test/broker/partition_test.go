package broker_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

func partitioned(n int) natsfx.Config {
	cfg := config()
	cfg.Partitions, cfg.Subject = n, "s.%d.>"
	return cfg
}

func (r *rig) publishTo(subjects ...string) {
	for _, subject := range subjects {
		_, err := r.js.Publish(bg, subject, nil)
		require.NoError(r.t, err)
	}
}

// partitionStream has S put each subject s.x in one of n partitions.
func (r *rig) partitionStream(n int) {
	r.replaceStream(jetstream.StreamConfig{SubjectTransform: &jetstream.SubjectTransformConfig{
		Source: "s.*", Destination: fmt.Sprintf("s.{{partition(%d,1)}}.{{wildcard(1)}}", n),
	}})
}

func TestAFleetHandlesEachPartitionInOrderThroughFailures(t *testing.T) {
	r, cfg, done := newRig(t).needs(10), partitioned(4), new(journal)
	cfg.RetryDelay = 20 * time.Millisecond
	r.partitionStream(4)
	var running sync.Map
	h := func(ctx context.Context, msg natsfx.Message) error {
		_, overlaps := running.LoadOrStore(msg.Subject[:3], nil)
		assert.False(t, overlaps)
		defer running.Delete(msg.Subject[:3])
		time.Sleep(time.Duration(msg.Sequence%4) * time.Millisecond)
		if msg.Sequence%7 == 0 && msg.Delivery < 3 {
			return assert.AnError
		}
		return done.around(succeed)(ctx, msg)
	}
	apps := []*app{r.start(executor.Fixed(8), cfg, h), r.start(executor.Fixed(8), cfg, h), r.start(executor.Single(), cfg, h)}
	for i := range 300 {
		r.publishTo(fmt.Sprint("s.customer", i%10))
	}
	r.until(func() bool { return len(done.sequences("")) == 300 })

	for _, msg := range done.messages {
		require.True(t, slices.IsSorted(done.sequences(msg.Subject)))
	}
	for _, a := range apps {
		assert.Positive(t, a.outcomes("acked"))
	}
	third, err := r.js.Consumer(bg, "S", "c-3")
	require.NoError(t, err)
	made := third.CachedInfo().Config
	assert.Equal(t, []any{"s.3.>", 1, "4", time.Hour}, []any{made.FilterSubject, made.MaxAckPending, made.Metadata["poolfx.partitions"], made.AckWait})
}

func TestPartitionsTakeTurnsAtOneWorkerAndIdleOnesReserveNothing(t *testing.T) {
	r, g, seen := newRig(t).needs(10), newGate(), new(journal)
	r.publishTo(slices.Concat(slices.Repeat([]string{"s.5.x"}, 20), slices.Repeat([]string{"s.30.x"}, 20))...)
	a := r.start(executor.Config{CorePoolSize: 1}, partitioned(32), seen.around(g.Handle))
	r.until(func() bool { return a.feed().Stats().Held == 2 })
	s := a.stats()
	assert.Equal(t, []int{32, 38, 2}, []int{s.Partitions, int(s.Backlog), s.Pending})
	assert.False(t, s.Stalled)
	assert.Empty(t, s.Blocked)

	g.open()
	r.until(func() bool { return a.outcomes("acked") == 40 })
	assert.Subset(t, seen.sequences("")[:2], []int{1, 21})
	assert.Zero(t, a.pool().Stats().Rejected)
}

func TestAFailingMessageBlocksOnlyItsPartitionAndPoisonIsPassed(t *testing.T) {
	r, cfg, seen := newRig(t).needs(10), partitioned(2), new(journal)
	cfg.MaxRetryDelay = 5 * time.Millisecond
	r.publishTo("s.0.poison", "s.1.fails", "s.1.behind", "s.0.x")
	var mended atomic.Bool
	a := r.start(executor.Fixed(2), cfg, seen.around(func(_ context.Context, msg natsfx.Message) error {
		if mended.Load() {
			return nil
		}
		return map[string]error{"s.0.poison": natsfx.ErrPoison, "s.1.fails": assert.AnError}[msg.Subject]
	}))
	for a.outcomes("retried") < 15 || a.outcomes("acked") == 0 {
		r.publishTo("s.0.x")
		time.Sleep(10 * time.Millisecond)
	}
	assert.Empty(t, seen.sequences("s.1.behind"))
	s := a.stats()
	require.Len(t, s.Blocked, 1)
	assert.Equal(t, []any{1, uint64(2), assert.AnError.Error()}, []any{s.Blocked[0].Partition, s.Blocked[0].Sequence, s.Blocked[0].Error})
	assert.EqualValues(t, 1, s.DeadLetters)
	assert.Equal(t, 1, a.metric("natsfx_blocked_partitions"))

	// A process that has no room for the message learns of it from the broker.
	busy := newGate()
	defer busy.open()
	onlooker := r.build(executor.Config{CorePoolSize: 1}, cfg, succeed)
	require.NoError(t, onlooker.pool().ExecuteWith(bg, executor.TaskOptions{}, func(ctx context.Context) error { return busy.Handle(ctx, natsfx.Message{}) }))
	require.NoError(t, onlooker.Start(bg))
	r.until(func() bool { return len(onlooker.stats().Blocked) == 1 })

	mended.Store(true)
	r.until(func() bool { return len(seen.sequences("s.1.behind")) == 1 })
	r.until(func() bool { return len(a.stats().Blocked)+len(onlooker.stats().Blocked) == 0 })
}

func TestAProcessThatIsCutOffNeitherRunsNorAnswersWhatItHolds(t *testing.T) {
	r, cfg, g := newRig(t).needs(10), partitioned(3), newGate()
	cfg.Settings.AckWait = 2 * time.Second
	r.publishTo("s.0.x", "s.1.x", "s.2.x", "s.0.x", "s.1.x", "s.2.x")
	link, cancelled := r.throttle(100*mbit), make(chan error, 6)
	// One runs, one is queued, and one waits in the feed.
	cutOff := r.start(executor.Config{CorePoolSize: 1, QueueCapacity: 1}, cfg, func(ctx context.Context, msg natsfx.Message) error {
		cancelled <- g.Handle(ctx, msg)
		return nil
	})
	r.until(func() bool { return g.has(1)() && cutOff.feed().Stats().Held == 3 })
	time.Sleep(cfg.Settings.AckWait * 3 / 2)
	require.Empty(t, cancelled, "confirmed progress keeps it going")

	mend := link.cut()
	defer mend()
	assert.ErrorContains(t, <-cancelled, "another process may have the message")
	r.appURL = ""
	other := r.start(executor.Fixed(3), cfg, succeed)
	r.until(func() bool { return other.outcomes("acked") == 6 })

	mend()
	r.until(func() bool { return cutOff.feed().Stats().Held == 0 && cutOff.isUp() })
	assert.EqualValues(t, 1, g.entered.Load())
	assert.Zero(t, cutOff.metric("natsfx_messages_total"))

	require.NoError(t, other.stop())
	g.open()
	r.publishTo("s.0.x", "s.1.x", "s.2.x")
	r.until(func() bool { return cutOff.outcomes("acked") == 3 })
}

func TestAStartThatWouldBreakTheOrderIsRefused(t *testing.T) {
	t.Parallel()
	ran := func(cfg natsfx.Config) func(*rig) {
		return func(r *rig) { require.NoError(r.t, r.start(executor.Single(), cfg, succeed).stop()) }
	}
	otherFilter, onePartition := partitioned(4), config()
	otherFilter.Subject, onePartition.Consumer = "s.*.%d", "c-1"
	for want, test := range map[string]struct {
		before func(*rig)
		cfg    natsfx.Config
	}{
		`Partitions is 8, but the consumer "c-0" is one of 4`: {ran(partitioned(4)), partitioned(8)},
		`Partitions is 2, but the consumer "c-0" is one of 4`: {ran(partitioned(4)), partitioned(2)},
		`Partitions is 0, but the consumer "c-1" is one of 4`: {ran(partitioned(4)), onePartition},
		`the consumer "c-0" has "s.0.>"`:                      {ran(partitioned(4)), otherFilter},
		`"c" exists as 4 partitions`:                          {ran(partitioned(4)), config()},
		`"c" exists without partitions`:                       {ran(config()), partitioned(4)},
		`the consumer "c-1" has ""`:                           {ran(onePartition), partitioned(4)},
		"makes 16":                                            {func(r *rig) { r.partitionStream(16) }, partitioned(4)},
	} {
		t.Run(want, func(t *testing.T) {
			r := newRig(t).needs(10)
			test.before(r)
			consumers := r.stream("S").CachedInfo().State.Consumers
			assert.ErrorContains(t, r.build(executor.Single(), test.cfg, succeed).Start(bg), want)
			assert.Equal(t, consumers, r.stream("S").CachedInfo().State.Consumers, "none is left behind")
		})
	}
}

func TestAPartitionThatNoLongerKeepsOrderIsDown(t *testing.T) {
	r := newRig(t).needs(10)
	a := r.start(executor.Single(), partitioned(2), succeed)
	_, err := r.js.UpdateConsumer(bg, "S", jetstream.ConsumerConfig{Durable: "c-1", FilterSubject: "s.1.>", MaxAckPending: 5})
	require.NoError(t, err)
	assert.ErrorContains(t, a.stats().Down, `"c-1" has a MaxAckPending of 5`)
}
