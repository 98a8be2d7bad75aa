package executor

import "math"

// An obstacle is why a pool has no room for a task.
type obstacle uint8

const (
	noObstacle      obstacle = iota
	poolFull                 // limit + QueueCapacity tasks are in flight
	tooManyDeferred          // the task cannot start yet, and QueueCapacity others cannot either
	keyFull                  // KeyQueueCapacity tasks wait behind the first on its key
	keyHasItsShare           // with no KeyQueueCapacity, its key's line is too long for the room that is left
	obstacles
)

// A placement is where a task that could start at once goes.
type placement uint8

const (
	nowhere placement = iota
	inQueue
	onNewWorker
)

// admitLocked accepts e, or says why it cannot.
func (p *Pool) admitLocked(e *entry) obstacle {
	t := e.options()
	place, line, why := p.placeForLocked(t)
	switch {
	case why != noObstacle:
	case t != nil:
		p.deferred.acceptLocked(t, line, place)
	case place == inQueue:
		p.acceptPlainLocked(e)
	case p.ranked.len() > 0: // the new worker must take the highest priority
		p.acceptPlainLocked(e)
		p.spawnLocked(nil)
	default:
		p.countAcceptedLocked(e)
		p.spawnLocked(e)
	}
	return why
}

// acceptPlainLocked queues a task that has no options.
func (p *Pool) acceptPlainLocked(e *entry) {
	p.countAcceptedLocked(e)
	p.enqueueLocked(e)
	p.deferred.watchOldestLocked(e)
}

// placeForLocked says where a task would go, and in which key's line, or why there is no room for it. t is nil
// for a plain task.
func (p *Pool) placeForLocked(t *optionTask) (place placement, line *keyLine, why obstacle) {
	if t != nil {
		line = p.deferred.keys.find(t.key)
	}
	behind := line != nil && line.length > 0
	switch limit := p.cfg.KeyQueueCapacity; {
	case behind && limit > 0 && line.length > limit:
		return nowhere, nil, keyFull
	case !behind && (t == nil || t.delay == 0):
		place = p.placeForRunnableLocked()
	case p.cfg.QueueCapacity != Unbounded && p.deferred.bounded() >= p.cfg.QueueCapacity:
		return nowhere, nil, tooManyDeferred
	case !p.notFullLocked():
	case behind && limit == 0 && line.roomNeeded() > p.deferredRoomLocked():
		return nowhere, nil, keyHasItsShare
	default:
		place = inQueue
	}
	if place == nowhere {
		why = poolFull
	}
	return place, line, why
}

// placeForRunnableLocked has the JDK's rule: a new worker below the core size, then the queue, then a new
// worker below the maximum.
func (p *Pool) placeForRunnableLocked() placement {
	switch {
	case p.gate.on && p.notFullLocked():
		return inQueue
	case p.gate.on && p.adaptive != nil:
		p.adaptive.turnedAway = true
		return nowhere
	case p.gate.on:
		return nowhere
	case p.cfg.growsFirst():
		return p.placeGrowingFirstLocked()
	}
	size := len(p.workers)
	atCore := size >= max(p.cfg.CorePoolSize, 1)
	if p.deferred.room() > 0 { // deferred tasks can fill the queue, and the pool, while workers are idle
		if !p.notFullLocked() {
			return nowhere
		}
		if atCore && p.backlogLocked() < 0 {
			return inQueue
		}
	}
	switch {
	case atCore && p.queueRoomLocked() > 0:
		return inQueue
	case size < p.limit:
		return onNewWorker
	}
	return nowhere
}

// placeGrowingFirstLocked has the rule for GrowFirst and Adaptive: a free worker, then a new one below the
// limit, then the queue.
func (p *Pool) placeGrowingFirstLocked() placement {
	switch {
	case p.deferred.room() > 0 && !p.notFullLocked():
		return nowhere
	case p.backlogLocked() < 0 && (p.queueRoomLocked() > 0 || p.deferred.room() > 0):
		return inQueue
	case len(p.workers) < p.limit:
		return onNewWorker
	case p.queueRoomLocked() > 0:
		return inQueue
	case p.adaptive != nil:
		p.adaptive.turnedAway = true
	}
	return nowhere
}

