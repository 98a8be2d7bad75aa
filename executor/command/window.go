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

func newWindow(length, now time.Duration) window {
	return window{start: now, width: max(length/windowBuckets, 1)}
}

// add counts a call. now may be a little behind that of an earlier call, since the clock is
// read outside the lock.
func (w *window) add(v verdict, now time.Duration) {
	current := int64((now - w.start) / w.width)
	for w.newest = max(w.newest, current-windowBuckets); w.newest < current; {
		w.newest++
		old := &w.buckets[w.newest%windowBuckets]
		w.sum.subtract(*old)
		*old = tally{}
	}
	if v == success && w.sum.sinceSuccess != (streak{}) {
		w.sum.sinceSuccess = streak{}
		for i := range w.buckets {
			w.buckets[i].sinceSuccess = streak{}
		}
	}
	w.buckets[w.newest%windowBuckets].add(v)
	w.sum.add(v)
}
