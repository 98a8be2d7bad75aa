package executor

import (
	"context"
	"errors"
	"slices"
)

// A loss says how the drain counts a task that was not done, unless its OnAbandon saves it.
type loss uint8

const (
	noLoss       loss = iota // its submitter is told, or no stop is to blame
	lostDropped              // a stop dropped it
	lostFailed               // it failed after a stop had shortened its backoffs, or is a batch that failed during one
	lostToHook               // it failed after an ordinary stop hook had begun
	lostToPolicy             // the pool evicted it, or it expired: that is only a warning
)

// losses are the acknowledged work that stopping has cost a member. The counts only grow, so
// what one Close must report is the difference between two copies.
type losses struct {
	dropped, failed int
	cutOff          []string // where tasks were running at the hard stop

	dropping int // tasks that will count as dropped, unless their OnAbandon saves them
}

// appLosses are those that only an app's stop reports.
type appLosses struct {
	before     losses    // when the app began to stop
	unlessRead []failure // someone may yet read their futures
	leftBehind int       // the most tasks that a flush has left waiting behind loops
	turnedAway int       // submitters that gave up waiting, or came after that
}

func (t *tracker) recordLossLocked(kind loss, f failure) {
	switch app := t.drain.stop.Load(); {
	case kind == lostDropped:
		t.lost.dropped++
	case kind == lostFailed && app != nil && f.read != nil: // it is excused if its future is read in time
		t.appLosses.unlessRead = append(t.appLosses.unlessRead, f)
	case kind == lostFailed:
		t.lost.failed++
	case kind == lostToHook && f.err != nil:
		t.appLosses.unlessRead = append(t.appLosses.unlessRead, f)
	case kind == lostToPolicy && app != nil:
		app.countShed(t.name)
	}
}

// lossByDrop returns how a task counts that is dropped for the given reason.
func lossByDrop(e *entry, reason error) loss {
	switch {
	case e.flags&(unacknowledged|notReported) != 0, reason == context.Canceled:
		return noLoss
	case reason == ErrStopped:
		return lostDropped
	}
	return lostToPolicy
}

// lossByFailureLocked returns how r's task counts, which has failed for good.
func (r *runner) lossByFailureLocked() loss {
	p, app := r.pool, r.tracker.drain.stop.Load()
	switch isLoop := r.isLoop || r.longLived; {
	case r.unacknowledged && !r.isLoop, p.state >= Stop: // a hard stop has reported it as running
		return noLoss
	case r.afterwards.blamesStop, r.options != nil && r.options.isBatch && p.isStoppingLocked():
		return lostFailed
	case app == nil || !app.hookBegan.Load(), isLoop && r.toldToStop:
		return noLoss
	}
	return lostToHook
}

// saysToStop reports whether err is how a loop ends that has been told to.
func saysToStop(err error) bool {
	defer func() { _ = recover() }() // err's methods are user code
	return errors.Is(err, context.Canceled) || errors.Is(err, ErrShutdown)
}

// recordHardStopLocked notes the running tasks, which a hard stop cancels. It cancels no OnAbandon or hook.
func (t *tracker) recordHardStopLocked() {
	t.lost.cutOff = t.runningNamesLocked(func(a *activity) bool { return !a.isCallback })
}

// runningNamesLocked lists where the activities that match are running.
func (t *tracker) runningNamesLocked(match func(*activity) bool) (names []string) {
	for a := range t.member.runningLocked() {
		if match(a) {
			names = append(names, a.label())
		}
	}
	slices.Sort(names)
	return names
}

// lostSinceLocked returns the losses that are not in an earlier copy of t.lost, and what is still running.
func (t *tracker) lostSinceLocked(since losses) Undrained {
	left := Undrained{Pool: t.name, Dropped: t.lost.dropped - since.dropped + t.lost.dropping, Failed: t.lost.failed - since.failed, Running: t.lost.cutOff}
	if since.cutOff != nil || left.Running == nil {
		left.Running = t.runningNamesLocked(func(*activity) bool { return true })
	}
	return left
}

// lostToAppStopLocked is lostSinceLocked for the stop of an app.
func (t *tracker) lostToAppStopLocked() Undrained {
	left := t.lostSinceLocked(t.appLosses.before)
	left.Queued, left.GaveUp = t.appLosses.leftBehind, t.appLosses.turnedAway
	for _, f := range t.appLosses.unlessRead {
		if f.counts() {
			left.Failed++
		}
	}
	return left
}
