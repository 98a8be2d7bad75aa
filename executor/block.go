package executor

import (
	"cmp"
	"container/list"
	"math"
	"runtime"
	"sync"
)

// blockedSubmitters are those that wait for room. takeMu guards them.
//
// Those that find the pool full are in one line. They are woken one at a time, oldest
// first, and one slot is reserved for the one that is waking. Newcomers may take any
// other slot. So each gets its turn, yet a busy pool does not pay a goroutine switch for
// each task, as it would if newcomers always queued behind them.
//
// Those that only their key or the limit on deferred tasks keeps out wait aside, in
// lines of their own, so that they hold up nobody else.
type blockedSubmitters struct {
	line   list.List         // of *blockedSubmitter, the longest blocked first, like the others
	waking *blockedSubmitter // woken from line, and has yet to retry
	passed uint              // see countPass

	aside       int                   // how many wait in the lines below
	forKey      map[string]*list.List // for a task to leave that key
	forDeferred list.List             // for fewer tasks to be deferred
	roomWanted  int                   // the least room that would let in one whose key has had its share, or 0

	callbacks int // how many of them are the pool's own: see deferredTasks.room
	deepRuns  int // tasks that workers run inline at a depth of mostNested or more

	others broadcast // those that wait for room in a batcher, or outside the pool during a stop

	spare sync.Pool // of *blockedSubmitter
}

// countPass is for a newcomer that has taken a slot, and reports whether it should yield its
// processor. Otherwise a busy one could refill the queue again and again while the submitter
// that is waking waits to be scheduled, and the end of a long line would wait for each of them
// to do so. A yield at every pass makes tiny tasks up to a third slower.
func (b *blockedSubmitters) countPass() (yield bool) {
	const longLine, passesPerYield = 16, 2
	if b.line.Len() < longLine {
		return false
	}
	b.passed++
	return b.passed%passesPerYield == 0
}

// A blockedSubmitter is one blocked submitter.
type blockedSubmitter struct {
	wake                    chan struct{}
	options                 *optionTask   // its task's, or nil
	place                   *list.Element // in line, or nil
	keyPlace, deferredPlace *list.Element // in the lines aside, or nil
	isCallback              bool          // it is counted in callbacks
}

// wakeAt has the submitter at a place, which may be nil, retry.
func wakeAt(place *list.Element) {
	if place != nil {
		signal(place.Value.(*blockedSubmitter).wake)
	}
}

func (b *blockedSubmitters) count() int { return b.line.Len() + b.aside }

// nextToWake returns the longest blocked submitter, or nil if there is none or it is waking already.
func (b *blockedSubmitters) nextToWake() *blockedSubmitter {
	if b.waking != nil || b.line.Len() == 0 {
		return nil
	}
	return b.line.Front().Value.(*blockedSubmitter)
}

// wakeFirst has that submitter retry.
func (b *blockedSubmitters) wakeFirst() {
	if first := b.nextToWake(); first != nil {
		b.waking = first
		signal(first.wake)
	}
}

// wakeBlockedLocked is for a worker whose task has ended, and so has made room. takeMu is enough.
func (p *Pool) wakeBlockedLocked() {
	p.blocked.wakeFirst()
	p.wakeForSharesLocked()
}

// mayWake reports whether wakeBlockedLocked could have anything to do. Unlike that, it is inlined.
func (b *blockedSubmitters) mayWake() bool {
	return b.waking == nil && b.line.Len() > 0 || b.roomWanted > 0
}

// wakeForSharesLocked wakes the first submitter for each key, if the keys' shares have grown enough for one of
// them. takeMu is enough.
func (p *Pool) wakeForSharesLocked() {
	if b := &p.blocked; b.roomWanted > 0 && p.deferredRoomLocked() >= b.roomWanted {
		b.roomWanted = 0
		for key := range b.forKey {
			b.wakeForKey(key)
		}
	}
}

func (b *blockedSubmitters) wakeForDeferred() { wakeAt(b.forDeferred.Front()) }

func (b *blockedSubmitters) wakeForKey(key string) {
	if line := b.forKey[key]; line != nil {
		wakeAt(line.Front())
	}
}

// wakeAll has them all check whether the pool is still open to them.
func (b *blockedSubmitters) wakeAll() {
	b.others.wakeAll()
	lines := []*list.List{&b.line, &b.forDeferred}
	for _, line := range b.forKey {
		lines = append(lines, line)
	}
	for _, line := range lines {
		for at := line.Front(); at != nil; at = at.Next() {
			wakeAt(at)
		}
	}
}

