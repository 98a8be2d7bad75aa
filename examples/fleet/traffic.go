package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
)

const customers = 40

// traffic publishes orders, and logs this process's share of them, each second.
func traffic() fx.Option {
	return fx.Options(
		fx.Provide(newShop),
		poolfx.Schedule("orders", schedule.Config{FixedDelay: time.Second}, (*shop).TakeOrders),
		poolfx.Schedule("progress", schedule.Config{FixedDelay: time.Second}, (*shop).LogProgress),
	)
}

// A shop stands for the service that takes the orders.
type shop struct {
	js        jetstream.JetStream
	provider  *provider
	log       *zap.Logger
	perSecond uint
	lastID    int
}

func newShop(js jetstream.JetStream, p *provider, log *zap.Logger, f flags) *shop {
	return &shop{js: js, provider: p, log: log, perSecond: f.orders}
}

func (s *shop) TakeOrders(ctx context.Context) error {
	for range s.perSecond {
		s.lastID++
		o := order{ID: s.lastID, Customer: fmt.Sprint("customer", s.lastID%customers)}
		body, err := json.Marshal(o)
		if err != nil {
			return err
		}
		if _, err := s.js.Publish(ctx, "fleet.orders."+o.Customer, body); err != nil {
			return err
		}
	}
	return nil
}

func (s *shop) LogProgress(ctx context.Context) error {
	stream, err := s.js.Stream(ctx, streamName)
	if err != nil {
		return err
	}
	s.log.Info("progress", zap.Int64("charged here", s.provider.charged.Load()), zap.Uint64("backlog", stream.CachedInfo().State.Msgs))
	return nil
}
