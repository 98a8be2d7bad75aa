package actuator

import (
	"iter"
	"slices"
	"time"
)

// A timeline is the past of a value. It has only the sweeps at which the value changed, so
// what is idle costs next to nothing. It is never empty, and its moments do not change once
// added, so a copy can be read without the monitor's lock.
//
//	sweeps     1  2  3  4  5  6
//	timeline   a        b  c
//	atEach     a  a  a  b  c  c
type timeline[T any] []moment[T]

type moment[T any] struct {
	at    time.Time
	value T
}

func (t timeline[T]) last() moment[T] { return t[len(t)-1] }

func (t *timeline[T]) add(at time.Time, value T) { *t = append(*t, moment[T]{at, value}) }

// trim forgets what is not needed to know the value throughout the window that ends now.
func (t *timeline[T]) trim(now time.Time, window time.Duration) {
	const few = 4
	kept := covering(*t, func(m moment[T]) bool { return now.Sub(m.at) < window })
	if len(kept) < len(*t) && len(kept) <= few {
		kept = slices.Clone(kept) // frees the array from a busier time
	}
	*t = kept
}

// atEach yields each sweep since the timeline began, with the moment that was then the latest.
func (t timeline[T]) atEach(sweeps []time.Time) iter.Seq2[time.Time, moment[T]] {
	return func(yield func(time.Time, moment[T]) bool) {
		i := 0
		for _, at := range sweeps {
			for i+1 < len(t) && !t[i+1].at.After(at) {
				i++
			}
			if !t[i].at.After(at) && !yield(at, t[i]) {
				return
			}
		}
	}
}

// covering returns the items within a window and the one before them, which is
// where the window's counts start from.
func covering[T any](items []T, within func(T) bool) []T {
	first := slices.IndexFunc(items, within)
	if first < 0 {
		first = len(items)
	}
	return items[max(0, first-1):]
}

// recent trims sweeps to the nearest that they come to the recent window.
func recent(sweeps []time.Time, now time.Time) []time.Time {
	return covering(sweeps, func(at time.Time) bool { return now.Sub(at) < recentWindow-sampleEvery/2 })
}

// recentStats are a member's stats of type S over the recent window.
type recentStats[S any] struct {
	stats func() S
	same  func(a, b S) bool // by value, so that stats that have not changed stay off the heap
	past  timeline[*S]
}

func newRecentStats[S any](stats func() S, same func(a, b S) bool, b baseline) *recentStats[S] {
	first := new(S)
	if !b.fromZero {
		*first = stats()
	}
	return &recentStats[S]{stats, same, timeline[*S]{{b.at, first}}}
}

func (r *recentStats[S]) sample(now time.Time) { r.sampleChange(now) }

// sampleChange returns the stats before and after a change, or nil for both if there was none.
func (r *recentStats[S]) sampleChange(now time.Time) (before, after *S) {
	if last, stats := r.past.last().value, r.stats(); !r.same(*last, stats) {
		before, after = last, new(stats)
		r.past.add(now, after)
	}
	r.past.trim(now, recentWindow)
	return before, after
}

// settled returns the stats if they have not changed within the recent window, and otherwise nil.
func (r *recentStats[S]) settled(now time.Time) *S {
	if last := r.past.last(); now.Sub(last.at) > recentWindow {
		return last.value
	}
	return nil
}

// read returns the stats at the start of the window and now. The window is at least a second.
func (r *recentStats[S]) read(m *monitor) (then, now *S, window time.Duration) {
	var past timeline[*S]
	sweeps := m.look(func() { past = r.past })
	at, now := time.Now(), new(r.stats()) // after the past, so that no count goes down
	for since, first := range past.atEach(recent(sweeps, at)) {
		return first.value, now, max(at.Sub(since), time.Second)
	}
	panic("actuator: a timeline begins after the last sweep")
}
