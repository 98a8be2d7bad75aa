package batch

import (
	"container/list"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/threadpool/threadpool/internal/outcome"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/tracing"
)

// A batch is one task of the pool. It implements [seam.BatchWork] and [tracing.Named].
type batch[T any] struct {
	batcher *Batcher[T]
	task    seam.Batch

	// Guarded by the batcher's mu until sealed is set.
	items     []T
	claims    []*claim[T] // in the order of their items
	withdrawn []int       // indexes of items
	links     tracing.Links
	sealed    bool
	place     *list.Element // in the batcher's unfinished

	// These are written by its attempts, which the pool runs one after another.
	begun           atomic.Bool
	attempts        int
	failedAnAttempt bool
	panicked        bool // the latest did
	halving         halving

	over chan struct{}
	err  error // to be read once over is closed

	// A batch that was dropped is over before its OnAbandon is called. It has ended after both.
	// The batcher's mu guards these until ended is closed.
	finished, abandoned, saved bool
	ended                      chan struct{}
}

// seal has the batch take no more items and give none back, and returns those that it has.
func (t *batch[T]) seal() []T {
	b := t.batcher
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.filling == t {
		b.filling = nil
	}
	if !t.sealed {
		t.sealed = true
		t.compactLocked()
		b.shared = len(t.items) > 1 && (b.shared || len(t.claims) > 0)
	}
	return t.items
}

func (t *batch[T]) Run(ctx context.Context) error {
	b, items := t.batcher, t.seal()
	if len(items) == 0 {
		return nil
	}
	if b.cfg.Retry.Attempts > 1 || b.opts.onAbandon != nil { // flush may change its slice, and the items may be needed again
		p := t.halving.next(len(items))
		items = slices.Clone(items[p.from:p.to])
	}
	succeeded := false
	defer func() { // also after a panic
		t.attempts++
		t.failedAnAttempt = t.failedAnAttempt || !succeeded
		b.updateStats(func(s *Stats) { s.countAttempt(t.attempts, succeeded) })
	}()
	t.begun.Store(true)
	t.panicked = true
	err := b.flush(ctx, items)
	succeeded, t.panicked = err == nil, false
	return err
}

func (t *batch[T]) Subject() tracing.Subject {
	t.seal() // so that no item comes after the links are read
	return tracing.Subject{Name: t.batcher.pool.Name(), Links: t.links}
}

func (t *batch[T]) Outcome(err error) string {
	switch {
	case t.panicked:
		return "panic"
	case err != nil:
		return tracing.Failure
	}
	return tracing.Success
}

func (t *batch[T]) abandon(ctx context.Context, reason error) error {
	b, all, saved := t.batcher, t.seal(), false
	var items []T
	for _, p := range t.halving.unwritten(len(all)) {
		items = append(items, all[p.from:p.to]...)
	}
	if len(t.halving.todo) > 0 { // it was dropped, so reason lacks the errors of the bad items found so far
		reason = t.halving.err(len(all), reason)
	}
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
	if saved = err == nil; !saved {
		b.outcomes.Failed(outcome.Failure{Err: fmt.Errorf("OnAbandon: %w", err)})
	}
	return err
}

func (t *batch[T]) Finish(err error) {
	b, items, failed := t.batcher, len(t.seal()), 0
	b.mu.Lock()
	defer b.mu.Unlock()
	if items > 0 {
		if t.err = err; err != nil {
			failed = items - t.halving.countWritten()
		}
		b.stats.countEnd(items, failed, items == b.cfg.Size, t.failedAnAttempt)
	}
	b.wakeNextLocked()
	t.finished = true
	close(t.over)
	t.endIfAbleLocked()
}

// endIfAbleLocked ends a batch that has finished, unless it awaits its OnAbandon.
func (t *batch[T]) endIfAbleLocked() {
	if b := t.batcher; t.place != nil && t.finished && (t.err == nil || t.abandoned || b.opts.onAbandon == nil) {
		b.unfinished.Remove(t.place)
		t.place = nil
		t.noteLossLocked()
		close(t.ended)
	}
}
