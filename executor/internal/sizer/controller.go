package sizer

import (
	"math"
	"time"
)

// Interval is how often a busy pool should give its controller a sample.
const Interval = 100 * time.Millisecond

const (
	firstSize = 8

	goodEnough    = 0.16 // the standard error of a cost at which a window may end
	enoughRuns    = 16   // before that error can be trusted
	longestWindow = 4.0  // in run times, if it never gets that precise
	runsPerBeat   = 4.0  // at least

	unlikely       = 0.15 // a probability that is worth risking
	doubtAfterRest = 0.3  // the probability that the knee moved while nothing could show it
)

// A Sample is a pool's state, and what has happened since the last sample. It leaves out
// loops, which are tasks that are meant to hold their workers.
type Sample struct {
	Wall    time.Duration // since the Unix epoch
	Elapsed time.Duration // since the last sample, or since the pool stopped being idle

	Ended   Runs
	Ignored int // attempts that ended too, but say nothing of the downstream

	Running int
	Ages    time.Duration // how long the running tasks have run in all, apart from those that will be ignored
	Waiting int           // tasks that could start if there were more workers
	Behind  int           // tasks that wait for others on their keys
	Full    bool          // there may be more tasks that could start, for which the pool had no room

	Stopping bool
	TimeLeft time.Duration // until the stop must be over; 0 if there is no such time
}

// A Reason says why the size last changed. It completes a sentence such as "The limit rose from 8 to 16".
type Reason string

const (
	becauseRoom     Reason = "because tasks were waiting, and more workers had not slowed them down"
	becauseFirstTry Reason = "because tasks were waiting"
	becauseTryMore  Reason = "to see whether more workers would finish more tasks"
	becauseTryFewer Reason = "to see whether fewer workers would finish as many tasks"
	becauseSlower   Reason = "because tasks took longer with more workers"
	becauseSlowed   Reason = "because tasks had become slower, to see whether fewer workers would help"
	becauseFailures Reason = "because more tasks were failing"
	becauseFailAny  Reason = "because tasks failed as often with fewer workers"
	becauseStalled  Reason = "because no task had ended for a while, and those that run may need others to"
	becauseDeadline Reason = "to finish the queue before the stop's deadline"
	becauseBounds   Reason = "to stay between the core size and the maximum"
)

type phase uint8

const (
	resting phase = iota
	climbing
	alternating
	backingOff // see failures.go
)

// A Controller sizes one pool. It is not safe for concurrent use.
type Controller struct {
	floor, ceiling int
	size           int
	reason         Reason
	heldBack       bool // by the ceiling, as of the latest window
	phase          phase
	clock          time.Duration // the sum of the samples' Elapsed
	ages           time.Duration // of the latest sample

	skip       float64 // attempts that must end before the window opens, since the size has changed
	window     window
	windowEnds time.Duration // on the wall clock, while alternating
	previous   reading       // of the window before; zero if there was none
	atRest     reading       // the average of the windows of this rest; zero if there is none yet
	usual      typicalRun

	knee      belief
	steepDips int // see watchDip
	failures  failureWatch
	stall     stall
}

// New returns a controller for a pool that has so many tasks running already.
func New(floor, ceiling, running int) *Controller {
	c := &Controller{floor: floor, ceiling: ceiling, failures: newFailureWatch()}
	c.size = c.clamp(max(firstSize, running))
	c.knee.reset(float64(c.size))
	return c
}

// Size returns how many tasks should run at once.
func (c *Controller) Size() int { return c.size }

// Reason says why Size last changed.
func (c *Controller) Reason() Reason { return c.reason }

// Knee returns about how many tasks can run at once before they slow down or fail, or 0
// if there has been no sign of such a number.
func (c *Controller) Knee() int {
	switch f := &c.failures; {
	case f.wall > f.safe:
		return f.safe
	case c.knee.found():
		return round(c.knee.quantile(0.5))
	}
	return 0
}

// WantsMore reports whether only the ceiling keeps the size from growing. That stays so
// during the occasional beat at which it tries fewer workers.
func (c *Controller) WantsMore() bool {
	return c.heldBack && (c.phase == alternating || c.phase == climbing)
}

// SetBounds changes the least and the greatest size.
func (c *Controller) SetBounds(floor, ceiling int) {
	c.floor, c.ceiling, c.heldBack = floor, ceiling, c.heldBack && ceiling <= c.ceiling
	if size := c.clamp(c.size); size != c.size {
		c.size, c.reason, c.window, c.skip = size, becauseBounds, window{}, float64(c.size)
	}
}

