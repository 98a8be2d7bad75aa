package executor

import (
	"container/list"
	"context"
	"runtime"
	"sync"
)

// blockedSubmitters are those that wait for room. takeMu guards them.
//
// They are woken one at a time, oldest first, and one slot is reserved for the
// one that is waking. Newcomers may take any other slot. So each gets its turn,
// yet a busy pool does not pay a goroutine switch for each task, as it would if
// newcomers always queued behind them.
type blockedSubmitters struct {
	line   list.List // of *waiter, the longest blocked first
	waking *waiter   // woken, and has yet to retry
	spare  sync.Pool // of *waiter
}

// A waiter is one blocked submitter.
type waiter struct {
	wake  chan struct{}
	place *list.Element // in the line, or nil
}

func (w *waiter) signal() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// wakeFirst has the longest blocked submitter retry. Whatever may make room calls it.
func (b *blockedSubmitters) wakeFirst() {
	if b.waking == nil && b.line.Len() > 0 {
		b.waking = b.line.Front().Value.(*waiter)
		b.waking.signal()
	}
}

// wakeAll has them all check whether the pool is still open to them.
func (b *blockedSubmitters) wakeAll() {
	for at := b.line.Front(); at != nil; at = at.Next() {
		at.Value.(*waiter).signal()
	}
}

// block submits e once there is room.
func (p *Pool) block(ctx context.Context, e *entry) error {
	b := &p.blocked
	w, _ := b.spare.Get().(*waiter)
	if w == nil {
		w = &waiter{wake: make(chan struct{}, 1)}
	}
	defer b.spare.Put(w)

	var ownWorker, checked bool
	for {
		err := ctx.Err()
		e.queuedAt = p.stamp()
		open := p.lockFor(ctx, e)
		if b.waking == w {
			b.waking = nil
		}
		switch {
		case !open:
			err = p.errShut
		case err != nil:
		case (w.place == nil || w.place == b.line.Front()) && p.admit(e):
			p.stopWaiting(w)
			p.unlock()
			return nil
		case ownWorker:
			p.rejected++
			p.stopWaiting(w)
			p.runInline(e, false)
			return nil
		}
		if err != nil {
			p.rejected++
			p.stopWaiting(w)
			p.unlock()
			return err
		}

		if w.place == nil {
			w.place = b.line.PushBack(w)
		}
		p.unlock()

		// A worker must not wait for its own pool, which may be waiting for it.
		// Finding out whether this is one takes as long as a short task, so let the
		// workers go first. Otherwise a slot would always be free by then, and this
		// goroutine would keep a processor from them without ever parking.
		if !checked {
			runtime.Gosched()
			if checked = len(w.wake) == 0; checked {
				if ownWorker = p.calledByWorker(); ownWorker {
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

// stopWaiting removes w from the line and passes its turn on. The caller holds
// both locks.
func (p *Pool) stopWaiting(w *waiter) {
	if w.place == nil {
		return
	}
	p.blocked.line.Remove(w.place)
	w.place = nil
	if p.blocked.line.Len() > 0 && (p.queueRoom() > 0 || len(p.workers) < p.cfg.MaxPoolSize) {
		p.credit = 0 // it included the slot that is now reserved
		p.blocked.wakeFirst()
	}
}