// block submits e once there is room.
func (p *Pool) block(a *admission, e *entry) error {
	b, ctx := &p.blocked, a.ctx
	w, _ := b.spare.Get().(*blockedSubmitter)
	if w == nil {
		w = &blockedSubmitter{wake: make(chan struct{}, 1)}
	}
	w.options = e.options()
	defer func() { w.options = nil; b.spare.Put(w) }()
	key, isGroupItem := "", e.flags&groupItem != 0
	if t := e.options(); t != nil {
		key = t.key
	}

	var ownWorker, ownCallback, checked, tooDeep bool
	for {
		err := ctx.Err()
		e.queuedAt = p.queueStamp()
		refusal := a.lock(e)
		open := refusal == nil
		if b.waking == w {
			b.waking = nil
		}
		b.setCallback(w, ownCallback)
		if open && err == nil && a.waiter.staysOutsideLocked() {
			b.stopWaiting(w, key)
			a.waiter.awaitTurnAndUnlock(ctx)
			continue
		}
		why := poolFull
		if open && err == nil && (w.place == nil || w.place == b.line.Front() || ownCallback) {
			why = p.admitLocked(e)
		}
		var gateChanged <-chan struct{}
		switch {
		case why == noObstacle:
			b.stopWaiting(w, key)
			p.unlock()
			return nil
		case !open:
			err = refusal
		case err != nil:
		case tooDeep && !isGroupItem && e.options().submitterMayRun():
			p.overfillLocked(e)
			b.stopWaiting(w, key)
			p.unlock()
			return nil
		case ownWorker && e.options().submitterMayRun() && p.gate.on && !p.needsHelpLocked():
			gateChanged = p.gate.changed.next()
		case ownWorker && isGroupItem:
			p.countAcceptedLocked(e)
			b.stopWaiting(w, key)
			p.runInlineAndUnlock(e, true)
			return nil
		case ownWorker && e.options().submitterMayRun():
			p.rejected++
			b.stopWaiting(w, key)
			p.runInlineAndUnlock(e, false)
			return nil
		case ownWorker, p.neverFitsLocked(e): // a resize may have taken the queue away
			err = p.refusalLocked(why)
		}
		if err != nil {
			if !isGroupItem || !open {
				p.rejected++
			}
			b.stopWaiting(w, key)
			p.unlock()
			return err
		}
		b.waitFor(w, why, key, p.deferred.keys.find(key))
		p.unlock()

		// A worker must not wait for its own pool, which may be waiting for it.
		// Finding out whether this is one takes as long as a short task, so let the
		// workers go first. Otherwise a slot would always be free by then, and this
		// goroutine would keep a processor from them without ever parking.
		if !checked {
			runtime.Gosched()
			if checked = len(w.wake) == 0; checked {
				waiting, own := p.tracker.drain.callersOf(ctx)
				tooDeep = p.isTooDeep(own)
				if ownWorker, ownCallback = own.isWorkerOf(p), waiting.includeCallbackOf(p); ownWorker || ownCallback {
					continue
				}
			}
		}
		select {
		case <-w.wake:
		case <-gateChanged:
		case <-ctx.Done():
		}
	}
}

// mostNested is how many tasks a worker runs inside one another for want of room. A task that resubmits itself
// would otherwise never let the queue move, and grow the stack until the process died.
const mostNested = 64

// callerIsTooDeepLocked reports whether the caller is one of the pool's workers, and has reached mostNested.
// Finding out takes microseconds, so it does that only while some worker has. takeMu is enough.
func (p *Pool) callerIsTooDeepLocked() bool {
	return p.blocked.deepRuns > 0 && p.isTooDeep(p.tracker.drain.goroutines.current())
}

// isTooDeep is for the innermost activity of the calling goroutine, which may be nil.
func (p *Pool) isTooDeep(own *activity) bool { return own.isWorkerOf(p) && own.depth() >= mostNested }

// overfillLocked queues a task that could start at once, though the pool is full.
func (p *Pool) overfillLocked(e *entry) {
	if t := e.options(); t != nil {
		p.deferred.acceptLocked(t, nil, inQueue)
	} else {
		p.acceptPlainLocked(e)
	}
}

func (b *blockedSubmitters) setCallback(w *blockedSubmitter, is bool) {
	if w.isCallback {
		b.callbacks--
	}
	if w.isCallback = is; is {
		b.callbacks++
	}
}

// waitFor puts w in the lines for its obstacle, and takes it out of the others. line is its key's, or nil.
func (b *blockedSubmitters) waitFor(w *blockedSubmitter, why obstacle, key string, line *keyLine) {
	if why == poolFull {
		if b.leaveAside(w, key); w.place == nil {
			w.place = b.line.PushBack(w)
		}
		return
	}
	b.leaveLine(w)
	if w.keyPlace == nil && w.deferredPlace == nil {
		b.aside++
	}
	if key != "" && w.keyPlace == nil { // once its key is free, it may not need deferring
		if b.forKey[key] == nil {
			put(&b.forKey, key, list.New())
		}
		w.keyPlace = b.forKey[key].PushBack(w)
	}
	switch {
	case why == keyFull:
		b.leaveForDeferred(w)
	case why == keyHasItsShare:
		b.leaveForDeferred(w)
		b.roomWanted = min(cmp.Or(b.roomWanted, math.MaxInt), line.roomNeeded())
	case w.deferredPlace == nil:
		w.deferredPlace = b.forDeferred.PushBack(w)
	}
	if key != "" && (line == nil || line.isIdle) { // w waits only because its task has a delay, and the next one's may not
		wakeAt(w.keyPlace.Next())
	}
}

// stopWaiting takes w out of all lines.
func (b *blockedSubmitters) stopWaiting(w *blockedSubmitter, key string) {
	b.leaveLine(w)
	b.leaveAside(w, key)
	b.setCallback(w, false)
}

func (b *blockedSubmitters) leaveLine(w *blockedSubmitter) {
	if w.place == nil {
		return
	}
	b.line.Remove(w.place)
	if w.place = nil; b.waking == w { // its own task was dropped as it was accepted, which made room
		b.waking = nil
	}
}

func (b *blockedSubmitters) leaveAside(w *blockedSubmitter, key string) {
	if w.keyPlace == nil && w.deferredPlace == nil {
		return
	}
	b.aside--
	b.leaveForDeferred(w)
	if w.keyPlace != nil {
		line := b.forKey[key]
		line.Remove(w.keyPlace)
		w.keyPlace = nil
		if wakeAt(line.Front()); line.Len() == 0 {
			delete(b.forKey, key)
		}
	}
}

func (b *blockedSubmitters) leaveForDeferred(w *blockedSubmitter) {
	if w.deferredPlace != nil {
		b.forDeferred.Remove(w.deferredPlace)
		w.deferredPlace = nil
		b.wakeForDeferred()
	}
}
