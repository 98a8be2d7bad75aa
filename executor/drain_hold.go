package executor

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"
)

// A holdSet is the work that a registry has accepted but that takes no worker,
// such as a command's fallback or a feed's acks. Each piece is a hold: see
// [seam.Hold]. A holdSet implements [member], so the drain waits for holds
// just as it does for tasks.
type holdSet struct {
	tracker tracker

	mu     sync.Mutex
	closed bool
}

// holdsName stands where a pool's name would, in errors and logs.
const holdsName = "(background)"

// take returns a new hold, or nil if a submission would be refused.
func (s *holdSet) take(ctx context.Context, name string, read *atomic.Bool) *hold {
	a, e := admission{tracker: &s.tracker, ctx: ctx}, entry{flags: neverWaits}
	leadsTo := receiptOf(ctx)
	err := a.lock(&e)
	if s.closed {
		err = ErrShutdown
	}
	var h *hold
	if err == nil {
		h = &hold{part: a.joined, read: read}
		if s.tracker.addLocked(&h.activity, name, &e); a.joined == nil {
			e.leadTo(leadsTo, nil)
		}
		h.ctx = h.contextWith(valuesOf(ctx), e.ticket)
	}
	s.unlock()
	if t := a.joined; err != nil && t != nil { // the refusal goes only to a future
		t.receipt.end(t, failure{err: err, read: read})
		a.joined = nil
	}
	a.end(err)
	return h
}

func (s *holdSet) lock() { s.mu.Lock() }

func (s *holdSet) unlock() {
	s.tracker.publishLocked()
	s.mu.Unlock()
}

func (s *holdSet) runningLocked() iter.Seq[*activity] { return s.tracker.yieldWorkerlessLocked }
func (s *holdSet) shutDownLocked()                    { s.closed = true }

func (s *holdSet) stateLocked() memberState {
	switch holds := s.tracker.workerless.Len(); holds {
	case 0:
		return 0
	case s.tracker.counts.unacknowledgedRunning:
		return hasWork
	}
	return hasWork | owesWork
}

// flushBeganLocked acknowledges the holds that were taken from outside during the stop. Their callers did not
// wait. But had the flush that was open then waited for them, a busy server could have kept it from ending.
func (s *holdSet) flushBeganLocked() {
	for a := range s.runningLocked() {
		a.changeLocked(func() { a.unacknowledged = a.unacknowledged && a.receipt != nil })
	}
}

// Holds have no queue and no workers, which leaves these with nothing to do.
func (s *holdSet) wakeWaitersLocked()                     {}
func (s *holdSet) stopAdvancedLocked()                    {}
func (s *holdSet) flushEndedLocked()                      {}
func (s *holdSet) flushBatchesLocked()                    {}
func (s *holdSet) awaitTermination(context.Context) error { return nil }

func (s *holdSet) hardStop() func(context.Context) {
	s.lock()
	if !s.closed {
		s.tracker.recordHardStopLocked()
	}
	s.closed = true
	s.unlock()
	s.tracker.cancelTasks()
	return func(context.Context) {}
}

// A hold implements [seam.Hold].
type hold struct {
	activity
	ctx  taskContext
	part *ticket // stands for the hold in its receipt; nil if it has none
	read *atomic.Bool
}

func (h *hold) Context() context.Context { return &h.ctx }

func (h *hold) Bind() { h.tracker.drain.goroutines.bind(&h.activity) }

func (h *hold) Release(err error) {
	t, f := h.tracker, failure{err: err, read: h.read}
	if h.goroutine.Load() != 0 {
		t.drain.goroutines.unbind(&h.activity)
	}
	t.member.lock()
	if app := t.drain.stop.Load(); app != nil && app.hookBegan.Load() && (h.part == nil || !h.unacknowledged) {
		t.recordLossLocked(lostToHook, f)
	}
	t.removeLocked(&h.activity)
	t.member.unlock()
	if h.part != nil {
		h.part.receipt.end(h.part, f)
	}
}
