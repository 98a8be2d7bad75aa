package fleet_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

const (
	streamName   = "ORDERS"
	consumerName = "billing"
	subject      = "orders"
)

// work is the main function of a worker process.
func work(args []string) {
	flags := flag.NewFlagSet("worker", flag.ExitOnError)
	url := flags.String("nats", "", "the brokers' URLs")
	path := flags.String("journal", "", "the file that gets a line for each order handled")
	workers := flags.Int("workers", 8, "the size of the pool")
	delay := flags.Duration("work", 0, "how long an order takes")
	_ = flags.Parse(args) // it exits on an error

	fx.New(
		poolfx.Module,
		poolfx.Pool("billing", executor.Config{CorePoolSize: *workers, QueueCapacity: *workers}),
		natsfx.Feed[journal](natsfx.Config{
			Stream: streamName, Consumer: consumerName, Pool: "billing",
			Settings: &jetstream.ConsumerConfig{AckWait: 5 * time.Second, MaxDeliver: 10},
		}),
		fx.Provide(zap.NewDevelopment),
		fx.Provide(func(lc fx.Lifecycle) (*nats.Conn, error) {
			conn, err := nats.Connect(*url, nats.MaxReconnects(-1))
			lc.Append(fx.StopHook(conn.Close))
			return conn, err
		}),
		fx.Provide(func(lc fx.Lifecycle) (journal, error) {
			file, err := os.Create(*path)
			lc.Append(fx.StopHook(file.Close))
			return journal{file, *delay}, err
		}),
	).Run()
}

// A journal is the handler. It writes each order to a file, after a delay.
type journal struct {
	file  *os.File
	delay time.Duration
}

func (j journal) Handle(ctx context.Context, msg natsfx.Message) error {
	select {
	case <-time.After(j.delay):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	_, err := fmt.Fprintf(j.file, "%s\n", msg.Data)
	return err
}
