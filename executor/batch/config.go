package batch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/threadpool/threadpool/executor"
)

// Config says when a batch is flushed, and how many items may wait. It is fixed for the life of a
// batcher: the configuration file and the actuator can change only its pool's settings.
type Config struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	// Size is the most items in a batch. One that has this many is flushed. It must be
	// positive.
	Size int

	// Wait is how long after its first item a batch is flushed, however few it has. It
	// must be positive. A batch that is not full takes further items until it starts.
	Wait time.Duration

	// Capacity is how many items may have been accepted and not yet flushed. Beyond that,
	// Add waits. It must be at least Size; 0 means ten times Size.
	Capacity int

	// Concurrency is how many batches may be flushed at once, those in a backoff
	// included. With 0 or 1 they are flushed one at a time, in order.
	Concurrency int

	// Retry flushes a batch again if that fails, so a flush that fails must have written nothing,
	// or be harmless to repeat.
	//
	// A batch that has run out of attempts, or failed with [executor.Permanent], is halved. The halves
	// are flushed at once and in order, and any that fails for good is halved again, so that only the
	// bad items are given up. The halves share whatever attempts were left. An outage ends the search,
	// and all that is not yet written is then given up: that is 2·log₂(Size) halves in a row that
	// fail, or an error from [executor.RetryAfter] with no attempt left.
	Retry executor.Retry
}

// resolve returns c with its defaults filled in, or all that is wrong with it but Retry.
func (c Config) resolve() (Config, error) {
	var problems []error
	check := func(ok bool, format string, args ...any) {
		if !ok {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	check(c.Size > 0, "Size is %d: it must be the most items in a batch, 1 or more", c.Size)
	check(c.Wait > 0, "Wait is %v: it must be positive, or a batch that never fills would never be flushed", c.Wait)
	check(c.Capacity == 0 || c.Capacity >= max(c.Size, 1), "Capacity is %d: it must be at least Size %d, or 0 for ten times that", c.Capacity, c.Size)
	check(c.Concurrency >= 0, "Concurrency is %d: it must be positive, or 0 for one batch at a time", c.Concurrency)

	c.Capacity = cmp.Or(c.Capacity, max(c.Size, min(c.Size, math.MaxInt/10)*10))
	c.Concurrency = cmp.Or(c.Concurrency, 1)
	return c, errors.Join(problems...)
}

// An Option sets what a [Config] cannot.
type Option[T any] func(*options[T])

type options[T any] struct {
	onAbandon func(context.Context, []T, error) error
}

// OnAbandon is the last chance to save what a batch has not written, because a stop dropped it or it
// failed for good. It is called once for the batch, with those items in order, and with a reason that
// matches each of their errors. If it returns nil, the batch is dealt with: it is not logged, and Close
// does not report it. In all else it is like [executor.TaskOptions.OnAbandon]: after a stop
// has cost a batch that is flushed in order, the later ones are abandoned too.
func OnAbandon[T any](abandon func(ctx context.Context, items []T, reason error) error) Option[T] {
	return func(o *options[T]) { o.onAbandon = abandon }
}
