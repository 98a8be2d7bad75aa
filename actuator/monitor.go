package actuator

import (
	"slices"
	"sync"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/access"
	"github.com/threadpool/threadpool/internal/histogram"
)

const (
	sampleEvery  = time.Second
	recentWindow = 10 * time.Second // of rates, recent percentiles and findings
	chartWindow  = 2 * time.Minute  // of charts, and the most that sizing looks back
)

// A monitor remembers the recent past of each pool, because pools only count.
type monitor struct {
	pools *executor.Registry

	mu     sync.Mutex
	swept  time.Time
	series map[*executor.Pool]*series
	calls  map[*command.Command][]*callSample // over recentWindow
}

type callSample struct {
	at time.Time
	command.Stats
}

// A series has at least one sample and one point. Neither changes once added, so
// a copy of the slices can be read without the lock.
type series struct {
	samples []*sample // over recentWindow
	points  []point   // over chartWindow
}

type sample struct {
	at time.Time
	executor.Stats
}

// A point is a sample without its histograms, which are large.
type point struct {
	at                          time.Time
	arrived, completed, refused uint64 // totals; refused includes dropped
	timed                       uint64
	runSeconds                  float64
	waitP99, runP99             time.Duration // since the point before
}

func histogramOf(h *executor.Histogram) *histogram.Histogram { return access.Open(h) }

func (s *sample) pointAfter(before *sample) point {
	waits, runs := s.since(before)
	return point{
		at: s.at, arrived: s.Accepted + s.Rejected, completed: s.Completed, refused: s.Rejected + s.Dropped,
		timed: s.RunTime.Count(), runSeconds: s.RunTime.SumSeconds(),
		waitP99: waits.Quantile(0.99), runP99: runs.Quantile(0.99),
	}
}

func (s *sample) since(before *sample) (waits, runs histogram.Histogram) {
	return histogramOf(&s.QueueWait).Since(histogramOf(&before.QueueWait)), histogramOf(&s.RunTime).Since(histogramOf(&before.RunTime))
}

func newSeries(first *sample) *series {
	return &series{[]*sample{first}, []point{first.pointAfter(first)}}
}

func newMonitor(pools *executor.Registry, commands []*command.Command) *monitor {
	m := &monitor{pools: pools, swept: time.Now(), series: make(map[*executor.Pool]*series)}
	for _, p := range pools.Pools() {
		m.series[p] = newSeries(&sample{m.swept, p.Stats()})
	}
	m.calls = make(map[*command.Command][]*callSample)
	for _, c := range commands {
		m.calls[c] = []*callSample{{m.swept, c.Stats()}}
	}
	return m
}

// of needs mu. A pool that the last sweep did not see had done nothing by then.
func (m *monitor) of(p *executor.Pool) *series {
	if m.series[p] == nil {
		m.series[p] = newSeries(&sample{at: m.swept})
	}
	return m.series[p]
}

// sweep samples every pool, unless that was done within the given time.
func (m *monitor) sweep(unlessWithin time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	now := time.Now()
	if now.Sub(m.swept) < unlessWithin {
		return
	}
	for _, p := range m.pools.Pools() {
		s, next := m.of(p), &sample{now, p.Stats()}
		s.points = append(s.points, next.pointAfter(s.samples[len(s.samples)-1]))
		s.points = covering(s.points, func(p point) bool { return now.Sub(p.at) < chartWindow })
		s.samples = recent(append(s.samples, next), now)
	}
	for c, samples := range m.calls {
		m.calls[c] = recent(append(samples, &callSample{now, c.Stats()}), now)
	}
	m.swept = now
}

// covering returns the items within a window and the one before them, which is
// the baseline for the window's counts.
func covering[T any](items []T, within func(T) bool) []T {
	first := slices.IndexFunc(items, within)
	if first < 0 {
		first = len(items)
	}
	return items[max(0, first-1):]
}

// recent trims samples to the nearest that they come to the recent window.
func recent[S interface{ taken() time.Time }](samples []S, now time.Time) []S {
	return covering(samples, func(s S) bool { return now.Sub(s.taken()) < recentWindow-sampleEvery/2 })
}

func (s *sample) taken() time.Time     { return s.at }
func (s *callSample) taken() time.Time { return s.at }

// catchUp samples if nothing else does, as in a handler that was not started.
func (m *monitor) catchUp() { m.sweep(sampleEvery * 3 / 2) }

// readCalls returns a command at the start of the recent window, and now.
func (m *monitor) readCalls(c *command.Command) (then, now *callSample) {
	m.catchUp()
	m.mu.Lock()
	defer m.mu.Unlock()
	now = &callSample{time.Now(), c.Stats()}
	return recent(m.calls[c], now.at)[0], now
}

// A reading is a pool as it is now, with its past.
type reading struct {
	name string
	cfg  executor.Config
	now  *sample
	busy []executor.Worker
	series
}

func (m *monitor) read(p *executor.Pool) *reading {
	m.catchUp()
	m.mu.Lock()
	r := &reading{name: p.Name(), series: *m.of(p)}
	m.mu.Unlock()

	r.cfg, r.now = p.Config(), &sample{time.Now(), p.Stats()} // after the series, so that no count goes down
	r.samples = recent(r.samples, r.now.at)
	if r.now.Active > 0 {
		r.busy = slices.DeleteFunc(p.Workers(), func(w executor.Worker) bool { return !w.Busy })
	}
	return r
}

// then is the start of the recent window.
func (r *reading) then() *sample { return r.samples[0] }

// window is at least a second, so that a new pool's first task is not a huge rate.
func (r *reading) window() time.Duration { return max(r.now.at.Sub(r.then().at), time.Second) }

func (r *reading) longLived() (n int) {
	for _, w := range r.busy {
		if w.LongLived {
			n++
		}
	}
	return n
}
