package fleet_test

import (
	"context"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
)

// A cluster is a fleet with three brokers, which each hold a copy of the stream.
type cluster struct {
	*fleet
	nodes map[string]*node // by name, which is the port for clients
}

type node struct {
	*process
	args []string
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{&fleet{t: t}, make(map[string]*node)}
	ports := freePorts(t, 6)
	clients, routes := ports[:3], ports[3:]
	for i, port := range clients {
		c.nodes[port] = &node{args: slices.Concat([]string{t.TempDir(), port}, routes[i:], routes[:i])}
		c.start(port)
	}
	c.url = "nats://127.0.0.1:" + strings.Join(clients, ",nats://127.0.0.1:")
	c.connect()
	until(t, "the cluster has made the stream", func() bool { return c.createStream(3) == nil })
	return c
}

var lastPort atomic.Int32

// freePorts is needed because each node must know the others' ports when it starts. They are below
// those that the system hands out, or any connection could take one while its node is down.
func freePorts(t *testing.T, n int) (ports []string) {
	for len(ports) < n {
		port := 20_000 + os.Getpid()%90*100 + int(lastPort.Add(1)) // apart from those of another test binary
		require.Less(t, port, 30_000, "no port is free")
		if listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(port)); err == nil {
			require.NoError(t, listener.Close())
			ports = append(ports, strconv.Itoa(port))
		}
	}
	return ports
}

func (c *cluster) start(name string) {
	n := c.nodes[name]
	n.process = spawn(c.t, "broker", n.args...)
	n.await("serving")
}

// awaitWhole waits until all copies of the consumer are up to date, and returns its leader.
func (c *cluster) awaitWhole() (leader string) {
	until(c.t, "the consumer has a leader and two followers", func() bool {
		ctx, cancel := context.WithTimeout(c.t.Context(), time.Second)
		defer cancel()
		consumer, err := c.js.Consumer(ctx, streamName, consumerName)
		if err != nil || consumer.CachedInfo().Cluster == nil {
			return false
		}
		state := consumer.CachedInfo().Cluster
		leader = state.Leader
		return leader != "" && len(state.Replicas) == 2 &&
			!slices.ContainsFunc(state.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current })
	})
	return leader
}

// awaitProgress waits until each worker has handled some more orders.
func (c *cluster) awaitProgress() {
	for i := range c.workers {
		before := len(c.handledBy(i))
		until(c.t, "a worker carries on", func() bool { return len(c.handledBy(i)) >= before+100 })
	}
}

func TestAClusterLosesNoneToAKilledLeaderAndARollingRestart(t *testing.T) {
	testproc.Slow(t)
	c := newCluster(t)
	c.getBusy(24_000, "50ms")

	leader := c.awaitWhole()
	c.nodes[leader].kill()
	c.awaitProgress()
	c.start(leader)
	for name, n := range c.nodes {
		c.awaitWhole()
		n.terminate()
		c.awaitProgress()
		c.start(name)
	}

	c.requireNoneLost(c.workers)
	for _, w := range c.workers {
		assert.NotContains(t, w.output(), "made anew", "a new leader is no new consumer")
	}
}

// A cluster says that a pull is complete before it has replicated, and so sent,
// the messages that filled it.
func TestAPullCountsUntilAClusterHasSentItsMessages(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.publish(100)
	c.addWorkers(1, "-workers", "4", "-work", "1h")
	until(t, "the pool is full", func() bool { return c.deliveries() >= 8 })
	time.Sleep(500 * time.Millisecond)
	assert.Equal(t, 8, c.deliveries())
}

func (c *cluster) deliveries() int {
	consumer, err := c.js.Consumer(c.t.Context(), streamName, consumerName)
	require.NoError(c.t, err)
	return int(consumer.CachedInfo().Delivered.Consumer)
}

func TestStopsOnAClusterLeaveNoMessageOfAnySizeOnItsWay(t *testing.T) {
	testproc.Slow(t)
	t.Parallel()
	c := newCluster(t)
	const n = 400
	for order := range n {
		padding := strings.Repeat(" ", []int{10, 20_000, 150_000}[order%3])
		_, err := c.js.Publish(t.Context(), subject, []byte(strconv.Itoa(order)+padding))
		require.NoError(t, err)
	}
	// Each worker is stopped in the middle of its pulls, until one finds none left.
	for handled := 0; handled < n; {
		c.workers, c.journals = nil, nil
		c.addWorkers(1, "-workers", "16", "-work", "20ms")
		until(t, "the worker is under way", func() bool { return len(c.handledBy(0)) >= min(40, n-handled) })
		c.workers[0].terminate()
		handled += len(c.handledBy(0))
		require.Equal(t, handled, c.deliveries(), "a delivery went astray")
	}
}
