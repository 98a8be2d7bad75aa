package executor

import (
	"container/list"
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/linked"
)

// A tracker holds the drain's counts and flags for one member: a pool, or a
// registry's holds.
type tracker struct {
	drain  *drain
	name   string
	member member

	hardStop    context.Context // the cancellation of every task
	setHardStop context.CancelCauseFunc
	draining    context.Context // ends when any kind of stop begins
	setDraining context.CancelFunc

	// stopping says that a drain has begun, so each submission must find out
	// which task it comes from. It is set while the member is locked.
	stopping atomic.Bool

	removing atomic.Bool // Registry.Remove has begun: follow-up work of other members is refused too

	mu             *sync.Mutex // the member's: a pool's takeMu
	marks          markCounts
	flushing       bool
	skipped        bool // the current flush has stopped waiting for this member
	deadlines      stopDeadlines
	closing        bool   // Close has begun: only follow-up work is accepted
	arrived        uint64 // see access.Progress
	lost           losses
	lostBeforeStop losses
	loops          map[*loopContext]struct{} // the UntilDrain contexts that have not ended
	workerless     list.List                 // of *activity: inline runs, or holds
	changed        chan struct{}             // closed when the member may be idle or flushed; nil if nobody waits
}

func (t *tracker) init(d *drain, name string, m member, mu *sync.Mutex) {
	t.drain, t.name, t.member, t.mu = d, name, m, mu
	t.hardStop, t.setHardStop = context.WithCancelCause(context.Background())
	t.draining, t.setDraining = context.WithCancel(context.Background())
}

// admits locks the member, and reports whether the drain lets this submitter in.
// If the submitter is an awaited task, admits passes its mark on to m.
func (t *tracker) admits(ctx context.Context, m *mark) bool {
	if !t.stopping.Load() {
		t.member.lock()
		if !t.stopping.Load() {
			return true
		}
		t.member.unlock()
	}
	origin := t.drain.origin(ctx)
	fromOutside := origin == nil && !t.drain.calledByStopHook()
	mayFollowUp := origin != nil && (!t.removing.Load() || t.calledByOwnTask(ctx))
	t.member.lock()
	// A flush holds our lock too while it marks the origin, so this cannot miss it.
	*m = unmarked
	switch {
	case origin != nil && origin.peekMark() == awaited:
		*m = awaited
	case fromOutside, origin != nil && origin.peekMark() == owned:
		t.arrived++
	}
	return !t.closing || mayFollowUp
}

// stopDeadlines say when the stop must be over. Each is zero if there is none.
type stopDeadlines struct {
	cutoff time.Time // of the app's whole drain
	flush  time.Time // of the flush that is open
	close  time.Time // the earliest of a Close
}

// deadline returns the earliest, and whether a flush or a Close is waiting for it. The
// caller holds mu.
func (t *tracker) deadline() (deadline time.Time, waitedFor bool) {
	d := t.deadlines
	deadline = earlier(d.flush, d.close)
	return earlier(deadline, d.cutoff), !deadline.IsZero()
}

// earlier takes the zero time for no limit.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// add starts an activity that takes no worker. The caller holds mu.
func (t *tracker) add(a *activity, name string, tag drainTag) {
	a.tracker, a.name, a.scope = t, name, t.hardStop
	a.place = t.workerless.PushBack(a)
	a.begin(tag)
}

// remove ends an activity that add started. The caller holds mu.
func (t *tracker) remove(a *activity) {
	a.end()
	t.workerless.Remove(a.place)
	t.notify()
}

// yieldWorkerless calls yield for each activity that add started. The caller holds mu.
func (t *tracker) yieldWorkerless(yield func(*activity) bool) {
	for at := t.workerless.Front(); at != nil && yield(at.Value.(*activity)); {
		at = at.Next()
	}
}

// runningNames lists where the activities that match are running. The caller holds mu.
func (t *tracker) runningNames(match func(*activity) bool) (names []string) {
	for a := range t.member.running() {
		if match(a) {
			names = append(names, a.label())
		}
	}
	slices.Sort(names)
	return names
}

// cancelTasks ends the contexts of the running tasks, and of any that start later.
func (t *tracker) cancelTasks() {
	t.setHardStop(ErrStopped)
	var watchers []linked.Watcher
	t.mu.Lock()
	for a := range t.member.running() {
		if a.watcher != nil {
			watchers = append(watchers, a.watcher)
		}
	}
	t.mu.Unlock()
	for _, w := range watchers {
		w.ParentEnded()
	}
}

// losses are the accepted work that stopping has cost a member so far.
type losses struct {
	dropped, failed int
	cutOff          []string // where tasks were running at the hard stop
}

// recordHardStop notes what a hard stop cuts off. The caller has locked the member.
func (t *tracker) recordHardStop(dropped int) {
	t.lost.dropped += dropped
	t.lost.cutOff = t.runningNames(func(a *activity) bool { return !a.isDrop }) // no OnAbandon is cancelled
}

// undrained returns the losses that are not in since, which is an earlier value of t.lost,
// and what is still running. It also reports whether there is any of either. The caller
// holds mu.
func (t *tracker) undrained(since losses) (leftover, bool) {
	left := leftover{Undrained{Pool: t.name, Dropped: max(0, t.lost.dropped-since.dropped), Running: t.lost.cutOff}, t.lost.failed - since.failed}
	if since.cutOff != nil || left.Running == nil {
		left.Running = t.runningNames(func(*activity) bool { return true })
	}
	return left, left.Dropped+left.failed+len(left.Running) > 0
}

// idle reports whether the member has no work at all. The caller holds mu.
func (t *tracker) idle() bool { return t.workerless.Len() == 0 && t.member.empty() }

// flushed reports whether the current flush has nothing to wait for here. The
// caller holds mu.
func (t *tracker) flushed() bool {
	return t.marks.awaitedRunning == 0 && (t.marks.awaitedQueued == 0 || t.member.stalled())
}

// flushMayEnd is flushed, unless the flush has stopped waiting for this member.
// The caller holds mu.
func (t *tracker) flushMayEnd() bool { return t.skipped || t.flushed() }

// skip lets the current flush end without this member.
func (t *tracker) skip() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.skipped = true
	t.notify()
}

// notify wakes a flush or a Close that may now have what it waits for. Whatever
// ends or starts a task calls it, holding mu.
func (t *tracker) notify() {
	if t.changed != nil {
		t.wakeWatchers()
	}
}

func (t *tracker) wakeWatchers() {
	if t.idle() || t.flushing && t.flushMayEnd() {
		close(t.changed)
		t.changed = nil
	}
}

// watch returns a channel that notify closes. The caller holds mu.
func (t *tracker) watch() <-chan struct{} {
	if t.changed == nil {
		t.changed = make(chan struct{})
	}
	return t.changed
}
