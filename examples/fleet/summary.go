package main

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// summaries logs the fleet's total every three seconds, each time in only one process.
func summaries() fx.Option {
	return fx.Options(
		fx.Provide(newSummary),
		natsfx.ScheduleLock("fleet-schedules"),
		poolfx.Schedule("summary", schedule.Config{FixedRate: 3 * time.Second, OncePerFleet: true}, (*summary).Log),
	)
}

type summary struct {
	js  jetstream.JetStream
	log *zap.Logger
}

func newSummary(js jetstream.JetStream, log *zap.Logger) *summary { return &summary{js, log} }

func (s *summary) Log(ctx context.Context) error {
	stream, err := s.js.Stream(ctx, streamName)
	if err != nil {
		return err
	}
	state := stream.CachedInfo().State
	s.log.Info("summary, from this process alone", zap.Uint64("handled by the fleet", state.LastSeq-state.Msgs))
	return nil
}
