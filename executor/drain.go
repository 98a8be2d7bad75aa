package executor

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/threadpool/threadpool/internal/access"
)

// A drain brings the work of several members to an end together. The pools of a
// registry share one, and a pool made by New has one to itself. What a running
// task of any member submits is follow-up work to all of them.
type drain struct {
	report      func(access.Failure)        // where failures are logged; nil for log/slog
	hook        atomic.Pointer[runningHook] // nil between hooks
	lastStopped atomic.Uint32               // the access.HookID of the latest hook to begin stopping, or 0
	_           [cacheLine]byte

	goroutines goroutineTable
	catalog    access.Catalog // here because it is shared as the drain is
}

// A member is all that the drain needs of a pool, or of a registry's holds.
type member interface {
	lock()
	unlock()

	// The tracker's lock is enough for these.
	running() iter.Seq[*activity]
	empty() bool   // no task is waiting or on a worker
	stalled() bool // no queued task can start until a lifecycle hook has stopped

	// These are called while the member is locked.
	waiting() iter.Seq[*entry]
	stopBegan() // the tracker's stopping or closing has been set
	shutDown()  // refuse all work from now on

	// These are called while it is not.
	hardStop() (announce func(grace context.Context)) // announce runs the hooks of what was dropped
	awaitTermination(ctx context.Context) error
}

// origin returns the running task that a submission comes from, or nil. Its
// context or its goroutine can tell. If the two differ, as when a task uses the
// context of the loop that submitted it, the one that a flush waits for counts.
func (d *drain) origin(ctx context.Context) *activity {
	var named *activity
	if c, a := taskOf(ctx); c != nil && a.tracker.drain == d {
		a.tracker.mu.Lock()
		if c.current() {
			named = a
		}
		a.tracker.mu.Unlock()
	}
	if named != nil && named.peekMark() == awaited {
		return named
	}
	return cmp.Or(d.goroutines.current(), named)
}

// refuseOwnTask returns an error if the calling goroutine is running a task of
// one of the members, which would then wait for itself.
func (d *drain) refuseOwnTask(all members) error {
	for a := d.goroutines.current(); a != nil; a = a.outer {
		if slices.Contains(all, a.tracker) {
			return poolError(a.tracker.name, errOwnTask)
		}
	}
	return nil
}

// members are what one flush or Close covers, in the order in which to lock them.
type members []*tracker

func (all members) lock() {
	for _, t := range all {
		t.member.lock()
	}
}

func (all members) unlock() {
	for _, t := range all {
		t.member.unlock()
	}
}

// beginStop calls prepare on all the members at one instant, and then ends their
// UntilDrain contexts.
func (all members) beginStop(prepare func(*tracker)) {
	all.lock()
	for _, t := range all {
		t.stopping.Store(true)
		prepare(t)
		t.member.stopBegan()
	}
	all.unlock()
	for _, t := range all {
		t.endLoops()
	}
}

// await waits until done holds for all the members at one instant, and calls
// then on each before that instant is over. Looking at one member at a time
// would miss a task that hops between them.
func (all members) await(ctx context.Context, done func(*tracker) bool, then func(*tracker)) error {
	for {
		all.lock()
		busy := slices.IndexFunc(all, func(t *tracker) bool { return !done(t) })
		if busy < 0 {
			for _, t := range all {
				then(t)
			}
			all.unlock()
			return nil
		}
		changed := all[busy].watch()
		all.unlock()

		if err := ctx.Err(); err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// close waits for the members' tasks until ctx ends. It then stops them hard,
// and waits for their Dropped hooks until grace ends. It reports what was lost
// during this call or, with sinceStop, since the app began to stop.
func (all members) close(ctx, grace context.Context, sinceStop bool) error {
	deadline, _ := ctx.Deadline()
	before := make(map[*tracker]losses) // not this call's to report
	all.beginStop(func(t *tracker) {
		known := t.lost
		switch {
		case sinceStop:
			known = t.lostBeforeStop
		case !t.closing:
			known.failed = 0 // batches may have failed since a Shutdown, which reports nothing
		}
		before[t] = known
		t.closing, t.deadlines.close = true, earlier(t.deadlines.close, deadline)
	})

	timedOut := all.await(ctx, (*tracker).idle, func(t *tracker) { t.member.shutDown() }) != nil
	if !timedOut {
		for _, t := range all {
			timedOut = t.member.awaitTermination(ctx) != nil || timedOut
		}
	}

	failure := &DrainError{cause: ErrStopped}
	if timedOut {
		failure.cause = ctx.Err()
		all.hardStop(grace)
	}
	for _, t := range all {
		t.mu.Lock()
		if left, found := t.undrained(before[t]); found {
			failure.add(left)
		}
		t.mu.Unlock()
	}
	return failure.orNil()
}

// hardStop stops all the members before it runs any hook, and runs their hooks
// side by side. If grace ends first, the hooks carry on.
func (all members) hardStop(grace context.Context) {
	var announcements []func(context.Context)
	for _, t := range all {
		announcements = append(announcements, t.member.hardStop())
	}
	announced := make(chan struct{}, len(all))
	for _, announce := range announcements {
		go func() {
			defer func() { announced <- struct{}{} }()
			announce(grace)
		}()
	}
	for range all {
		_ = awaitSignal(grace, announced)
	}
}

// awaitSignal waits to receive from done, which wins if ctx has ended too.
func awaitSignal(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	default:
		return ctx.Err()
	}
}
