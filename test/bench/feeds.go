package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

const (
	natsConsume = "nats.go's Consume"
	feedWorkers = 8
	feedQueue   = 256
)

func feedCases() []benchCase {
	feed := func(name, label string, n int, limit float64, b backlog) benchCase {
		return benchCase{name, n, []string{ours, natsConsume}, b.measure, []target{atMost(label, limit, ns, ours, natsConsume)}}
	}
	return []benchCase{
		feed("feed", "Tiny handlers", 50_000, 1.3, backlog{}),
		feed("feed of 2 ms", "2 ms handlers", 2000, 1.1, backlog{work: 2 * time.Millisecond}),
		feed("feed in order", "Tiny handlers, in order on 16 partitions", 10_000, 1.3, backlog{partitions: 16}),
	}
}

// A backlog is messages that wait in a stream on loopback. The broker runs in this process.
type backlog struct {
	work       time.Duration // for each
	partitions int           // or 0
}

// measure times n messages, from the consumer's start until the broker has the last ack.
func (b backlog) measure(contender string, n int) figures {
	conn, stopBroker := startBroker()
	defer stopBroker()
	js, err := jetstream.New(conn)
	must(err)
	stream := b.fill(js, n)

	handled := newTally(n)
	defer handled.verify()
	handle := func() {
		if b.work > 0 {
			time.Sleep(b.work)
		}
		handled.count()
	}
	start := b.consumeByHand
	if contender == ours {
		start = b.startFeed
	}
	var stop func()
	defer func() { stop() }()
	return timed(n, func() {
		stop = start(conn, stream, handle)
		for handled.wait(); hasUnacked(stream); {
			time.Sleep(100 * time.Microsecond)
		}
	})
}

func startBroker() (_ *nats.Conn, stop func()) {
	dir, err := os.MkdirTemp("", "bench")
	must(err)
	broker, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: dir, NoSigs: true})
	must(err)
	if broker.Start(); !broker.ReadyForConnections(time.Minute) {
		must(errors.New("the broker did not start"))
	}
	conn, err := nats.Connect(broker.ClientURL())
	must(err)
	return conn, func() {
		conn.Close()
		broker.Shutdown()
		broker.WaitForShutdown()
		must(os.RemoveAll(dir))
	}
}

func (b backlog) fill(js jetstream.JetStream, n int) jetstream.Stream {
	stream, err := js.CreateStream(context.Background(), jetstream.StreamConfig{Name: "BENCH", Subjects: []string{"bench.*"}})
	must(err)
	body := make([]byte, 128)
	for i := range n {
		_, err := js.PublishAsync(fmt.Sprint("bench.", i%max(1, b.partitions)), body, jetstream.WithStallWait(time.Minute))
		must(err)
	}
	<-js.PublishAsyncComplete()
	return stream
}

func hasUnacked(stream jetstream.Stream) (unacked bool) {
	consumers := stream.ListConsumers(context.Background())
	for info := range consumers.Info() {
		unacked = unacked || info.NumAckPending > 0
	}
	must(consumers.Err())
	return unacked
}

type handlerFunc func()

func (h handlerFunc) Handle(context.Context, natsfx.Message) error { h(); return nil }

func (b backlog) startFeed(conn *nats.Conn, _ jetstream.Stream, handle func()) (stop func()) {
	cfg := natsfx.Config{Stream: "BENCH", Consumer: "bench", Pool: "bench"}
	if b.partitions > 0 {
		cfg.Partitions, cfg.Subject = b.partitions, "bench.%d"
	}
	return startScrapedApp(poolMetric, fx.Supply(conn, handlerFunc(handle)), natsfx.Feed[handlerFunc](cfg),
		poolfx.Pool("bench", executor.Config{CorePoolSize: feedWorkers, QueueCapacity: feedQueue}))
}

// consumeByHand is Consume, a channel and as many goroutines as the feed has workers.
func (b backlog) consumeByHand(_ *nats.Conn, stream jetstream.Stream, handle func()) (stop func()) {
	messages, stopWorkers := consume(feedWorkers, feedQueue, func(msg jetstream.Msg) {
		handle()
		must(msg.Ack())
	})
	var subscriptions []jetstream.ConsumeContext
	for i := range max(1, b.partitions) {
		cfg := jetstream.ConsumerConfig{Durable: fmt.Sprint("bench-", i), FilterSubject: fmt.Sprint("bench.", i)}
		if b.partitions > 0 {
			cfg.MaxAckPending = 1
		}
		consumer, err := stream.CreateConsumer(context.Background(), cfg)
		must(err)
		s, err := consumer.Consume(func(msg jetstream.Msg) { messages <- msg })
		must(err)
		subscriptions = append(subscriptions, s)
	}
	return func() {
		for _, s := range subscriptions {
			s.Stop()
			<-s.Closed()
		}
		stopWorkers()
	}
}
