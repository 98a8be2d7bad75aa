package executor

import (
	"iter"
	"time"

	"github.com/threadpool/threadpool/internal/histogram"
)

// A Histogram is a snapshot of durations, counted in ten buckets a decade from
// 1 µs to 1000 s. The zero value is empty.
type Histogram histogram.Histogram

// Count returns the number of durations.
func (h Histogram) Count() uint64 { return (*histogram.Histogram)(&h).Count() }

// SumSeconds returns their total, which can exceed what a Duration holds.
func (h Histogram) SumSeconds() float64 { return (*histogram.Histogram)(&h).SumSeconds() }

// Mean returns their average, or 0 if there are none.
func (h Histogram) Mean() time.Duration { return (*histogram.Histogram)(&h).Mean() }

// Max returns the longest, or 0 if there are none.
func (h Histogram) Max() time.Duration { return (*histogram.Histogram)(&h).Max() }

// Quantile estimates the duration that the share q of them do not exceed: 0.99
// gives the 99th percentile. The estimate is in the same bucket as the true
// value, so from 1 µs up it is off by a third at most.
func (h Histogram) Quantile(q float64) time.Duration {
	return (*histogram.Histogram)(&h).Quantile(q)
}

// Buckets yields each bucket's upper bound, ascending, with the number of
// durations that do not exceed it.
func (h Histogram) Buckets() iter.Seq2[time.Duration, uint64] {
	return (*histogram.Histogram)(&h).Buckets()
}
