package executor

// replaceOldest is DiscardOldest. Of the tasks that have never run and whose going
// would remove the obstacle, it drops the oldest of the lowest priority and accepts e.
// If there is none, or e's priority is lower still, it drops e. The caller holds both
// locks, which replaceOldest releases.
func (p *Pool) replaceOldest(e *entry, why obstacle) {
	victim := p.findVictim(e, why)
	if victim == nil || e.priority() < victim.priority() || p.saves.pending >= mostPendingSaves {
		p.discardAndUnlock(e)
		return
	}
	evicted := p.dropWaiting(victim)
	p.ended.evicted++
	if t := e.options(); t != nil {
		p.acceptWithOptions(t, p.deferred.keys.find(t.key), inQueue)
	} else {
		p.acceptPlain(e)
	}
	p.dropAndUnlock(ErrDiscarded, evicted)
}

// discardAndUnlock drops a task that was not accepted.
func (p *Pool) discardAndUnlock(e *entry) {
	p.rejected++
	e.flags |= notReported
	p.dropAndUnlock(ErrDiscarded, *e)
}

func (e *entry) priority() int {
	if t := e.options(); t != nil {
		return t.priority
	}
	return 0
}

func isPlain(e *entry) bool { return e.options() == nil }

// findVictim returns the task that replaceOldest would drop, or nil.
func (p *Pool) findVictim(newcomer *entry, why obstacle) (victim *entry) {
	aboutToStart := p.aboutToStart()
	consider := func(e *entry) (eligible bool) {
		if t := e.options(); t != nil && (t.attempts > 0 || t.promised) || aboutToStart[e] {
			return false
		}
		if victim == nil || e.priority() < victim.priority() || e.priority() == victim.priority() && p.number(e) < p.number(victim) {
			victim = e
		}
		return true
	}

	if why == keyFull {
		line := p.deferred.keys.find(newcomer.options().key)
		for t := line.first; t != nil; t = t.next {
			if consider(t.waitingEntry()) && t.priority <= line.lowest {
				break
			}
		}
		if victim != nil {
			line.lowest = victim.priority()
		}
		return victim
	}
	for t := range p.deferred.evictable.inOrder() {
		if (why == poolFull || t.freesDeferredPlace(newcomer.options())) && consider(t.waitingEntry()) {
			break
		}
	}
	if why == poolFull {
		// That leaves the plain tasks, of which the first eligible one is the oldest.
		for e := range p.queue.matching(&p.deferred.firstPlain, isPlain) {
			if consider(e) {
				break
			}
		}
	}
	return victim
}

// aboutToStart returns the queued tasks that a free worker is coming for. They count as
// active, so they are not evicted.
func (p *Pool) aboutToStart() (tasks map[*entry]bool) {
	if free := p.free(); free > 0 {
		for e := range p.inStartOrder() {
			if put(&tasks, e, true); len(tasks) == free {
				break
			}
		}
	}
	return tasks
}

// freesDeferredPlace reports whether dropping t would let in a newcomer that finds too
// many tasks deferred.
func (t *optionTask) freesDeferredPlace(newcomer *optionTask) bool {
	switch {
	case t.state == deferred:
		return true
	case t.next != nil:
		return !t.next.asleep // the next on its key would become ready, and so stop being deferred
	}
	return t.key != "" && t.key == newcomer.key && newcomer.eligibleAt == 0 // the newcomer could start, and so need no place
}

// indexForEviction makes a waiting task a candidate, if it can be one. The caller holds
// both locks.
func (p *Pool) indexForEviction(t *optionTask) {
	p.deferred.evictable.remove(t)
	if p.cfg.Rejection == DiscardOldest && t.attempts == 0 && !t.promised {
		p.deferred.evictable.add(heapSlot{int64(t.priority), p.number(t.waitingEntry()), t})
	}
}
