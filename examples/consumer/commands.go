package main

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

var hangOrders = flag.Bool("hang-orders", false, "make the order dependency hang: orders time out and fall back, users carry on")

// commands calls two dependencies, each through a pool and a breaker of its own.
func commands() fx.Option {
	pool := executor.Config{CorePoolSize: 10, QueueCapacity: 10, KeepAlive: 5 * time.Minute}
	return fx.Options(
		poolfx.Pool("OrderPool", pool),
		poolfx.Command("GetOrder", command.Config{
			Group:   "OrderGroup",
			Pool:    "OrderPool",
			Timeout: 500 * time.Millisecond,
			Breaker: command.BreakerConfig{MinRequests: 5},
		}),
		poolfx.Pool("UserPool", pool),
		poolfx.Command("GetUser", command.Config{Group: "UserGroup", Pool: "UserPool"}),
		fx.Invoke(startShop),
	)
}

type shop struct {
	fx.In
	Orders *command.Command `name:"GetOrder"`
	Users  *command.Command `name:"GetUser"`
	Log    *zap.Logger
}

// getOrder blocks until it has the order, or the fallback's stand-in.
func (s shop) getOrder(ctx context.Context) (string, error) {
	return command.Execute(ctx, s.Orders, fetchOrder, func(_ context.Context, reason error) (string, error) {
		s.Log.Warn("serving a cached order", zap.Error(reason))
		return "cached order", nil
	})
}

// getUser queues its call, and then waits 200 ms for it.
func (s shop) getUser(ctx context.Context) (string, error) {
	user := command.Queue(ctx, s.Users, fetchUser, nil)
	wait, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	return user.Get(wait)
}

func fetchOrder(ctx context.Context) (string, error) {
	if *hangOrders {
		return "order", work(ctx, time.Hour)
	}
	return "order", work(ctx, 100*time.Millisecond)
}

func fetchUser(ctx context.Context) (string, error) { return "user", work(ctx, 100*time.Millisecond) }

// work stands in for a request over the network.
func work(ctx context.Context, takes time.Duration) error {
	select {
	case <-time.After(takes):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// startShop asks for an order and a user twice a second until the app stops,
// and now and then says how that is going.
func startShop(lc poolfx.Intake, s shop) {
	ctx, cancel := context.WithCancel(context.Background())
	var loops sync.WaitGroup
	every := func(interval time.Duration, do func()) {
		loops.Go(func() {
			for tick := time.Tick(interval); ; {
				select {
				case <-tick:
					do()
				case <-ctx.Done():
					return
				}
			}
		})
	}
	start := func() {
		for _, get := range []func(context.Context) (string, error){s.getOrder, s.getUser} {
			every(500*time.Millisecond, func() {
				if _, err := get(ctx); err != nil && ctx.Err() == nil {
					s.Log.Warn("request failed", zap.Error(err))
				}
			})
		}
		every(4*time.Second, func() {
			s.Log.Info("commands", zap.String("orders", summary(s.Orders)), zap.String("users", summary(s.Users)))
		})
	}
	lc.Append(fx.StartStopHook(start, func() { cancel(); loops.Wait() }))
}

func summary(c *command.Command) string {
	s := c.Stats()
	return fmt.Sprintf("%v: %d ok, %d timed out, %d fallbacks", s.State, s.Succeeded, s.TimedOut, s.FallbackSucceeded)
}
