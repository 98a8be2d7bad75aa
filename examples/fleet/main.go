// Fleet bills orders from NATS JetStream: each customer's in order, at a rate that the payment provider
// allows, and with an audit row for each. One order is declined, and waits among the dead letters
// until you replay it from the dashboard.
//
// With no flags it runs its own broker, and publishes faster than one process may charge. Start more
// copies with the command that it prints, and the backlog shrinks.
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

const streamName = "FLEET_ORDERS"

type flags struct {
	url, audit, actuator string
	orders               uint
}

func main() {
	var f flags
	flag.StringVar(&f.url, "nats", "", "`URL` of a NATS server with JetStream (default: run one in this process)")
	flag.UintVar(&f.orders, "orders", 30, "orders to publish each second, or 0 for none")
	flag.StringVar(&f.audit, "audit", os.DevNull, "`file` that gets a row for each order charged")
	flag.StringVar(&f.actuator, "actuator", "127.0.0.1:0", "`address` for health, metrics and the dashboard")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "fleet takes no arguments")
		os.Exit(2)
	}

	poolfx.Run(fx.New(
		poolfx.Module,
		poolfx.Pool("billing", executor.Config{CorePoolSize: 8, Rate: 20}), // 20 charges a second, from this process
		poolfx.Pool("database", executor.Single()),
		natsfx.Feed[*billing](natsfx.Config{
			Stream: streamName, Consumer: "billing", Pool: "billing",
			Partitions: 16, Subject: "fleet.orders.%d.*",
			Settings: &jetstream.ConsumerConfig{AckWait: 5 * time.Second}, // how soon a dead process's messages come back
		}),
		fx.Provide(connect, newProvider, openAuditLog, newAuditRows, newBilling),

		monitoring(f.actuator),
		traffic(),
		summaries(),
		fx.Supply(f),
		fx.Provide(newLogger),
		fx.WithLogger(func(log *zap.Logger) fxevent.Logger {
			return &fxevent.ZapLogger{Logger: log.WithOptions(zap.IncreaseLevel(zap.ErrorLevel))}
		}),
	))
}

func newLogger() (*zap.Logger, error) {
	return zap.NewDevelopment(zap.IncreaseLevel(zap.InfoLevel), zap.WithCaller(false), zap.AddStacktrace(zap.PanicLevel))
}
