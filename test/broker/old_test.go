package broker_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
	assert.ErrorContains(t, r.build(executor.Single(), partitioned(2), succeed).Start(bg), "Partitions need nats-server 2.10 or later")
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
