package actuator

import (
	"slices"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/histogram"
	"github.com/threadpool/threadpool/internal/seam"
)

// chartWindow is the span of the charts, and the most that sizing looks back.
const chartWindow = 2 * time.Minute

// A history is a pool's past. It has at least one sample and one point. Neither
// changes once added, so a copy of the slices can be read without the lock.
type history struct {
	samples []*sample // over recentWindow
	points  []point   // over chartWindow
}

type sample struct {
	at time.Time
	executor.Stats
	waiting
	adapted seam.Sizing
}

func sampleOf(p *executor.Pool, at time.Time) *sample {
	s := &sample{at: at, Stats: p.Stats(), adapted: p.Seam().Sizing()}
	s.waiting = waiting{ready: s.Queued - s.Deferred, behindKeys: s.BehindKeys, inBackoff: s.InBackoff, delayed: s.Delayed}
	if s.BehindKeys > 0 {
		for _, longest := range p.Seam().LongestKeys(1) {
			s.longestLine = min(longest.Waiting, s.BehindKeys) // it was read a moment later
		}
	}
	return s
}

// A point is a sample without its histograms, which are large.
type point struct {
	at time.Time
	waiting
	active, limit int

	// Totals.
	arrived, completed, retried uint64
	refused                     uint64 // rejected or dropped
	ended                       uint64 // completed or dropped
	timed                       uint64 // attempts
	runSeconds                  float64

	waitP99, runP99 time.Duration // since the point before
}

func newHistory(first *sample) history {
	return history{[]*sample{first}, []point{first.pointAfter(first)}}
}

func (h *history) add(next *sample) {
	h.points = append(h.points, next.pointAfter(h.samples[len(h.samples)-1]))
	h.points = covering(h.points, func(p point) bool { return next.at.Sub(p.at) < chartWindow })
	h.samples = recent(append(h.samples, next), next.at)
}

func (s *sample) taken() time.Time { return s.at }

func (s *sample) pointAfter(before *sample) point {
	waits, runs := s.since(before)
	return point{
		at: s.at, waiting: s.waiting, active: s.Active, limit: s.Limit,
		arrived: s.Accepted + s.Rejected, completed: s.Completed, retried: s.Retried,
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
	s := poolState{cfg: p.Config(), now: sampleOf(p, time.Now())}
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
	history
	stopping bool // the app is
}

func (p *watchedPool) read() *reading {
	r := &reading{history: past(p.h.monitor, &p.history)}
	r.poolState = stateOf(p.Pool) // after the history, so that no count goes down
	r.stopping = p.h.stopping()   // after the state, so that a pool which the drain has closed is not blamed
	r.samples = recent(r.samples, r.now.at)
	return r
}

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
	chart := []chartPoint{}
	for i, p := range r.points[1:] {
		before := r.points[i]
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
