package natsfx

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	requestTimeout = 5 * time.Second
	watchInterval  = 5 * time.Second
)

// bind finds, creates or updates the consumer.
func (f *feed) bind(ctx context.Context) (jetstream.Consumer, error) {
	timeout := requestTimeout
	if deadline, ok := ctx.Deadline(); ok {
		// Once its own timeout ends, fx reports that instead of our error.
		timeout = min(timeout, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	consumer, err := f.findOrCreate(ctx)
	switch {
	case err == nil:
		return consumer, usable(consumer.CachedInfo().Config)
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return nil, fmt.Errorf("there is no stream %q: create it before the feed starts: %w", f.cfg.Stream, err)
	case !f.js.Conn().IsConnected():
		return nil, fmt.Errorf("%w: %w", f.disconnected(), err)
	case errors.Is(err, nats.ErrNoResponders), errors.Is(err, context.DeadlineExceeded):
		return nil, fmt.Errorf("JetStream does not answer at %v: check that it is enabled, and that this user may use it: %w", f.js.Conn().Servers(), err)
	}
	return nil, fmt.Errorf("binding the consumer: %w", err)
}

func (f *feed) findOrCreate(ctx context.Context) (jetstream.Consumer, error) {
	if f.cfg.Settings != nil {
		return f.js.CreateOrUpdateConsumer(ctx, f.cfg.Stream, *f.cfg.Settings)
	}
	consumer, err := f.js.Consumer(ctx, f.cfg.Stream, f.cfg.Consumer)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		// Processes that start together may all get here: the same settings twice are no error.
		return f.js.CreateConsumer(ctx, f.cfg.Stream, jetstream.ConsumerConfig{Durable: f.cfg.Consumer})
	}
	return consumer, err
}

// watch keeps the consumer's CachedInfo fresh until the feed ceases. The pump
// reads its limits from there, which an operator or a newer process may change.
func (f *feed) watch(consumer jetstream.Consumer) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		f.meters.backlog.Set(float64(consumer.CachedInfo().NumPending))
		select {
		case <-ticker.C:
		case <-f.ceasing.Done():
			return
		}
		if !f.js.Conn().IsConnected() {
			continue
		}
		ctx, cancel := context.WithTimeout(f.ceasing, requestTimeout)
		info, err := consumer.Info(ctx)
		cancel()
		if err == nil {
			err = usable(info.Config) // it may have been deleted and made anew
		}
		f.mu.Lock()
		f.infoErr = err
		f.mu.Unlock()
	}
}

// ackWait returns the shortest time that the broker waits for an ack.
func ackWait(c jetstream.ConsumerConfig) time.Duration {
	wait := c.AckWait
	for _, d := range c.BackOff { // these replace AckWait, one for each delivery
		wait = min(wait, d)
	}
	return wait
}