func (c *Controller) clamp(size int) int { return min(max(size, c.floor), c.ceiling) }

func round(size float64) int { return int(math.Round(size)) }

// Observe takes in a sample, and may change Size.
func (c *Controller) Observe(s Sample) {
	aged := s.Ages - c.ages
	c.clock, c.ages = c.clock+s.Elapsed, s.Ages
	if s.Full { // perhaps only between two samples
		s.Running = max(s.Running, c.size)
		s.Waiting = max(s.Waiting, s.Running+1)
	}
	c.usual.add(s)

	switch {
	case c.hurry(s), c.watchStall(s):
	case c.phase != backingOff && c.failures.rose(s):
		c.beginBackOff(s)
	case c.skip > 0:
		c.skip -= max(s.Ended.Count, 0.5*s.Elapsed.Seconds()*float64(s.Running)/max(c.usual.mean, 1e-9)*float64(min(1, c.usual.count)))
	case c.phase == backingOff:
		c.window.add(s, aged)
		c.backOff(s)
	default:
		if c.window.add(s, aged); c.windowIsOver(s) {
			c.endWindow(s)
		}
	}
}

// move begins a window at a size, which may be the same.
func (c *Controller) move(s Sample, size int, next phase, why Reason) {
	if size = c.clamp(size); size != c.size {
		c.size, c.reason = size, why
		c.skip = float64(max(s.Running, min(size, s.Running+s.Waiting)))
	}
	c.phase, c.window = next, window{}
}

func (c *Controller) windowIsOver(s Sample) bool {
	w := &c.window
	switch {
	case w.succeeded() < 3 || s.Ended.Count == 0: // a hang may be beginning
		return false
	case c.phase == alternating:
		return s.Wall >= c.windowEnds || s.Wall < c.windowEnds-2*c.beat() // the clock may have been set back
	case c.phase == resting && w.elapsed < 1 && s.Waiting <= s.Running:
		return false
	}
	precise := w.Count >= enoughRuns && w.read(c.usual).variance <= goodEnough*goodEnough
	return precise || w.elapsed >= max(1, longestWindow*w.mean())
}

// beat is how long each size lasts while alternating. It is a power of two, so that
// replicas whose run times are alike choose the same.
func (c *Controller) beat() time.Duration {
	return duration(math.Exp2(math.Ceil(math.Log2(max(0.5, runsPerBeat*c.usual.mean)))))
}

// endWindow learns from the window, and chooses the next size.
func (c *Controller) endWindow(s Sample) {
	w := &c.window
	now, before, backlog := w.read(c.usual), c.previous, w.hasBacklog()
	c.previous = now
	first := c.usual.count == 0
	c.usual.learnMean(&w.Runs)
	c.failures.learn(&w.Runs, c.size, c.clock)

	wasResting := c.phase == resting
	if wasResting && !backlog && c.goesOnResting(now) {
		c.move(s, c.size, resting, "")
		return
	}
	if c.atRest != (reading{}) {
		c.knee.learn(c.atRest, 0)
		c.knee.doubt(doubtAfterRest, float64(c.size))
		c.atRest = reading{}
	}
	c.watchDip(before, now)
	c.knee.learn(now, w.elapsed)

	low, wanted := c.bracket(now, s.Stopping)
	high := c.failures.allow(wanted, c.clock)
	c.heldBack = backlog && (c.heldBack || c.size == c.ceiling) && high > c.ceiling && c.knee.quantile(0.5) > float64(c.ceiling)
	switch tried := max(now.concurrency, before.concurrency); {
	case !backlog && wasResting:
		c.move(s, round(0.6*now.concurrency), climbing, becauseSlowed)
	case !backlog && w.meanRunning() <= float64(high):
		c.move(s, c.size, resting, "")
	case first && c.size < c.ceiling: // one reading says nothing of the knee
		c.move(s, c.failures.allow(c.size+(c.size+1)/2, c.clock), climbing, becauseFirstTry)
	case first && !s.Stopping: // and at the ceiling the second can only be lower
		c.move(s, c.size*3/4, climbing, becauseTryFewer)
	case c.clamp(high) <= c.size:
		c.alternate(s, min(low, high), high)
	case c.knee.quantile(unlikely) >= 0.95*tried, high < wanted && c.knee.quantile(0.5) > tried:
		c.move(s, high, climbing, becauseRoom)
	case wasResting && c.knee.quantile(0.4) > now.concurrency:
		c.move(s, high, climbing, becauseFirstTry)
	default:
		c.alternate(s, min(low, high), high)
	}
}

