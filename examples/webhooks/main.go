// Webhooks takes events over HTTP and answers 202. It then stores them in batches,
// and delivers each customer's in order. With no flags it sends itself traffic, and
// runs a flaky receiver. Stop it and start it again: nothing is lost.
package main

import (
	"flag"
	"fmt"
	"os"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
)

type flags struct {
	addr, db, receiver string
	customers          int
}

func main() {
	var f flags
	flag.StringVar(&f.addr, "addr", "127.0.0.1:0", "`address` to take events on")
	flag.StringVar(&f.db, "db", "webhooks.db", "SQLite `file`, which is created if need be")
	flag.StringVar(&f.receiver, "receiver", "", "`URL` to deliver to (default: run a flaky receiver in this process)")
	flag.IntVar(&f.customers, "customers", 20, "how many customers to make up traffic for, or 0 for none")
	flag.Parse()
	if f.customers < 0 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "webhooks takes no arguments, and -customers cannot be negative")
		os.Exit(2)
	}

	poolfx.Run(fx.New(
		poolfx.Module,
		// A stop delivers for up to 15 s. Half of the time after that is for saving the rest.
		poolfx.AwaitTermination(15*time.Second),
		fx.StopTimeout(30*time.Second),

		poolfx.Pool("database", executor.Single()),
		poolfx.Pool("deliveries", executor.Config{CorePoolSize: 16, QueueCapacity: 2000, KeyQueueCapacity: 200}),
		poolfx.Command("receiver", command.Config{Isolation: command.Semaphore, MaxConcurrent: 64, Timeout: 2 * time.Second}),
		poolfx.Schedule("clean-up", schedule.Config{FixedRate: time.Minute}, (*store).CleanUp),

		fx.Supply(f),
		fx.Provide(newLogger, openStore, newArchive, newReceiver, newSender, newDeliveries, serveAPI),
		fx.WithLogger(func(log *zap.Logger) fxevent.Logger {
			return &fxevent.ZapLogger{Logger: log.WithOptions(zap.IncreaseLevel(zap.ErrorLevel))}
		}),
		fx.Invoke(printURL, generateTraffic),
		monitoring(),
	))
}

func newLogger() (*zap.Logger, error) {
	return zap.NewDevelopment(zap.IncreaseLevel(zap.InfoLevel), zap.WithCaller(false), zap.AddStacktrace(zap.PanicLevel))
}

func printURL(lc fx.Lifecycle, api apiURL) {
	lc.Append(fx.StartHook(func() { fmt.Printf("events: POST %s/customers/NAME/events\n", api) }))
}
