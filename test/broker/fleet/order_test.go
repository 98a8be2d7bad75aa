package fleet_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/test/broker"
)

// Order n is that of customer n % customers.
const customers, badEvery = 24, 53

// A shop is a cluster with a partitioned work queue, for billing processes.
type shop struct {
	*cluster
	stream    jetstream.Stream
	good, bad []int // the orders so far
}

func newShop(t *testing.T) *shop {
	s := &shop{cluster: newCluster(t)}
	s.dir = t.TempDir()
	s.touch(chargesFile)
	s.touch(auditFile)
	var err error
	s.stream, err = s.js.UpdateStream(t.Context(), jetstream.StreamConfig{
		Name: streamName, Subjects: []string{subject + ".*"}, Retention: jetstream.WorkQueuePolicy, Replicas: 3,
		SubjectTransform: &jetstream.SubjectTransformConfig{
			Source: subject + ".*", Destination: fmt.Sprintf("%s.{{partition(%d,1)}}.{{wildcard(1)}}", subject, partitions),
		},
	})
	require.NoError(t, err)
	return s
}

func (s *shop) touch(name string) (remove func()) {
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), nil, 0o600))
	return func() { require.NoError(s.t, os.Remove(filepath.Join(s.dir, name))) }
}

// takeOrders publishes n more. It tries again through an election, and an ID keeps that from storing one twice.
func (s *shop) takeOrders(n int) {
	for range n {
		order := len(s.good) + len(s.bad)
		msg := nats.NewMsg(fmt.Sprintf("%s.customer%d", subject, order%customers))
		if msg.Data = []byte(strconv.Itoa(order)); order%badEvery == 0 {
			msg.Header.Set("Bad", "yes")
			s.bad = append(s.bad, order)
		} else {
			s.good = append(s.good, order)
		}
		until(s.t, "an order is stored", func() bool {
			_, err := s.js.PublishMsg(s.t.Context(), msg, jetstream.WithMsgID(string(msg.Data)))
			return err == nil
		})
	}
}

// startBilling starts a process for each URL, all at once.
func (s *shop) startBilling(urls ...string) (started []*process) {
	for _, url := range urls {
		started = append(started, spawn(s.t, "billing", "-nats", url, "-dir", s.dir))
	}
	for _, p := range started {
		p.await("feed started")
	}
	return started
}

// written returns the orders in a file, as they were written.
func (s *shop) written(name string) (orders []int) {
	text, err := os.ReadFile(filepath.Join(s.dir, name))
	require.NoError(s.t, err)
	for line := range strings.Lines(string(text)) {
		if order, err := strconv.Atoi(strings.TrimSuffix(line, "\n")); strings.HasSuffix(line, "\n") { // or it is being written
			require.NoError(s.t, err)
			orders = append(orders, order)
		}
	}
	return orders
}

func distinct(orders []int) []int { return slices.Compact(slices.Sorted(slices.Values(orders))) }

// during has a fault strike in the middle of some new orders, and waits until those are done.
func (s *shop) during(fault string, strike func()) {
	before := len(s.written(chargesFile))
	s.takeOrders(300)
	until(s.t, "orders are under way before "+fault, func() bool { return len(s.written(chargesFile)) >= before+40 })
	require.Less(s.t, len(distinct(s.written(auditFile))), len(s.good), "%s comes too late to prove anything", fault)
	strike()
	s.awaitNoMessages(streamName)
	s.requireRecorded(s.good, fault)
}

func (s *shop) awaitNoMessages(stream string) {
	until(s.t, stream+" is empty", func() bool {
		ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
		defer cancel()
		found, err := s.js.Stream(ctx, stream)
		return err == nil && found.CachedInfo().Cluster.Leader != "" && found.CachedInfo().State.Msgs == 0
	})
}

