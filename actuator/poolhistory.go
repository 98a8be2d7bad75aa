package actuator

import (
	"slices"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/histogram"
	"github.com/threadpool/threadpool/internal/seam"
)

// A snapshot is what is sampled of a pool.
type snapshot struct {
	executor.Stats
	waiting
	adapted seam.Sizing
}

func snapshotOf(p *executor.Pool) snapshot {
	s := snapshot{Stats: p.Stats(), adapted: p.Seam().Sizing()}
	s.waiting = waiting{ready: s.Queued - s.Deferred, behindKeys: s.BehindKeys, inBackoff: s.InBackoff, delayed: s.Delayed}
	if s.BehindKeys > 0 {
		for _, longest := range p.Seam().LongestKeys(1) {
			s.longestLine = min(longest.Waiting, s.BehindKeys) // it was read a moment later
		}
	}
	return s
}

// sameSnapshot leaves out what changes only with something else, as the histograms and Failed do.
func sameSnapshot(a, b snapshot) bool {
	return a.State == b.State && a.Active == b.Active && a.Limit == b.Limit && a.waiting == b.waiting && a.adapted == b.adapted &&
		a.Accepted == b.Accepted && a.Completed == b.Completed && a.Dropped == b.Dropped &&
		a.Rejected == b.Rejected && a.CallerRan == b.CallerRan && a.Retried == b.Retried
}

// A sample is a pool at one time. Samples between which nothing changed share a snapshot.
type sample struct {
	at time.Time
	*snapshot
}

// A point is a sample without its histograms, which are large.
type point struct {
	at time.Time
	waiting
	active, limit int

	// Totals.
	arrived, completed, failed, retried uint64
	refused                             uint64 // rejected or dropped
	ended                               uint64 // completed or dropped
	timed                               uint64 // attempts
	runSeconds                          float64

	waitP99, runP99 time.Duration // since the point before
}

func (p *watchedPool) sample(now time.Time) {
	if before, after := p.snapshots.sampleChange(now); after != nil {
		p.points.add(now, (&sample{now, after}).pointAfter(&sample{snapshot: before}))
	}
	p.points.trim(now, chartWindow)
}

func (p *watchedPool) idle(now time.Time) bool {
	s := p.snapshots.settled(now)
	return s != nil && s.Active == 0 && s.inQueue() == 0 && !p.Config().Paused
}

func (s *sample) pointAfter(before *sample) point {
	waits, runs := s.since(before)
	return point{
		at: s.at, waiting: s.waiting, active: s.Active, limit: s.Limit,
		arrived: s.Accepted + s.Rejected, completed: s.Completed, failed: s.Failed, retried: s.Retried,
		refused: s.Rejected + s.Dropped, ended: s.Completed + s.Dropped,
		timed: s.RunTime.Count(), runSeconds: s.RunTime.SumSeconds(),
		waitP99: waits.Quantile(0.99), runP99: runs.Quantile(0.99),
	}
}

func (s *sample) since(before *sample) (waits, runs *histogram.Histogram) {
	return timesBetween(&before.QueueWait, &s.QueueWait), timesBetween(&before.RunTime, &s.RunTime)
}

// A poolState is a pool as it is now.
type poolState struct {
	cfg  executor.Config
	now  *sample
	busy []executor.Worker
}

func stateOf(p *executor.Pool) poolState {
	s := poolState{cfg: p.Config(), now: &sample{time.Now(), new(snapshotOf(p))}}
	if s.now.Active > 0 {
		s.busy = slices.DeleteFunc(p.Workers(), func(w executor.Worker) bool { return !w.Busy })
	}
	return s
}

func (s *poolState) longLived() (n int) {
	for _, w := range s.busy {
		if w.LongLived {
			n++
		}
	}
	return n
}

// A reading is a pool as it is now, with its past.
type reading struct {
	poolState
	samples  []*sample // at each sweep of the recent window; there is at least one
	stopping bool      // the app is
	leaving  bool      // the pool is being removed

	failures failures
	lines    []seam.KeyLoad // the longest; read only if a key is failing

	// These are for the method points.
	sweeps  []time.Time
	changes timeline[point]
}

func (p *watchedPool) read() *reading {
	r := new(reading)
	var snapshots timeline[*snapshot]
	r.sweeps = p.h.monitor.look(func() { snapshots, r.changes = p.snapshots.past, p.points })
	r.poolState = stateOf(p.Pool) // after the past, so that no count goes down
	// After the state, so that a pool which the drain has closed is not blamed.
	r.stopping, r.leaving = p.h.stopping(), p.Seam().IsLeaving()
	if r.failures.Report = p.Seam().Outcomes(); r.failures.FailingKeys > 0 {
		r.lines = p.Seam().LongestKeys(keysShown)
	}
	for at, s := range snapshots.atEach(recent(r.sweeps, r.now.at)) {
		r.samples = append(r.samples, &sample{at, s.value})
	}
	return r
}

// points yields one for each sweep of the chart's window. There is at least one.
func (r *reading) points(yield func(point) bool) {
	for at, change := range r.changes.atEach(r.sweeps) {
		p := change.value
		if p.at = at; !yield(p) {
			return
		}
	}
}

// isEnding reports whether the pool takes no more work, or soon will not, so that no advice applies.
func (r *reading) isEnding() bool { return r.stopping || r.leaving || r.now.State != executor.Running }

// then is the start of the recent window.
func (r *reading) then() *sample { return r.samples[0] }

// window is at least a second, so that a new pool's first task is not a huge rate.
func (r *reading) window() time.Duration { return max(r.now.at.Sub(r.then().at), time.Second) }

// A chartPoint covers the time since the one before. Rates are per second.
type chartPoint struct {
	Age       float32  `json:"age"`
	Arrived   float32  `json:"arrived"`
	Completed float32  `json:"completed"`
	Refused   float32  `json:"refused"`
	Retried   float32  `json:"retried,omitempty"`
	Wait      *float32 `json:"wait"` // p99; null if no task finished
	Run       *float32 `json:"run"`

	// Only for an adaptive pool.
	Limit  int `json:"limit,omitempty"`
	Active int `json:"active,omitempty"`
}

func (r *reading) chart() []chartPoint {
	chart, points := []chartPoint{}, slices.Collect(r.points)
	for i, p := range points[1:] {
		before := points[i]
		seconds := float32(max(p.at.Sub(before.at), time.Millisecond).Seconds())
		c := chartPoint{
			Age:       float32(r.now.at.Sub(p.at).Seconds()),
			Arrived:   float32(p.arrived-before.arrived) / seconds,
			Completed: float32(p.completed-before.completed) / seconds,
			Refused:   float32(p.refused-before.refused) / seconds,
			Retried:   float32(p.retried-before.retried) / seconds,
		}
		if p.timed > before.timed {
			c.Wait, c.Run = new(float32(p.waitP99.Seconds())), new(float32(p.runP99.Seconds()))
		}
		if r.cfg.Adaptive {
			c.Limit, c.Active = p.limit, p.active
		}
		chart = append(chart, c)
	}
	return chart
}
