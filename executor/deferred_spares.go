package executor

import (
	"sync"
	"sync/atomic"
)

// spareTasks are optionTasks to use again, because allocating one would be most of what a small task costs. A task
// becomes one if nothing outside the pool ever knew of it and its first attempt succeeded, which leaves little
// to clear. Workers add to one list, and submitters take all of that when their own is empty, so the two sides
// seldom touch the same memory.
type spareTasks struct {
	spent      atomic.Pointer[optionTask] // the workers' list, linked by next
	spentCount int                        // its length, unless a submitter has emptied it; takeMu guards it
	_          [cacheLine]byte

	mu    sync.Mutex
	ready *optionTask // the submitters' list
	_     [cacheLine]byte
}

const mostSpentTasks = 512

// isReusable reports whether a task that is about to start may become a spare if it succeeds: no future or
// receipt points to it. A task may keep its context, so that must not point to it either. t may be nil.
func (t *optionTask) isReusable() bool {
	return t != nil && t.work == nil && t.receipt == nil && t.attempts == 0
}

// get returns a spare task or a new one.
func (s *spareTasks) get() *optionTask {
	s.mu.Lock()
	t := s.ready
	if t == nil && s.spent.Load() != nil {
		t = s.spent.Swap(nil)
	}
	if t == nil {
		s.mu.Unlock()
		return new(optionTask)
	}
	s.ready, t.next = t.next, nil
	s.mu.Unlock()
	return t
}

// putLocked makes a spare of a reusable task that has succeeded, unless the list is full. takeMu is enough.
func (s *spareTasks) putLocked(t *optionTask) {
	t.key, t.line, t.attempts, t.state, t.hasTurn = "", nil, 0, unaccepted, false
	if t.extras != nil {
		t.extras.onAbandon = nil
	}
	for {
		if t.next = s.spent.Load(); t.next == nil {
			s.spentCount = 0
		}
		if s.spentCount == mostSpentTasks {
			return
		}
		if s.spent.CompareAndSwap(t.next, t) {
			s.spentCount++
			return
		}
	}
}
