package sizer

import (
	"math"
	"time"
)

// Runs sums up some attempts that have ended. The counts are floats because all that is
// done with them is statistics.
type Runs struct {
	Count, Failed          float64
	seconds, failedSeconds float64
	squares                float64 // of each one's seconds
}

// Add counts one attempt.
func (r *Runs) Add(took time.Duration, failed bool) {
	seconds := float64(took) * 1e-9
	r.Count++
	r.seconds += seconds
	r.squares += seconds * seconds
	if failed {
		r.Failed++
		r.failedSeconds += seconds
	}
}

// merge adds other runs to a share of these.
func (r *Runs) merge(other Runs, kept float64) {
	r.Count = kept*r.Count + other.Count
	r.Failed = kept*r.Failed + other.Failed
	r.seconds = kept*r.seconds + other.seconds
	r.failedSeconds = kept*r.failedSeconds + other.failedSeconds
	r.squares = kept*r.squares + other.squares
}

func (r *Runs) succeeded() float64   { return r.Count - r.Failed }
func (r *Runs) failureRate() float64 { return r.Failed / max(r.Count, 1) }
func (r *Runs) mean() float64        { return r.seconds / max(r.Count, 1) }

// spread is the variance of the run times over the square of their mean. It is 0 if all
// are equal, and 1 if they are exponential.
func (r *Runs) spread() float64 {
	if r.seconds == 0 {
		return 0
	}
	return max(0, r.squares*r.Count/(r.seconds*r.seconds)-1)
}

// A window adds up consecutive samples.
type window struct {
	Runs
	elapsed float64 // seconds
	aged    float64 // how much the total age of the running tasks grew, in seconds

	// Sums over time, in task-seconds. In crowding each running task counts as many times
	// as there were tasks running.
	running, crowding, waiting float64
}

func (w *window) add(s Sample, aged time.Duration) {
	w.merge(s.Ended, 1)
	seconds, running := s.Elapsed.Seconds(), float64(s.Running)
	w.elapsed += seconds
	w.aged += aged.Seconds()
	w.running += seconds * running
	w.crowding += seconds * running * running
	w.waiting += seconds * float64(s.Waiting)
}

func (w *window) meanRunning() float64 { return w.running / max(w.elapsed, 1e-9) }

// hasBacklog reports whether tasks waited for workers enough to matter.
func (w *window) hasBacklog() bool { return w.waiting > 0.05*w.running }

// A reading is what a window says.
type reading struct {
	concurrency float64 // how many tasks ran at once, as a typical one of them saw it
	cost        float64 // ln(seconds of work for each success)
	variance    float64 // of cost
	spread      float64 // of the run times that variance assumes
}

// read needs a window with a success in it.
func (w *window) read(usual typicalRun) reading {
	// The tasks that are still running have used time too. Leaving it out would flatter a
	// size that has just grown, since short tasks end first. But if all tasks take about
	// as long, that time is only noise: those that have ended tell the cost exactly.
	spread, unfinished := max(w.spread(), usual.recent.spread()), w.aged/max(w.seconds, 1e-9)
	seconds := w.seconds + min(1, max(spread, unfinished*unfinished))*w.aged

	// Tasks that queue downstream are delayed together, so they vary less among themselves
	// than their mean does from one window to the next.
	spread = max(spread, 0.05, 0.6*math.Sqrt(spread))

	// A window in which much of the work is unfinished says little. A hang begins like that.
	return reading{
		concurrency: max(1, w.crowding/max(w.running, 1e-9)),
		spread:      spread,
		cost:        math.Log(max(seconds, w.seconds/4)/w.succeeded() + 1e-9),
		variance:    (spread+w.Failed/w.succeeded())/w.Count + min(1, unfinished*unfinished/6),
	}
}

// typicalRun describes recent run times. It sets every time scale.
type typicalRun struct {
	mean   float64 // of the latest windows
	count  float64 // how many runs mean stands for
	recent Runs    // reaches further back, since a few long tasks can make most of the spread
}

// add fades what is older than both 500 runs and ten seconds.
func (t *typicalRun) add(s Sample) {
	t.recent.merge(s.Ended, 1-min(0.5, s.Ended.Count/500, s.Elapsed.Seconds()/10))
	if t.count == 0 {
		t.mean = t.recent.mean()
	}
}

func (t *typicalRun) learnMean(r *Runs) {
	t.count = min(t.count, 30) + r.Count
	t.mean += (r.mean() - t.mean) * r.Count / t.count
}

// underWay is the mean age of a running task, or the mean run time if that is more. Where
// a few tasks are very long, most workers are busy with one of those.
func (t typicalRun) underWay() float64 { return t.mean * max(1, (1+t.recent.spread())/2) }

func duration(seconds float64) time.Duration {
	return time.Duration(min(seconds, 1e8) * float64(time.Second))
}
