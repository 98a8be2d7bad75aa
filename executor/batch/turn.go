package batch

import "container/list"

// Callers that must wait stand in a line, of which only the first is woken. When that one leaves, it
// wakes the next. Room is kept for all in the line forRoom, and a newcomer may take any beyond that. So
// nobody is passed over, and yet a busy batcher does not pay a goroutine switch for each item.
//
// Those whom a stop holds back, with seam.ErrLaneBusy, stand in the line forLane, so that they hold up
// no acknowledged work.

// A turn is one caller's place in those lines. The batcher's mu guards it, but only its caller changes it.
type turn struct {
	wake      chan struct{}
	line      *list.List    // nil if it is in none
	place     *list.Element // in line
	waited    bool
	goesFirst bool // it has stepped aside, and may take any room
}

// hasRoomLocked reports whether a caller may add an item. t is nil for a newcomer.
func (b *Batcher[T]) hasRoomLocked(t *turn) bool {
	room := b.cfg.Capacity - b.stats.Pending
	if t != nil && (t.goesFirst || t.line == &b.forRoom) {
		return room > 0 && (t.goesFirst || t.place.Prev() == nil)
	}
	return room > b.forRoom.Len()
}

// wakeNextLocked is for whoever makes room, ends a batch or leaves a line.
func (b *Batcher[T]) wakeNextLocked() {
	for _, first := range [...]*list.Element{b.forRoom.Front(), b.forLane.Front()} {
		if first == nil {
			continue
		}
		if t := first.Value.(*turn); b.closed || b.hasRoomLocked(t) {
			select {
			case t.wake <- struct{}{}:
			default:
			}
		}
	}
}

// joinLineLocked leaves a caller where it is if that is the given line, or forLane.
func (b *Batcher[T]) joinLineLocked(t *turn, line *list.List) {
	if t.line == line || t.line == &b.forLane {
		return
	}
	if !t.waited {
		t.waited = true
		b.stats.Waits++
		b.stats.Blocked++
	}
	b.leaveLineLocked(t)
	if t.line = line; t.goesFirst {
		t.place = line.PushFront(t)
	} else {
		t.place = line.PushBack(t)
	}
}

func (b *Batcher[T]) leaveLineLocked(t *turn) {
	if t.line != nil {
		t.line.Remove(t.place)
		t.line, t.place = nil, nil
		b.wakeNextLocked()
	}
}

// stepAside is for a caller that cannot answer a wake-up for a while, and must not hold up its line.
func (b *Batcher[T]) stepAside(t *turn) {
	b.mu.Lock()
	defer b.mu.Unlock()
	t.goesFirst = t.waited
	b.leaveLineLocked(t)
}

func (b *Batcher[T]) endTurn(t *turn) {
	if t.waited {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.stats.Blocked--
		b.leaveLineLocked(t)
	}
}
