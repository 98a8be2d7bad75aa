package schedule

import (
	"context"
	"errors"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/outcome"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/tracing"
)

// A run is one task on the job's pool. It implements [seam.Work].
//
//	offered ──> on a worker ──> asks the lock ──> calls the task ──> finished
//
// It can go from any step straight to the last: if the pool refuses or drops it, if the
// job is paused or has ended, or if the lock is not won.
type run struct {
	job     *Job
	due     time.Time // zero for a run from RunNow
	timeout time.Duration

	// Guarded by the job's mu.
	ticket    seam.Ticket             // nil until the pool has accepted the run
	onWorker  bool                    // a worker has taken the due time, and it was not withdrawn by then
	withdrawn bool                    // the job was paused, or ended, before the task was called
	endLock   context.CancelCauseFunc // nil unless the lock is being asked
	began     time.Time               // when the task was called, or zero

	// Written by Run, and read by Finish.
	lost, lockFailed bool
	failure          *RunError
}

// newRunLocked makes the job busy. The caller must then offer the run.
func (j *Job) newRunLocked(due time.Time) *run {
	j.run = &run{job: j, due: due, timeout: j.settings.Timeout}
	return j.run
}

func (r *run) scheduled() bool { return !r.due.IsZero() }

// offer gives the run to the pool, or finishes it.
func (r *run) offer(ctx context.Context) error {
	j := r.job
	ticket, err := j.pool.OfferRun(ctx, r, r.timeout)
	if err != nil {
		r.Finish(err)
		return err
	}
	j.mu.Lock()
	r.ticket = ticket
	withdrawn := r.withdrawn
	j.mu.Unlock()
	if withdrawn { // before there was a ticket
		r.giveUp()
	}
	return nil
}

// withdrawLocked marks and returns the run of a due time that has not begun, or nil. Unless
// a worker has that run, the job is idle at once, and so can be resumed.
func (j *Job) withdrawLocked() *run {
	r := j.run
	if r == nil || !r.scheduled() || !r.began.IsZero() {
		return nil
	}
	if r.withdrawn = true; !r.onWorker {
		j.run = nil
	}
	return r
}

// unwantedLocked does not wait for halt to notice that the job has ended.
func (r *run) unwantedLocked() bool { return r.withdrawn || r.job.endedLocked() }

// giveUp takes a withdrawn run out of the pool's queue, or ends its wait for the lock. r may be nil.
func (r *run) giveUp() {
	if r == nil {
		return
	}
	r.job.mu.Lock()
	ticket, onWorker := r.ticket, r.onWorker
	r.job.mu.Unlock()
	switch {
	case onWorker:
		r.endAsking(context.Canceled)
	case ticket != nil:
		ticket.Withdraw(context.Canceled)
	}
}

// Run implements [seam.Work].
func (r *run) Run(ctx context.Context) error {
	switch {
	case !r.scheduled():
	case r.job.lock != nil:
		return r.runIfWon(ctx)
	case !r.take(nil):
		return nil
	}
	return r.call(ctx)
}

// take notes that a worker has the due time, and reports false if that is no longer wanted.
func (r *run) take(endLock context.CancelCauseFunc) bool {
	r.job.mu.Lock()
	defer r.job.mu.Unlock()
	r.onWorker, r.endLock = !r.unwantedLocked(), endLock
	return r.onWorker
}

// call calls the task.
func (r *run) call(ctx context.Context) error {
	j := r.job
	j.mu.Lock()
	r.began = time.Now()
	j.history.Last, j.history.unservedSince = r.began, time.Time{}
	j.mu.Unlock()

	return guard(func() error { return j.task(ctx) }, func(err error, stack []byte) {
		r.failure = describe(ctx, err)
		j.outcomes.Failed(outcome.Failure{Err: errors.New(r.failure.Message), Lost: true}) // a run is not tried again
		message := "job failed"
		if stack != nil {
			message = "job panicked"
		}
		j.log(ctx, message, err, stack)
	})
}

// guard calls user code, and then failed if that returns an error, panics or calls
// runtime.Goexit. stack is nil for a plain error. The pool would recover a panic too,
// but would log it without the job's name.
func guard(call func() error, failed func(err error, stack []byte)) (err error) {
	returned := false
	defer func() {
		var stack []byte
		if !returned {
			p := (*executor.PanicError)(seam.Recovered(recover()))
			err, stack = p, p.Stack
		}
		if err != nil {
			failed(err, stack)
		}
	}()
	err = call()
	returned = true
	return err
}

// Subject implements [tracing.Named].
func (r *run) Subject() tracing.Subject { return tracing.Subject{Name: r.job.name} }

// Outcome implements [tracing.Named].
func (r *run) Outcome(err error) string {
	switch {
	case r.lost:
		return "lost"
	case r.began.IsZero(): // only Run writes it, so this needs no lock
		return "skipped"
	case err != nil:
		return tracing.Failure
	}
	return tracing.Success
}

// Finish implements [seam.Work].
func (r *run) Finish(err error) {
	j, now := r.job, time.Now()
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.run != r: // it was withdrawn
		return
	case !r.began.IsZero():
		if j.history.recordRun(r, now); r.failure == nil {
			j.outcomes.Succeeded("")
		}
		if r.scheduled() && j.lock == nil { // a fleet's time is noted when it comes
			j.past.due, j.past.ended = r.due, now
		}
	case r.lost:
		j.history.unservedSince, j.history.Failing = time.Time{}, false
	case r.lockFailed:
		j.recordSkipLocked(r.due, SkippedLockError)
	case r.scheduled() && (errors.Is(err, executor.ErrSaturated) || errors.Is(err, executor.ErrDiscarded)):
		j.recordSkipLocked(r.due, SkippedPoolFull)
	}

	j.run = nil
	if j.activeLocked() && j.settings.FixedDelay > 0 && j.plan.next.IsZero() {
		j.plan.next = now.Add(j.settings.FixedDelay)
		j.setTimerLocked(now)
	}
}
