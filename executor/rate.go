// How the rate and the pause work
//
// A pool that has either has a gate, which every attempt passes as it starts: when a worker claims it, and when
// a waiting worker runs it itself. Tasks that the gate holds back stay in the queue, and workers park as if that
// were empty. So all of the queue is backlog, and a task makes room when it starts and not when it ends.
//
// The gate opens one interval after the last start. A timer then settles the pool, which wakes a worker or starts
// one. Timers are late by about a millisecond, which alone would limit the rate to 1,000. So a start that has waited
// for the timer counts as made on time, and those that have fallen due meanwhile follow at once:
//
//	due:      |    |    |    |    |    |
//	started:  |           ||   |      ||        each burst is the timer firing late
//
// They need not be queued yet: the next task of a key, or of a blocked submitter, comes only after the last has
// started. But time in which no task waited is never made up, so an idle pool saves up no burst.

package executor

import (
	"math"
	"time"
)

// mostLateness is the most that a pool makes up for. It lets a second have half a percent more than the rate.
const mostLateness = 5 * time.Millisecond

// A gate keeps a pool to Config.Rate and Config.Paused. takeMu guards it.
type gate struct {
	// Written under both locks, read under either.
	on       bool
	paused   bool          // the pool is, and no stop has resumed it
	interval time.Duration // between two starts

	lastStart  time.Duration // when that was due, on the pool's clock; 0 if there has been none
	lateness   time.Duration // how long after that it was made, if the next was due by then; or 0
	catchingUp bool          // the next task to start has waited for the timer, or behind one that did
	unused     time.Duration // how long it had been open before each start, in all; see isBottleneck

	timer    *time.Timer
	timerSet bool
	changed  broadcast // for waiting workers: it may have opened, or a task has left the queue
	reset    broadcast // when its settings have been applied
}

// applyGateLocked is for when the settings have changed, or a stop has begun. A new pool needs no lock.
func (p *Pool) applyGateLocked() {
	g := &p.gate
	g.paused, g.interval = p.cfg.Paused && !p.isStoppingLocked(), 0
	if p.cfg.Rate > 0 {
		g.interval = time.Duration(min(math.Ceil(float64(time.Second)/p.cfg.Rate), float64(never/2)))
	}
	wasOn := g.on
	if g.on = g.paused || g.interval > 0; wasOn && !g.on {
		p.deferred.madeReady = true // the gate may have held more than the queue does, and those need workers
	}
	g.stop()
	g.changed.wakeAll()
	g.reset.wakeAll()
}

func (g *gate) stop() {
	if g.timerSet, g.catchingUp = false, false; g.timer != nil {
		g.timer.Stop()
	}
}

func (g *gate) opensAt() time.Duration {
	if g.lastStart == 0 {
		return 0
	}
	return g.lastStart + g.interval
}

// gateIsOpenLocked reports whether an attempt may start. If not, the pool is settled when one may. now may be
// a little old, or 0. takeMu is enough.
func (p *Pool) gateIsOpenLocked(now time.Duration) bool {
	g := &p.gate
	if g.paused {
		return false
	}
	if now >= g.opensAt() || p.now() >= g.opensAt() {
		return true
	}
	g.catchingUp = true
	p.settleWhenGateOpensLocked()
	return false
}

func (p *Pool) settleWhenGateOpensLocked() {
	switch g := &p.gate; {
	case g.timerSet:
	case g.timer == nil:
		g.timerSet, g.timer = true, time.AfterFunc(g.opensAt()-p.now(), p.onGateTimer)
	default:
		g.timerSet = true
		g.timer.Reset(g.opensAt() - p.now())
	}
}

func (p *Pool) onGateTimer() {
	p.lock()
	defer p.unlock()
	p.gate.timerSet = false
	p.gate.catchingUp = p.gate.catchingUp && p.queuedLocked() > 0
	p.gate.changed.wakeAll()
}

// passGateLocked records a start through the open gate. now is as for gateIsOpenLocked. takeMu is enough.
func (p *Pool) passGateLocked(now time.Duration) {
	g := &p.gate
	if now == 0 || now < g.opensAt() {
		now = p.now()
	}
	due := now
	switch {
	case g.catchingUp:
		due = max(g.opensAt(), now-mostLateness)
	case now-g.opensAt() <= mostLateness:
		due = max(g.opensAt(), now-g.lateness)
	}
	g.unused += due - g.opensAt()
	if g.lastStart, g.lateness = due, 0; g.opensAt() <= now {
		g.lateness = now - due
	}
	g.catchingUp = g.lateness > 0 && p.queuedLocked() > 0
	g.changed.wakeAll()
	p.wakeBlockedLocked()
}

// claimThroughGateLocked is dequeueLocked for a worker of a pool that has a gate. takeMu is enough.
func (p *Pool) claimThroughGateLocked(e *entry, now time.Duration) bool {
	if p.queuedLocked() == 0 || !p.gateIsOpenLocked(now) {
		return false
	}
	p.dequeueLocked(e)
	p.passGateLocked(now)
	if p.freeWorkersLocked() <= 1 && p.mayGrowAtGateLocked() { // the one is the caller
		p.settleWhenGateOpensLocked()
	}
	return true
}

// findWorkerAtGateLocked is findWorkersLocked for a pool that has a gate. It starts a worker only for a task that
// can start now, so that waiting takes none.
func (p *Pool) findWorkerAtGateLocked() {
	belowCore := len(p.workers) < p.cfg.CorePoolSize
	if (belowCore || p.freeWorkersLocked() == 0) && p.mayGrowAtGateLocked() && p.gateIsOpenLocked(0) {
		p.spawnLocked(nil)
	}
}

// mayGrowAtGateLocked reports whether a task is queued, and the pool may start a worker for it. takeMu is enough.
func (p *Pool) mayGrowAtGateLocked() bool {
	if len(p.workers) >= p.limit || p.queuedLocked() == 0 {
		return false
	}
	capacity := p.cfg.QueueCapacity
	return len(p.workers) < p.eagerSizeLocked() || capacity != Unbounded && p.queuedLocked()+p.deferred.bounded() >= capacity
}

// capacityAtGateLocked returns how many tasks may wait at the gate. Under a rate, a short queue holds as many as
// could have had a worker at once, or a pool with none would refuse a burst that it has the workers for.
// takeMu is enough.
func (p *Pool) capacityAtGateLocked() int {
	if p.gate.paused {
		return p.cfg.QueueCapacity
	}
	return max(p.cfg.QueueCapacity, p.limit-p.busy)
}

// creditAtGateLocked is newCreditLocked for a pool that has a gate.
func (p *Pool) creditAtGateLocked() int {
	switch room := p.queueRoomLocked(); {
	case p.gate.paused || len(p.workers) >= p.limit:
		return max(0, room)
	case len(p.workers) >= p.eagerSizeLocked(): // the task that fills the queue may get a new worker
		return max(0, min(room, p.cfg.QueueCapacity-p.queuedLocked()-p.deferred.room())-1)
	}
	return 0
}

// isBottleneck reports whether it was the gate that held tasks back in the time that has just elapsed, and not a
// lack of workers: it was shut for nine tenths of it. It then counts afresh.
func (g *gate) isBottleneck(now, elapsed time.Duration) bool {
	unused := g.unused + max(0, now-g.opensAt())
	g.unused = 0
	return g.paused || g.on && unused <= elapsed/10
}
