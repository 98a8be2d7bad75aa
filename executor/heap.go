package executor

import (
	"iter"
	"slices"
)

// A task may be in one heap of each kind.
type heapKind uint8

const (
	byTime     heapKind = iota // when it wakes or expires
	byRank                     // which ready task starts next or, for one behind a key, which of its line is evicted next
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

func (h *taskHeap) has(t *optionTask) bool {
	i := int(t.heapIndex[h.kind]) - 1
	return i >= 0 && i < len(h.slots) && h.slots[i].task == t
}

// remove does nothing if t is not in the heap.
func (h *taskHeap) remove(t *optionTask) {
	if h.has(t) {
		h.take(t)
	}
}

// take removes a task that is in the heap.
func (h *taskHeap) take(t *optionTask) heapSlot {
	i := int(t.heapIndex[h.kind]) - 1
	taken := h.slots[i]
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
	return taken
}

// replace gives old's place in the heap, and its key, to t.
func (h *taskHeap) replace(old, t *optionTask) {
	t.heapIndex[h.kind], old.heapIndex[h.kind] = old.heapIndex[h.kind], 0
	h.slots[t.heapIndex[h.kind]-1].task = t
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
