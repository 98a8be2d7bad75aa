package command

import "context"

// A verdict is what a call's outcome says of the dependency.
type verdict uint8

const (
	noVerdict verdict = iota
	success
	failure
	cutShort  // its caller's deadline came before the timeout
	noRoom    // the pool or the semaphore was full
	queuedOut // it timed out, but had spent over half of that time in the queue
)

// verdictOn calls the caller's context, which is user code.
func (k *call) verdictOn(o outcome, err error) verdict {
	switch {
	case o == succeeded:
		return success
	case o == failed || o == panicked:
		return failure
	case o == rejected:
		return noRoom
	case o == timedOut:
		return k.verdictOnTimeout()
	case o != canceled || err != context.DeadlineExceeded:
		return noVerdict
	}
	deadline, ok := k.caller.Deadline()
	switch allowed := deadline.Sub(k.ctx.cmd.born); {
	case ok && allowed <= k.started: // it arrived expired
		return noVerdict
	case ok && allowed >= k.ctx.expires-k.timeout()/10:
		// Callers often have the same limit as the command, and start their clock first.
		return k.verdictOnTimeout()
	}
	return cutShort
}

func (k *call) verdictOnTimeout() verdict {
	if k.startedInTime() {
		return failure
	}
	return queuedOut
}

// startedInTime reports whether run has started, with at least half of the timeout left.
func (k *call) startedInTime() bool { return k.ctx.cmd.pool == nil || k.leftQueueInTime.Load() }

// A load counts the calls whose run has started and not returned.
type load struct {
	running int // those whose timeout has not passed
	hung    int // those whose timeout has, and that started in time
}

func (c *Command) loadLocked() load {
	return load{running: len(c.deadlines.calls) - int(c.queued.Load()), hung: c.hung}
}

// A tally counts verdicts.
type tally struct {
	successes, failures, cutShort int64
	sinceSuccess                  streak
}

// A streak counts the calls since the latest success.
type streak struct{ failures, noRoom int64 }

// add takes any verdict but noVerdict and queuedOut.
func (t *tally) add(v verdict) {
	switch v {
	case success:
		t.successes++
	case failure:
		t.failures++
		t.sinceSuccess.failures++
	case cutShort:
		t.cutShort++
	default:
		t.sinceSuccess.noRoom++
	}
}

func (t *tally) subtract(old tally) {
	t.successes -= old.successes
	t.failures -= old.failures
	t.cutShort -= old.cutShort
	t.sinceSuccess.failures -= old.sinceSuccess.failures
	t.sinceSuccess.noRoom -= old.sinceSuccess.noRoom
}

// against returns how many of the calls count against the dependency.
//
// A healthy dependency also has calls that are cut short, by impatient callers, and calls that find
// no room, in a burst. So the first count only if nothing has succeeded, and the second only
// while the admitted calls are failing.
func (t *tally) against(l load) int64 {
	n := t.failures
	if t.successes == 0 {
		n += t.cutShort
	}
	if t.admittedAreFailing(l) {
		n += t.sinceSuccess.noRoom
	}
	return n
}

// admittedAreFailing reports whether the calls that have failed in a row, or those that hang, are
// at least as many as those that may yet succeed. One error in the middle of a burst is not enough.
func (t *tally) admittedAreFailing(l load) bool {
	inARow := t.sinceSuccess.failures
	if t.successes == 0 {
		inARow += t.cutShort
	}
	return max(inARow, int64(l.hung)) >= int64(max(l.running, 1))
}
