// Package histogram counts durations in fixed buckets, cheaply enough to time
// every task. Nothing here locks: the owner of a Histogram guards it.
package histogram

import (
	"iter"
	"math"
	"math/bits"
	"time"
)

// Ten bounds a decade from 1 µs, then 1000 s, then one bucket for the rest.
const (
	decades = 9
	buckets = decades*10 + 2
)

var bounds = func() (b [buckets]time.Duration) {
	unit := time.Microsecond / 100
	for decade := range decades {
		for i, step := range [10]time.Duration{100, 125, 150, 200, 250, 300, 400, 500, 600, 800} {
			b[decade*10+i] = step * unit
		}
		unit *= 10
	}
	b[buckets-2], b[buckets-1] = 100*unit, math.MaxInt64
	return b
}()

// firstBucket maps a bit length to the first bucket that can hold such a
// duration, which leaves at most four comparisons.
var firstBucket = func() (first [65]uint8) {
	for n := 1; n < 64; n++ {
		for bounds[first[n]] < 1<<(n-1) {
			first[n]++
		}
	}
	return first
}()

// A Histogram is a set of durations. The zero value is empty, and a copy is a
// snapshot.
type Histogram struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	sum    float64 // nanoseconds; an int64 overflows within days under a long queue
	counts [buckets]uint64

	// These seldom change. They come last, so that sum can share a cache line with counts.
	max    time.Duration
	minute time.Duration    // when recent[0] ends, on the owner's clock
	recent [3]time.Duration // the maximum of this minute and the two before
}

// Record adds d, which must not be negative. now is a reading of any monotonic
// clock, the same for every call.
func (h *Histogram) Record(d, now time.Duration) {
	i := firstBucket[bits.Len64(uint64(d))]
	for d > bounds[i] {
		i++
	}
	h.counts[i]++
	h.sum += float64(d)
	if now >= h.minute {
		h.Age(now)
	}
	if d > h.recent[0] {
		h.recent[0], h.max = d, max(h.max, d)
	}
}

// Age moves the window of RecentMax up to now. Call it before a snapshot.
func (h *Histogram) Age(now time.Duration) {
	for i := 0; i < len(h.recent) && now >= h.minute; i++ {
		h.recent = [3]time.Duration{0, h.recent[0], h.recent[1]}
		h.minute += time.Minute
	}
	if now >= h.minute {
		h.minute = now + time.Minute
	}
}

// Count returns the number of durations.
func (h *Histogram) Count() (n uint64) {
	for _, c := range &h.counts {
		n += c
	}
	return n
}

// SumSeconds returns the total of the durations.
func (h *Histogram) SumSeconds() float64 { return h.sum / float64(time.Second) }

// Mean returns the average, or 0 if h is empty.
func (h *Histogram) Mean() time.Duration {
	return time.Duration(h.sum / float64(max(h.Count(), 1)))
}

// Max returns the longest duration ever recorded.
func (h *Histogram) Max() time.Duration { return h.max }

// RecentMax returns the longest duration of the last two to three minutes.
func (h *Histogram) RecentMax() time.Duration {
	return max(h.recent[0], h.recent[1], h.recent[2])
}

// Quantile estimates the duration that the share q of all durations do not
// exceed, by interpolating within a bucket. It returns 0 if h is empty.
func (h *Histogram) Quantile(q float64) time.Duration {
	rank := min(max(q, 0), 1) * float64(h.Count())
	var below float64
	var lower time.Duration
	for i, c := range &h.counts {
		if n := float64(c); c > 0 && below+n >= rank {
			upper := min(bounds[i], h.max)
			return lower + time.Duration(float64(upper-lower)*(rank-below)/n)
		}
		below += float64(c)
		lower = bounds[i]
	}
	return 0
}

// Buckets yields each finite bound, ascending, with the number of durations
// that do not exceed it.
func (h *Histogram) Buckets() iter.Seq2[time.Duration, uint64] {
	return func(yield func(time.Duration, uint64) bool) {
		var total uint64
		for i, bound := range bounds[:buckets-1] {
			total += h.counts[i]
			if !yield(bound, total) {
				return
			}
		}
	}
}

// Since returns what was recorded after the snapshot earlier was taken. The
// maxima of the result are still those of h.
func (h *Histogram) Since(earlier *Histogram) Histogram {
	d := *h
	d.sum -= earlier.sum
	for i, c := range &earlier.counts {
		d.counts[i] -= c
	}
	return d
}
