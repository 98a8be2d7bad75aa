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
	"go.uber.org/zap"
)

// connect opens the app's one connection, and has the stream created at start.
func connect(lc fx.Lifecycle, f flags, log *zap.Logger) (jetstream.JetStream, error) {
	url := f.url
	if url == "" {
		var err error
		if url, err = embedBroker(lc); err != nil {
			return nil, err
		}
		log.Info("to add a process: go run -C examples/fleet . -orders 0 -nats " + url)
	}

	conn, err := nats.Connect(url, nats.MaxReconnects(-1))
	if err != nil {
		return nil, fmt.Errorf("connecting to the NATS server that -nats names: %w", err)
	}
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	lc.Append(fx.StartStopHook(func(ctx context.Context) error { return createStream(ctx, js) }, conn.Close))
	return js, nil
}

func createStream(ctx context.Context, js jetstream.JetStream) error {
	_, err := js.CreateStream(ctx, jetstream.StreamConfig{
		Name:      streamName,
		Subjects:  []string{"fleet.orders.*"}, // the last part is the customer
		Retention: jetstream.WorkQueuePolicy,  // an ack deletes the message
		// The broker gives each customer one of 16 partitions.
		SubjectTransform: &jetstream.SubjectTransformConfig{
			Source: "fleet.orders.*", Destination: "fleet.orders.{{partition(16,1)}}.{{wildcard(1)}}",
		},
	})
	if err != nil {
		return fmt.Errorf("creating the stream %s: %w", streamName, err)
	}
	return nil
}

// embedBroker runs a broker that lasts, with its messages, as long as the app.
func embedBroker(lc fx.Lifecycle) (url string, err error) {
	dir, err := os.MkdirTemp("", "fleet")
	if err != nil {
		return "", err
	}
	broker, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT,
		JetStream: true, StoreDir: dir,
		NoSigs: true, // the app decides when it stops
	})
	if err != nil {
		return "", err
	}
	broker.Start()
	lc.Append(fx.StopHook(func() error {
		broker.Shutdown()
		broker.WaitForShutdown()
		return os.RemoveAll(dir)
	}))
	if !broker.ReadyForConnections(20 * time.Second) {
		return "", errors.New("the embedded nats-server did not start")
	}
	return broker.ClientURL(), nil
}
