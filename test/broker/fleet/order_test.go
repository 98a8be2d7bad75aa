package fleet_test

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// A mended handler succeeds with any order, and records which it has had.
type mended struct{ orders sync.Map }

func (h *mended) Handle(_ context.Context, msg natsfx.Message) error {
	h.orders.Store(string(msg.Data), nil)
	return nil
}

// join runs the feed in the test's own process.
func (c *cluster) join(partitions int, h *mended) seam.Feed {
	var registry *executor.Registry
	app := fx.New(fx.NopLogger, poolfx.Module, poolfx.Pool("billing", executor.Single()), fx.Supply(c.js.Conn(), h),
		natsfx.Feed[*mended](feedConfig(partitions)), fx.Populate(&registry))
	require.NoError(c.t, app.Start(c.t.Context()))
	c.t.Cleanup(func() { assert.NoError(c.t, app.Stop(context.Background())) })
	return catalog.All[seam.Feed](registry.Seam().Catalog(), catalog.Feeds)[0]
}

func TestAClusterKeepsEachCustomersOrderAndEveryBadOrder(t *testing.T) {
	testproc.Slow(t)
	const partitions, customers, n, badEvery = 8, 24, 1200, 101
	c, ctx := newCluster(t), t.Context()
	stream, err := c.js.UpdateStream(ctx, jetstream.StreamConfig{
		Name: streamName, Subjects: []string{subject + ".*"}, Retention: jetstream.WorkQueuePolicy, Replicas: 3,
		SubjectTransform: &jetstream.SubjectTransformConfig{
			Source: subject + ".*", Destination: fmt.Sprintf("%s.{{partition(%d,1)}}.{{wildcard(1)}}", subject, partitions),
		},
	})
	require.NoError(t, err)
	for order := range n {
		msg := nats.NewMsg(fmt.Sprintf("%s.customer%d", subject, order%customers))
		if msg.Data = []byte(strconv.Itoa(order)); order%badEvery == 0 {
			msg.Header.Set("Bad", "yes")
		}
		_, err := c.js.PublishMsg(ctx, msg)
		require.NoError(t, err)
	}

	// They start together, and so race to create the consumers and the dead letters' stream.
	c.journals = []string{filepath.Join(t.TempDir(), "journal")}
	for range 3 {
		c.workers = append(c.workers, spawn(t, "worker", "-nats", c.url, "-journal", c.journals[0], "-work", "40ms", "-partitions", strconv.Itoa(partitions)))
	}
	for _, w := range c.workers {
		w.await("feed started")
	}
	awaitMore := func() {
		before := len(c.handledBy(0))
		until(t, "more orders are handled", func() bool { return len(c.handledBy(0)) >= before+100 })
	}
	awaitMore()
	c.workers[0].terminate()
	awaitMore()
	c.workers[1].kill()
	awaitMore()
	leader := stream.CachedInfo().Cluster.Leader
	c.nodes[leader].kill()
	awaitMore()
	c.start(leader)

	// With order kept, an order can be repeated only at once.
	var byCustomer [customers][]int
	const bad = (n-1)/badEvery + 1
	until(t, "every good order is handled", func() bool {
		return len(slices.Compact(slices.Sorted(slices.Values(c.handledBy(0))))) == n-bad
	})
	for _, text := range c.handledBy(0) {
		order, err := strconv.Atoi(text)
		require.NoError(t, err)
		byCustomer[order%customers] = append(byCustomer[order%customers], order)
	}
	for _, orders := range byCustomer {
		assert.True(t, slices.IsSorted(orders), "%v", orders)
	}
	until(t, "the bad orders are kept, and the work queue is empty", func() bool {
		info, err := stream.Info(ctx)
		return err == nil && info.State.Msgs == 0
	})
	c.workers[2].terminate()

	handler := new(mended)
	feed := c.join(partitions, handler)
	for _, paused := range []bool{true, false} {
		require.NoError(t, feed.Pause(ctx, paused))
		assert.Equal(t, paused, feed.Stats().Paused)
	}
	require.NoError(t, feed.Replay(ctx))
	until(t, "the replay is over", func() bool { return !feed.Stats().Replay.Running })
	assert.Equal(t, seam.FeedReplay{Succeeded: bad}, feed.Stats().Replay)
	for order := 0; order < n; order += badEvery {
		_, replayed := handler.orders.Load(strconv.Itoa(order))
		assert.True(t, replayed, "order %d", order)
	}
	letters, err := c.js.Stream(ctx, streamName+"_DEAD")
	require.NoError(t, err)
	assert.Equal(t, 3, letters.CachedInfo().Config.Replicas)
	until(t, "the letters are deleted", func() bool { return feed.Refresh(ctx) == nil && feed.Stats().DeadLetters == 0 })
}
