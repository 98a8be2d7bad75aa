package natsfx

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const requestTimeout = 5 * time.Second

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
		if refusal := lastRefusal(f.js.Conn()); refusal != nil {
			err = fmt.Errorf("%w, after %w", err, refusal)
		}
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

// apiSubject returns the subject of a request about the consumer.
func (f *feed) apiSubject(request string) string {
	prefix := jetstream.DefaultAPIPrefix
	switch opts := f.js.Options(); {
	case opts.Domain != "":
		prefix = "$JS." + opts.Domain + ".API."
	case opts.APIPrefix != "":
		prefix = strings.TrimSuffix(opts.APIPrefix, ".") + "."
	}
	return prefix + "CONSUMER." + request + "." + f.cfg.Stream + "." + f.cfg.Consumer
}

// ackWait returns the shortest time that the broker waits for an ack.
func ackWait(c jetstream.ConsumerConfig) time.Duration {
	wait := c.AckWait
	for _, d := range c.BackOff { // these replace AckWait, one for each delivery
		wait = min(wait, d)
	}
	return wait
}
