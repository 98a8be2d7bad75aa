package broker_test

import (
	"bytes"
	"errors"
	"net"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
)

// newOldRig uses the machine's nats-server, which on Debian 12 is 2.9.10.
func newOldRig(t *testing.T) *rig { return newRigOn(t, "nats-server") }

func TestAnOldServerTerminatesPoisonAndReplaysIt(t *testing.T) {
	r := newOldRig(t)
	r.publish(1)
	a := r.start(executor.Single(), shortAckWait(), poisonFirstDeliveries)
	r.awaitSettled()
	require.Equal(t, 1, r.deliveries())
	assert.Equal(t, seam.FeedReplay{Succeeded: 1}, r.replay(a))
}

func TestAnOldServerIsRefusedPartitions(t *testing.T) {
	r := newOldRig(t)
	if !r.isBefore(10) {
		t.Skip("the server is not old enough")
	}
	assert.ErrorContains(t, r.build(executor.Single(), partitioned(2), succeed).Start(bg), "Partitions needs nats-server 2.10 or later")
	assert.Zero(t, r.stream("S").CachedInfo().State.Consumers)
}

func TestAnOldServerIsRefusedAPause(t *testing.T) {
	r := newOldRig(t)
	if !r.isBefore(11) {
		t.Skip("the server is not old enough")
	}
	a := r.start(executor.Single(), config(), succeed)
	err := a.feed().Pause(bg, true)
	assert.ErrorIs(t, err, errors.ErrUnsupported)
	assert.ErrorContains(t, err, "pausing needs nats-server 2.11 or later")
	time.Sleep(aWhile)
	assert.True(t, a.isUp())
}

// A disguise is a connection on which the broker gives another version, no longer than its own.
type disguise struct {
	net.Conn
	real, shown string
}

func (d disguise) Dial(network, address string) (_ net.Conn, err error) {
	d.Conn, err = net.Dial(network, address)
	return d, err
}

func (d disguise) Read(p []byte) (int, error) {
	n, err := d.Conn.Read(p)
	return copy(p, bytes.Replace(p[:n], []byte(`"version":"`+d.real), []byte(`"version":"`+d.shown), 1)), err
}

func TestAServerThatIsTooOldForAFeedFailsStart(t *testing.T) {
	r := newRig(t)
	startOn := func(version string, noDeadLetters bool) error {
		conn, err := nats.Connect(r.url, nats.SetCustomDialer(disguise{real: r.js.Conn().ConnectedServerVersion(), shown: version}))
		require.NoError(t, err)
		t.Cleanup(conn.Close)
		cfg := config()
		cfg.NoDeadLetters = noDeadLetters
		return r.build(executor.Single(), cfg, succeed, fx.Replace(conn)).Start(bg)
	}
	assert.ErrorContains(t, startOn("2.8.4", true), "feeds need nats-server 2.9 or later, and this is 2.8.4")
	assert.ErrorContains(t, startOn("2.9.6", false), "dead letters need nats-server 2.9.7 or later, and this is 2.9.6")
	assert.NoError(t, startOn("2.9.0", true))
	assert.NoError(t, startOn("2.9.7", false))
}
