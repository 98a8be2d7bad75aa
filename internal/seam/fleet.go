package seam

import (
	"context"
	"sync/atomic"
	"time"
)

// A schedule.Lock is one function, which says only yes or no. This file is the rest of what a job
// and natsfx's lock tell each other.

// A FleetJob is a job with OncePerFleet.
type FleetJob interface {
	// TimeAfter returns the first of the job's times that is later than t.
	TimeAfter(t time.Time) time.Time

	// Missed returns the latest of the job's times between after and before, or zero. Times
	// that this process has left out on purpose, for a pause or a new timing, do not count.
	Missed(after, before time.Time) time.Time

	// Show has the job's stats show a record, unless they have a later one.
	Show(record FleetRecord)

	// Stopped reports whether the job has ended.
	Stopped() bool
}

// A FleetRecord is what the lock has stored about a job. schedule.FleetStats describes the fields.
type FleetRecord struct {
	AsOf, Claimed             time.Time
	Running, Last, Unfinished *FleetRun
	LastSuccess, Missed       time.Time

	// Covered is the end of what the record accounts for: a later time that has passed was
	// missed. It is zero if no time was ever claimed.
	Covered time.Time
}

// A FleetRun is a run in some process.
type FleetRun struct {
	Process           string
	Due, Began, Ended time.Time
	Error             *RunError
}

// A RunError has the fields of a schedule.RunError, and so converts to one.
type RunError struct{ Type, Message string }

// A Turn is one due time in this process, from the call of the lock to the end of the run. It
// travels in the lock's context, so it passes through a function that wraps the lock.
type Turn struct {
	Job FleetJob

	// Ended is closed once the task has returned, or will not be called. The lock's context may
	// end sooner, if a stop begins just as the time is won.
	Ended <-chan struct{}

	// Result may be read once Ended is closed. It is nil if the task was not called.
	Result *FleetRun

	// Interrupt cancels the run's context, because another process may begin a run.
	Interrupt func()

	taken atomic.Bool
}

type turnKey struct{}

// WithTurn returns a context for the lock.
func WithTurn(ctx context.Context, t *Turn) context.Context {
	return context.WithValue(ctx, turnKey{}, t)
}

// TakeTurn returns the context's turn, or nil if it is not a job that asks.
func TakeTurn(ctx context.Context) *Turn {
	t, _ := ctx.Value(turnKey{}).(*Turn)
	if t != nil {
		t.taken.Store(true)
	}
	return t
}

// Taken reports whether the lock has called TakeTurn. A user's own lock never does.
func (t *Turn) Taken() bool { return t.taken.Load() }
