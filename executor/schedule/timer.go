package schedule

import (
	"context"
	"time"
)

// replanLocked plans the job's next time anew, after its settings have changed or it has
// ended. It returns the run that this withdraws, or nil. The caller must unlock, and give that up.
func (j *Job) replanLocked() (withdrawn *run) {
	now, planned := time.Now(), j.plan.next
	j.plan, j.history.unservedSince = plan{}, time.Time{}
	defer j.setTimerLocked(now)
	if !j.activeLocked() {
		return j.withdrawLocked()
	}

	if j.past.since.IsZero() { // it was paused at Start
		j.past.since = now
	}
	last := j.past
	if j.run != nil && j.run.scheduled() && j.lock == nil {
		last.due = j.run.due
	}
	if !j.settings.followsWallClock() {
		j.plan.next = j.nextByIntervalLocked(last, now)
		return nil
	}
	from := now
	if !planned.IsZero() && !planned.After(now) { // that time has come, and the timer is about to say so
		from = planned.Add(-1)
	}
	j.plan = plan{next: last.nextByWallClock(j.settings, from), seen: now.Round(0)}
	j.fleet.expectedFrom = j.plan.next
	return nil
}

// nextByIntervalLocked returns the next time of a job that follows the monotonic clock. That
// is zero if it depends on when the present run ends.
func (j *Job) nextByIntervalLocked(last past, now time.Time) time.Time {
	s, h, busy := j.settings, &j.history, j.run != nil
	next := last.since.Add(s.InitialDelay)
	if !last.due.IsZero() {
		next = now.Add(s.afterRun(last.due, last.ended).Sub(now)) // a cron's time has no monotonic reading
	}
	if busy && s.FixedDelay > 0 && (j.run.scheduled() || !next.After(now)) {
		return time.Time{}
	}
	if !next.After(now) && !h.Last.IsZero() { // RunNow may have made up for it
		next = later(next, s.afterRun(h.Last, h.Last.Add(h.LastDuration)))
	}
	if busy && !next.After(now) {
		h.unservedSince = next
		return now.Add(s.FixedRate - now.Sub(next)%s.FixedRate)
	}
	return later(now, next)
}

// setTimerLocked makes the timer agree with the plan.
func (j *Job) setTimerLocked(now time.Time) {
	switch {
	case j.plan.next.IsZero():
		if j.timer != nil {
			j.timer.Stop()
		}
	case j.timer == nil:
		j.timer = time.AfterFunc(j.plan.sleep(j.settings, now), j.wake)
	default:
		j.timer.Reset(j.plan.sleep(j.settings, now))
	}
}

// wake is the timer's function. It may be called early, or for a plan that has changed.
func (j *Job) wake() {
	if r := j.newDueRun(); r != nil {
		_ = r.offer(context.Background()) // it counts a refusal as a skip
	}
}

// newDueRun returns nil unless a time has come and the job is free to run.
func (j *Job) newDueRun() *run {
	j.mu.Lock()
	defer j.mu.Unlock()
	if !j.activeLocked() {
		return nil
	}
	now := time.Now()
	due, came := j.plan.advance(j.settings, now)
	j.setTimerLocked(now)
	if !came {
		return nil
	}
	if j.lock != nil {
		j.past.due = due // whichever process runs it
	}
	if j.run != nil {
		j.recordSkipLocked(due, SkippedBusy)
		return nil
	}
	return j.newRunLocked(due)
}
