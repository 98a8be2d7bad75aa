package executor

// Apart from the fast path, tasks enter and leave the queue only through these
// methods, which keep the drain's counts in step with it.

// enqueue makes e wait for a worker. The caller holds both locks.
func (p *Pool) enqueue(e *entry) {
	p.tracker.marks.countQueued(e.mark, +1)
	p.queue.push(e)
	p.wakeWorker()
}

// dequeue moves the task whose turn it is into e, if there is one. The caller
// holds takeMu.
func (p *Pool) dequeue(e *entry) bool {
	if !p.queue.pop(e) {
		return false
	}
	p.tracker.marks.countQueued(e.mark, -1)
	return true
}

// unqueue takes a task out of turn. The caller holds both locks.
func (p *Pool) unqueue(slot *entry) entry {
	e := p.queue.remove(slot)
	p.tracker.marks.countQueued(e.mark, -1)
	p.blocked.wakeFirst()
	return e
}
