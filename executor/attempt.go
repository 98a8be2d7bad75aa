package executor

import (
	"context"
	"errors"
	"time"

	"github.com/threadpool/threadpool/internal/linked"
)

// A timeLimit is the timeout of one attempt. Only the runner's own goroutine uses it.
type timeLimit struct {
	after     time.Duration // 0 for none
	isDefault bool          // it is Config.TaskTimeout, which loops are exempt from
	ctx       *linked.Context
	timer     *time.Timer
}

// chooseTimeLimit is for the task that r is about to run. The caller holds takeMu.
func (r *runner) chooseTimeLimit() {
	switch t := r.options; {
	case t != nil && t.extras != nil && t.extras.timeout != 0:
		r.limit = timeLimit{after: max(t.extras.timeout, 0)}
	case r.task.flags&noDefaultTimeout == 0 && r.owner == 0:
		r.limit = timeLimit{after: r.pool.cfg.TaskTimeout, isDefault: true}
	}
}

// startTimeLimit returns a context that also ends at the timeout. It does not end when
// the task returns, since the task's result may still use it.
func (r *runner) startTimeLimit(parent context.Context) context.Context {
	ctx, isDefault, serial := linked.To(parent), r.limit.isDefault, r.serial
	r.limit.ctx = ctx
	r.limit.timer = time.AfterFunc(r.limit.after, func() {
		r.pool.takeMu.Lock()
		applies := r.running && r.serial == serial && (!isDefault || !r.longLived)
		r.pool.takeMu.Unlock()
		if applies {
			ctx.Cancel(ErrTimeout)
		}
	})
	return &derivedContext{ctx.Context, parent}
}

// stopTimeLimit makes r.err match ErrTimeout if the attempt had timed out.
func (r *runner) stopTimeLimit() {
	limit := r.limit
	r.limit = timeLimit{}
	limit.timer.Stop()
	limit.ctx.Unlink()
	if r.err != nil && r.err != ErrTimeout && context.Cause(limit.ctx) == ErrTimeout {
		r.err = &bothErrors{ErrTimeout, r.err}
	}
}

// A verdict is what becomes of a task with options after an attempt. The runner reaches
// it outside the locks, because that calls user code, and endAttempt acts on it.
type verdict struct {
	retry bool
	pause pause // before the retry

	blamesStop bool // the task failed for good, and a stop had hurried or cancelled it
	dealtWith  bool // OnAbandon was called, and returned nil
	saveLater  bool // OnAbandon must wait for those of earlier tasks on the key
}

// judgeFailure decides whether a task with options is run again.
func (r *runner) judgeFailure() {
	t, v := r.options, &r.verdict
	stopped := r.tracker.hardStop.Err() != nil
	if t.cancelled.Load() || !stopped && r.endedByDrain() {
		return
	}
	if t.extras != nil && !stopped {
		if v.pause, v.retry = t.extras.retry.pauseAfter(int(t.attempts), r.err); v.retry {
			return
		}
	}
	if v.blamesStop = stopped || t.extras != nil && t.extras.hurried; v.blamesStop && r.err != ErrStopped {
		r.err = &bothErrors{ErrStopped, r.err}
	}
}

// abandonFailed calls the OnAbandon of a task that has failed for good, and logs the
// failure unless that deals with it.
func (r *runner) abandonFailed(panicked bool) {
	r.pool.takeMu.Lock()
	if r.inAbandon = r.options.isNextToSave(); r.inAbandon {
		r.pool.saves.calling++
	}
	r.pool.takeMu.Unlock()
	if r.verdict.saveLater = !r.inAbandon; r.verdict.saveLater {
		return
	}
	if r.verdict.dealtWith = r.pool.callOnAbandon(&r.activity, &r.task, r.err); !r.verdict.dealtWith {
		r.logFailure(panicked)
	}
}

// bothErrors is a reason with the error behind it. Unlike fmt.Errorf's result, making
// one calls no method of either, which would be user code.
type bothErrors struct{ reason, err error }

func (e *bothErrors) Error() string   { return e.reason.Error() + ": " + e.err.Error() }
func (e *bothErrors) Unwrap() []error { return []error{e.reason, e.err} }

var errOwnKey = errors.New("the task is behind the caller on the caller's own key, so it cannot start until the caller has returned: it will still run")
