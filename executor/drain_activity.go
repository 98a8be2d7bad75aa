package executor

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/goid"
	"github.com/threadpool/threadpool/internal/linked"
	"github.com/threadpool/threadpool/internal/seam"
)

// An activity is work in progress, as the drain sees it: the task of a worker,
// a task that runs inline, or a hold. A worker reuses one for all its tasks.
type activity struct {
	tracker    *tracker
	name       string          // of the worker or the hold; empty on a submitter that is neither
	scope      context.Context // the hard stop's cancellation and, on a worker, its pprof labels
	isWorker   bool
	isCallback bool // it is no task, but the OnAbandon or the Dropped hooks of one

	outer     *activity // what its goroutine was already running; only that goroutine uses it
	goroutine atomic.Uint64

	// Guarded by the tracker's lock. The activity's own goroutine may read
	// running, serial, options, bare, inAbandon and wait without it.
	currentWork
	serial uint32        // counts tasks, to tell whether a taskContext is the current one's
	wait   time.Duration // the task's time in the queue
	place  *list.Element // in tracker.workerless, unless it is a worker's

	// If the task has an owner: when it started, on its pool's clock, and how long it had queued.
	ownedSince, queuedFor time.Duration
}

// currentWork is the part of an activity that is cleared when its task or hold ends.
type currentWork struct {
	owner             seam.HookID // see drain_loops.go
	running           bool
	unacknowledged    bool // flushes do not wait for it: see drain.go
	isLoop            bool // it has an owner, and has been found to be a loop
	longLived         bool // the task called UntilDrain
	awaitsBatch       bool // it can add to no batch until one has been flushed
	isWaiter          bool // it is a worker's, whose goroutine waits for a submission to be confirmed
	hasHelped         bool // as a waiter, it has run its own submission
	ownedThroughATask bool // as its entry was
	inAbandon         bool // it is calling an OnAbandon

	receipt *receipt       // the task's, which its follow-up work joins; may be nil
	options *optionTask    // the task's, if it has any
	bare    *bareContext   // the task's context, if it is of that kind
	watcher linked.Watcher // to be told of a hard stop; may be nil

	groupCallers *callers // nil unless it is a task of a group; only its own goroutine uses this
}

// beginLocked records that e has started.
func (a *activity) beginLocked(e *entry) {
	a.running, a.owner = true, e.owner
	a.serial++
	if a.tracker.stopping.Load() {
		a.beginDuringStopLocked(e)
	}
}

func (a *activity) beginDuringStopLocked(e *entry) {
	t := a.tracker
	a.unacknowledged = e.flags&unacknowledged != 0
	t.counts.countRunning(a, +1)
	t.waiters.taskMoved(!a.unacknowledged)
	if e.ticket != nil && e.ticket.receipt != nil {
		a.receipt = e.ticket.receipt
		a.receipt.begin(!a.isCallback)
	}
	if a.owner != 0 && t.hookTasks.timer != nil {
		t.hookTasks.timer.Reset(0)
	}
}

// endLocked records that the work is over.
func (a *activity) endLocked() {
	if a.tracker.stopping.Load() {
		a.endDuringStopLocked()
	}
	a.currentWork = currentWork{}
}

func (a *activity) endDuringStopLocked() {
	a.tracker.counts.countRunning(a, -1)
	a.tracker.waiters.taskMoved(!a.unacknowledged)
}

// changeLocked calls edit, and keeps the tracker's counts in step.
func (a *activity) changeLocked(edit func()) {
	a.tracker.counts.countRunning(a, -1)
	edit()
	a.tracker.counts.countRunning(a, +1)
}

// awaitBatch is for the activity's own goroutine, which is about to wait for work that may be a
// batch. It calls over when that wait is. a may be nil.
func (a *activity) awaitBatch() (over func()) {
	if a == nil {
		return func() {}
	}
	return a.raise(&a.awaitsBatch)
}

// raise sets one of the activity's flags until restore is called.
func (a *activity) raise(flag *bool) (restore func()) {
	set := func(to bool) (was bool) {
		a.tracker.mu.Lock()
		defer a.tracker.mu.Unlock()
		a.changeLocked(func() { was, *flag = *flag, to })
		a.tracker.publishLocked()
		return was
	}
	was := set(true)
	return func() { set(was) }
}

// worker returns the activity of the worker on whose goroutine a runs, or nil. a may be nil.
func (a *activity) worker() *activity {
	for a != nil && !a.isWorker {
		a = a.outer
	}
	return a
}

// depth counts the activities on a's goroutine, from the outermost to a, which may be nil.
func (a *activity) depth() (n int) {
	for ; a != nil; a = a.outer {
		n++
	}
	return n
}

// isWorkerOf reports whether the activity's goroutine is one of p's workers. a may be nil.
func (a *activity) isWorkerOf(p *Pool) bool {
	w := a.worker()
	return w != nil && w.tracker == &p.tracker
}

// label names the activity in a DrainError.
func (a *activity) label() string {
	if a.name == "" {
		return "a submitter's goroutine"
	}
	return a.name
}

// A goroutineTable says which activity each goroutine is running. Tasks often
// submit with context.Background, so a context cannot always tell.
type goroutineTable struct {
	mu        sync.Mutex
	innermost map[uint64]*activity
}

// bind records that a runs on the calling goroutine, inside whatever that was
// already running. It costs microseconds.
func (t *goroutineTable) bind(a *activity) {
	id := goid.Current()
	a.goroutine.Store(id)
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.innermost == nil {
		t.innermost = make(map[uint64]*activity)
	}
	a.outer, t.innermost[id] = t.innermost[id], a
}

// unbind undoes bind, on the same goroutine.
func (t *goroutineTable) unbind(a *activity) {
	id := a.goroutine.Load()
	t.mu.Lock()
	defer t.mu.Unlock()
	if a.outer != nil {
		t.innermost[id] = a.outer
		return
	}
	if delete(t.innermost, id); len(t.innermost) == 0 {
		t.innermost = nil // a map never shrinks
	}
}

// current returns the innermost activity on the calling goroutine, or nil. It
// costs microseconds.
func (t *goroutineTable) current() *activity { return t.at(goid.Current()) }

func (t *goroutineTable) at(id uint64) *activity {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.innermost[id]
}
