package batch

import (
	"iter"
	"slices"
	"time"
)

// Stats is a snapshot of a batcher. A batch has ended once it has been flushed, has failed for
// good or has been dropped.
type Stats struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	Pending  int // the items of the batches that have not ended
	Blocked  int // callers of Add and Do that wait for capacity
	Retrying int // batches that have failed an attempt, and have not ended

	// FailingSince is when the first attempt failed after the last that succeeded. It is
	// zero if the latest succeeded.
	FailingSince time.Time

	// The rest are totals. A batch that has lost only some items is one of Failed.Batches, and its
	// other items are in Flushed.Items.
	Flushed, Failed Count  // Failed has the dropped ones too
	SavedItems      uint64 // those of Failed.Items for which OnAbandon returned nil
	Retries         uint64 // flushes after a batch's first, those of its halves included
	Waits           uint64 // calls of Add and Do that had to wait for capacity
	Full            uint64 // ended batches that had Size items

	sizes [len(sizeBounds)]uint64 // each ended batch is in the first that it fits, if any
}

// A Count is a number of batches, and of their items.
type Count struct{ Batches, Items uint64 }

var sizeBounds = [...]int{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000}

// Sizes yields ascending sizes from 1 to 10,000, each with the number of ended batches that had
// no more items than that.
func (s Stats) Sizes() iter.Seq2[int, uint64] {
	return func(yield func(int, uint64) bool) {
		atMost := uint64(0)
		for i, bound := range sizeBounds {
			if atMost += s.sizes[i]; !yield(bound, atMost) {
				return
			}
		}
	}
}

// Stats returns a snapshot of the batcher.
func (b *Batcher[T]) Stats() Stats {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.stats
}

func (b *Batcher[T]) updateStats(change func(*Stats)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	change(&b.stats)
}

// countAttempt records the end of a batch's attempt. The first is number 1.
func (s *Stats) countAttempt(number int, succeeded bool) {
	if number > 1 {
		s.Retries++
	} else if !succeeded {
		s.Retrying++
	}
	if succeeded {
		s.FailingSince = time.Time{}
	} else if s.FailingSince.IsZero() {
		s.FailingSince = time.Now()
	}
}

// countEnd records that a batch has ended, and how many of its items were not written.
func (s *Stats) countEnd(items, failed int, full, failedAnAttempt bool) {
	if failed > 0 {
		s.Failed.Batches++
	} else {
		s.Flushed.Batches++
	}
	s.Flushed.Items += uint64(items - failed)
	s.Failed.Items += uint64(failed)
	s.Pending -= items
	if failedAnAttempt {
		s.Retrying--
	}
	if full {
		s.Full++
	}
	if i, _ := slices.BinarySearch(sizeBounds[:], items); i < len(s.sizes) {
		s.sizes[i]++
	}
}
