package batch

import (
	"context"
	"errors"
	"fmt"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
)

var (
	errNilContext = errors.New("the context is nil: pass context.Background() if there is no other")
	errClosed     = fmt.Errorf("it has been closed, or its pool removed: %w", executor.ErrShutdown)
	errOwnFlush   = errors.New("a flush cannot wait for its own batcher, which is waiting for it, so this call has done nothing")
)

// Add accepts an item, and does not wait for its batch. It waits only while the batcher is
// at its capacity, and returns ctx's error if that ends first. After an error the item is
// not flushed, unless the error matches [executor.ErrUnconfirmed].
//
// During a stop it is like [executor.Pool.Execute]: it returns [executor.ErrShutdown] where that
// would, and where that would wait until its task is done, Add waits for the item's batch.
//
// One of the pool's own workers flushes the batches that it would wait for.
func (b *Batcher[T]) Add(ctx context.Context, item T) error {
	if ctx == nil {
		return b.wrap(errNilContext)
	}
	_, err := b.add(ctx, item, false)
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
	its, err := b.add(ctx, item, true)
	if err != nil {
		return err
	}
	if !its.await(ctx) {
		return ctx.Err()
	}
	return its.err
}

// A lateItem is one that is added during a stop, and so may have to be withdrawn.
type lateItem[T any] struct {
	seam.Item
	batch *batch[T] // nil until it is in one; the batcher's mu guards this and index
	index int
}

// add returns the batch that the item went into.
func (b *Batcher[T]) add(ctx context.Context, item T, readsResult bool) (_ *batch[T], err error) {
	if its, err := b.putWhenThereIsRoom(ctx, item, readsResult, nil); err != seam.ErrStopBegan {
		return its, err
	}
	late := new(lateItem[T])
	late.Item = b.lane.NewItem(ctx, readsResult, func() bool { return b.withdraw(late) })
	err = errClosed // stays if a flush that runs here calls runtime.Goexit
	defer func() { err = late.Confirm(err) }()
	return b.putWhenThereIsRoom(ctx, item, readsResult, late)
}

// putWhenThereIsRoom has a late of nil until the pool has begun to stop.
func (b *Batcher[T]) putWhenThereIsRoom(ctx context.Context, item T, readsResult bool, late *lateItem[T]) (*batch[T], error) {
	var caller seam.Item
	for waited := false; ; waited = true {
		if late != nil {
			caller = late.Item
			if err := caller.AwaitTurn(); err != nil {
				return nil, err
			}
		}
		b.mu.Lock()
		if b.closed {
			b.mu.Unlock()
			return nil, b.wrap(errClosed)
		}
		patience := ctx
		if b.stats.Pending < b.cfg.Capacity {
			its, err := b.putLocked(item, caller)
			if err == nil && late != nil {
				late.batch, late.index = its, len(its.items)-1
			}
			if err != seam.ErrLaneBusy {
				b.mu.Unlock()
				return its, err
			}
			if !readsResult { // only the stop makes this Add wait
				patience = context.WithoutCancel(ctx)
			}
		}
		if b.room == nil {
			b.room = make(chan struct{})
		}
		if b.stats.Blocked++; !waited {
			b.stats.Waits++
		}
		room := b.room
		b.mu.Unlock()
		err := b.awaitRoom(patience, caller, room)
		b.updateStats(func(s *Stats) { s.Blocked-- })
		if err != nil {
			return nil, err
		}
	}
}

func (b *Batcher[T]) awaitRoom(ctx context.Context, caller seam.Item, room <-chan struct{}) error {
	if b.lane.IsCaller(ctx) {
		return b.wrap(errOwnFlush)
	}
	return b.lane.AwaitRoom(ctx, caller, room)
}

// putLocked adds the item to the batch that is filling, or to a new one.
func (b *Batcher[T]) putLocked(item T, caller seam.Item) (its *batch[T], err error) {
	joined := false
	if its = b.filling; its != nil {
		joined, err = its.task.Join(caller)
	}
	if !joined && err == nil {
		its, err = b.startBatchLocked(caller)
	}
	if err != nil {
		return nil, err
	}
	its.items = append(its.items, item)
	b.stats.Pending++
	if len(its.items) == b.cfg.Size {
		b.filling = nil
		its.task.EndDelay()
	}
	return its, nil
}

// startBatchLocked submits an empty batch, which needs mu to start.
func (b *Batcher[T]) startBatchLocked(caller seam.Item) (*batch[T], error) {
	const mostUpFront = 1024 // a large Size is a limit, and is not allocated for
	next := &batch[T]{batcher: b, items: make([]T, 0, min(b.cfg.Size, mostUpFront)), over: make(chan struct{}), ended: make(chan struct{})}
	var abandon func(context.Context, error) error
	if b.opts.onAbandon != nil {
		abandon = next.abandon
	}
	var err error
	if next.task, err = b.lane.Add(caller, next, b.cfg.Wait, abandon); err != nil {
		return nil, err
	}
	b.filling, next.place = next, b.unfinished.PushBack(next)
	return next, nil
}

// withdraw takes an item out of its batch, and reports false if that has begun to be flushed or saved.
func (b *Batcher[T]) withdraw(item *lateItem[T]) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch its := item.batch; {
	case its == nil:
	case its.sealed:
		return false
	default:
		its.withdrawn = append(its.withdrawn, item.index)
		b.stats.Pending--
		b.makeRoomLocked()
	}
	return true
}

func (b *Batcher[T]) makeRoomLocked() {
	if b.room != nil {
		close(b.room)
		b.room = nil
	}
}
