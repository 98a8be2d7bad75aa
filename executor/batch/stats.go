package batch

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/access"
)

// counts is the part of a batcher that the actuator reads. It leads to nothing else, so
// the registry can hold it without keeping the batcher alive.
type counts struct {
	mu    sync.Mutex // also guards the batcher's other fields; taken before the pool's locks
	stats access.BatcherStats
}

func (c *counts) snapshot() access.BatcherStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stats
}

func (c *counts) update(change func(*access.BatcherStats)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(&c.stats)
}

// countAttempt records the end of a batch's attempt. The first is number 1.
func (c *counts) countAttempt(number int, succeeded bool) {
	c.update(func(s *access.BatcherStats) {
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
	})
}

// countEnd records that a batch has ended. The caller holds mu.
func (c *counts) countEnd(items int, full, failedAnAttempt bool, err error) {
	s, outcome := &c.stats, &c.stats.Flushed
	if err != nil {
		outcome = &s.Failed
	}
	outcome.Batches++
	outcome.Items += uint64(items)
	s.Pending -= items
	if failedAnAttempt {
		s.Retrying--
	}
	if full {
		s.Full++
	}
	if i, _ := slices.BinarySearch(access.BatchSizeBounds[:], items); i < len(s.Sizes) {
		s.Sizes[i]++
	}
}

// list puts the batcher in the catalog of its pool's registry, where the actuator finds it.
// It stays there until b.listing is garbage-collected, with b, or the pool is removed.
func (b *Batcher[T]) list(pool *executor.Pool) error {
	b.listing = &access.Batcher{
		Name: b.name, Pool: pool.Name(), Born: time.Now(), Stats: b.snapshot,
		Size: b.cfg.Size, Wait: b.cfg.Wait, Capacity: b.cfg.Capacity, Concurrency: b.cfg.Concurrency, Attempts: max(b.cfg.Retry.Attempts, 1),
	}
	hidden := access.PoolOf(pool)
	if !access.WeakShelfOf[access.Batcher](hidden.Catalog()).Add(b.name, b.listing, new(*b.listing), hidden, func() {}) {
		return fmt.Errorf("its pool %q is being removed: %w", pool.Name(), executor.ErrShutdown)
	}
	return nil
}
