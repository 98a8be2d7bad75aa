package batch

import (
	"container/list"
	"context"
	"slices"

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

	over chan struct{}
	err  error // to be read once over is closed

	// A batch that was dropped is over before its OnAbandon is called. It has ended after both.
	// The batcher's mu guards these until ended is closed.
	finished, abandoned, saved bool
	ended                      chan struct{}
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
	b, items, saved := t.batcher, t.seal(), false
	defer func() { // also after a panic
		b.mu.Lock()
		defer b.mu.Unlock()
		if t.abandoned, t.saved = true, saved; saved {
			b.stats.SavedItems += uint64(len(items))
		}
		t.endIfAbleLocked()
	}()
	var err error
	if len(items) > 0 {
		err = b.opts.onAbandon(ctx, items, reason)
	}
	saved = err == nil
	return err
}

func (t *batch[T]) Finish(err error) {
	b, items := t.batcher, len(t.seal())
	b.mu.Lock()
	defer b.mu.Unlock()
	if items > 0 {
		b.stats.countEnd(items, items == b.cfg.Size, t.failedAnAttempt, err)
	}
	b.makeRoomLocked()
	t.err, t.finished = err, true
	close(t.over)
	t.endIfAbleLocked()
}

func (t *batch[T]) endIfAbleLocked() {
	if b := t.batcher; t.finished && (t.err == nil || t.abandoned || b.opts.onAbandon == nil) {
		b.unfinished.Remove(t.place)
		close(t.ended)
	}
}
