package executor

import "math"

// An obstacle is why a pool has no room for a task.
type obstacle uint8

const (
	noObstacle      obstacle = iota
	poolFull                 // limit + QueueCapacity tasks are in flight
	tooManyDeferred          // the task cannot start yet, and QueueCapacity others cannot either
	keyFull                  // KeyQueueCapacity tasks wait behind the first on its key
	obstacles
)

// A placement is where a task that could start at once goes.
type placement uint8

const (
	nowhere placement = iota
	inQueue
	onNewWorker
)

// admit accepts e, or says why it cannot. The caller holds both locks.
func (p *Pool) admit(e *entry) obstacle {
	t := e.options()
	place, line, why := p.placeFor(t)
	switch {
	case why != noObstacle:
	case t != nil:
		p.acceptWithOptions(t, line, place)
	case place == inQueue:
		p.acceptPlain(e)
	case p.ranked.len() > 0: // the new worker must take the highest priority
		p.acceptPlain(e)
		p.spawn(nil)
	default:
		p.countAccepted(e)
		p.spawn(e)
	}
	return why
}

// acceptPlain queues a task that has no options. The caller holds both locks.
func (p *Pool) acceptPlain(e *entry) {
	p.countAccepted(e)
	p.enqueue(e)
	p.watchOldest(e)
}

// placeFor says where a task would go, and in which key's line, or why there is no room for it. t is
// nil for a plain task. The caller holds both locks.
func (p *Pool) placeFor(t *optionTask) (place placement, line *keyLine, why obstacle) {
	if t != nil {
		line = p.deferred.keys.find(t.key)
	}
	behind := line != nil && line.length > 0
	switch limit := p.cfg.KeyQueueCapacity; {
	case behind && limit > 0 && line.length > limit:
		return nowhere, nil, keyFull
	case !behind && (t == nil || t.eligibleAt == 0):
		place = p.placeForRunnable()
	case p.cfg.QueueCapacity != Unbounded && p.deferred.bounded() >= p.cfg.QueueCapacity:
		return nowhere, nil, tooManyDeferred
	case p.notFull():
		place = inQueue
	}
	if place == nowhere {
		why = poolFull
	}
	return place, line, why
}

// placeForRunnable has the JDK's rule: a new worker below the core size, then the queue,
// then a new worker below the maximum. The caller holds both locks.
func (p *Pool) placeForRunnable() placement {
	if p.cfg.growsFirst() {
		return p.placeGrowingFirst()
	}
	size := len(p.workers)
	atCore := size >= max(p.cfg.CorePoolSize, 1)
	if p.deferred.room() > 0 { // deferred tasks can fill the queue, and the pool, while workers are idle
		if !p.notFull() {
			return nowhere
		}
		if atCore && p.backlog() < 0 {
			return inQueue
		}
	}
	switch {
	case atCore && p.queueRoom() > 0:
		return inQueue
	case size < p.limit:
		return onNewWorker
	}
	return nowhere
}

// placeGrowingFirst has the rule for GrowFirst and Adaptive: a free worker, then a new one below the
// limit, then the queue. The caller holds both locks.
func (p *Pool) placeGrowingFirst() placement {
	switch {
	case p.deferred.room() > 0 && !p.notFull():
		return nowhere
	case p.backlog() < 0 && (p.queueRoom() > 0 || p.deferred.room() > 0):
		return inQueue
	case len(p.workers) < p.limit:
		return onNewWorker
	case p.queueRoom() > 0:
		return inQueue
	case p.adaptive != nil:
		p.adaptive.turnedAway = true
	}
	return nowhere
}

// eagerSize is how many workers the pool starts before it lets a task wait. The caller
// holds a lock.
func (p *Pool) eagerSize() int {
	if p.cfg.growsFirst() {
		return p.limit
	}
	return max(p.cfg.CorePoolSize, 1)
}

// idleWorkersLocked counts the tasks that could each have a worker at once, without filling the queue first.
func (p *Pool) idleWorkersLocked() int {
	size := p.eagerSize()
	if p.cfg.QueueCapacity == 0 {
		size = p.limit
	}
	return max(0, -p.backlog()) + max(0, min(size, math.MaxInt32)-len(p.workers))
}

// newCredit counts the tasks that need nothing but to be queued. The caller holds both locks.
func (p *Pool) newCredit() int {
	switch {
	case p.isStopping(): // the drain must know who submits
		return 0
	case p.cfg.MaxQueueWait > 0 && p.timer.scanDue == never: // the next task must set the timer
		return 0
	case len(p.workers) >= p.eagerSize():
		return max(0, p.queueRoom())
	case p.cfg.growsFirst(): // beyond the free workers, a task gets a new one
		return max(0, min(p.queueRoom(), -p.backlog()))
	}
	return 0 // below the core size, every task does
}

// queueRoom counts the tasks that can be queued with the workers there are. It may be
// negative. Between changes of shape only submissions lower it, which is what makes
// credit safe. The caller holds both locks.
func (p *Pool) queueRoom() int {
	if p.cfg.QueueCapacity == Unbounded {
		return math.MaxInt32
	}
	room := min(p.cfg.QueueCapacity, math.MaxInt/2) - p.backlog() - p.deferred.room()
	if p.blocked.waking != nil {
		room-- // reserved for it
	}
	return room
}

// notFull reports whether fewer than limit + QueueCapacity tasks are in flight.
// The caller holds both locks.
func (p *Pool) notFull() bool {
	return p.queueRoom() > -max(0, p.limit-len(p.workers))
}

// neverFits reports whether e has a delay, which a pool with no queue has no room for
// however long its submitter waits. The caller holds a lock.
func (p *Pool) neverFits(e *entry) bool {
	t := e.options()
	return t != nil && t.eligibleAt > 0 && p.cfg.QueueCapacity == 0
}

// refusal returns the error for a task that is not accepted. The caller holds a lock.
func (p *Pool) refusal(why obstacle) error { return p.cfg.refusals[why] }

// findWorkers wakes a worker for the queued tasks, and starts those that their submitters would have
// started: a task may also join the queue when its turn or its time comes. The caller holds both locks.
func (p *Pool) findWorkers() {
	p.wakeWorker()
	// A queue that only a resize has left overfull starts no worker, as in the JDK.
	mayOverflow := p.cfg.QueueCapacity != Unbounded && (p.deferred.madeReady || p.deferred.count > 0)
	p.deferred.madeReady = false
	for len(p.workers) < p.limit && p.backlog() > 0 {
		overflows := mayOverflow && p.backlog()+p.deferred.bounded() > p.cfg.QueueCapacity
		if len(p.workers) >= p.eagerSize() && !overflows {
			return
		}
		p.spawn(nil)
	}
}
