package access

import (
	"context"
	"time"
)

// JobPool is what a scheduled job needs of its pool.
type JobPool interface {
	// Stopping returns a context that ends when the pool begins to stop, by any route.
	Stopping() context.Context

	// OfferRun is Offer for one run of a job. It fails with ErrShutdown as soon as the
	// pool has begun to stop, and the run belongs to no lifecycle hook. So the first
	// flush waits for every run that was accepted. A timeout of 0 means none.
	OfferRun(ctx context.Context, run Work, timeout time.Duration) (Ticket, error)

	// Log logs a failure as the pool's. The caller limits the rate.
	Log(f Failure)
}

// JobStatus is what the actuator shows of a job beyond its Stats.
type JobStatus struct {
	Started, Stopped bool
	Busy             bool // a run has been submitted, and has not ended
	Running          bool // the task has been called, and has not returned

	// Failing says that the latest run failed, and no other process has taken a time since.
	Failing bool

	// Overdue is how long the oldest due time that no run has served has waited, or 0.
	Overdue time.Duration

	LastSuccess time.Time // when the latest run that succeeded ended; zero if none has

	// These describe the latest run that has ended.
	LastDuration time.Duration
	LastError    *JobError // nil if it succeeded

	LastSkip   time.Time // zero if no time has been skipped
	SkipReason SkipReason
}

// A JobError is a run's error as text, which is safe to keep and to read anywhere.
type JobError struct{ Type, Message string }

// A SkipReason says why a job did not run at one of its times.
type SkipReason string

// The reasons are also the values in the actuator's JSON.
const (
	SkippedBusy      SkipReason = "busy"      // the previous run had not ended
	SkippedPoolFull  SkipReason = "poolFull"  // the pool refused the run, or evicted it
	SkippedLockError SkipReason = "lockError" // the fleet's lock could not be asked
)
