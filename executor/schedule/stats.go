package schedule

import (
	"time"
)

// Stats is a snapshot of a job in this process.
type Stats struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	Runs    uint64 // runs that have ended, those that failed and those from RunNow included
	Failed  uint64 // runs that returned an error or panicked
	Skipped uint64 // times that came during a run, found the pool full, or got an error from the lock

	// Last is when the latest run started, or zero if none has.
	Last time.Time

	// Next is the job's next time. It is zero unless the job has been started, is not
	// paused and has not ended. During a run with a fixed delay, it is the time that
	// would follow if the run ended now.
	Next time.Time

	Started, Stopped bool // Start has been called; the job has ended
	Queued, Running  bool // a run waits for a worker or for the lock; the task has been called, and has not returned

	// Failing says that the latest run failed. If Fleet is set, that is the latest in any process.
	// With another lock, Failing is cleared when another process wins a time.
	Failing bool

	// Overdue is how long the oldest due time that no run has served has waited, or 0. With a
	// fixed delay, a time is due once a run has lasted the delay longer than the last that succeeded.
	// If Fleet is set, a run in another process counts as one in this process does.
	Overdue time.Duration

	LastSuccess time.Time // when the latest run that succeeded ended; zero if none has

	// These describe the latest run that has ended.
	LastDuration time.Duration
	LastError    *RunError // nil if it succeeded

	LastSkip   time.Time // zero if no time has been skipped
	SkipReason SkipReason

	// Fleet is what the job has done in all processes. It is nil unless the job has
	// OncePerFleet and natsfx's lock, and until that has read its bucket.
	Fleet *FleetStats
}

// A RunError is a run's error as text, which is safe to keep and to read anywhere.
type RunError struct{ Type, Message string }

// A SkipReason says why a job did not run at one of its times.
type SkipReason string

// The reasons for a skip.
const (
	SkippedBusy      SkipReason = "busy"      // the previous run had not ended
	SkippedPoolFull  SkipReason = "poolFull"  // the pool refused the run, or evicted it
	SkippedLockError SkipReason = "lockError" // the fleet's lock could not be asked
)

// history is what a job remembers of its runs and skips. The job's mu guards it.
type history struct {
	Stats // the parts that are about the past

	// unservedSince is the first time that was skipped since a run last began, or zero.
	unservedSince time.Time

	usualDuration time.Duration // of the latest run that succeeded
}

func (h *history) recordRun(r *run, ended time.Time) {
	h.Runs++
	h.LastDuration, h.LastError, h.Failing = ended.Sub(r.began), r.failure, r.failure != nil
	if h.Failing {
		h.Failed++
	} else {
		h.LastSuccess, h.usualDuration = ended, h.LastDuration
	}
}

// recordSkipLocked counts a time that will not be run.
func (j *Job) recordSkipLocked(due time.Time, reason SkipReason) {
	h := &j.history
	h.Skipped++
	h.LastSkip, h.SkipReason = due, reason
	leftToOthers := j.settings.OncePerFleet && reason != SkippedLockError
	if h.unservedSince.IsZero() && !leftToOthers {
		h.unservedSince = due
	}
}

// Stats returns a snapshot of the job.
func (j *Job) Stats() Stats {
	j.mu.Lock()
	defer j.mu.Unlock()
	h, r, now := &j.history, j.run, time.Now()
	stats := h.Stats
	stats.Started, stats.Stopped = j.started, j.endedLocked()
	stats.Queued, stats.Running = r != nil && r.began.IsZero(), r != nil && !r.began.IsZero()
	j.addFleetLocked(&stats)
	if !j.activeLocked() {
		return stats
	}

	if stats.Next = j.plan.next; stats.Next.IsZero() {
		stats.Next = now.Add(j.settings.FixedDelay)
	}
	waitingSince := h.unservedSince
	switch {
	case !waitingSince.IsZero():
	case stats.Queued:
		waitingSince = r.due
	case stats.Running && j.settings.FixedDelay > 0 && j.plan.next.IsZero():
		waitingSince = r.began.Add(h.usualDuration).Add(j.settings.FixedDelay)
	}
	if !waitingSince.IsZero() {
		stats.Overdue = max(stats.Overdue, now.Sub(waitingSince))
	}
	return stats
}
