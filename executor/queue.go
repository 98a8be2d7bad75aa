package executor

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/threadpool/threadpool/internal/seam"
)

// An entry is a submitted task. One with neither task nor ticket is a gap, left
// in the queue by a task that was taken out of turn.
type entry struct {
	task        Task            // from Execute or ExecuteWith
	ticket      *ticket         // nil only for a task from Execute
	values      context.Context // the submitter's, or nil if it has none
	queuedAt    time.Duration   // on the pool's clock; 0 if it is not timed
	shortNumber uint32          // see Pool.numberLocked
	owner       seam.HookID     // the lifecycle hook that submitted it as it started, or 0
	flags       entryFlags
	terms       termsNumber // its Timeout and Retry, if it has no optionTask
}

// This does not compile if an entry outgrows the size that chunkLen is chosen for.
const _ = 48 - unsafe.Sizeof(entry{})

type entryFlags uint8

const (
	neverExpires      entryFlags = 1 << iota // Config.MaxQueueWait does not apply
	noDefaultTimeout                         // nor does Config.TaskTimeout
	groupItem                                // it waits for room whatever the policy, and its failures go to its group
	notReported                              // it was dropped, but Close does not count it as that
	refusedAtStop                            // it is not accepted once any kind of stop has begun
	neverWaits                               // its submitter learns how it ends anyway, and so is never a waiter
	unacknowledged                           // flushes do not wait for it: see drain.go
	ownedThroughATask                        // its owner did not submit it, but one of that hook's tasks did
)

func (e *entry) gap() bool { return e.task == nil && e.ticket == nil }

const (
	chunkLen  = 63 // with the link, fills the allocator's 3 KiB class
	maxSpares = 34 // lets a queue of 2,048 fill and empty without allocating
	cacheLine = 64
)

type chunk struct {
	entries [chunkLen]entry
	next    *chunk
}

type cursor struct {
	chunk *chunk
	i     int
}

// A queue is a FIFO of linked chunks whose ends have separate locks, so that
// submitters and workers do not contend. The locks are the pool's: putMu for the
// tail and takeMu for the head. Unlike a ring it never copies to grow and gives
// memory back as it drains. A lock-free ring is faster still, but can refuse a
// task while it has room.
type queue struct {
	tail   cursor        // putMu
	pushed atomic.Uint64 // written under putMu; publishes the entries before it
	_      [cacheLine]byte

	spareMu sync.Mutex
	spare   *chunk
	spares  int
	_       [cacheLine + 32]byte // the extra puts head and Pool.takeMu on one line, which is worth 5%

	head   cursor // takeMu, like the rest
	popped uint64
	seen   uint64 // an earlier value of pushed, to keep off the tail's cache line
	gaps   int
}

func (q *queue) init() {
	q.tail = cursor{chunk: new(chunk)}
	q.head = q.tail
}

// push adds e at the tail. The caller holds putMu.
func (q *queue) push(e *entry) {
	if q.tail.i == chunkLen {
		q.extend()
	}
	slot := &q.tail.chunk.entries[q.tail.i]
	q.tail.i++
	*slot = *e
	if e.ticket != nil {
		e.ticket.slot = slot
	}
	q.pushed.Add(1)
}

func (q *queue) extend() {
	q.spareMu.Lock()
	c := q.spare
	if c != nil {
		q.spare, c.next = c.next, nil
		q.spares--
	}
	q.spareMu.Unlock()
	if c == nil {
		c = new(chunk)
	}
	q.tail.chunk.next = c
	q.tail = cursor{chunk: c}
}

// pop moves the oldest entry into e, if there is one. The caller holds takeMu.
func (q *queue) pop(e *entry) bool {
	for {
		if q.popped == q.seen {
			if q.seen = q.pushed.Load(); q.popped == q.seen {
				return false
			}
		}
		slot := q.step()
		if !slot.gap() {
			slot.moveTo(e)
			return true
		}
		q.gaps--
	}
}

// step moves the head past one slot, which must exist, and returns it.
func (q *queue) step() *entry {
	if q.head.i == chunkLen {
		spent := q.head.chunk
		q.head = cursor{chunk: spent.next}
		q.recycle(spent)
	}
	q.head.i++
	q.popped++
	return &q.head.chunk.entries[q.head.i-1]
}

func (q *queue) recycle(c *chunk) {
	q.spareMu.Lock()
	defer q.spareMu.Unlock()
	c.next = nil // or an old bookmark would keep all later chunks in memory
	if q.spares < maxSpares {
		q.spare, c.next = c, q.spare
		q.spares++
	}
}

// moveTo empties a slot of the queue.
func (e *entry) moveTo(to *entry) {
	if e.ticket != nil {
		e.ticket.slot = nil
	}
	*to = *e
	*e = entry{}
}

