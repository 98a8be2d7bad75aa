package executor

import (
	"context"
	"math/bits"
	"sync"
)

// A memberState is what those who wait for a member need to know of it. It is 0 if the member is idle.
type memberState uint8

const (
	hasWork   memberState = 1 << iota // of any kind: Close waits for this
	owesWork                          // acknowledged work that can be done now: a flush waits for this
	mayAdd                            // an acknowledged task is running or about to, and could add to a batch
	isFilling                         // a batch is waiting for more items

	memberFlags = iota
)

// A watch follows the states of the members of one stop, which is an app's or a Close.
//
// A task may hop from pool to pool, and yet the watch never sees all of them idle too early: the
// next pool reports the follow-up work before the first reports the end of its task.
//
// It also starts the batches that are still filling, once no task is left that could add to them.
// Starting them sooner would make the batches small, and the stop slower than normal running.
type watch struct {
	mu      sync.Mutex
	states  map[*tracker]memberState // of the members that are not idle
	counts  [memberFlags]int         // how many have each flag
	changed broadcast                // when a count falls to 0

	started         bool // all the members have reported
	flushingBatches bool
}

func (s memberState) index() int { return bits.TrailingZeros8(uint8(s)) }

// update records that a member's state has changed.
func (w *watch) update(t *tracker, state memberState) {
	w.mu.Lock()
	defer w.mu.Unlock()
	old := w.states[t]
	for flag := memberState(1); flag.index() < memberFlags; flag <<= 1 {
		switch {
		case state&^old&flag != 0:
			w.countLocked(flag, +1)
		case old&^state&flag != 0:
			w.countLocked(flag, -1)
		}
	}
	if put(&w.states, t, state); state == 0 {
		delete(w.states, t)
	}
	w.considerBatchesLocked()
}

// owe counts acknowledged work that is on its way to a member, or takes it out of the count.
func (w *watch) owe(delta int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.countLocked(owesWork, delta)
}

func (w *watch) countLocked(flag memberState, delta int) {
	if w.counts[flag.index()] += delta; w.counts[flag.index()] == 0 {
		w.changed.wakeAll()
	}
}

// start says that all the members have reported.
func (w *watch) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.started = true
	w.considerBatchesLocked()
}

// awaitNone waits until no member has the flag, and reports false if ctx ends first.
func (w *watch) awaitNone(ctx context.Context, flag memberState) bool {
	for {
		w.mu.Lock()
		none, changed := w.counts[flag.index()] == 0, w.changed.next()
		w.mu.Unlock()
		if none || ctx.Err() != nil {
			return none
		}
		_ = awaitSignal(ctx, changed)
	}
}

// each calls visit on the members that have the flag, each while it is locked.
func (w *watch) each(flag memberState, visit func(member)) {
	var found []member
	w.mu.Lock()
	for t, state := range w.states {
		if state&flag != 0 {
			found = append(found, t.member)
		}
	}
	w.mu.Unlock()
	for _, m := range found {
		m.lock()
		visit(m)
		m.unlock()
	}
}

func (w *watch) considerBatchesLocked() {
	if !w.started || w.flushingBatches || w.counts[isFilling.index()] == 0 || w.counts[mayAdd.index()] > 0 {
		return
	}
	w.flushingBatches = true
	go func() { // the caller has locked one member, and must not lock others
		w.each(isFilling, member.flushBatchesLocked)
		w.mu.Lock()
		defer w.mu.Unlock()
		w.flushingBatches = false
		w.considerBatchesLocked()
	}()
}
