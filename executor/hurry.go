package executor

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// A stop that has a deadline cannot let delays and backoffs run their course. It gives
// each task that is asleep a quarter of the time that is left:
//
//	now          a quarter                                     deadline
//	 |---------------|--------------------------------------------|
//	  delays that end here are waited for; later ones are dropped
//	  backoffs are shortened until all that remain fit here
//
// The rest is for running the tasks, and for those behind them. A backoff that RetryAfter
// asked for counts as a delay if the task can be saved: whoever asked would only refuse again.

const shortestBackoff = 10 * time.Millisecond

// fitAllToStop is fitToStop for every task that is asleep. The caller holds both locks.
func (p *Pool) fitAllToStop() {
	if p.deferred.count == 0 {
		return
	}
	now := p.now()
	for _, t := range slices.Collect(p.timer.tasks.all()) {
		if t.asleep { // dropping one may have dropped those behind it
			p.fitToStop(t, now)
		}
	}
	p.findWorkers()
}

// fitToStop shortens or ends the sleep of a task, if the pool is stopping. The caller
// holds both locks, and calls findWorkers before it lets go.
func (p *Pool) fitToStop(t *optionTask, now time.Duration) {
	if !p.isStopping() {
		return
	}
	deadline, waitedFor := p.tracker.deadline()
	left, wakeAt := time.Until(deadline), time.Duration(p.timer.tasks.keyOf(t))
	switch {
	case t.promised && t.attempts == 0: // a batch that is still filling
		p.wake(t, now)
	case deadline.IsZero():
	case t.attempts > 0 && (!t.extras.pauseAsked || !t.canAbandon()):
		p.hurry(t, now, wakeAt, left)
	case waitedFor && wakeAt-now > left/4 && !p.leftToItsHook(t):
		p.breakKey(t)
		p.dropForStop(t)
	}
}

// leftToItsHook reports whether a flush keeps a delayed task that is due too late, because
// the hook that submitted it has yet to stop and may cancel it. It does not if the task can
// be saved, which that hook may make impossible, or if others wait behind it on its key.
func (p *Pool) leftToItsHook(t *optionTask) bool {
	return t.entry.mark == owned && !p.tracker.closing && !t.canAbandon() && t.next == nil
}

// isStopping reports whether any kind of stop has begun. The caller holds takeMu.
func (p *Pool) isStopping() bool { return p.state != Running || p.tracker.stopping.Load() }

// hurry shortens t's backoff, which ends at wakeAt, unless it fits as it is. All of t's
// remaining backoffs must be over within a quarter of the time left, or within a smaller
// share if tasks wait behind it on its key.
func (p *Pool) hurry(t *optionTask, now, wakeAt, left time.Duration) {
	x, shares := t.extras, time.Duration(4)
	if t.line != nil {
		shares += 2 * time.Duration(t.line.length-1) // each of those may need backoffs too
	}
	if by := now + max(left, 0)/shares; x.finishBy == 0 || by < x.finishBy {
		x.finishBy = by
	}
	backoffs := time.Duration(min(x.retry.Attempts-int(t.attempts), 1<<30)) // this one included
	if wakeAt <= x.finishBy-(backoffs-1)*shortestBackoff {
		return
	}
	if sooner := now + max((x.finishBy-now)/backoffs, shortestBackoff); sooner < wakeAt {
		x.hurried = true
		p.sleep(t, sooner)
	}
}

// breakKey is for a task that the stop has cost. If its OnAbandon saves it for after a
// restart, the tasks behind it must not run before then. So those that can be saved too
// are dropped, and so are any that come later. The caller holds both locks.
func (p *Pool) breakKey(t *optionTask) {
	line := t.line
	if line == nil || line.width > 1 {
		return
	}
	handledFrom := cmp.Or(line.brokenAt, math.MaxUint64) // an earlier call saw to those from here on
	line.brokenAt = min(handledFrom, p.number(&t.entry))
	for later := t.next; later != nil && p.number(&later.entry) < handledFrom; {
		next := later.next
		if later.canAbandon() {
			p.dropForStop(later)
		}
		later = next
	}
}
