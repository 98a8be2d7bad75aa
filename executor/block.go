package executor

import (
	"container/list"
	"context"
	"runtime"
)

// A waiter is a submitter under Block.
//
// Waiters are woken one at a time, oldest first, and a slot is kept for the one
// that is waking. Newcomers may take any other slot. So every waiter gets its
// turn, yet a busy pool does not pay a goroutine switch for each task, as it
// would if newcomers always queued behind the waiters.
type waiter struct {
	wake  chan struct{}
	place *list.Element // in Pool.blocked, or nil
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// block submits e once there is room.
func (p *Pool) block(ctx context.Context, e *entry) error {
	w, _ := p.spareWaiters.Get().(*waiter)
	if w == nil {
		w = &waiter{wake: make(chan struct{}, 1)}
	}
	defer p.spareWaiters.Put(w)

	var ownWorker, checked bool
	for {
		err := ctx.Err()
		e.at = p.stamp()
		open := p.enter(ctx, e)
		if p.nudged == w {
			p.nudged = nil
		}
		switch {
		case !open:
			err = p.errShut
		case err != nil:
		case (w.place == nil || w.place == p.blocked.Front()) && p.admit(e):
			p.stopWaiting(w)
			p.unlock()
			return nil
		case ownWorker:
			p.rejected++
			p.stopWaiting(w)
			p.runHere(e, false)
			return nil
		}
		if err != nil {
			p.rejected++
			p.stopWaiting(w)
			p.unlock()
			return err
		}

		if w.place == nil {
			w.place = p.blocked.PushBack(w)
		}
		p.unlock()

		// A worker that waited for its own pool could be the one it waits for.
		// Finding out takes as long as a short task, so the workers go first:
		// otherwise a slot would always be free by then, and this goroutine
		// would keep a processor from them without ever parking.
		if !checked {
			runtime.Gosched()
			if checked = len(w.wake) == 0; checked {
				if ownWorker = p.family.onWorkerOf(p); ownWorker {
					continue
				}
			}
		}
		select {
		case <-w.wake:
		case <-ctx.Done():
		}
	}
}

// stopWaiting removes w and passes its turn on. It needs both locks.
func (p *Pool) stopWaiting(w *waiter) {
	if w.place == nil {
		return
	}
	p.blocked.Remove(w.place)
	w.place = nil
	if p.blocked.Len() > 0 && (p.queueRoom() > 0 || len(p.workers) < p.cfg.MaxPoolSize) {
		p.credit = 0 // it included the slot that is now kept
		p.nudge()
	}
}

// nudge has the longest blocked submitter retry. Whatever may make room calls
// it. It needs take.
func (p *Pool) nudge() {
	if p.nudged == nil && p.blocked.Len() > 0 {
		p.nudged = p.blocked.Front().Value.(*waiter)
		p.nudged.signal()
	}
}

// wakeBlocked has all blocked submitters check whether the pool is still open
// to them. It needs take.
func (p *Pool) wakeBlocked() {
	for at := p.blocked.Front(); at != nil; at = at.Next() {
		at.Value.(*waiter).signal()
	}
}
