package schedule

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/threadpool/threadpool/internal/outcome"
	"github.com/threadpool/threadpool/internal/seam"
)

// A Lock decides which process of a fleet runs a job at a due time. For one job and
// time it must report true at most once, among all processes, however late it is asked.
//
// It is asked on the pool's worker, just before the run. Losing is neither a run nor a
// skip. An error is a skip, and is logged. Until the lock answers, ctx ends when the job is
// paused or ends, or at its Timeout. A time that is won is run even so, since no other
// process will run it.
//
// Once the lock has answered, only the end of the run ends ctx: not a pause, a stop or the
// Timeout. So a lock that refuses the job's other times until then keeps runs in different
// processes from overlapping.
type Lock func(ctx context.Context, job string, due time.Time) (won bool, err error)

// ErrLeaseLost is the cause that ends a run's context when its process has lost touch with
// natsfx's lock for so long that another may begin the job's next run.
var ErrLeaseLost = errors.New("the fleet's lock could not be renewed, so another process may run the job")

// runIfWon asks the lock, and calls the task if this process has won the due time.
func (r *run) runIfWon(ctx context.Context) error {
	leased, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	ended := make(chan struct{})
	turn := &seam.Turn{Job: r.job.Seam(), Ended: ended, Interrupt: func() { interrupt(ErrLeaseLost) }}
	lockCtx, endLock := context.WithCancelCause(seam.WithTurn(context.WithoutCancel(ctx), turn))
	defer func() {
		if !r.began.IsZero() {
			turn.Result = &seam.FleetRun{Began: r.began, Ended: time.Now(), Error: (*seam.RunError)(r.failure)}
		}
		close(ended)
		endLock(nil)
	}()

	won, err := r.ask(ctx, lockCtx, endLock)
	if won || r.lost {
		r.job.noteLock(turn.Taken())
	}
	switch {
	case !won:
		return err
	case turn.Taken():
		return r.call(leased)
	}
	return r.call(ctx)
}

// ask calls the lock with lockCtx. Only until that answers do giveUp and the end of ctx reach lockCtx.
func (r *run) ask(ctx, lockCtx context.Context, endLock context.CancelCauseFunc) (won bool, err error) {
	j := r.job
	if !r.take(endLock) {
		return false, nil
	}
	defer context.AfterFunc(ctx, func() { r.endAsking(context.Cause(ctx)) })()

	err = guard(func() (err error) {
		won, err = j.lock(lockCtx, j.name, r.due)
		j.mu.Lock()
		defer j.mu.Unlock()
		r.endLock, r.lost = nil, !won && err == nil
		if err != nil && r.unwantedLocked() {
			won, err = false, nil // giveUp cancelled it
		}
		return err
	}, func(err error, stack []byte) {
		r.lockFailed = true
		j.outcomes.Failed(outcome.Failure{Err: fmt.Errorf("the fleet's lock: %w", err), Excused: true}) // it is a skip
		j.log(ctx, "job skipped: its lock failed", err, stack)
	})
	return won && err == nil, err
}

// endAsking ends the lock's context, unless the lock has answered or is yet to be asked.
func (r *run) endAsking(cause error) {
	r.job.mu.Lock()
	endLock := r.endLock
	r.job.mu.Unlock()
	if endLock != nil { // outside the lock, since it ends contexts that the user has derived
		endLock(cause)
	}
}
