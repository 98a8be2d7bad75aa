package main

import (
	"context"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
)

// schedules reports on the queue every five seconds. Pause the job or run it now from
// the dashboard, or give it other times in poolfx.yaml.
func schedules() fx.Option {
	return fx.Options(
		fx.Provide(newReporter),
		poolfx.Schedule("report", schedule.Config{Cron: "*/5 * * * * *"}, (*reporter).Report),
	)
}

type reporter struct {
	queue *queue
	log   *zap.Logger
}

func newReporter(q *queue, log *zap.Logger) *reporter { return &reporter{q, log} }

func (r *reporter) Report(context.Context) error {
	r.log.Info("report", zap.Int("waiting", len(r.queue.messages)), zap.Int64("done", r.queue.processed.Load()))
	return nil
}