// goesOnResting adds a window with no backlog to the rest's average, unless tasks have
// become much slower while no more of them run. That is how a smaller downstream looks
// when callers wait for their results, and no backlog will come to show it.
//
// The belief gets only the average. At rest, slow tasks are what makes more of them run
// at once, and it would take that for the reverse.
func (c *Controller) goesOnResting(now reading) bool {
	rest := &c.atRest
	if *rest == (reading{}) {
		*rest = now
		return true
	}
	rise, noise := now.cost-rest.cost, 3*math.Sqrt(now.variance+rest.variance)
	if rise > 0.3+noise && math.Log(now.concurrency/rest.concurrency) < rise/3 && now.concurrency >= 4 {
		return false
	}
	share := max(rest.variance/(rest.variance+now.variance), 0.02)
	if math.Abs(rise) > 0.3+noise {
		share = 1
	}
	rest.cost += share * rise
	rest.concurrency += share * (now.concurrency - rest.concurrency)
	rest.variance = (1-share)*(1-share)*rest.variance + share*share*now.variance
	return true
}

// watchDip counts the falls in size, in a row, that made tasks faster all the way down. Each
// says that the knee is lower still, but not how much, so the belief would only creep towards
// it. The next size is therefore lower than the belief asks for, and more so each time.
func (c *Controller) watchDip(before, now reading) {
	fell := math.Log(before.concurrency / now.concurrency)
	switch {
	case fell < 0.05:
	case before.cost-now.cost > 0.85*c.knee.slope()*fell+0.5*math.Sqrt(before.variance+now.variance):
		c.steepDips++
	default:
		c.steepDips = 0
	}
}

// bracket returns a size that is likely below the knee, and one that is likely above it.
// The noisier the readings, the further apart they must be to tell anything. A steep slope
// shows sooner, and costs more, so it brings them closer.
func (c *Controller) bracket(now reading, stopping bool) (low, high int) {
	k, noise := &c.knee, math.Sqrt(now.variance)
	slope := k.slope()
	low = round(k.quantile(0.35) * math.Exp(-(0.04+min(0.2, 0.3*noise))/slope))
	high = max(round(k.quantile(0.65)*math.Exp(0.05/slope)), int(float64(low)*math.Exp(min(0.7, 1.2*noise/slope))))

	low = round(float64(low) * math.Pow(0.8, float64(c.steepDips)))

	// Go no further than twice a size that is surely safe.
	twiceSafe := int(2 * k.quantile(unlikely))
	high = max(low+1, min(high, max(twiceSafe, int(1.5*k.quantile(0.5)))))
	high = min(high, max(twiceSafe, 2*c.size))
	if stopping { // looking below the knee would slow the drain
		low = round(k.quantile(0.5))
	}
	return max(min(low, high-1), c.size/2), high
}

// alternate takes the low size on even beats of the wall clock, and the high one on odd beats.
func (c *Controller) alternate(s Sample, low, high int) {
	beat := c.beat()
	number := (s.Wall + beat/4) / beat // one that is nearly over would be too short to read
	c.windowEnds = (number + 1) * beat

	size, why := high, becauseTryMore
	switch {
	case number%8 == 0 && !s.Stopping: // held at its ceiling, a pool would otherwise never look lower
		size = min(low, c.ceiling*3/4)
	case number%2 == 0:
		size = low
	}
	switch {
	case high < c.size:
		why = becauseSlower
	case size < c.size:
		why = becauseTryFewer
	}
	c.move(s, size, alternating, why)
}

// hurry grows the pool at once, if at its size the backlog would take more than a quarter
// of the time that a stop has left. It does not if a knee is known: more workers would
// then be no faster, and might make tasks fail.
func (c *Controller) hurry(s Sample) (grew bool) {
	if s.TimeLeft <= 0 || s.Running == 0 || c.size == c.ceiling || c.phase == backingOff || c.Knee() > 0 {
		return false
	}
	run := c.usual.mean
	if run == 0 { // no task has ended yet, so each takes at least as long as these have
		run = s.Ages.Seconds() / float64(s.Running)
	}
	needed := min(float64(s.Waiting+s.Behind)*run/(s.TimeLeft.Seconds()/4), float64(s.Running+s.Waiting))
	if needed < 1.25*float64(c.size) {
		return false
	}
	c.move(s, round(needed), climbing, becauseDeadline)
	c.knee.doubt(0.9, float64(c.size))
	return true
}
