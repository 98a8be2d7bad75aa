package natsfx

import (
	"math"
	"sync/atomic"
	"time"
)

const (
	// A message is quick if its handler succeeds within this time of its arrival, its wait included.
	quickWithin = 10 * time.Millisecond

	maxReserve = maxBatch
)

// A reserve is how many messages a feed may hold beyond two for each worker. Quick handlers
// need them, or they would spend most of their time waiting for a pull.
//
// It grows by one with each quick message, and any other ends it. So it stays near the number
// that the pool gets through in quickWithin, whatever else the pool has to do.
type reserve struct{ n atomic.Int32 }

func (r *reserve) size() int { return int(min(r.n.Load(), maxReserve)) }
func (r *reserve) end()      { r.n.Store(0) }

// note takes an attempt that has returned. One on its last delivery never counts as quick:
// messages that the broker will not deliver again should not wait in a process that may stop.
func (r *reserve) note(a *attempt) {
	switch {
	case a.err != nil || a.isLast || a.isOverdue():
		r.end()
	case r.n.Load() < maxReserve:
		r.n.Add(1)
	}
}

func (a *attempt) isOverdue() bool { return time.Since(a.enqueuedAt) > quickWithin }

// share returns how many attempts the feed may have in the pool at once. The reserve waits outside: in
// the queue it would take the room that other tasks need, such as those that handlers submit.
func (p *pump) share() int {
	if p.cfg.Partitions > 0 || growsWhenFull(p.pool.Config()) {
		return math.MaxInt
	}
	return 2 * p.workers()
}
