package batch

import (
	"container/list"
	"context"
	"slices"
	"sync/atomic"

	"github.com/threadpool/threadpool/internal/seam"
)

// A batch is one task of the pool. It implements [seam.Work].
type batch[T any] struct {
	batcher *Batcher[T]
	task    seam.Batch

	// Guarded by the batcher's mu until sealed is set.
	items     []T
	withdrawn []int // indexes of items
	sealed    bool
	place     *list.Element // in the batcher's unfinished

	// These are written by its attempts, which the pool runs one after another.
	attempts        int
	failedAnAttempt bool

	saved atomic.Bool // OnAbandon has dealt with it
	over  chan struct{}
	err   error // to be read once over is closed
}

// seal has the batch take no more items, and returns those that it has.
func (t *batch[T]) seal() []T {
	b := t.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.filling == t {
		b.filling = nil
	}
	if t.sealed = true; t.withdrawn != nil {
		slices.Sort(t.withdrawn)
		kept := make([]T, 0, len(t.items)-len(t.withdrawn))
		for i, item := range t.items {
			if _, gone := slices.BinarySearch(t.withdrawn, i); !gone {
				kept = append(kept, item)
			}
		}
		t.items, t.withdrawn = kept, nil
	}
	return t.items
}

// await reports whether the batch is over by the time that ctx ends.
func (t *batch[T]) await(ctx context.Context) bool { return t.task.Await(ctx, t.over) }

func (t *batch[T]) Run(ctx context.Context) error {
	items := t.seal()
	if len(items) == 0 {
		return nil
	}
	succeeded := false
	defer func() { // also after a panic
		t.attempts++
		t.failedAnAttempt = t.failedAnAttempt || !succeeded
		t.batcher.updateStats(func(s *Stats) { s.countAttempt(t.attempts, succeeded) })
	}()
	err := t.batcher.flush(ctx, items)
	succeeded = err == nil
	return err
}

func (t *batch[T]) abandon(ctx context.Context, reason error) error {
	items := t.seal()
	if len(items) == 0 {
		return nil
	}
	err := t.batcher.opts.onAbandon(ctx, items, reason)
	if err == nil {
		t.saved.Store(true)
		t.batcher.updateStats(func(s *Stats) { s.SavedItems += uint64(len(items)) })
	}
	return err
}

func (t *batch[T]) Finish(err error) {
	b, items := t.batcher, len(t.seal())
	b.mu.Lock()
	if items > 0 {
		b.stats.countEnd(items, items == b.cfg.Size, t.failedAnAttempt, err)
	}
	b.unfinished.Remove(t.place)
	b.makeRoomLocked()
	b.mu.Unlock()
	t.err = err
	close(t.over)
}
