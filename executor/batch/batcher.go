// Package batch gathers items and flushes them together, as tasks of a pool, so that a
// thousand inserts become ten.
//
// An item that Add has accepted will be flushed, unless a stop runs out of time.
// The pool's drain flushes a part-filled batch as
// soon as no task is left that could add to it, and waits for it, so a [Batcher] needs no hook. A batch is never
// refused, evicted or expired, and takes no room in the pool while it fills.
//
// With [Config.Retry], a batch that fails for good is halved until only its bad items are left. What
// is lost is logged with the batcher's name. A batch that a stop drops, or that fails
// once the stop has begun, is in the [*executor.DrainError] too.
//
// The actuator of the pool's registry shows each batcher under its name, with its pending
// items, the sizes of its batches and its failures.
package batch

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/mark"
	"github.com/threadpool/threadpool/internal/outcome"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/tracing"
)

// A Batcher gathers items into batches. Its methods are safe for concurrent use. Make one
// with [New].
type Batcher[T any] struct {
	opts  options[T]
	name  string
	cfg   Config
	lane  seam.Lane
	flush func(context.Context, []T) error

	pool   *executor.Pool
	tracer tracing.Tracer // may be nil

	outcomes outcome.Log

	mu         sync.Mutex // taken before the pool's locks
	stats      Stats
	closed     bool
	leave      func()    // frees the name
	unfinished list.List // of *batch[T], oldest first
	filling    *batch[T] // takes the next item; nil if that starts a new batch

	forRoom, forLane list.List // of *turn: see turn.go

	// shared says that callers of Do have lately found others' items in their batches. A pool of one
	// worker would keep those batches tiny, if it had each flushed as soon as it waited.
	shared bool
}

// New returns a batcher whose batches run on pool. It starts no goroutine.
//
// flush may keep its slice, and change it. Its context is a task's, without the values of those who
// added the items.
//
// A registry has one batcher of each name, which its actuator shows until [Batcher.Close] or the
// removal of its pool. New fails if the name is taken, and with [executor.ErrShutdown] once that
// removal has begun.
func New[T any](pool *executor.Pool, name string, cfg Config, flush func(context.Context, []T) error, opts ...Option[T]) (*Batcher[T], error) {
	b := &Batcher[T]{name: name, flush: flush, pool: pool}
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
	b.lane, retryErr = pool.Seam().NewLane(seam.LaneTerms{
		Label: fmt.Sprintf("batcher %q", name), Width: b.cfg.Concurrency,
		Attempts: cfg.Retry.Attempts, Backoff: cfg.Retry.Backoff, MaxBackoff: cfg.Retry.MaxBackoff,
	})
	if err := errors.Join(cfgErr, retryErr); err != nil {
		return nil, b.wrap(err)
	}
	b.tracer = b.lane.Tracer()
	for _, opt := range opts {
		if opt != nil {
			opt(&b.opts)
		}
	}
	if err := b.list(); err != nil {
		return nil, b.wrap(err)
	}
	return b, nil
}

func (b *Batcher[T]) list() (err error) {
	b.mu.Lock() // so that refuseItems finds leave set
	defer b.mu.Unlock()
	pool := b.pool.Seam()
	_, b.leave, err = seam.Listing[listed[T]]{
		Catalog: pool.Catalog(), Kind: catalog.Batchers, Name: b.name, Member: listed[T]{b}, Pool: pool, OnRemove: b.poolRemoved,
	}.List()
	switch err {
	case catalog.ErrTaken:
		return errors.New("duplicate name: the registry already has this batcher, so use that one, Close it, or choose another name")
	case seam.ErrPoolLeaving:
		return fmt.Errorf("its pool %q is being removed: %w", b.pool.Name(), executor.ErrShutdown)
	}
	return nil
}

// Name returns the name that the batcher was made with.
func (b *Batcher[T]) Name() string { return b.name }

// Pool returns the pool that the batches run on.
func (b *Batcher[T]) Pool() *executor.Pool { return b.pool }

// Config returns the settings, with the defaults filled in.
func (b *Batcher[T]) Config() Config { return b.cfg }

// Close flushes the items that were accepted, waits for them and for any OnAbandon, and frees the
// batcher's name. Later items get [executor.ErrShutdown]. It returns the error of the first of those
// batches that fails and is not saved. If ctx ends first it returns ctx's error: the name is free,
// and the items are still flushed, though perhaps after those of a new batcher.
//
// A batcher that lasts as long as its pool needs no Close.
func (b *Batcher[T]) Close(ctx context.Context) (err error) {
	switch {
	case ctx == nil:
		return b.wrap(errNilContext)
	case b.lane.IsCaller(ctx):
		return b.wrap(errOwnFlush)
	case b.lane.InCallback():
		return b.wrap(errors.New("an OnAbandon or a Dropped hook of its pool cannot wait for it, so Close has done nothing"))
	}
	unfinished, leave := b.refuseItems()
	defer leave()
	for _, its := range unfinished {
		if !its.task.Await(ctx, its.ended, seam.NoHaste) {
			return ctx.Err()
		}
		if err == nil && its.err != nil && !its.saved {
			err = b.wrap(mark.Spend(its.err))
		}
	}
	return err
}

func (b *Batcher[T]) poolRemoved() {
	if _, leave := b.refuseItems(); leave != nil { // New may have failed
		leave()
	}
}

func (b *Batcher[T]) refuseItems() (unfinished []*batch[T], leave func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed = true
	b.wakeNextLocked()
	if b.filling != nil {
		b.filling.task.EndDelay()
	}
	for at := b.unfinished.Front(); at != nil; at = at.Next() {
		unfinished = append(unfinished, at.Value.(*batch[T]))
	}
	return unfinished, b.leave
}

func (b *Batcher[T]) wrap(err error) error { return fmt.Errorf("batcher %q: %w", b.name, err) }
