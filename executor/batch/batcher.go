// Package batch gathers items and flushes them together, as tasks of a pool, so that a
// thousand inserts become ten.
//
// An item that was accepted is promised work. The pool's drain flushes part-filled batches
// at once and waits for them, so a [Batcher] needs no hook and no Close. A batch is never
// refused, evicted or expired, and takes no room in the pool while it fills.
//
// A batch that fails for good is logged with the batcher's name. One that a stop drops, or
// that fails once the stop has begun, is in the [*executor.DrainError] too.
package batch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/access"
)

// A Batcher gathers items into batches. Its methods are safe for concurrent use. Make one
// with [New].
type Batcher[T any] struct {
	options[T]
	name  string
	cfg   Config
	lane  access.Lane
	flush func(context.Context, []T) error

	mu      sync.Mutex    // taken before the pool's locks
	filling *batch[T]     // takes the next item; nil if that starts a new batch
	pending int           // the items of the batches that are not over
	room    chan struct{} // closed when a batch is over; nil if nobody waits
}

// New returns a batcher whose batches run on pool. It starts no goroutine.
//
// flush may keep its slice, but must not change it if the batch may be retried or abandoned.
// Its context is a task's, without the values of those who added the items.
func New[T any](pool *executor.Pool, name string, cfg Config, flush func(context.Context, []T) error, opts ...Option[T]) (*Batcher[T], error) {
	b := &Batcher[T]{name: name, flush: flush}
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
			opt(&b.options)
		}
	}
	return b, nil
}

func (b *Batcher[T]) wrap(err error) error { return fmt.Errorf("batcher %q: %w", b.name, err) }

var (
	errNilContext = errors.New("the context is nil: pass context.Background() if there is no other")
	errOwnFlush   = errors.New("a flush cannot wait for its own batcher, which is waiting for it: the item was not added")
)

// Add accepts an item, and does not wait for its batch. It waits only while the batcher is
// at its capacity, and returns ctx's error if that ends first. It returns
// [executor.ErrShutdown] where [executor.Pool.Execute] would. After an error the item is
// not flushed.
//
// One of the pool's own workers flushes the batches that it would wait for.
func (b *Batcher[T]) Add(ctx context.Context, item T) error {
	if ctx == nil {
		return b.wrap(errNilContext)
	}
	_, err := b.add(ctx, item)
	return err
}

// Do is [Batcher.Add], but also waits for the item's batch and returns its error. If ctx ends
// after the item was accepted, Do returns ctx's error and the item is still flushed.
//
// With a pointer to a request as T, flush can leave each caller's answer in it.
func (b *Batcher[T]) Do(ctx context.Context, item T) error {
	if ctx == nil {
		return b.wrap(errNilContext)
	}
	if b.lane.IsCaller(ctx) {
		return b.wrap(errOwnFlush)
	}
	its, err := b.add(ctx, item)
	if err != nil {
		return err
	}
	its.task.RunIfWorker(ctx)
	select {
	case <-its.over:
	case <-ctx.Done():
	}
	select {
	case <-its.over:
		return its.err
	default:
		return ctx.Err()
	}
}

// add returns the batch that the item went into.
func (b *Batcher[T]) add(ctx context.Context, item T) (*batch[T], error) {
	for {
		b.mu.Lock()
		if b.pending < b.cfg.Capacity {
			defer b.mu.Unlock()
			return b.put(ctx, item)
		}
		if b.room == nil {
			b.room = make(chan struct{})
		}
		room := b.room
		b.mu.Unlock()
		if b.lane.IsCaller(ctx) {
			return nil, b.wrap(errOwnFlush)
		}
		if err := b.lane.AwaitRoom(ctx, room); err != nil {
			return nil, err
		}
	}
}

// put adds the item to the batch that is filling, or to a new one. The caller holds mu.
func (b *Batcher[T]) put(ctx context.Context, item T) (*batch[T], error) {
	its := b.filling
	if its != nil {
		joined, err := its.task.Join(ctx)
		if err != nil {
			return nil, err
		}
		if !joined {
			its = nil
		}
	}
	if its == nil {
		var err error
		if its, err = b.startBatch(ctx); err != nil {
			return nil, err
		}
	}
	its.items = append(its.items, item)
	b.pending++
	if len(its.items) == b.cfg.Size {
		b.filling = nil
		its.task.EndDelay()
	}
	return its, nil
}

// startBatch submits an empty batch. The caller holds mu, which the batch needs to start.
func (b *Batcher[T]) startBatch(ctx context.Context) (*batch[T], error) {
	const mostUpFront = 1024 // a large Size is a limit, and is not allocated for
	next := &batch[T]{batcher: b, items: make([]T, 0, min(b.cfg.Size, mostUpFront)), over: make(chan struct{})}
	var abandon func(context.Context, error) error
	if b.onAbandon != nil {
		abandon = func(ctx context.Context, reason error) error { return b.onAbandon(ctx, next.seal(), reason) }
	}
	var err error
	if next.task, err = b.lane.Add(ctx, next, b.cfg.Wait, abandon); err != nil {
		return nil, err
	}
	b.filling = next
	return next, nil
}

// A batch is one task of the pool. It implements [access.Work].
type batch[T any] struct {
	batcher *Batcher[T]
	task    access.Promised
	items   []T // guarded by the batcher's mu until sealed

	over chan struct{}
	err  error // to be read once over is closed
}

// seal has the batch take no more items, and returns those that it has.
func (t *batch[T]) seal() []T {
	b := t.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.filling == t {
		b.filling = nil
	}
	return t.items
}

func (t *batch[T]) Run(ctx context.Context) error { return t.batcher.flush(ctx, t.seal()) }

func (t *batch[T]) Finish(err error) {
	b, items := t.batcher, len(t.seal())
	b.mu.Lock()
	b.pending -= items
	if b.room != nil {
		close(b.room)
		b.room = nil
	}
	b.mu.Unlock()
	t.err = err
	close(t.over)
}
