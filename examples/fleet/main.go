// Fleet handles orders from NATS JetStream on a pool. With no flags it runs its
// own broker and publishes faster than one process can handle. Start more copies
// with the command that it prints, and the backlog shrinks.
package main

import (
	"flag"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

const (
	streamName   = "FLEET_ORDERS"
	consumerName = "billing"
	subject      = "fleet.orders"
)

type flags struct {
	url, journal, actuator string
	workers, rate          int
	work                   time.Duration
}

func main() {
	var f flags
	flag.StringVar(&f.url, "nats", "", "`URL` of a NATS server with JetStream (default: run one in this process)")
	flag.IntVar(&f.rate, "rate", 200, "orders to publish each second, or 0 for none")
	flag.IntVar(&f.workers, "workers", 8, "size of the pool")
	flag.DurationVar(&f.work, "work", 50*time.Millisecond, "how long an order takes")
	flag.StringVar(&f.journal, "journal", os.DevNull, "`file` that gets a line for each order handled")
	flag.StringVar(&f.actuator, "actuator", "", "`address` for health, metrics and the dashboard, such as 127.0.0.1:8081")
	flag.Parse()
	if f.rate < 0 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "fleet takes no arguments, and -rate cannot be negative")
		os.Exit(2)
	}

	poolfx.Run(fx.New(
		poolfx.Module,
		poolfx.Pool("billing", executor.Config{CorePoolSize: f.workers, QueueCapacity: f.workers}),
		monitoring(f.actuator),
		natsfx.Feed[*billing](natsfx.Config{
			Stream:   streamName,
			Consumer: consumerName,
			Pool:     "billing",
			Settings: &jetstream.ConsumerConfig{
				AckWait:    5 * time.Second, // how soon a dead process's messages come back
				MaxDeliver: 10,
			},
		}),

		fx.Supply(f),
		fx.Provide(newLogger, connect, openJournal, newBilling),
		fx.WithLogger(func(log *zap.Logger) fxevent.Logger {
			return &fxevent.ZapLogger{Logger: log.WithOptions(zap.IncreaseLevel(zap.ErrorLevel))}
		}),
		fx.Invoke(publish, reportProgress),
		summaries(),
	))
}

func newLogger() (*zap.Logger, error) {
	return zap.NewDevelopment(zap.IncreaseLevel(zap.InfoLevel), zap.WithCaller(false), zap.AddStacktrace(zap.PanicLevel))
}
