package executor

import (
	"context"
	"slices"
)

// close waits for the members' tasks until ctx ends. It then stops them hard,
// and waits for their Dropped hooks until grace ends. It reports what was lost
// during this call or, with sinceStop, since the app began to stop.
func (all members) close(ctx, grace context.Context, sinceStop bool) error {
	deadline, _ := ctx.Deadline()
	before := make(map[*tracker]losses) // not this call's to report
	w := new(watch)
	all.beginStop(w, func(t *tracker) {
		known := t.lost
		if !t.closing.Swap(true) {
			known.failed = 0 // batches may have failed since a Shutdown, which reports nothing
		}
		before[t], t.closeBy = known, earlier(t.closeBy, deadline)
	})

	inTime := all.shutDownOnceIdle(ctx, w)
	if inTime {
		for _, t := range all {
			inTime = t.member.awaitTermination(ctx) == nil && inTime
		}
	}

	failure := &DrainError{cause: ErrStopped}
	if !inTime {
		failure.cause = ctx.Err()
		all.hardStop(grace)
	}
	for _, t := range all {
		t.mu.Lock()
		t.unwatchLocked(w)
		if sinceStop {
			failure.add(t.lostToAppStopLocked())
		} else {
			failure.add(t.lostSinceLocked(before[t]))
		}
		t.mu.Unlock()
		t.failures.flush()
	}
	return failure.orNil()
}

// shutDownOnceIdle reports false if ctx ends while a member has work.
func (all members) shutDownOnceIdle(ctx context.Context, w *watch) bool {
	for w.awaitNone(ctx, hasWork) {
		if all.shutDownIfIdle() {
			return true
		}
	}
	return false
}

// shutDownIfIdle looks at all the members at one instant, since a pool that is not
// among them may submit follow-up work at any time.
func (all members) shutDownIfIdle() bool {
	for _, t := range all {
		t.member.lock()
	}
	idle := !slices.ContainsFunc(all, func(t *tracker) bool { return t.member.stateLocked()&hasWork != 0 })
	for _, t := range all {
		if idle {
			t.member.shutDownLocked()
		}
		t.member.unlock()
	}
	return idle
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
