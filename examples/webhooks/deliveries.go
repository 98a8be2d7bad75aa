package main

import (
	"context"
	"errors"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

// deliveries gets each customer's events to the receiver in order, across restarts.
type deliveries struct {
	pool   *executor.Pool
	sender *sender
	store  *store
	log    *zap.Logger
}

type deliveriesParams struct {
	fx.In
	Intake poolfx.Intake
	Pool   *executor.Pool `name:"deliveries"`
	Sender *sender
	Store  *store
	Log    *zap.Logger
}

// newDeliveries appends its hook before the server's, since the server injects it. So
// saved events are back in the pool before any new one can overtake them.
func newDeliveries(in deliveriesParams) *deliveries {
	d := &deliveries{pool: in.Pool, sender: in.Sender, store: in.Store, log: in.Log}
	in.Intake.Append(fx.StartHook(d.resume))
	return d
}

// submit fails with executor.ErrSaturated if too many events are waiting: this
// customer's, or everyone's.
func (d *deliveries) submit(ctx context.Context, e event) error {
	return d.pool.ExecuteWith(ctx, d.options(e), func(ctx context.Context) error { return d.sender.send(ctx, e) })
}

func (d *deliveries) options(e event) executor.TaskOptions {
	return executor.TaskOptions{
		Key:   e.Customer,
		Retry: executor.Retry{Attempts: 100, MaxBackoff: time.Minute}, // about an hour in all
		OnAbandon: func(ctx context.Context, reason error) error {
			if errors.Is(reason, executor.ErrStopped) {
				return d.store.save(ctx, e) // The customer's later events come here too, in order.
			}
			d.log.Warn("gave up on an event", zap.String("id", e.ID), zap.String("customer", e.Customer), zap.Error(reason))
			return d.store.deadLetter(ctx, e, reason)
		},
	}
}

// resume submits what earlier stops have saved. An event stays saved until it is
// delivered, so it keeps its place if this process stops first.
func (d *deliveries) resume(ctx context.Context) (err error) {
	saved, err := d.store.saved(ctx)
	if err != nil || len(saved) == 0 {
		return err
	}
	d.log.Info("resuming saved deliveries", zap.Int("events", len(saved)))

	// These got their 202 already, so they must fit whatever the limits are now.
	limits := d.pool.Config()
	room := max(limits.QueueCapacity, len(saved))
	if err := d.limitQueue(room, room); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, d.limitQueue(limits.QueueCapacity, limits.KeyQueueCapacity)) }()

	for _, e := range saved {
		err := d.pool.ExecuteWith(ctx, d.options(e), func(ctx context.Context) error {
			if err := d.sender.send(ctx, e); err != nil {
				return err
			}
			return d.store.unsave(ctx, e)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *deliveries) limitQueue(inAll, perCustomer int) error {
	return d.pool.Reconfigure(func(c *executor.Config) { c.QueueCapacity, c.KeyQueueCapacity = inAll, perCustomer })
}
