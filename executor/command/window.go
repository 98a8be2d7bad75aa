package command

import "time"

const windowBuckets = 10

// A window counts the recent calls. They leave it a bucket at a time.
type window struct {
	start, width time.Duration // of the first bucket ever
	newest       int64         // how many buckets came before the one in use
	buckets      [windowBuckets]tally
	sum          tally
}

type tally struct{ calls, errors int64 }

func newWindow(length, now time.Duration) window {
	return window{start: now, width: max(length/windowBuckets, 1)}
}

// add counts a call, and returns the window's sum. now may be a little behind that of an
// earlier call, since the clock is read outside the lock.
func (w *window) add(isError bool, now time.Duration) tally {
	current := int64((now - w.start) / w.width)
	for w.newest = max(w.newest, current-windowBuckets); w.newest < current; {
		w.newest++
		old := &w.buckets[w.newest%windowBuckets]
		w.sum = tally{w.sum.calls - old.calls, w.sum.errors - old.errors}
		*old = tally{}
	}
	bucket := &w.buckets[w.newest%windowBuckets]
	bucket.calls++
	w.sum.calls++
	if isError {
		bucket.errors++
		w.sum.errors++
	}
	return w.sum
}
