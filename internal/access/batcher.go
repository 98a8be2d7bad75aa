package access

import "time"

// A Batcher is what a catalog knows of a batch.Batcher, whatever the type of its items.
// Nothing here leads to the batcher, its functions or its items.
type Batcher struct {
	Name, Pool string
	Born       time.Time

	// As in batch.Config, with the defaults filled in.
	Size, Capacity, Concurrency, Attempts int
	Wait                                  time.Duration

	Stats func() BatcherStats
}

// BatchSizeBounds are the upper bounds, inclusive, of the buckets in [BatcherStats.Sizes].
var BatchSizeBounds = [...]int{1, 2, 5, 10, 20, 50, 100, 200, 500, 1000, 2000, 5000, 10000}

// BatcherStats is a snapshot of a batcher. A batch has ended once it has been flushed, has
// failed for good or has been dropped.
type BatcherStats struct {
	Pending  int // the items of the batches that have not ended
	Blocked  int // callers of Add and Do that wait for capacity
	Retrying int // batches that have failed an attempt, and have not ended

	// FailingSince is when the first attempt failed after the last that succeeded. It is
	// zero if the latest succeeded.
	FailingSince time.Time

	// The rest are totals.
	Flushed, Failed Batches // Failed has the dropped ones too
	SavedItems      uint64  // those of Failed.Items for which OnAbandon returned nil
	Retries         uint64  // attempts after a batch's first
	Waits           uint64  // calls of Add and Do that had to wait for capacity

	Full  uint64                       // ended batches that had Size items
	Sizes [len(BatchSizeBounds)]uint64 // ended batches, each in the first bucket that it fits, if any
}

// Batches counts batches and their items.
type Batches struct{ Batches, Items uint64 }
