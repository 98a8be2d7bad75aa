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

	// Settings are applied to the consumer at each start, which creates or
	// updates it. Leave the names in them empty. If Settings is nil, a consumer
	// that exists is used as it is, and a new one gets the broker's defaults.
	Settings *jetstream.ConsumerConfig

	// RetryDelay is the wait after a message's first delivery fails. It doubles
	// with each delivery, up to MaxRetryDelay.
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

	if c.Settings != nil {
		settings := *c.Settings
		for _, name := range []string{settings.Name, settings.Durable} {
			if name != "" && name != c.Consumer {
				errs = append(errs, fmt.Errorf("the Settings name another consumer, %q: leave Name and Durable empty", name))
			}
		}
		settings.Durable, c.Settings = c.Consumer, &settings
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
	}
	return nil
}

// retryDelay returns the wait after the given delivery has failed.
func (c Config) retryDelay(delivery int) time.Duration {
	doublings := max(delivery-1, 0)
	if c.RetryDelay > c.MaxRetryDelay>>doublings {
		return c.MaxRetryDelay
	}
	return c.RetryDelay << doublings
}
