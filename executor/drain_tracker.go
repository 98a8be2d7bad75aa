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
	drain    *drain
	name     string
	member   member
	failures *failureLog

	hardStop    context.Context // the cancellation of every task
	setHardStop context.CancelCauseFunc
	draining    context.Context // ends when any kind of stop begins
	setDraining context.CancelFunc

	// The first two are set while the member is locked.
	stopping atomic.Bool // an app's stop or a Close has begun
	closing  atomic.Bool // Close has begun: only follow-up work is accepted
	removing atomic.Bool // Registry.Remove has begun: follow-up work of other members is refused too

	mu         *sync.Mutex // the member's: a pool's takeMu
	watches    []*watch
	published  memberState // what the watches were told last
	changed    broadcast   // at any change, while it has a watch
	counts     workCounts
	closeBy    time.Time // the earliest deadline of a Close, or zero
	lost       losses
	appLosses  appLosses
	waiters    waiters
	hookTasks  hookTasks
	loops      map[*loopContext]struct{} // the UntilDrain contexts that have not ended
	workerless list.List                 // of *activity: inline runs and OnAbandon calls, or holds
}

// workCounts tell the kinds of a member's work apart. Acknowledged work is the usual kind, and is
// whatever is not counted here, so nothing needs counting before a stop.
type workCounts struct {
	unacknowledgedWaiting int
	unacknowledgedRunning int
	loopWorkers           int // workers whose task is a loop that flushes leave out
	heldWorkers           int // those, and workers whose task is a waiter
	awaitingBatch         int // acknowledged tasks that are running, but only wait for a batch
}

// countWaiting is for a task that begins or ceases to wait in the pool.
func (c *workCounts) countWaiting(e *entry, delta int) {
	if e.flags&unacknowledged != 0 {
		c.unacknowledgedWaiting += delta
	}
}

// countRunning is for an activity that begins or ends, and goes around any change to what it reads.
func (c *workCounts) countRunning(a *activity, delta int) {
	if a.isWorker && (a.isWaiter || a.unacknowledged && a.isLoop) {
		c.heldWorkers += delta
	}
	switch {
	case a.unacknowledged:
		c.unacknowledgedRunning += delta
		if a.isLoop && a.isWorker {
			c.loopWorkers += delta
		}
	case a.awaitsBatch:
		c.awaitingBatch += delta
	}
}

func (t *tracker) init(d *drain, name string, m member, mu *sync.Mutex) {
	t.drain, t.name, t.member, t.mu = d, name, m, mu
	t.failures = newFailureLog(t)
	t.hardStop, t.setHardStop = context.WithCancelCause(context.Background())
	t.draining, t.setDraining = context.WithCancel(context.Background())
}

// beginStop has the member report to w from now on, and calls prepare while it is locked.
func (t *tracker) beginStop(w *watch, prepare func(*tracker)) {
	t.member.lock()
	defer t.member.unlock()
	t.stopping.Store(true)
	prepare(t)
	t.member.stopAdvancedLocked()
	t.watches = append(t.watches, w)
	w.update(t, t.member.stateLocked())
}

func (t *tracker) unwatchLocked(w *watch) {
	t.watches = slices.DeleteFunc(t.watches, func(other *watch) bool { return other == w })
	w.update(t, 0)
}

// publishLocked tells those who wait for the member of any change in it. Whoever changes a member
// calls this last, so that they see no state that is only a step on the way to another.
func (t *tracker) publishLocked() {
	if len(t.watches) > 0 {
		t.tellWatchesLocked()
	}
}

func (t *tracker) tellWatchesLocked() {
	t.changed.wakeAll()
	t.member.wakeWaitersLocked()
	if state := t.member.stateLocked(); state != t.published {
		t.published = state
		for _, w := range t.watches {
			w.update(t, state)
		}
	}
}

// deadlineLocked returns when the stop must be over, or the zero time. It also reports
// whether a flush or a Close has begun to wait for the member.
func (t *tracker) deadlineLocked() (deadline time.Time, waitedFor bool) {
	if app := t.drain.stop.Load(); app != nil {
		return earlier(t.closeBy, app.cutoff), !t.closeBy.IsZero() || app.confirming.Load()
	}
	return t.closeBy, true
}

// addLocked starts an activity that takes no worker.
func (t *tracker) addLocked(a *activity, name string, e *entry) {
	a.tracker, a.name, a.scope = t, name, t.hardStop
	a.place = t.workerless.PushBack(a)
	a.beginLocked(e)
}

// removeLocked ends an activity that addLocked started.
func (t *tracker) removeLocked(a *activity) {
	a.endLocked()
	t.workerless.Remove(a.place)
}

// yieldWorkerlessLocked calls yield for each activity that addLocked started.
func (t *tracker) yieldWorkerlessLocked(yield func(*activity) bool) {
	for at := t.workerless.Front(); at != nil && yield(at.Value.(*activity)); {
		at = at.Next()
	}
}

// cancelTasks ends the contexts of the running tasks, and of any that start later.
func (t *tracker) cancelTasks() {
	t.setHardStop(ErrStopped)
	var watchers []linked.Watcher
	t.mu.Lock()
	for a := range t.member.runningLocked() {
		if a.watcher != nil {
			watchers = append(watchers, a.watcher)
		}
	}
	t.mu.Unlock()
	for _, w := range watchers {
		w.ParentEnded()
	}
}