// eagerSizeLocked is how many workers the pool starts before it lets a task wait. Either lock is enough.
func (p *Pool) eagerSizeLocked() int {
	if p.cfg.growsFirst() {
		return p.limit
	}
	return max(p.cfg.CorePoolSize, 1)
}

// idleWorkersLocked counts the tasks that could each have a worker at once, without filling the queue first.
func (p *Pool) idleWorkersLocked() int {
	size := p.eagerSizeLocked()
	if p.cfg.QueueCapacity == 0 {
		size = p.limit
	}
	if p.gate.paused || p.gate.on && p.queuedLocked() > 0 {
		return 0
	}
	return max(0, p.freeWorkersLocked()-p.queuedLocked()) + max(0, min(size, math.MaxInt32)-len(p.workers))
}

// newCreditLocked counts the tasks that need nothing but to be queued.
func (p *Pool) newCreditLocked() int {
	switch {
	case p.isStoppingLocked(): // the drain must know who submits
		return 0
	case p.cfg.MaxQueueWait > 0 && p.deferred.timer.scanDue == never: // the next task must set the timer
		return 0
	case p.gate.on:
		return p.creditAtGateLocked()
	case len(p.workers) >= p.eagerSizeLocked():
		return max(0, p.queueRoomLocked())
	case p.cfg.growsFirst(): // beyond the free workers, a task gets a new one
		return max(0, min(p.queueRoomLocked(), -p.backlogLocked()))
	}
	return 0 // below the core size, every task does
}

// queueRoomLocked counts the tasks that can be queued with the workers there are. It may be negative. Between
// changes of shape only submissions lower it, which is what makes credit safe.
func (p *Pool) queueRoomLocked() int {
	if p.cfg.QueueCapacity == Unbounded {
		return math.MaxInt32
	}
	capacity := p.cfg.QueueCapacity
	if p.gate.on {
		capacity = p.capacityAtGateLocked()
	}
	room := min(capacity, math.MaxInt/2) - p.backlogLocked() - p.deferred.room()
	if p.blocked.waking != nil {
		room-- // reserved for it
	}
	return room
}

// deferredRoomLocked counts the tasks that the pool could accept if none of them could start. takeMu is enough.
func (p *Pool) deferredRoomLocked() int {
	if p.cfg.QueueCapacity == Unbounded {
		return math.MaxInt
	}
	return min(p.cfg.QueueCapacity-p.deferred.bounded(), p.queueRoomLocked()+p.roomInNewWorkersLocked())
}

// roomInNewWorkersLocked counts the tasks that the pool could accept by starting a worker for each. takeMu is enough.
func (p *Pool) roomInNewWorkersLocked() int {
	if p.gate.on {
		return 0
	}
	return max(0, min(p.limit, math.MaxInt32)-len(p.workers))
}

// notFullLocked reports whether fewer than limit + QueueCapacity tasks are in flight.
func (p *Pool) notFullLocked() bool {
	return p.queueRoomLocked() > -p.roomInNewWorkersLocked()
}

// neverFitsLocked reports whether e has a delay, which a pool with no queue has no room for however long its
// submitter waits. Either lock is enough.
func (p *Pool) neverFitsLocked(e *entry) bool {
	t := e.options()
	return t != nil && t.delay > 0 && p.cfg.QueueCapacity == 0
}

// refusalLocked returns the error for a task that is not accepted. Either lock is enough.
func (p *Pool) refusalLocked(why obstacle) error { return p.cfg.refusals[why] }

// findWorkersLocked wakes a worker for the queued tasks, and starts those that their submitters would have
// started: a task may also join the queue when its turn or its time comes.
func (p *Pool) findWorkersLocked() {
	if p.wakeWorkerLocked(); p.gate.on {
		p.findWorkerAtGateLocked()
		return
	}
	// A queue that only a resize has left overfull starts no worker, as in the JDK.
	mayOverflow := p.cfg.QueueCapacity != Unbounded && (p.deferred.madeReady || p.deferred.count > 0)
	p.deferred.madeReady = false
	for len(p.workers) < p.limit && p.backlogLocked() > 0 {
		overflows := mayOverflow && p.backlogLocked()+p.deferred.bounded() > p.cfg.QueueCapacity
		if len(p.workers) >= p.eagerSizeLocked() && !overflows {
			return
		}
		p.spawnLocked(nil)
	}
}
