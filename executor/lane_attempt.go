package executor

import (
	"context"

	"github.com/threadpool/threadpool/internal/seam"
)

// A batch may be flushed in parts, each in an attempt of its own. So unlike any other task it may go
// on after an attempt that succeeds, and end with an error that is not its last attempt's.

// countedAttempts returns how many of Retry.Attempts the task has begun. It must have extras.
func (t *optionTask) countedAttempts() int { return int(t.attempts - t.extras.parts) }

// endFlush decides what becomes of a batch, once judgeFailure, the hooks and the span have seen its attempt.
// err is that attempt's own error.
func (r *runner) endFlush(ctx context.Context, err error, panicked bool) {
	if r.options.work.(seam.BatchWork).Attempted(err); r.afterwards.retry {
		return
	}
	t, stopped := r.options, r.tracker.hardStop.Err() != nil
	if stopped {
		err = r.err
	}
	v := t.work.(seam.BatchWork).Judge(err, stopped)
	switch {
	case v.Again:
		t.extras.parts++
		r.afterwards = nextStep{retry: true, atOnce: true}
		if err == nil && t.receipt != nil {
			t.receipt.answerWritten()
		}
		return
	case v.Halved:
		r.err = v.Err
		if r.afterwards.blamesStop = r.afterwards.blamesStop && !v.ItemsToBlame; r.afterwards.blamesStop && !stopped {
			r.err = &bothErrors{ErrStopped, r.err}
		}
	}
	if r.err == nil {
		return
	}
	if v.AllTold { // so the stop has nothing to report
		r.pool.takeMu.Lock()
		r.changeLocked(func() { r.unacknowledged = true })
		r.tracker.publishLocked()
		r.pool.takeMu.Unlock()
	}
	if panicked = panicked || v.Halved; r.task.wantsAbandon() { // any of the parts may have panicked
		r.abandonFailed(ctx, panicked)
	} else {
		r.logFailure(ctx, panicked)
	}
}
