package main

import (
	"context"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/fx"
	"go.uber.org/zap"
)

// publish stands for the service that takes the orders.
func publish(lc fx.Lifecycle, js jetstream.JetStream, f flags, log *zap.Logger) {
	order := 0
	everySecond(lc, func(ctx context.Context) {
		for range f.rate {
			order++
			if _, err := js.Publish(ctx, subject, []byte(strconv.Itoa(order))); err != nil {
				if ctx.Err() == nil {
					log.Warn("could not publish", zap.Error(err))
				}
				return
			}
		}
	})
}

// reportProgress logs this process's share beside the whole fleet's backlog.
func reportProgress(lc fx.Lifecycle, js jetstream.JetStream, b *billing, log *zap.Logger) {
	everySecond(lc, func(ctx context.Context) {
		if consumer, err := js.Consumer(ctx, streamName, consumerName); err == nil {
			log.Info("progress", zap.Int64("handled here", b.handled.Load()), zap.Uint64("backlog", consumer.CachedInfo().NumPending))
		}
	})
}

// everySecond calls tick from the app's start to its stop.
func everySecond(lc fx.Lifecycle, tick func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var loop sync.WaitGroup
	run := func() {
		for seconds := time.Tick(time.Second); ctx.Err() == nil; {
			tick(ctx)
			select {
			case <-seconds:
			case <-ctx.Done():
			}
		}
	}
	lc.Append(fx.StartStopHook(func() { loop.Go(run) }, func() {
		cancel()
		loop.Wait()
	}))
}
