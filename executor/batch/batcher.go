// Package batch gathers items and flushes them together, as tasks of a pool, so that a
// thousand inserts become ten.
//
// An item that was accepted is promised work. The pool's drain flushes part-filled batches
// at once and waits for them, so a [Batcher] needs no hook and no Close. A batch is never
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
	for waited := false; ; waited = true {
		b.mu.Lock()
		if waited {
			b.stats.Blocked--
		}
		if b.stats.Pending < b.cfg.Capacity {
			defer b.mu.Unlock()
			return b.put(ctx, item)
		}
		if b.room == nil {
			b.room = make(chan struct{})
		}
		if b.stats.Blocked++; !waited {
			b.stats.Waits++
		}
		room := b.room
		b.mu.Unlock()
		if err := b.awaitRoom(ctx, room); err != nil {
			b.update(func(s *access.BatcherStats) { s.Blocked-- })
			return nil, err
		}
	}
}

func (b *Batcher[T]) awaitRoom(ctx context.Context, room <-chan struct{}) error {
	if b.lane.IsCaller(ctx) {
		return b.wrap(errOwnFlush)
	}
	return b.lane.AwaitRoom(ctx, room)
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
	b.stats.Pending++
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
	if b.opts.onAbandon != nil {
		abandon = next.abandon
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

	// These are written by its attempts, which the pool runs one after another.
	attempts        int
	failedAnAttempt bool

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

func (t *batch[T]) Run(ctx context.Context) error {
	succeeded := false
	defer func() { // also after a panic
		t.attempts++
		t.failedAnAttempt = t.failedAnAttempt || !succeeded
		t.batcher.countAttempt(t.attempts, succeeded)
	}()
	err := t.batcher.flush(ctx, t.seal())
	succeeded = err == nil
	return err
}

func (t *batch[T]) abandon(ctx context.Context, reason error) error {
	items := t.seal()
	err := t.batcher.opts.onAbandon(ctx, items, reason)
	if err == nil {
		t.batcher.update(func(s *access.BatcherStats) { s.SavedItems += uint64(len(items)) })
	}
	return err
}

func (t *batch[T]) Finish(err error) {
	b, items := t.batcher, len(t.seal())
	b.mu.Lock()
	b.countEnd(items, items == b.cfg.Size, t.failedAnAttempt, err)
	if b.room != nil {
		close(b.room)
		b.room = nil
	}
	b.mu.Unlock()
	t.err = err
	close(t.over)
}
