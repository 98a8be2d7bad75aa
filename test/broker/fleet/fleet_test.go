// Package fleet_test runs brokers and workers as processes, so that it can kill them.
package fleet_test

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/test/broker"
)

// A fleet is a broker and its workers, each a process.
type fleet struct {
	t              testing.TB
	dir, url, port string
	broker         *process
	js             jetstream.JetStream
	workers        []*process
	journals       []string
	published      int
}

func newFleet(t testing.TB) *fleet {
	f := &fleet{t: t, dir: t.TempDir(), port: strconv.Itoa(broker.AnyPort)}
	f.startBroker()
	f.connect()
	require.NoError(t, f.createStream(1))
	return f
}

func (f *fleet) connect() {
	conn, err := nats.Connect(f.url, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
	require.NoError(f.t, err)
	f.t.Cleanup(conn.Close)
	f.js, err = jetstream.New(conn)
	require.NoError(f.t, err)
}

func (f *fleet) createStream(replicas int) error {
	_, err := f.js.CreateStream(f.t.Context(), jetstream.StreamConfig{
		Name: streamName, Subjects: []string{subject}, Retention: jetstream.WorkQueuePolicy, Replicas: replicas,
	})
	return err
}

func (f *fleet) startBroker() {
	f.broker = spawn(f.t, "broker", f.dir, f.port)
	match := f.broker.await(`serving (nats://127\.0\.0\.1:(\d+))\n`)
	f.url, f.port = match[1], match[2]
}

// publish returns once the broker has stored n more orders.
func (f *fleet) publish(n int) {
	for chunk := range slices.Chunk(make([]jetstream.PubAckFuture, n), 1000) {
		for i := range chunk {
			var err error
			chunk[i], err = f.js.PublishAsync(subject, []byte(strconv.Itoa(f.published)))
			require.NoError(f.t, err)
			f.published++
		}
		for _, ack := range chunk {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				require.NoError(f.t, err)
			}
		}
	}
}

// addWorkers returns once they have all started.
func (f *fleet) addWorkers(n int, args ...string) {
	for range n {
		journal := filepath.Join(f.t.TempDir(), "journal")
		f.journals = append(f.journals, journal)
		f.workers = append(f.workers, spawn(f.t, "worker", append(args, "-nats", f.url, "-journal", journal)...))
	}
	for _, w := range f.workers {
		w.await("feed started")
	}
}

// handledBy returns the orders in the workers' journals.
func (f *fleet) handledBy(workers ...int) (orders []string) {
	for _, w := range workers {
		text, err := os.ReadFile(f.journals[w])
		require.NoError(f.t, err)
		orders = append(orders, strings.Fields(string(text))...)
	}
	return orders
}

// awaitEmpty waits until the broker has nothing to deliver and expects no ack.
func (f *fleet) awaitEmpty() (info *jetstream.ConsumerInfo) {
	until(f.t, "every order is acked", func() bool {
		ctx, cancel := context.WithTimeout(f.t.Context(), time.Second)
		defer cancel()
		consumer, err := f.js.Consumer(ctx, streamName, consumerName)
		if err != nil {
			return false // reconnecting
		}
		info = consumer.CachedInfo()
		return info.NumPending == 0 && info.NumAckPending == 0
	})
	return info
}

const orders = 10_000

// busyFleet returns three workers that are all in the middle of the orders.
func busyFleet(t *testing.T) *fleet {
	t.Parallel()
	f := newFleet(t)
	f.getBusy(orders, "10ms")
	return f
}

// getBusy starts three workers on n orders that each take the given time.
func (f *fleet) getBusy(n int, work string) {
	t := f.t
	f.addWorkers(3, "-workers", "16", "-work", work)
	// Held back until all is published, so that the fault finds a backlog.
	_, err := f.js.PauseConsumer(t.Context(), streamName, consumerName, time.Now().Add(time.Hour))
	require.NoError(t, err)
	f.publish(n)
	_, err = f.js.ResumeConsumer(t.Context(), streamName, consumerName)
	require.NoError(t, err)
	until(t, "each worker has handled some", func() bool {
		return min(len(f.handledBy(0)), len(f.handledBy(1)), len(f.handledBy(2))) >= 300
	})
}

// requireNoneLost lets the orders finish and the survivors stop, and returns how
// many were handled again, and the broker's count of its deliveries.
func (f *fleet) requireNoneLost(survivors []*process) (duplicates, deliveries int) {
	require.Less(f.t, len(f.handledBy(0, 1, 2)), f.published, "the fault came too late to prove anything")
	info := f.awaitEmpty()
	for _, w := range survivors {
		w.terminate()
	}
	handled := f.handledBy(0, 1, 2)
	times := make(map[string]int)
	for _, order := range handled {
		times[order]++
	}
	for order := range f.published {
		require.Positive(f.t, times[strconv.Itoa(order)], "order %d was lost", order)
	}
	duplicates = len(handled) - f.published
	f.t.Logf("%d orders: none lost, %d handled again", f.published, duplicates)
	return duplicates, int(info.Delivered.Consumer)
}

func TestSIGTERMLosesNoneAndDuplicatesNone(t *testing.T) {
	f := busyFleet(t)
	f.workers[0].terminate()
	duplicates, deliveries := f.requireNoneLost(f.workers[1:])
	assert.Zero(t, duplicates)
	assert.Equal(t, orders, deliveries, "no message was even handed back")
}

func TestSIGKILLLosesNone(t *testing.T) {
	f := busyFleet(t)
	f.workers[0].kill()
	f.requireNoneLost(f.workers[1:])
}

func TestBrokerRestartLosesNone(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*process){"SIGTERM": (*process).terminate, "SIGKILL": (*process).kill} {
		t.Run(name, func(t *testing.T) {
			f := busyFleet(t)
			stop(f.broker)
			f.startBroker()
			f.requireNoneLost(f.workers)
		})
	}
}

// BenchmarkFleet works off a backlog of 10 ms tasks with one process of eight
// workers, then with three, and reports the ratio of their throughputs.
func BenchmarkFleet(b *testing.B) {
	const ordersPerProcess = 4000
	var one, three float64
	throughput := func(processes int) float64 {
		f := newFleet(b)
		f.addWorkers(processes, "-workers", "8", "-work", "10ms")
		began := time.Now()
		f.publish(processes * ordersPerProcess)
		f.awaitEmpty()
		took := time.Since(began)
		handled := 0
		for i, w := range f.workers {
			w.terminate()
			handled += len(f.handledBy(i))
		}
		f.broker.terminate()
		require.Equal(b, f.published, handled)
		return float64(handled) / took.Seconds()
	}
	for b.Loop() {
		one += throughput(1)
		three += throughput(3)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(one/float64(b.N), "msgs/s@1")
	b.ReportMetric(three/float64(b.N), "msgs/s@3")
	b.ReportMetric(three/one, "ratio")
}
