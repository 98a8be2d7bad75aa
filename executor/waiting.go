package executor

import (
	"cmp"
	"iter"
	"slices"
)

// The queue has two parts. Tasks of priority 0 are in the FIFO, and all others in a
// heap. Apart from the fast path, tasks enter and leave either only through the methods
// here, which keep the drain's counts in step.

// rankedTasks are the ready tasks whose priority is not 0. takeMu guards them.
type rankedTasks struct {
	taskHeap
	added uint64 // orders those of equal priority
}

// queued counts the tasks in the queue. The caller holds takeMu.
func (p *Pool) queued() int { return p.queue.len() + p.ranked.len() }

// enqueue makes e wait for a worker. The caller holds both locks.
func (p *Pool) enqueue(e *entry) {
	p.tracker.counts.countWaiting(e, +1)
	if t := e.options(); t != nil && t.priority != 0 {
		p.ranked.added++
		p.ranked.add(heapSlot{^int64(t.priority), p.ranked.added, t}) // ^ reverses the order, and cannot overflow
	} else {
		p.queue.push(e)
	}
}

// dequeue moves the task that starts next into e, if there is one. The caller holds takeMu.
func (p *Pool) dequeue(e *entry) bool {
	switch {
	case p.ranked.len() > 0 && (p.ranked.top().task.priority > 0 || p.queue.len() == 0):
		t := p.ranked.top().task
		p.ranked.remove(t)
		*e = t.entry
	case !p.queue.pop(e):
		return false
	}
	p.tracker.counts.countWaiting(e, -1)
	return true
}

// unqueue takes a task out of turn. The caller holds both locks.
func (p *Pool) unqueue(at *entry) (e entry) {
	if t := at.options(); t != nil && t.slot == nil {
		p.ranked.remove(t)
		e = t.entry
	} else {
		e = p.queue.remove(at)
	}
	p.tracker.counts.countWaiting(&e, -1)
	return e
}

// inStartOrder yields the queued tasks in the order in which workers would take them.
// The caller holds both locks.
func (p *Pool) inStartOrder() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		fifoDone := false
		yieldFIFO := func() bool {
			for e := range p.queue.all() {
				if !yield(e) {
					return false
				}
			}
			fifoDone = true
			return true
		}
		for t := range p.ranked.inOrder() {
			if t.priority < 0 && !fifoDone && !yieldFIFO() || !yield(&t.entry) {
				return
			}
		}
		if !fifoDone {
			yieldFIFO()
		}
	}
}

// allWaiting yields the queued and the deferred tasks, in no order. The caller holds
// both locks.
func (p *Pool) allWaiting() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for e := range p.queue.all() {
			if !yield(e) {
				return
			}
		}
		for _, tasks := range []iter.Seq[*optionTask]{p.ranked.all(), p.allDeferred()} {
			for t := range tasks {
				if !yield(&t.entry) {
					return
				}
			}
		}
	}
}

// allWaitingWithOptions returns those of allWaiting that have options, in the order
// accepted. The caller holds both locks.
func (p *Pool) allWaitingWithOptions() (tasks []*optionTask) {
	for e := range p.allWaiting() {
		if t := e.options(); t != nil {
			tasks = append(tasks, t)
		}
	}
	slices.SortFunc(tasks, func(a, b *optionTask) int { return cmp.Compare(p.number(&a.entry), p.number(&b.entry)) })
	return tasks
}

// countAccepted numbers a task as it is accepted. The caller holds putMu.
func (p *Pool) countAccepted(e *entry) {
	p.accepted++
	e.shortNumber = uint32(p.accepted)
}

// number returns how many tasks the pool had accepted when it accepted e. An entry has
// room for only the low half of that. The caller holds putMu.
func (p *Pool) number(e *entry) uint64 { return p.accepted - uint64(uint32(p.accepted)-e.shortNumber) }