// requireRecorded checks that each of the orders, and no other, has a charge and an audit row, and that each
// customer's good ones are in order. So one that was handled twice was repeated at once.
func (s *shop) requireRecorded(orders []int, after string) {
	for _, name := range []string{chargesFile, auditFile} {
		written, latest := s.written(name), make(map[int]int)
		require.Equal(s.t, distinct(orders), distinct(written), "%s, after %s", name, after)
		for _, order := range written {
			if order%badEvery != 0 {
				require.GreaterOrEqual(s.t, order, latest[order%customers], "%s are out of order after %s", name, after)
				latest[order%customers] = order
			}
		}
	}
}

// awaitPartitions waits until each partition has a leader and is as wanted.
func (s *shop) awaitPartitions(what string, isSo func(*jetstream.ConsumerInfo) bool) {
	for n := range partitions {
		until(s.t, "each partition "+what, func() bool {
			ctx, cancel := context.WithTimeout(s.t.Context(), time.Second)
			defer cancel()
			consumer, err := s.js.Consumer(ctx, streamName, fmt.Sprint(consumerName, "-", n))
			return err == nil && consumer.CachedInfo().Cluster.Leader != "" && isSo(consumer.CachedInfo())
		})
	}
}

func (p *process) obey(signal syscall.Signal) {
	require.NoError(p.t, p.cmd.Process.Signal(signal))
	p.await("obeyed " + signal.String())
}

func TestAFleetOnAClusterLosesNothingAndKeepsOrderThroughEveryFault(t *testing.T) {
	testproc.Slow(t)
	s := newShop(t)
	cable := broker.NewCable(t, slices.Collect(maps.Keys(s.nodes))[0])
	// They start together, and so race to create the consumers and the dead letters' stream.
	all := s.startBilling(cable.URL, s.url, s.url)

	// Its handlers are held up too, so that they could charge old orders once the network is back.
	var mend, reach func()
	s.during("a cut", func() {
		reach = s.touch(unreachableFile(all[0].cmd.Process.Pid))
		time.Sleep(time.Second) // for it to take messages
		mend = cable.Cut()
		t.Cleanup(mend)
	})
	reach()
	mend()
	time.Sleep(time.Second)
	s.requireRecorded(s.good, "the network is back")
	all[0].await("message is not answered, because another process may have it")

	s.during("a SIGTERM", all[1].terminate)
	all[1] = s.startBilling(s.url)[0]
	s.during("a SIGKILL", all[2].kill)
	all[2] = s.startBilling(s.url)[0]

	info, err := s.stream.Info(t.Context())
	require.NoError(t, err)
	s.during("the death of the leader", s.nodes[info.Cluster.Leader].kill)
	s.start(info.Cluster.Leader)

	s.during("a pause through a restart of everything", func() {
		all[1].obey(pauseSignal)
		for _, p := range all {
			p.terminate()
		}
		for _, n := range s.nodes {
			n.terminate()
		}
		for name := range s.nodes {
			s.start(name)
		}
		charged := len(s.written(chargesFile))
		s.takeOrders(customers)
		s.awaitPartitions("is paused", func(info *jetstream.ConsumerInfo) bool { return info.Paused })
		all = s.startBilling(s.url, s.url, s.url)
		time.Sleep(3 * time.Second)
		require.Len(t, s.written(chargesFile), charged)
		all[2].obey(resumeSignal)
	})

	letters, err := s.js.Stream(t.Context(), streamName+"_DEAD")
	require.NoError(t, err)
	assert.Equal(t, 3, letters.CachedInfo().Config.Replicas)
	assert.EqualValues(t, len(s.bad), letters.CachedInfo().State.Msgs)
	s.touch(mendedFile)
	all[0].obey(replaySignal)
	s.awaitNoMessages(streamName + "_DEAD")
	s.requireRecorded(slices.Concat(s.good, s.bad), "the replay")
	for _, p := range all {
		p.terminate()
	}
	orders := len(s.good) + len(s.bad)
	t.Logf("%d orders: %d replayed, %d charged again", orders, len(s.bad), len(s.written(chargesFile))-orders)
}
