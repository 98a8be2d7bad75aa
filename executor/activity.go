package executor

import (
	"container/list"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/goid"
	"github.com/threadpool/threadpool/internal/linked"
)

// An activity is work in progress, as the drain sees it: the task of a worker,
// a task that runs inline, or a hold. A worker reuses one for all its tasks.
type activity struct {
	tracker  *tracker
	name     string          // of the worker or the hold; empty on a submitter that is neither
	scope    context.Context // the hard stop's cancellation and, on a worker, its pprof labels
	isWorker bool
	isDrop   bool // it is no task, but stands for the OnAbandon calls of dropped ones

	outer     *activity // what its goroutine was already running; only that goroutine uses it
	goroutine atomic.Uint64
	markCopy  atomic.Uint32 // see peekMark

	// Guarded by the tracker's lock. The activity's own goroutine may read
	// running, serial, options, bare and wait without it.
	currentWork
	serial uint32        // counts tasks, to tell whether a taskContext is the current one's
	wait   time.Duration // the task's time in the queue
	place  *list.Element // in tracker.workerless, unless it is a worker's
}

// currentWork is the part of an activity that is cleared when its task or hold ends.
type currentWork struct {
	drainTag
	running   bool
	longLived bool           // the task called UntilDrain
	outlasted bool           // a flush gave up on the task, so later ones do not wait for it
	options   *optionTask    // the task's, if it has any
	bare      *bareContext   // the task's context, if it is of that kind
	watcher   linked.Watcher // to be told of a hard stop; may be nil
}

// begin records that work with the given tag has started. The caller holds the
// tracker's lock.
func (a *activity) begin(tag drainTag) {
	a.running, a.drainTag = true, tag
	a.serial++
	if a.mark != unmarked {
		a.countMark(+1)
	}
}

// end records that the work is over. The caller holds the tracker's lock.
func (a *activity) end() {
	if a.mark != unmarked {
		a.countMark(-1)
	}
	a.currentWork = currentWork{}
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
func (t *goroutineTable) current() *activity {
	id := goid.Current()
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.innermost[id]
}
