package natsfx

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Config says what a [Feed] connects. Stream, Consumer and Pool are required.
type Config struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	Stream   string // must exist when the feed starts
	Consumer string // the durable name; processes that use the same one share the messages
	Pool     string // as declared with poolfx.Pool

	// Settings are applied to the consumer at each start. Only the fields that are set
	// change a consumer that exists, and its start position never changes. If Settings
	// is nil, such a consumer is used as it is. Leave the names in them empty.
	//
	// Where the broker would choose a MaxAckPending of 1,000, the feed asks for 100,000.
	Settings *jetstream.ConsumerConfig

	// Partitions makes the feed keep order: the whole fleet handles one message of each
	// partition at a time, in the order of the stream. Subject is the filter of a partition,
	// with %d for its number from 0, as in "orders.%d.>". Partition n is the consumer
	// <Consumer>-<n>. Neither can change once those exist. They need nats-server 2.10.
	Partitions int // 0: no order; at most 1,024
	Subject    string

	// NoDeadLetters has the feed terminate a message that it gives up on without keeping
	// a copy. On a work queue, that deletes the message for good.
	NoDeadLetters bool

	// RetryDelay is the wait after a message's first delivery fails. It doubles
	// with each delivery, up to MaxRetryDelay. That stretches if retries would
	// otherwise take more than half of the workers' time.
	RetryDelay    time.Duration // 0: a second, or MaxRetryDelay if that is less
	MaxRetryDelay time.Duration // 0: a minute, or RetryDelay if that is more
}

// name identifies the feed in errors, logs and health. Neither part of it can
// contain a slash.
func (c Config) name() string { return c.Stream + "/" + c.Consumer }

func (c Config) wrap(err error) error { return fmt.Errorf("natsfx: feed %q: %w", c.name(), err) }

// resolved returns c with its defaults filled in, or all that is wrong with it.
func (c Config) resolved() (Config, error) {
	var errs []error
	for _, field := range [][2]string{{"Stream", c.Stream}, {"Consumer", c.Consumer}, {"Pool", c.Pool}} {
		if field[1] == "" {
			errs = append(errs, fmt.Errorf("%s is empty: it is required", field[0]))
		}
	}

	c.MaxRetryDelay = cmp.Or(c.MaxRetryDelay, max(time.Minute, c.RetryDelay))
	c.RetryDelay = cmp.Or(c.RetryDelay, min(time.Second, c.MaxRetryDelay))
	switch {
	case c.MaxRetryDelay < 0:
		errs = append(errs, fmt.Errorf("MaxRetryDelay is %v: it cannot be negative", c.MaxRetryDelay))
	case c.RetryDelay < 0:
		errs = append(errs, fmt.Errorf("RetryDelay is %v: it cannot be negative", c.RetryDelay))
	case c.RetryDelay > c.MaxRetryDelay:
		errs = append(errs, fmt.Errorf("RetryDelay is %v: it cannot exceed MaxRetryDelay, %v", c.RetryDelay, c.MaxRetryDelay))
	}

	errs = append(errs, c.checkPartitions())
	if c.Settings != nil {
		settings := *c.Settings
		for _, name := range []string{settings.Name, settings.Durable} {
			if name != "" && name != c.Consumer {
				errs = append(errs, fmt.Errorf("the Settings name another consumer, %q: leave Name and Durable empty", name))
			}
		}
		settings.Name, settings.Durable, c.Settings = "", "", &settings
		errs = append(errs, usable(settings))
	}
	return c, errors.Join(errs...)
}

// usable returns why a consumer cannot feed a pool, if it cannot.
func usable(c jetstream.ConsumerConfig) error {
	switch {
	case c.AckPolicy != jetstream.AckExplicitPolicy:
		return fmt.Errorf("the consumer's ack policy is %v, which would lose messages that are still being handled: use AckExplicit", c.AckPolicy)
	case c.DeliverSubject != "":
		return errors.New("the consumer has a DeliverSubject, so it pushes: use a pull consumer")
	case c.PriorityPolicy != jetstream.PriorityPolicyNone || len(c.PriorityGroups) > 0:
		return errors.New("the consumer has priority groups, which a feed cannot join: use one without")
	case c.HeadersOnly:
		return errors.New("the consumer is HeadersOnly, so the handler would get no bodies: use one that is not")
	case c.ReplayPolicy != jetstream.ReplayInstantPolicy:
		return errors.New("the consumer's replay policy is ReplayOriginal, which holds messages back for longer than a pull lasts: use ReplayInstant")
	}
	return nil
}

// retryDelay returns the usual wait after the given delivery has failed.
func (c Config) retryDelay(delivery int) time.Duration {
	doublings := max(delivery-1, 0)
	if c.RetryDelay > c.MaxRetryDelay>>doublings {
		return c.MaxRetryDelay
	}
	return c.RetryDelay << doublings
}
