package executor

import (
	"context"
	"iter"
	"sync"
)

// A holdSet is the work that a registry has promised but that takes no worker,
// such as a command's fallback or a feed's acks. Each piece is a hold: see
// [access.Hold]. A holdSet implements [member], so the drain waits for holds
// just as it does for tasks.
type holdSet struct {
	tracker tracker

	mu     sync.Mutex
	closed bool
}

// holdsName stands where a pool's name would, in errors and logs.
const holdsName = "(background)"

// take returns a new hold, or nil if a submission would be refused.
func (s *holdSet) take(ctx context.Context, name string) *hold {
	tag := drainTag{owner: s.tracker.drain.currentOwner()}
	admitted := s.tracker.admits(ctx, &tag.mark)
	defer s.unlock()
	if !admitted || s.closed {
		return nil
	}
	h := new(hold)
	s.tracker.add(&h.activity, name, tag)
	h.ctx = h.contextWith(valuesOf(ctx), nil)
	return h
}

func (s *holdSet) lock()                        { s.mu.Lock() }
func (s *holdSet) unlock()                      { s.mu.Unlock() }
func (s *holdSet) running() iter.Seq[*activity] { return s.tracker.yieldWorkerless }
func (s *holdSet) shutDown()                    { s.closed = true }

// Holds have no queue and no workers, which leaves these with nothing to do.
func (s *holdSet) empty() bool                            { return true }
func (s *holdSet) stalled() bool                          { return false }
func (s *holdSet) waiting() iter.Seq[*entry]              { return func(func(*entry) bool) {} }
func (s *holdSet) stopBegan()                             {}
func (s *holdSet) awaitTermination(context.Context) error { return nil }

func (s *holdSet) hardStop() func(context.Context) {
	s.lock()
	if !s.closed {
		s.tracker.recordHardStop(0)
	}
	s.closed = true
	s.unlock()
	s.tracker.cancelTasks()
	return func(context.Context) {}
}

// A hold implements [access.Hold].
type hold struct {
	activity
	ctx taskContext
}

func (h *hold) Context() context.Context { return &h.ctx }

func (h *hold) Bind() { h.tracker.drain.goroutines.bind(&h.activity) }

func (h *hold) Release() {
	t := h.tracker
	if h.goroutine.Load() != 0 {
		t.drain.goroutines.unbind(&h.activity)
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(&h.activity)
}