// len counts the entries, without gaps. The caller holds takeMu, and
// needs putMu too for an exact count.
func (q *queue) len() int { return int(q.pushed.Load()-q.popped) - q.gaps }

// all yields the entries in place, oldest first. The caller holds both locks.
func (q *queue) all() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		for at := q.head; at != q.tail; at.i++ {
			if at.i == chunkLen {
				at = cursor{chunk: at.chunk.next}
			}
			if slot := &at.chunk.entries[at.i]; !slot.gap() && !yield(slot) {
				return
			}
		}
	}
}

// A bookmark saves a repeated search of the queue from passing the same entries each time.
// The zero value starts at the head.
type bookmark struct {
	at     cursor
	passed uint64 // how many slots have ever been before it
}

// matching is all for the entries that match. It moves b up to the first of them, so each
// search with b needs the same match, whose answer for an entry must never change.
func (q *queue) matching(b *bookmark, match func(*entry) bool) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		if b.passed <= q.popped {
			*b = bookmark{q.head, q.popped}
		}
		found := false
		for at := b.at; at != q.tail; {
			if at.i == chunkLen {
				at = cursor{chunk: at.chunk.next}
			}
			slot := &at.chunk.entries[at.i]
			at.i++
			switch {
			case !slot.gap() && match(slot):
				if found = true; !yield(slot) {
					return
				}
			case !found:
				b.at, b.passed = at, b.passed+1
			}
		}
	}
}

// has reports whether matching would yield anything.
func (q *queue) has(b *bookmark, match func(*entry) bool) bool {
	for range q.matching(b, match) {
		return true
	}
	return false
}

// remove takes an entry out of turn. The caller holds both locks. The other
// entries may move.
func (q *queue) remove(slot *entry) entry {
	defer q.tidy()
	return q.vacate(slot)
}

// vacate is remove without moving the other entries. The caller must tidy afterwards.
func (q *queue) vacate(slot *entry) (e entry) {
	slot.moveTo(&e)
	q.gaps++
	return e
}

// tidy gets rid of gaps.
func (q *queue) tidy() {
	q.seen = q.pushed.Load()
	for q.gaps > 0 && q.first().gap() {
		q.step()
		q.gaps--
	}
	// Without this, tasks cancelled behind a stuck one would pile up as gaps.
	if live := q.len(); q.gaps > max(live, chunkLen) {
		var moved entry
		for range live {
			q.pop(&moved)
			q.push(&moved)
		}
		for q.seen = q.pushed.Load(); q.gaps > 0; q.gaps-- {
			q.step()
		}
	}
}

func (q *queue) first() *entry {
	if q.head.i == chunkLen {
		return &q.head.chunk.next.entries[0]
	}
	return &q.head.chunk.entries[q.head.i]
}

// The queue has two parts. Tasks of priority 0 are in the FIFO, and all others in
// rankedTasks. Apart from the fast path, tasks enter and leave either only through the methods
// here, which keep the drain's counts in step.

// queuedLocked counts the tasks in the queue. takeMu is enough.
func (p *Pool) queuedLocked() int { return p.queue.len() + p.ranked.len() }

// enqueueLocked makes e wait for a worker.
func (p *Pool) enqueueLocked(e *entry) {
	p.tracker.counts.countWaiting(e, +1)
	if t := e.options(); t != nil && t.priority != 0 {
		p.ranked.add(t)
	} else {
		p.queue.push(e)
	}
}

// dequeueLocked moves the task that starts next into e, if there is one. takeMu is enough.
func (p *Pool) dequeueLocked(e *entry) bool {
	switch {
	case p.ranked.len() > 0 && (p.ranked.first().priority > 0 || p.queue.len() == 0):
		t := p.ranked.first()
		p.ranked.remove(t)
		*e = t.entry
	case !p.queue.pop(e):
		return false
	}
	p.tracker.counts.countWaiting(e, -1)
	return true
}

// unqueueLocked takes a task out of turn.
func (p *Pool) unqueueLocked(at *entry) (e entry) {
	if t := at.options(); t != nil && t.slot == nil {
		p.ranked.remove(t)
		e = t.entry
	} else {
		e = p.queue.remove(at)
	}
	p.tracker.counts.countWaiting(&e, -1)
	return e
}

// inStartOrderLocked yields the queued tasks in the order in which workers would take them.
func (p *Pool) inStartOrderLocked() iter.Seq[*entry] {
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

// countAcceptedLocked numbers a task as it is accepted. putMu is enough.
func (p *Pool) countAcceptedLocked(e *entry) {
	p.accepted++
	e.shortNumber = uint32(p.accepted)
}

// numberLocked returns how many tasks the pool had accepted when it accepted e. An entry has room for only the
// low half of that. putMu is enough.
func (p *Pool) numberLocked(e *entry) uint64 {
	return p.accepted - uint64(uint32(p.accepted)-e.shortNumber)
}
