package executor_test

import (
	"math"
	"slices"
	"time"

	"github.com/threadpool/threadpool/executor"
)

// model is a pool with no concurrency: what a real one must look like whenever
// it has settled.
type model struct {
	cfg      executor.Config
	state    executor.State
	now      time.Duration
	running  []int
	queue    []int
	blocked  []int
	idle     []time.Duration // since when, the longest idle first
	largest  int
	counts   counts
	returned map[int]error // from the submission
	ended    map[int]error // nil if it ran, or why it did not

	// How many workers a pool starts as its gate opens is up to the scheduler. So a pool that may have a
	// rate or a pause has one size, and its idle workers are not modelled.
	gated     bool
	started   bool          // a task has, while there was a rate
	lastStart time.Duration // when
}

func (m *model) paused() bool  { return m.cfg.Paused && m.state == executor.Running }
func (m *model) hasGate() bool { return m.paused() || m.cfg.Rate > 0 }

// admitGated queues a task if there is room, and leaves it to startGated.
func (m *model) admitGated(id int) bool {
	room, free := m.cfg.QueueCapacity, max(0, m.cfg.MaxPoolSize-len(m.running))
	switch {
	case m.cfg.QueueCapacity == executor.Unbounded:
		room = math.MaxInt
	case !m.hasGate():
		room += free
	case !m.paused():
		room = max(room, free)
	}
	if len(m.queue) >= room {
		return false
	}
	m.accept(id, &m.queue)
	m.startGated()
	return true
}

func (m *model) startGated() {
	for len(m.queue) > 0 && len(m.running) < m.cfg.MaxPoolSize && !m.paused() {
		if m.cfg.Rate > 0 {
			if m.started && (m.now-m.lastStart).Seconds() < 1/m.cfg.Rate {
				return
			}
			m.started, m.lastStart = true, m.now
		}
		m.startQueued()
	}
}

func (m *model) size() int { return len(m.running) + len(m.idle) }

// eagerSize is how many workers there are before a task waits.
func (m *model) eagerSize() int {
	if m.cfg.GrowFirst {
		return m.cfg.MaxPoolSize
	}
	return max(m.cfg.CorePoolSize, 1)
}

func (m *model) submit(id int) {
	if m.state == executor.Running && m.admit(id) {
		return
	}
	if m.state != executor.Running {
		m.reject(id, executor.ErrShutdown)
		return
	}
	switch m.cfg.Rejection {
	case executor.Abort:
		m.reject(id, executor.ErrSaturated)
	case executor.CallerRuns:
		if m.hasGate() {
			m.reject(id, executor.ErrSaturated)
			return
		}
		m.reject(id, nil)
		m.ended[id] = nil
	case executor.Discard:
		m.reject(id, nil)
		m.ended[id] = executor.ErrDiscarded
	case executor.DiscardOldest:
		m.drop(m.queue[0], executor.ErrDiscarded)
		m.accept(id, &m.queue)
	case executor.Block:
		m.blocked = append(m.blocked, id)
	}
}

func (m *model) admit(id int) bool {
	switch {
	case m.gated:
		return m.admitGated(id)
	case m.size() < m.eagerSize() && (!m.cfg.GrowFirst || len(m.idle) == 0):
		m.accept(id, &m.running)
	case len(m.idle) > 0:
		m.idle = m.idle[:len(m.idle)-1]
		m.accept(id, &m.running)
	case m.cfg.QueueCapacity == executor.Unbounded || len(m.queue) < m.cfg.QueueCapacity:
		m.accept(id, &m.queue)
	case m.size() < m.cfg.MaxPoolSize:
		m.accept(id, &m.running)
	default:
		return false
	}
	return true
}

func (m *model) accept(id int, into *[]int) {
	*into = append(*into, id)
	m.counts.Accepted++
	m.returned[id] = nil
}

func (m *model) reject(id int, err error) {
	m.counts.Rejected++
	m.returned[id] = err
}

func (m *model) drop(id int, reason error) {
	m.queue = without(m.queue, id)
	m.counts.Dropped++
	m.ended[id] = reason
}

func (m *model) finish(id int) {
	m.running = without(m.running, id)
	m.counts.Completed++
	m.ended[id] = nil
	if m.gated || m.size() >= m.cfg.MaxPoolSize {
		return
	}
	if len(m.queue) > 0 {
		m.startQueued()
	} else {
		m.idle = append(m.idle, m.now)
	}
}

func (m *model) startQueued() { m.running, m.queue = append(m.running, m.queue[0]), m.queue[1:] }

func (m *model) reconfigure(cfg executor.Config) {
	if cfg.CorePoolSize < m.cfg.CorePoolSize || cfg.AllowCoreTimeout && !m.cfg.AllowCoreTimeout {
		for i := range m.idle {
			m.idle[i] = m.now
		}
	}
	m.cfg = cfg
	for !m.gated && m.size() < m.eagerSize() && len(m.queue) > 0 {
		m.startQueued()
	}
}

// settle does all that a pool does unprompted.
func (m *model) settle() {
	if m.gated {
		m.startGated()
	}
	for len(m.blocked) > 0 {
		if m.state != executor.Running {
			m.reject(m.blocked[0], executor.ErrShutdown)
		} else if !m.admit(m.blocked[0]) {
			break
		}
		m.blocked = m.blocked[1:]
	}
	m.largest = max(m.largest, m.size())
	for len(m.idle) > 0 {
		expired := (m.size() > m.cfg.CorePoolSize || m.cfg.AllowCoreTimeout) && m.now-m.idle[0] >= m.cfg.KeepAlive
		if !expired && m.size() <= m.cfg.MaxPoolSize && m.state == executor.Running {
			break
		}
		m.idle = m.idle[1:]
	}
	if m.state != executor.Running && m.size()+len(m.queue) == 0 {
		m.state = executor.Terminated
	}
	m.counts.Active, m.counts.Queued = len(m.running), len(m.queue)
}

func without(ids []int, id int) []int {
	return slices.DeleteFunc(ids, func(other int) bool { return other == id })
}
