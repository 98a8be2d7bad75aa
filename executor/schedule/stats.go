package schedule

import (
	"time"

	"github.com/threadpool/threadpool/internal/access"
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
}

// history is what a job remembers of its runs and skips. The job's mu guards it.
type history struct {
	Stats // but for Next

	failing      bool
	lastSuccess  time.Time
	lastDuration time.Duration
	lastError    *access.JobError
	lastSkip     time.Time
	skipReason   access.SkipReason

	// unservedSince is the first time that was skipped since a run last began, or zero.
	unservedSince time.Time
}

func (h *history) recordRun(r *run, ended time.Time) {
	h.Runs++
	h.lastDuration, h.lastError, h.failing = ended.Sub(r.began), r.failure, r.failure != nil
	if h.failing {
		h.Failed++
	} else {
		h.lastSuccess = ended
	}
}

// recordSkip counts a time that will not be run. The caller holds mu.
func (j *Job) recordSkip(due time.Time, reason access.SkipReason) {
	h := &j.history
	h.Skipped++
	h.lastSkip, h.skipReason = due, reason
	leftToOthers := j.settings.OncePerFleet && reason != access.SkippedLockError
	if h.unservedSince.IsZero() && !leftToOthers {
		h.unservedSince = due
	}
}

// Stats returns a snapshot of the job.
func (j *Job) Stats() Stats {
	stats, _ := j.snapshot()
	return stats
}

func (j *Job) snapshot() (Stats, access.JobStatus) {
	j.mu.Lock()
	defer j.mu.Unlock()
	h, r, now := &j.history, j.run, time.Now()
	stats, status := h.Stats, access.JobStatus{
		Started: j.started, Stopped: j.ended(), Busy: r != nil, Running: r != nil && !r.began.IsZero(),
		LastSuccess: h.lastSuccess, LastDuration: h.lastDuration, LastError: h.lastError,
		Failing: h.failing, LastSkip: h.lastSkip, SkipReason: h.skipReason,
	}
	if !j.active() {
		return stats, status
	}

	if stats.Next = j.plan.next; stats.Next.IsZero() {
		stats.Next = now.Add(j.settings.FixedDelay)
	}
	waitingSince := h.unservedSince
	if waitingSince.IsZero() && r != nil && !status.Running {
		waitingSince = r.due
	}
	if !waitingSince.IsZero() {
		status.Overdue = max(0, now.Sub(waitingSince))
	}
	return stats, status
}
