// Package batch gathers items and flushes them together, as tasks of a pool, so that a
// thousand inserts become ten.
//
// An item that was accepted is promised work. The pool's drain flushes a part-filled batch as
// soon as no task is left that could add to it, and waits for it, so a [Batcher] needs no hook. A batch is never
// refused, evicted or expired, and takes no room in the pool while it fills.
//
// A batch that fails for good is logged with the batcher's name. One that a stop drops, or
// that fails once the stop has begun, is in the [*executor.DrainError] too.
//
// The actuator of the pool's registry shows each batcher under its name, with its pending
// items, the sizes of its batches and its failures.
package batch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/access"
)

// A Batcher gathers items into batches. Its methods are safe for concurrent use. Make one
// with [New].
type Batcher[T any] struct {
	opts  options[T]
	name  string
	cfg   Config
	lane  access.Lane
	flush func(context.Context, []T) error

	listing *access.Batcher // only keeps the batcher in the catalog: see list

	*counts
	filling *batch[T]     // takes the next item; nil if that starts a new batch
	room    chan struct{} // closed when a batch is over; nil if nobody waits
}

// New returns a batcher whose batches run on pool. It starts no goroutine.
//
// flush may keep its slice, but must not change it if the batch may be retried or abandoned.
// Its context is a task's, without the values of those who added the items.
//
// The actuator shows the batcher until it is garbage-collected, which pending items prevent,
// or its pool is removed. Of several with one name it shows the latest. New fails with
// [executor.ErrShutdown] once the pool's removal has begun.
func New[T any](pool *executor.Pool, name string, cfg Config, flush func(context.Context, []T) error, opts ...Option[T]) (*Batcher[T], error) {
	b := &Batcher[T]{name: name, flush: flush, counts: new(counts)}
	switch {
	case strings.TrimSpace(name) == "" || !utf8.ValidString(name):
		return nil, b.wrap(errors.New(`the name must be valid UTF-8 and not blank, such as "events"`))
	case pool == nil:
		return nil, b.wrap(errors.New("the pool is nil: make one with executor.New, or check the name tag that injects it"))
	case flush == nil:
		return nil, b.wrap(errors.New("flush is nil: pass a function that takes a batch"))
	}
	var cfgErr, retryErr error
	b.cfg, cfgErr = cfg.resolve()
	b.lane, retryErr = access.PoolOf(pool).NewLane(access.LaneTerms{
		Label: fmt.Sprintf("batcher %q", name), Width: b.cfg.Concurrency,
		Attempts: cfg.Retry.Attempts, Backoff: cfg.Retry.Backoff, MaxBackoff: cfg.Retry.MaxBackoff,
	})
	if err := errors.Join(cfgErr, retryErr); err != nil {
		return nil, b.wrap(err)
	}
	for _, opt := range opts {
		if opt != nil {
			opt(&b.opts)
		}
	}
	if err := b.list(pool); err != nil {
		return nil, b.wrap(err)
	}
	return b, nil
}

func (b *Batcher[T]) wrap(err error) error { return fmt.Errorf("batcher %q: %w", b.name, err) }
