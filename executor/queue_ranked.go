package executor

import "iter"

// rankedTasks are the ready tasks whose priority is not 0. Those of one priority form a list, in the order added,
// and a heap has the first of each list. Most apps use only a few priorities, so the heap is tiny. takeMu guards them.
type rankedTasks struct {
	firsts taskHeap
	lasts  map[int]*optionTask // by priority
	count  int
	peak   int // the most priorities since lasts was made
}

// A rankLink is a task's place among the ready ones of its priority.
type rankLink struct{ prev, next *optionTask }

func (r *rankedTasks) len() int { return r.count }

// first returns the task that starts before the others. There must be one.
func (r *rankedTasks) first() *optionTask { return r.firsts.top().task }

func (r *rankedTasks) add(t *optionTask) {
	r.count++
	if t.rank.prev = r.lasts[t.priority]; t.rank.prev != nil {
		t.rank.prev.rank.next = t
	} else {
		r.firsts.add(heapSlot{key: ^int64(t.priority), task: t}) // ^ reverses the order, and cannot overflow
		r.peak = max(r.peak, r.firsts.len())
	}
	put(&r.lasts, t.priority, t)
}

func (r *rankedTasks) remove(t *optionTask) {
	prev, next := t.rank.prev, t.rank.next
	r.count, t.rank = r.count-1, rankLink{}
	switch {
	case prev != nil && next != nil:
		prev.rank.next, next.rank.prev = next, prev
	case prev != nil:
		prev.rank.next, r.lasts[t.priority] = nil, prev
	case next != nil:
		next.rank.prev = nil
		r.firsts.replace(t, next)
	default:
		r.firsts.take(t)
		if delete(r.lasts, t.priority); r.count == 0 && r.peak > 1024 { // a map never shrinks by itself
			r.lasts, r.peak = nil, 0
		}
	}
}

// inOrder yields the tasks in the order in which they would start. The loop's body must not use r.
func (r *rankedTasks) inOrder() iter.Seq[*optionTask] {
	return func(yield func(*optionTask) bool) {
		for first := range r.firsts.inOrder() {
			for t := first; t != nil; t = t.rank.next {
				if !yield(t) {
					return
				}
			}
		}
	}
}
