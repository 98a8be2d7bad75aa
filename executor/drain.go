// How the drain works
//
// The drain brings work to an end without losing any. The pools of a registry share one, and
// a pool from New has one to itself. Each pool is a member of its drain, and so is the set of a
// registry's holds: accepted work that takes no worker, such as a command's fallback.
//
// Work that a running task submits is follow-up work, to whichever member it goes. The drain
// tells it by the submitter's context or goroutine. That takes microseconds, so it is done only
// during a stop, and the pools' fast path is then off.
//
// # Close
//
// Close refuses all but follow-up work, and waits until the members have no work. If its deadline
// comes first, it stops them hard: it drops the waiting tasks, and cancels the running ones
// (drain_close.go).
//
// # The stop of an app
//
// An fx app has stop hooks, and one of them closes what the tasks use. Nobody knows which, so the
// pools stay open until the last has run:
//
//	|-- Intake hooks --|-- flush --|hook|-- flush --|hook|-- flush --|-- Close --|  the cutoff
//
// A task is acknowledged if its submitter has been told that it will be done, and so is its follow-up
// work. Until the first flush, every task is. A flush waits for the acknowledged tasks, so that no hook
// can take away what they need (drain_flush.go). It leaves out loops, which are tasks that run until
// their own hook stops them (drain_loops.go).
//
// From the first flush on, work from outside is not acknowledged: its submitter waits until it is
// done (drain_confirm.go), which its receipt tells it (receipt.go). So a busy server cannot keep a flush
// from ending, and a hook that closes the database can cost only tasks whose submitters then get an
// error. A goroutine with a backlog of its own cannot afford that wait, and may be spared it (drain_dispatchers.go).
//
// # Bookkeeping
//
// Each member has a tracker, with the drain's counts for it (drain_tracker.go). Whenever the member is
// unlocked, the tracker reports to those who wait, through a watch (drain_watch.go). So nobody polls, and
// an idle pool costs a flush nothing. What a stop loses is counted where that happens (drain_losses.go).
//
// An activity is one piece of running work, and a goroutine table finds the caller's (drain_activity.go). An
// admission uses that to decide, once for each submission, whether it is refused, acknowledged or
// confirmed (drain_admission.go). For a tracker or an activity, Locked means the tracker's lock, which
// is its pool's takeMu.
//
// Locks are taken in this order: the registry's, a member's, and then any one of the small ones in
// appStop, watch and receipt. Only Close ever locks several members, in the order of Registry.members.

package executor

import (
	"context"
	"iter"
	"sync"
	"sync/atomic"

	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/seam"
)

// A drain is what its members share.
type drain struct {
	hook         atomic.Pointer[runningHook] // nil between hooks
	stop         atomic.Pointer[appStop]     // nil until an app begins to stop
	longestDelay atomic.Int64                // the time.Duration that an app's drain may take, or 0
	shared       bool                        // it is a registry's
	_            [cacheLine]byte

	goroutines goroutineTable
	app        seam.App
	starters   sync.Map        // by goroutine, the seam.HookID that it was starting; see enterHook
	catalog    catalog.Catalog // here because it is shared as the drain is
}

// A member is all that the drain needs of a pool, or of a registry's holds.
type member interface {
	lock()
	unlock() // also calls the tracker's publishLocked

	// The tracker's lock is enough for these.
	runningLocked() iter.Seq[*activity]
	stateLocked() memberState
	wakeWaitersLocked() // those for whom something has changed

	stopAdvancedLocked() // a stop has begun, or gone on to its first flush or to Close
	flushBeganLocked()
	flushEndedLocked()
	flushBatchesLocked() // start those that are still filling
	shutDownLocked()     // refuse all work from now on

	hardStop() (announce func(grace context.Context)) // announce runs the hooks of what was dropped
	awaitTermination(ctx context.Context) error
}

// members are what one stop covers, in the order in which to lock them.
type members []*tracker

// beginStop has each member report to w, and calls prepare on it. It then ends their
// UntilDrain contexts.
func (all members) beginStop(w *watch, prepare func(*tracker)) {
	for _, t := range all {
		t.beginStop(w, prepare)
	}
	w.start()
	for _, t := range all {
		t.endLoops()
	}
}
