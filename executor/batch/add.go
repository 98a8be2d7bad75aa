package batch

import (
	"context"
	"errors"
	"fmt"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/mark"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/tracing"
)

var (
	errNilContext = errors.New("the context is nil: pass context.Background() if there is no other")
	errClosed     = fmt.Errorf("it has been closed, or its pool removed: %w", executor.ErrShutdown)
	errOwnFlush   = errors.New("a flush cannot wait for its own batcher, which is waiting for it, so this call has done nothing")
)

// Add accepts an item, and does not wait for its batch. It waits only while the batcher is
// at its capacity, behind those who came earlier, and returns ctx's error if that ends first. After an
// error the item is not flushed, unless the error matches [executor.ErrUnconfirmed].
//
// During a stop it is like [executor.Pool.Execute]: it returns [executor.ErrShutdown] where that
// would, and where that would wait until its task is done, Add waits for the item's result. With the context
// of a feed's handler, the message is acked only once the item is flushed.
//
// One of the pool's own workers flushes the batches that it would wait for.
func (b *Batcher[T]) Add(ctx context.Context, item T) error {
	if ctx == nil {
		return b.wrap(errNilContext)
	}
	return b.add(ctx, &arrival[T]{item: item})
}

// Do is [Batcher.Add], but also waits for the item's batch. It returns nil if the item was flushed,
// and otherwise the error of the flush that failed it. With a pointer to a request as T, flush can
// leave each caller's answer in it.
//
// If ctx ends before the item's flush has begun, the item is withdrawn, and Do returns ctx's error.
// Any later and the error also matches [executor.ErrUnconfirmed]: the item may yet be written, and
// flush may still be using it. So does the error of a flush that was cancelled or timed out.
//
// When every worker of a pool is waiting in Do, their batches are flushed without waiting for
// [Config.Wait]. A pool of one worker, with nothing queued, stops doing that while others fill the batches.
//
// A flush cannot wait for its own batcher: its Do, or its Add at capacity, returns an error.
func (b *Batcher[T]) Do(ctx context.Context, item T) error {
	switch {
	case ctx == nil:
		return b.wrap(errNilContext)
	case ctx.Err() != nil:
		return ctx.Err()
	case b.lane.IsCaller(ctx):
		return b.wrap(errOwnFlush)
	}
	c := &claim[T]{Claim: seam.Claim{ReadsResult: true}}
	switch err := b.add(ctx, &arrival[T]{item: item, claim: c}); {
	case err == seam.ErrLeftEarly:
		if !b.withdraw(c) { // even if it is written, what its flush has submitted may not be done
			return b.unconfirmed(ctx.Err())
		}
		return ctx.Err()
	case err != nil:
		return err
	case c.batch.task.Await(ctx, c.batch.over, c.haste):
		return b.answer(c, c.Result(c.batch.err))
	case b.withdraw(c):
		return ctx.Err()
	}
	return b.answer(c, c.Result(b.unconfirmed(ctx.Err())))
}

// answer turns an item's result into the error that Do returns.
func (b *Batcher[T]) answer(c *claim[T], err error) error {
	if err != nil && c.batch.begun.Load() && wasCutShort(err) {
		err = b.unconfirmed(err)
	}
	return mark.Spend(err)
}

// wasCutShort reports whether err leaves it open what a flush has done, and does not say so.
func wasCutShort(err error) bool {
	return !errors.Is(err, executor.ErrUnconfirmed) && (errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) ||
		errors.Is(err, executor.ErrTimeout) || errors.Is(err, executor.ErrStopped))
}

func (b *Batcher[T]) unconfirmed(err error) error {
	return b.wrap(fmt.Errorf("%w (%w)", err, executor.ErrUnconfirmed))
}

// An arrival is an item on its way into a batch.
type arrival[T any] struct {
	item    T
	link    tracing.Link // to its caller's span
	claim   *claim[T]    // nil unless someone may wait for the item
	tracked seam.Item    // nil unless the pool has begun to stop, or a feed waits for the item
}

func (b *Batcher[T]) add(ctx context.Context, a *arrival[T]) error {
	if b.tracer != nil {
		a.link = b.tracer.LinkTo(ctx)
	}
	if a.claim == nil && b.lane.NeedsItem(ctx) {
		b.giveItem(ctx, a)
		return b.addInTurn(ctx, a)
	}
	b.mu.Lock()
	if !b.closed && b.hasRoomLocked(nil) {
		if err := b.putLocked(a); err != seam.ErrStopBegan {
			b.mu.Unlock()
			return err
		}
	}
	b.mu.Unlock()
	return b.addInTurn(ctx, a)
}

// addInTurn is add for a caller that may have to wait: for room, or because of a stop.
func (b *Batcher[T]) addInTurn(ctx context.Context, a *arrival[T]) (err error) {
	t := &turn{wake: make(chan struct{}, 1)}
	err = errClosed // stays if a flush that runs here calls runtime.Goexit
	defer func() {
		if b.endTurn(t); a.tracked != nil {
			err = mark.Spend(a.tracked.Confirm(err))
		}
	}()
	if err := b.putInTurn(ctx, a, t); err != seam.ErrStopBegan {
		return err
	}
	b.giveItem(ctx, a)
	return b.putInTurn(ctx, a, t)
}

func (b *Batcher[T]) giveItem(ctx context.Context, a *arrival[T]) {
	if a.claim == nil {
		a.claim = new(claim[T])
	}
	c := a.claim
	a.tracked = b.lane.NewItem(ctx, &c.Claim, func() bool { return b.withdraw(c) })
}

func (b *Batcher[T]) putInTurn(ctx context.Context, a *arrival[T], t *turn) error {
	stepAside := func() { b.stepAside(t) }
	for {
		if a.tracked != nil {
			if err := a.tracked.AwaitTurn(stepAside); err != nil {
				return err
			}
		}
		b.mu.Lock()
		if b.closed {
			b.mu.Unlock()
			return b.wrap(errClosed)
		}
		line, patience := &b.forRoom, ctx
		if b.hasRoomLocked(t) {
			if err := b.putLocked(a); err != seam.ErrLaneBusy {
				if err == nil {
					b.leaveLineLocked(t)
				}
				b.mu.Unlock()
				return err
			}
			if line = &b.forLane; !a.claim.ReadsResult { // only the stop makes this Add wait
				patience = context.WithoutCancel(ctx)
			}
		}
		b.joinLineLocked(t, line)
		b.mu.Unlock()

		switch isOwnFlush := b.lane.IsCaller(ctx); {
		case isOwnFlush && t.goesFirst:
			return b.wrap(errOwnFlush)
		case isOwnFlush: // it cannot wait, so it may take room that is kept for those who can
			stepAside()
		default:
			if err := b.lane.AwaitRoom(patience, a.tracked, t.wake, stepAside); err != nil {
				return err
			}
		}
	}
}

// putLocked adds the item to the batch that is filling, or to a new one.
func (b *Batcher[T]) putLocked(a *arrival[T]) (err error) {
	its, joined := b.filling, false
	if its != nil {
		joined, err = its.task.Join(a.tracked)
	}
	if !joined && err == nil {
		its, err = b.startBatchLocked(a.tracked)
	}
	if err != nil {
		return err
	}
	its.items = append(its.items, a.item)
	b.stats.Pending++
	if len(its.items)-len(its.withdrawn) == b.cfg.Size {
		b.filling = nil
		its.task.EndDelay()
	}
	if a.claim != nil {
		its.claimLastLocked(a.claim)
	}
	if b.tracer != nil {
		its.links.Add(a.link)
	}
	return nil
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
