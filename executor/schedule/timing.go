package schedule

import "time"

const (
	// recheckEvery is how long a job that follows the wall clock may go without looking at
	// it. Timers follow the monotonic clock, and so do not notice when it is set.
	recheckEvery = time.Minute

	// A wall clock that goes back further than this was wrong before.
	longestStepBack = 3 * time.Hour
)

// A plan is a job's place in its times. It reads no clock itself.
type plan struct {
	// next is zero if no time is planned. It has a monotonic reading only if the job
	// follows that clock, so comparing it with time.Now uses the right one.
	next time.Time

	seen time.Time // for a job that follows the wall clock, its latest reading
}

func (s *settings) followsWallClock() bool { return s.cron != nil || s.OncePerFleet }

// after returns the first time later than t of a job that follows the wall clock.
func (s *settings) after(t time.Time) time.Time {
	if s.cron != nil {
		return s.cron.Next(t, s.zone)
	}
	// Time.Truncate would count from the year 1.
	return t.Round(0).Add(s.FixedRate - time.Duration(t.UnixNano())%s.FixedRate)
}

// begin plans the first time of a job that starts now.
func (p *plan) begin(s *settings, now time.Time) {
	if s.followsWallClock() {
		*p = plan{next: s.after(now.Add(max(0, s.InitialDelay-1))), seen: now.Round(0)}
		return
	}
	*p = plan{next: now.Add(s.InitialDelay)}
}

// A past is what a job's times count from. Unlike its plan, it outlasts a pause or a new timing.
type past struct {
	since time.Time // when the job's times first began to come

	// The latest of the job's times to have had a run, here or in the fleet, and when that
	// ended. RunNow sets neither.
	due, ended time.Time
}

// nextByWallClock returns the first time later than from of a job that follows that clock.
// No time comes again, and a rate's is at least that long after the last.
func (p past) nextByWallClock(s *settings, from time.Time) time.Time {
	from = from.Round(0)
	last, gap := p.since, s.InitialDelay
	if !p.due.IsZero() {
		last, gap = p.due, max(s.FixedRate, 1)
	}
	if last.Sub(from) > longestStepBack { // the clock was wrong then
		return s.after(from)
	}
	return s.after(later(from, last.Add(gap-1)))
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// afterRun returns the time that follows a run, for a job that follows the monotonic clock.
func (s *settings) afterRun(began, ended time.Time) time.Time {
	if s.FixedRate > 0 {
		return began.Add(s.FixedRate)
	}
	return ended.Add(s.FixedDelay)
}

// advance reports whether a time has come. If several have, it returns the latest. It
// plans the next, except after a fixed delay's, which depends on when the run ends.
func (p *plan) advance(s *settings, now time.Time) (due time.Time, came bool) {
	if s.followsWallClock() {
		now = now.Round(0)
		if p.seen.Sub(now) > longestStepBack {
			p.begin(s, now)
		}
		p.seen = now
	}
	if due = p.next; due.IsZero() || now.Before(due) {
		return time.Time{}, false
	}

	switch {
	case s.followsWallClock():
		due, p.next = s.latest(due, now), s.after(now)
	case s.FixedRate > 0:
		// Counted from now, so that the time's wall reading is right if that clock was set.
		due = now.Add(-(now.Sub(due) % s.FixedRate))
		p.next = due.Add(s.FixedRate)
	default:
		p.next = time.Time{}
	}
	return due, true
}

// latest returns the last of the job's times that is not after now, given one that is not.
// Every process of a fleet must name the same one. It bisects, because a clock that was
// set may have passed millions.
func (s *settings) latest(due, now time.Time) time.Time {
	for limit := now; ; { // no time after limit has come
		next := s.after(due)
		if next.IsZero() || next.After(limit) {
			return due
		}
		due = next
		middle := due.Add(limit.Sub(due) / 2)
		if next = s.after(middle); next.After(limit) {
			limit = middle
		} else {
			due = next
		}
	}
}

// sleep returns how long the job's timer may wait.
func (p *plan) sleep(s *settings, now time.Time) time.Duration {
	if s.followsWallClock() {
		return min(p.next.Sub(now), recheckEvery)
	}
	return p.next.Sub(now)
}
