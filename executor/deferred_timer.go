package executor

import (
	"cmp"
	"iter"
	"slices"
	"time"
)

// A taskTimer ends delays and backoffs, and expires the tasks that have waited too
// long. One serves a whole pool. takeMu guards it.
//
// Plain tasks all have the same maximum wait, and are in the FIFO in order of age. So
// only the oldest needs watching, and the fast path pays nothing.
type taskTimer struct {
	tasks   taskHeap      // with options: those asleep, and those that may expire
	scanDue time.Duration // when the oldest plain task may have expired, or never
	oldest  bookmark      // where to look for that task
	timer   *time.Timer
	due     time.Duration // when that fires, or never
}

func (k *taskTimer) stop() {
	if k.timer != nil {
		k.timer.Stop()
	}
}

// sleepLocked has a deferred task woken at the given time.
func (d *deferredTasks) sleepLocked(t *optionTask, until time.Duration) {
	t.asleep = true
	d.setTimerLocked(t, until)
}

// startMaxWaitLocked has t dropped if it waits too long from now on.
func (d *deferredTasks) startMaxWaitLocked(t *optionTask) {
	limit := d.pool.cfg.MaxQueueWait
	if t.extras != nil {
		limit = cmp.Or(t.extras.maxWait, limit)
	}
	if limit > 0 && t.attempts == 0 {
		d.setTimerLocked(t, after(t.eligibleAt, limit))
	} else {
		d.timer.tasks.remove(t)
	}
}

func (d *deferredTasks) setTimerLocked(t *optionTask, at time.Duration) {
	d.timer.tasks.remove(t)
	d.timer.tasks.add(heapSlot{int64(at), d.pool.numberLocked(t.waitingEntry()), t})
	d.fireByLocked(at)
}

// wakeLocked ends t's delay or backoff.
func (d *deferredTasks) wakeLocked(t *optionTask, now time.Duration) {
	t.asleep = false
	d.stopFilling(t)
	d.startMaxWaitLocked(t)
	d.readyIfAbleLocked(t, now)
}

// watchOldestLocked makes sure that the FIFO will be looked at, for a plain task that has just entered it.
func (d *deferredTasks) watchOldestLocked(e *entry) {
	if limit := d.pool.cfg.MaxQueueWait; limit > 0 && d.timer.scanDue == never {
		d.timer.scanDue = after(e.queuedAt, limit)
		d.fireByLocked(d.timer.scanDue)
	}
}

// restartMaxWaitsLocked applies a new MaxQueueWait to the tasks that are waiting.
func (d *deferredTasks) restartMaxWaitsLocked() {
	for _, t := range d.allWaitingWithOptionsLocked() {
		if !t.asleep {
			d.startMaxWaitLocked(t)
		}
	}
	d.timer.scanDue = 0
	d.fireByLocked(0)
}

// fireByLocked makes the timer fire no later than at. It is not stopped when a task leaves,
// so tasks that start in time rarely touch it.
func (d *deferredTasks) fireByLocked(at time.Duration) {
	k := &d.timer
	if at >= k.due {
		return
	}
	k.due = at
	if k.timer == nil {
		k.timer = time.AfterFunc(at-d.pool.now(), d.onTimer)
	} else {
		k.timer.Reset(at - d.pool.now())
	}
}

func (d *deferredTasks) onTimer() {
	p := d.pool
	p.lock()
	k, now := &d.timer, p.now()
	k.due = 0 // so that nothing sets the timer meanwhile
	var expired []entry
	if k.scanDue <= now {
		expired = d.expirePlainLocked(now)
	}
	for k.tasks.len() > 0 && k.tasks.top().key <= int64(now) {
		if t := k.tasks.top().task; t.asleep {
			d.wakeLocked(t, now)
		} else {
			expired = append(expired, d.dropWaitingLocked(t.waitingEntry()))
		}
	}

	k.due = never
	d.fireByLocked(k.scanDue)
	if k.tasks.len() > 0 {
		d.fireByLocked(time.Duration(k.tasks.top().key))
	}
	if len(expired) == 0 {
		p.unlock()
		return
	}
	p.ended.expired += uint64(len(expired))
	d.sortByAcceptanceLocked(expired)
	d.dropAndUnlock(ErrExpired, expired...)
}

