// Consumer runs five consumers of an in-memory queue on a named pool. Stop it
// with Ctrl-C or SIGTERM: every message that it accepted is still processed.
package main

import (
	"flag"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

func main() {
	flag.Parse()
	poolfx.Run(fx.New(
		poolfx.Module,
		poolfx.Pool("consumerQueueThreadPool", executor.Config{
			CorePoolSize:     5,
			MaxPoolSize:      5,
			QueueCapacity:    5,
			Rejection:        executor.Abort,
			ThreadNameFormat: "consumer-queue-thread-%d",
		}),

		fx.Provide(newLogger, newQueue),
		fx.WithLogger(newEventLogger),
		// Intake hooks stop first, in reverse order: the producer, then the consumers.
		fx.Invoke(startConsumers, startProducer),

		// Optional extras, each in a file of its own.
		commands(), schedules(), monitoring(), configuration(),
	))
}

func newLogger() (*zap.Logger, zap.AtomicLevel, error) {
	cfg := zap.NewDevelopmentConfig()
	cfg.Level.SetLevel(zap.InfoLevel)
	cfg.DisableCaller, cfg.DisableStacktrace = true, true
	log, err := cfg.Build()
	return log, cfg.Level, err
}

// newEventLogger shows fx's own events only if they are errors.
func newEventLogger(log *zap.Logger) fxevent.Logger {
	events := &fxevent.ZapLogger{Logger: log}
	events.UseLogLevel(zap.DebugLevel)
	return events
}
