package executor

import "github.com/threadpool/threadpool/internal/access"

// A drainTag is what the drain records on each task.
type drainTag struct {
	owner access.HookID // the lifecycle hook that submitted the task as it started, or 0
	mark  mark
}

// A mark says what a task is to the latest flush. Each flush marks all tasks
// afresh as it begins, so until the first one marks cost nothing.
type mark uint8

const (
	unmarked mark = iota // came from outside after the flush began, or outlasted an earlier flush
	awaited              // was accepted before the flush, or is follow-up work of an awaited task
	owned                // belongs to a lifecycle hook that has yet to stop, so it may run until then
)

// markCounts counts the marks in one pool, so that a flush can tell when it is
// done without looking at each task. The tracker's lock guards it.
type markCounts struct {
	awaitedQueued  int
	awaitedRunning int
	ownedWorkers   int // workers whose task is marked owned
}

// countQueued adds a waiting task's mark to the counts, or takes it out.
func (c *markCounts) countQueued(m mark, delta int) {
	if m == awaited {
		c.awaitedQueued += delta
	}
}

// countMark adds the running task's mark to the counts, or takes it out. The
// caller holds the tracker's lock.
func (a *activity) countMark(delta int) {
	switch c := &a.tracker.marks; {
	case a.mark == awaited:
		c.awaitedRunning += delta
	case a.mark == owned && a.isWorker:
		c.ownedWorkers += delta
	}
	if delta > 0 {
		a.markCopy.Store(uint32(a.mark))
	} else {
		a.markCopy.Store(uint32(unmarked))
	}
}

// peekMark returns the running task's mark, to a caller that holds another pool's
// lock and so cannot take this one's.
func (a *activity) peekMark() mark { return mark(a.markCopy.Load()) }

// setMark changes which flush waits for the running task. The caller holds the
// tracker's lock.
func (a *activity) setMark(m mark) {
	a.countMark(-1)
	a.mark = m
	a.countMark(+1)
}

// endsWithDrain records that the task has called UntilDrain. It no longer needs
// a hook to stop it, so every flush waits for it. The caller holds the tracker's
// lock.
func (a *activity) endsWithDrain() {
	a.longLived, a.owner = true, 0
	if a.mark == owned {
		a.setMark(awaited)
	}
}

// markAll begins a flush. The hooks numbered up to unstopped have yet to stop.
// The caller has locked the member.
func (t *tracker) markAll(unstopped access.HookID) {
	markFor := func(owner access.HookID) mark {
		if owner != 0 && owner <= unstopped {
			return owned
		}
		return awaited
	}
	t.flushing, t.skipped = true, false
	for e := range t.member.waiting() {
		t.marks.countQueued(e.mark, -1)
		e.mark = markFor(e.owner)
		t.marks.countQueued(e.mark, +1)
	}
	for a := range t.member.running() {
		if a.outlasted {
			a.setMark(unmarked)
		} else {
			a.setMark(markFor(a.owner))
		}
	}
}