// expirePlainLocked takes the plain tasks that have waited too long out of the FIFO, and sets when to look
// again.
func (d *deferredTasks) expirePlainLocked(now time.Duration) (expired []entry) {
	p := d.pool
	limit := p.cfg.MaxQueueWait
	if limit == 0 || p.queue.len() == 0 {
		d.timer.scanDue = never
		return nil
	}
	d.timer.scanDue = after(now, limit)
	mayExpire := func(e *entry) bool { return isPlain(e) && e.flags&neverExpires == 0 }
	for slot := range p.queue.matching(&d.timer.oldest, mayExpire) {
		slot.queuedAt = cmp.Or(slot.queuedAt, now) // it may have come while nothing read the clock
		if due := after(slot.queuedAt, limit); due > now {
			d.timer.scanDue = due
			break
		}
		p.tracker.counts.countWaiting(slot, -1)
		expired = append(expired, p.queue.vacate(slot))
	}
	if len(expired) > 0 {
		p.queue.tidy()
		p.ended.dropped += uint64(len(expired))
	}
	return expired
}

// A task may be in one heap of each kind.
type heapKind uint8

const (
	byTime     heapKind = iota // when it wakes or expires
	byRank                     // which ready task starts next
	byEviction                 // which DiscardOldest drops next
	heapKinds
)

// A taskHeap gives the task with the lowest key, and can remove any. It is not
// container/heap so that keys lie side by side: with a million tasks, following a
// pointer for each comparison would miss the cache every time.
type taskHeap struct {
	kind  heapKind
	slots []heapSlot
}

type heapSlot struct {
	key  int64
	tie  uint64 // orders equal keys
	task *optionTask
}

const heapArity = 4

func (a *heapSlot) before(b *heapSlot) bool { return a.key < b.key || a.key == b.key && a.tie < b.tie }

func (h *taskHeap) len() int { return len(h.slots) }

// top must not be called on an empty heap.
func (h *taskHeap) top() heapSlot { return h.slots[0] }

// keyOf is for a task that is in the heap.
func (h *taskHeap) keyOf(t *optionTask) int64 { return h.slots[t.heapIndex[h.kind]-1].key }

// add is for a task that is not in the heap.
func (h *taskHeap) add(s heapSlot) {
	h.slots = append(h.slots, s)
	h.place(len(h.slots)-1, s)
}

// remove does nothing if t is not in the heap.
func (h *taskHeap) remove(t *optionTask) {
	i := int(t.heapIndex[h.kind]) - 1
	if i < 0 {
		return
	}
	t.heapIndex[h.kind] = 0
	last := len(h.slots) - 1
	moved := h.slots[last]
	h.slots[last] = heapSlot{}
	if h.slots = h.slots[:last]; i < last {
		h.place(i, moved)
	}
	if cap(h.slots) > 1024 && last < cap(h.slots)/8 {
		h.slots = slices.Clone(h.slots)
	}
}

// place stores s, which belongs above or below the empty slot i.
func (h *taskHeap) place(i int, s heapSlot) {
	for i > 0 && s.before(&h.slots[(i-1)/heapArity]) {
		parent := (i - 1) / heapArity
		h.set(i, h.slots[parent])
		i = parent
	}
	for first := i*heapArity + 1; first < len(h.slots); first = i*heapArity + 1 {
		least := first
		for child := first + 1; child < min(first+heapArity, len(h.slots)); child++ {
			if h.slots[child].before(&h.slots[least]) {
				least = child
			}
		}
		if !h.slots[least].before(&s) {
			break
		}
		h.set(i, h.slots[least])
		i = least
	}
	h.set(i, s)
}

func (h *taskHeap) set(i int, s heapSlot) {
	h.slots[i] = s
	s.task.heapIndex[h.kind] = int32(i + 1)
}

// all yields the tasks in no order. The heap must not change meanwhile.
func (h *taskHeap) all() iter.Seq[*optionTask] {
	return func(yield func(*optionTask) bool) {
		for _, s := range h.slots {
			if !yield(s.task) {
				return
			}
		}
	}
}

// inOrder yields the tasks, lowest key first, and costs only as much as is read. The
// loop's body must not use the heap.
func (h *taskHeap) inOrder() iter.Seq[*optionTask] {
	return func(yield func(*optionTask) bool) {
		var seen []heapSlot
		for h.len() > 0 && yield(h.top().task) {
			seen = append(seen, h.top())
			h.remove(h.top().task)
		}
		for _, s := range seen {
			h.add(s)
		}
	}
}
