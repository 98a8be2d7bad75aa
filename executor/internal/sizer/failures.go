package sizer

import (
	"math"
	"time"
)

// A downstream that refuses work past its limit shows no knee, only a wall: a size at which
// tasks begin to fail. One worker too many can then fail a whole queue in a moment, so the
// pool cannot afford to alternate around it.
//
// When failures rise, the controller backs off until one of two things is clear:
//
//   - They have stopped, so there is a wall. The size then closes in on it by halves, and
//     stays just below. It tries the wall again now and then, in case that has moved.
//   - They go on even at a size at which there was room for every task to succeed. So they
//     have nothing to do with load: their rate becomes the usual one, and the size goes back.
type failureWatch struct {
	failed, count float64       // of recent windows
	excused       float64       // the highest rate that may pass for usual
	excusedUntil  time.Duration // after which the rate is looked into again

	excess float64 // failures beyond the tolerated rate, since there last were none
	rise   window  // covers that time

	// While backing off.
	from       int     // the size at which failures rose
	suspect    Runs    // the latest runs that failed too often
	lost       float64 // failures since they rose
	conclusive bool    // at this size there is room for every task to succeed

	wall    int           // a size at which failures rose, or 0
	safe    int           // the latest size at which they did not
	retryAt time.Duration // when to try the wall again
}

const harmlessRate = 0.02

func newFailureWatch() failureWatch { return failureWatch{failed: 1, count: 20, excused: harmlessRate} }

func (f *failureWatch) usualRate() float64 { return min(f.failed/f.count, f.excused) }

// deviation is the standard deviation of one task's outcome at the usual rate.
func (f *failureWatch) deviation() float64 { return math.Sqrt(f.usualRate() * (1 - f.usualRate())) }

func (f *failureWatch) toleratedRate() float64 {
	return f.usualRate() + harmlessRate + f.deviation()/4
}

// rose reports whether there have been more failures than chance explains. It is a
// cumulative sum test, which needs only three of them if there are usually none.
func (f *failureWatch) rose(s Sample) bool {
	if f.excess += s.Ended.Failed - f.toleratedRate()*s.Ended.Count; f.excess <= 0 {
		f.excess, f.rise = 0, window{}
		return false
	}
	f.rise.add(s, 0)
	return f.excess > 2.5+20*f.deviation()
}

// learn takes in a window in which failures did not rise.
func (f *failureWatch) learn(r *Runs, size int, now time.Duration) {
	if now > f.excusedUntil {
		f.excused = harmlessRate
	}
	keep := min(1, 300/f.count)
	f.failed, f.count = f.failed*keep+r.Failed, f.count*keep+r.Count
	if r.failureRate() <= f.toleratedRate() {
		f.safe = size
	}
	if size > 2*f.wall {
		f.wall = 0
	}
}

// allow returns the size that is wanted, or as much of it as is worth the risk of failures.
func (f *failureWatch) allow(size int, now time.Duration) int {
	step := max(1, f.wall/25)
	switch {
	case f.wall == 0:
		return size
	case f.safe >= f.wall: // it has moved: go twice as far past it each time
		return min(size, 2*f.safe-f.wall+step)
	case f.wall-f.safe > step:
		return min(size, (f.safe+f.wall+1)/2)
	case now < f.retryAt:
		return min(size, f.safe)
	}
	return min(size, f.wall)
}

// succeeding returns how many tasks ran at once in w, not counting those that failed.
func succeeding(w *window, s Sample) float64 {
	if w.elapsed < 1e-3 {
		return float64(s.Running)
	}
	return (w.running - w.failedSeconds) / w.elapsed
}

func (c *Controller) beginBackOff(s Sample) {
	f := &c.failures
	size := f.safe // if the size has just grown, that is the likely cause
	if size == 0 || size >= c.size {
		size = min(c.size-1, int(max(succeeding(&f.rise, s), float64(s.Running)/2)))
	}
	f.from, f.suspect, f.lost, f.conclusive = c.size, f.rise.Runs, f.rise.Failed, false
	f.excess, f.rise, c.previous = 0, window{}, reading{}
	c.shrink(s, size)
}

func (c *Controller) shrink(s Sample, size int) {
	c.move(s, size, backingOff, becauseFailures)
	c.skip = min(c.skip, float64(s.Running))
}

// backOff judges the window at the smaller size, once that is possible.
func (c *Controller) backOff(s Sample) {
	f, w := &c.failures, &c.window
	extraRate := f.suspect.failureRate() - f.usualRate()
	enough := w.Count >= 12 && (w.Failed >= 8 || w.Count >= min(200, 6/max(extraRate, 0.01)))
	if !enough && (w.Count < 4 || w.elapsed < max(1, 6*c.usual.mean)) {
		return
	}

	// Tasks that began before the size fell may still be taking up the downstream's room.
	early := w.succeeded() > 0 && w.elapsed < 2*(w.seconds-w.failedSeconds)/w.succeeded()
	switch rate := w.failureRate(); {
	case rate <= f.usualRate()+extraRate/4:
		// Wait for a hundred tasks for each that trying the wall has cost.
		perSecond := w.Count / max(w.elapsed, 1e-3)
		f.wall, f.safe, f.retryAt = f.from, c.size, c.clock+duration(min(15, 100*f.lost/perSecond))
		c.move(s, c.size, climbing, "")
	case early && (rate < 0.5 || c.size == c.floor):
	case early || rate == 1 || !f.conclusive && c.size > c.floor:
		room := int(0.9 * min(succeeding(w, s), 1.2*float64(s.Running)))
		f.suspect, f.lost, f.conclusive = w.Runs, f.lost+w.Failed, room >= c.size/2 && !early && rate < 1
		c.shrink(s, min(c.size-1, max(c.size/2, room)))
	default:
		f.failed, f.count, f.wall = w.Failed+f.suspect.Failed, w.Count+f.suspect.Count, 0
		f.excused, f.excusedUntil = 1.5*f.failed/f.count, c.clock+duration(max(30, 300*c.usual.mean))
		c.move(s, f.from, climbing, becauseFailAny)
	}
}
