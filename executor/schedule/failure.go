package schedule

import (
	"context"
	"errors"
	"fmt"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/throttle"
)

// A failureLog limits the rate of one job's log. With the pool's limit, a job that fails
// many times a second could hide the failure of one that runs once a night.
type failureLog struct{ errors, panics throttle.Gate }

// init has the lines that are left out counted. The name keeps zap's sampler from taking many jobs' lines for one.
func (l *failureLog) init(j *Job) {
	l.errors.LeftOut = func(n int) {
		j.pool.Log(seam.Failure{Message: fmt.Sprintf("job %q had more failures than are logged", j.name), Job: j.name, Suppressed: n})
	}
	l.panics.LeftOut = l.errors.LeftOut
}

func (l *failureLog) flush() {
	l.errors.Flush()
	l.panics.Flush()
}

// log logs a failure on the worker that ctx belongs to.
func (j *Job) log(ctx context.Context, message string, err error, stack []byte) {
	gate := &j.failures.errors
	if stack != nil {
		gate = &j.failures.panics
	}
	if suppressed, ok := gate.Pass(); ok {
		j.pool.Log(seam.Failure{
			Message: message, Job: j.name, Worker: executor.WorkerName(ctx),
			Err: withCause(ctx, err), Stack: stack, Suppressed: suppressed,
		})
	} else if j.Stats().Stopped { // the process may not last until the second is over
		gate.Flush()
	}
}

// describe turns a run's error into text of a bounded length. fmt recovers if the
// error's own method panics.
func describe(ctx context.Context, err error) *RunError {
	return &RunError{Type: fmt.Sprintf("%T", err), Message: fmt.Sprintf("%.1000v", withCause(ctx, err))}
}

// withCause adds to err that the run had timed out or lost its lease, which the context's error does not say.
func withCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); (cause == executor.ErrTimeout || cause == ErrLeaseLost) && !errors.Is(err, cause) {
		return fmt.Errorf("%w: %w", cause, err)
	}
	return err
}
