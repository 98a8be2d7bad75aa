package main

import (
	"context"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

type consumerParams struct {
	fx.In
	Pool  *executor.Pool `name:"consumerQueueThreadPool"`
	Queue *queue
	Log   *zap.Logger
}

func startConsumers(lc poolfx.Intake, in consumerParams) {
	consume := func(ctx context.Context) error {
		for id := range in.Queue.messages {
			time.Sleep(300 * time.Millisecond) // the work
			in.Queue.processed.Add(1)
			in.Log.Info("processed", zap.Int("message", id), zap.String("worker", executor.WorkerName(ctx)))
		}
		return nil
	}
	lc.Append(fx.Hook{
		OnStart: func(ctx context.Context) error {
			for range 5 {
				if err := in.Pool.Execute(ctx, consume); err != nil {
					return err
				}
			}
			return nil
		},
		// The producer has stopped by now. The consumers empty the queue and return.
		OnStop: func(context.Context) error {
			close(in.Queue.messages)
			return nil
		},
	})
}
