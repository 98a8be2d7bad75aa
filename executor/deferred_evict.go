package executor

// evictable indexes the waiting tasks with options that have never run, the next to be evicted first. It is
// empty unless the policy is DiscardOldest. A key's line has an index of its own.
type evictable struct {
	tasks taskHeap

	// setAside has the ready tasks that a search found to free no place among the deferred, so that the next
	// search need not pass them. One goes back when there is a change in the task behind it on its key.
	setAside taskHeap

	firstPlain bookmark // past the tasks with options at the head of the FIFO
}

func (x *evictable) remove(t *optionTask) {
	x.tasks.remove(t)
	x.setAside.remove(t)
}

// reconsider undoes setting a task aside. t may be nil.
func (x *evictable) reconsider(t *optionTask) {
	if t != nil && x.setAside.has(t) {
		x.tasks.add(x.setAside.take(t))
	}
}

// replaceOldestAndUnlock is DiscardOldest. Of the tasks that have never run and whose going would remove the
// obstacle, it drops the oldest of the lowest priority and accepts e. If there is none, or e's priority is
// lower still, it drops e.
func (d *deferredTasks) replaceOldestAndUnlock(e *entry, why obstacle) {
	victim := d.findVictimLocked(e, why)
	if victim == nil || e.priority() < victim.priority() || d.saves.pending >= mostPendingSaves {
		d.discardAndUnlock(e)
		return
	}
	evicted := d.dropWaitingLocked(victim)
	d.pool.ended.evicted++
	if t := e.options(); t != nil {
		d.acceptLocked(t, d.keys.find(t.key), inQueue)
	} else {
		d.pool.acceptPlainLocked(e)
	}
	d.dropAndUnlock(ErrDiscarded, evicted)
}

// discardAndUnlock drops a task that was not accepted.
func (d *deferredTasks) discardAndUnlock(e *entry) {
	d.pool.rejected++
	e.flags |= notReported
	d.dropAndUnlock(ErrDiscarded, *e)
}

func (e *entry) priority() int {
	if t := e.options(); t != nil {
		return t.priority
	}
	return 0
}

func isPlain(e *entry) bool { return e.options() == nil }

// findVictimLocked returns the task that replaceOldestAndUnlock would drop, or nil.
func (d *deferredTasks) findVictimLocked(newcomer *entry, why obstacle) (victim *entry) {
	p := d.pool
	aboutToStart := d.aboutToStartLocked()
	consider := func(e *entry) (eligible bool) {
		if t := e.options(); t != nil && (t.attempts > 0 || t.isBatch) || aboutToStart[e] {
			return false
		}
		if victim == nil || e.priority() < victim.priority() || e.priority() == victim.priority() && p.numberLocked(e) < p.numberLocked(victim) {
			victim = e
		}
		return true
	}

	considerFirstOf := func(h *taskHeap) {
		for t := range h.inOrder() {
			if consider(t.waitingEntry()) {
				return
			}
		}
	}

	switch x := &d.evictable; why {
	case keyFull, keyHasItsShare:
		line := d.keys.find(newcomer.options().key)
		consider(line.first.waitingEntry())
		considerFirstOf(&line.evictable)
	case tooManyDeferred:
		var useless []*optionTask
		for t := range x.tasks.inOrder() {
			if !t.freesDeferredPlace() {
				useless = append(useless, t)
			} else if consider(t.waitingEntry()) {
				break
			}
		}
		for _, t := range useless {
			x.setAside.add(x.tasks.take(t))
		}
		t := newcomer.options()
		if line := d.keys.find(t.key); line != nil && line.length == 1 && t.delay == 0 {
			consider(line.first.waitingEntry()) // without that one, the newcomer could start
		}
	default:
		considerFirstOf(&x.tasks)
		considerFirstOf(&x.setAside)
		for e := range p.queue.matching(&x.firstPlain, isPlain) { // the first eligible one is the oldest
			if consider(e) {
				break
			}
		}
	}
	return victim
}

// aboutToStartLocked returns the queued tasks that a free worker is coming for. They count as
// active, so they are not evicted.
func (d *deferredTasks) aboutToStartLocked() (tasks map[*entry]bool) {
	if free := d.pool.freeWorkersLocked(); free > 0 && !d.pool.gate.on {
		for e := range d.pool.inStartOrderLocked() {
			if put(&tasks, e, true); len(tasks) == free {
				break
			}
		}
	}
	return tasks
}

// freesDeferredPlace reports whether fewer tasks would be deferred without t: it is deferred itself, or the next on
// its key would become ready.
func (t *optionTask) freesDeferredPlace() bool {
	return t.state == deferred || t.next != nil && !t.next.asleep
}

// indexForEvictionLocked makes a waiting task a candidate if it can be one, and otherwise sees that it is none.
func (d *deferredTasks) indexForEvictionLocked(t *optionTask) {
	isBehind := t.line != nil && !t.hasTurn
	if d.evictable.remove(t); isBehind {
		t.line.evictable.remove(t)
	}
	if d.pool.cfg.Rejection != DiscardOldest || t.attempts > 0 || t.isBatch {
		return
	}
	slot := heapSlot{int64(t.priority), d.pool.numberLocked(t.waitingEntry()), t}
	if d.evictable.tasks.add(slot); isBehind {
		t.line.evictable.add(slot)
	}
	d.evictable.reconsider(t.prev)
}
