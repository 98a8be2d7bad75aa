package executor

import (
	"github.com/threadpool/threadpool/internal/access"
	"github.com/threadpool/threadpool/internal/goid"
)

// A runningHook is the lifecycle hook that fx is running now.
//
// A loop that a hook starts may run until that hook stops it, so a flush must not
// wait for it before then. Nothing marks a task as a loop, so all that a start
// hook submits is taken for one, and has that hook as its owner.
type runningHook struct {
	access.Hook
	goroutine uint64
}

// enterHook implements [access.Drain.EnterHook].
func (d *drain) enterHook(hook access.Hook) (leave func()) {
	h := &runningHook{hook, goid.Current()}
	if hook.Stopping {
		d.lastStopped.Store(uint32(hook.ID))
	}
	d.hook.Store(h)
	return func() { d.hook.CompareAndSwap(h, nil) } // a start hook that was given up on may end late
}

// isCaller reports whether the calling goroutine is part of the hook. Others, such
// as a server's, may submit while it runs.
func (h *runningHook) isCaller() bool {
	return goid.Current() == h.goroutine || h.WithChildren && goid.Parent() == h.goroutine
}

// currentOwner returns the hook that owns what the calling goroutine submits now, or 0.
func (d *drain) currentOwner() access.HookID {
	if d.hook.Load() == nil {
		return 0
	}
	return d.ownerUnderHook()
}

// ownerUnderHook is the rest of currentOwner, apart so that the usual case is inlined.
func (d *drain) ownerUnderHook() access.HookID {
	h := d.hook.Load()
	if h == nil || h.Stopping {
		return 0
	}
	if h.isCaller() {
		return h.ID
	}
	// The hook may have submitted a task that starts its loops.
	if a := d.goroutines.current(); a != nil && h.WithChildren {
		a.tracker.mu.Lock()
		defer a.tracker.mu.Unlock()
		if a.owner == h.ID {
			return h.ID
		}
	}
	return 0
}

// calledByStopHook reports whether the calling goroutine is part of a stop hook.
func (d *drain) calledByStopHook() bool {
	h := d.hook.Load()
	return h != nil && h.Stopping && h.isCaller()
}

// wasLoop reports whether a task that has just ended was a loop: it called
// UntilDrain, or it ran until its own hook stopped. The caller holds the tracker's lock.
func (a *activity) wasLoop() bool {
	if a.owner == 0 {
		return a.longLived
	}
	last := access.HookID(a.tracker.drain.lastStopped.Load())
	return last != 0 && a.owner >= last
}
