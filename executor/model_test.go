package executor_test

import (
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
	if m.size() >= m.cfg.MaxPoolSize {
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
	for m.size() < m.eagerSize() && len(m.queue) > 0 {
		m.startQueued()
	}
}

// settle does all that a pool does unprompted.
func (m *model) settle() {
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
	if m.state != executor.Running && m.size() == 0 {
		m.state = executor.Terminated
	}
	m.counts.Active, m.counts.Queued = len(m.running), len(m.queue)
}

func without(ids []int, id int) []int {
	return slices.DeleteFunc(ids, func(other int) bool { return other == id })
}
