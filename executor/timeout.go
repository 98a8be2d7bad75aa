package executor

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/linked"
)

// A timeLimit is the timeout of one attempt. Only the runner's own goroutine uses it.
type timeLimit struct {
	after     time.Duration // 0 for none
	isDefault bool          // it is Config.TaskTimeout, which loops are exempt from
	ctx       *timeoutContext
}

// chooseTimeLimitLocked is for the task that r is about to run. takeMu is enough.
func (r *runner) chooseTimeLimitLocked() {
	own := r.pool.terms.at(r.task.terms).timeout
	if t := r.options; t != nil && t.extras != nil {
		own = t.extras.timeout
	}
	switch {
	case own != 0:
		r.limit = timeLimit{after: max(own, 0)}
	case r.task.flags&noDefaultTimeout == 0 && r.owner == 0:
		r.limit = timeLimit{after: r.pool.cfg.TaskTimeout, isDefault: true}
	}
}

// startTimeLimit adds the deadline to task, which must be a context that the pool has made: an ownContext.
func (r *runner) startTimeLimit(task context.Context) context.Context {
	began := r.started
	if began == 0 {
		began = r.pool.now()
	}
	r.limit.ctx = &timeoutContext{task: task.(ownContext), runner: r, expires: after(began, r.limit.after), isDefault: r.limit.isDefault}
	return r.limit.ctx
}

// stopTimeLimit lifts the deadline, and makes r.err match ErrTimeout if the attempt had timed out.
func (r *runner) stopTimeLimit() {
	ctx := r.limit.ctx
	r.limit = timeLimit{}
	if r.err != nil && r.err != ErrTimeout && context.Cause(ctx) == ErrTimeout {
		r.err = &bothErrors{ErrTimeout, r.err}
	}
	ctx.lifted.Store(true)
}

// A timeoutContext adds a deadline to a task's context. Unlike that of context.WithDeadline, it can be
// lifted: when the task turns out to be a loop, and when it returns, since its result may still use the context.
// It has no channel and no timer until someone asks for Done.
type timeoutContext struct {
	task      ownContext
	runner    *runner
	expires   time.Duration // on the pool's clock
	trigger   atomic.Pointer[linked.Trigger]
	lifted    atomic.Bool
	isDefault bool
}

var timedOut = &linked.Ending{Err: context.DeadlineExceeded, Cause: ErrTimeout}

// arm returns the trigger that ends the context, and makes it at the first call. From then until the task ends,
// the runner's alarm fires it at the deadline, and a hard stop fires it at once.
func (c *timeoutContext) arm() *linked.Trigger {
	if t := c.trigger.Load(); t != nil {
		return t
	}
	t, r := linked.NewTrigger(), c.runner
	if !c.trigger.CompareAndSwap(nil, t) {
		return c.trigger.Load()
	}
	r.pool.takeMu.Lock()
	if c.task.isCurrentLocked() {
		r.watcher = c
		r.setAlarmLocked(c.expires)
	}
	r.pool.takeMu.Unlock()
	c.catchUp()
	return t
}

// An alarm is one timer for all the timeouts of a runner. It is not stopped when a task ends, so tasks
// that end in time rarely touch it. takeMu guards it.
type alarm struct {
	timer *time.Timer
	due   time.Duration // when that fires, or 0
}

func (a *alarm) stop() {
	if a.timer != nil {
		a.timer.Stop()
	}
}

// setAlarmLocked makes the alarm fire no later than at. takeMu is enough.
func (r *runner) setAlarmLocked(at time.Duration) {
	switch a := &r.alarm; {
	case a.timer == nil:
		a.due, a.timer = at, time.AfterFunc(at-r.pool.now(), r.onAlarm)
	case a.due == 0 || at < a.due:
		a.due = at
		a.timer.Reset(at - r.pool.now())
	}
}

// onAlarm looks at whichever task is running now, which need not be the one that set the alarm.
func (r *runner) onAlarm() {
	r.pool.takeMu.Lock()
	r.alarm.due = 0
	c, _ := r.watcher.(*timeoutContext)
	if c != nil && r.pool.now() < c.expires { // the alarm was set for an earlier task
		r.setAlarmLocked(c.expires)
	}
	r.pool.takeMu.Unlock()
	if c != nil {
		c.catchUp()
	}
}

// ParentEnded implements [linked.Watcher].
func (c *timeoutContext) ParentEnded() { c.arm().Fire(linked.EndingOf(c.task)) }

// catchUp ends the context if it should have ended by now.
func (c *timeoutContext) catchUp() {
	if !c.lifted.Load() && c.runner.pool.now() >= c.expires {
		c.arm().Fire(timedOut)
	} else if e := linked.EndingOf(c.task); e != nil {
		c.arm().Fire(e)
	}
}

func (c *timeoutContext) Err() error {
	c.catchUp() // the alarm may be late, or there may be none
	if t := c.trigger.Load(); t != nil {
		return t.Context.Err()
	}
	return nil
}

func (c *timeoutContext) Done() <-chan struct{} { return c.arm().Context.Done() }
func (c *timeoutContext) String() string        { return "executor task with a timeout" }

// ValuesFrom implements [seam.Wrapper].
func (c *timeoutContext) ValuesFrom() context.Context { return c.task }

func (c *timeoutContext) Deadline() (time.Time, bool) {
	if c.lifted.Load() {
		return time.Time{}, false
	}
	return c.deadline(), true
}

func (c *timeoutContext) deadline() time.Time { return c.runner.pool.timeAt(c.expires) }

// These keys find a timeoutContext: that of a task, and the one with a deadline.
type (
	timeoutOf struct{ task ownContext }
	timeoutAt struct{ deadline time.Time }
)

func (c *timeoutContext) Value(key any) any {
	if at, ok := key.(timeoutAt); ok && at.deadline.Equal(c.deadline()) || key == (timeoutOf{c.task}) {
		return c
	}
	if t := c.trigger.Load(); t != nil {
		if v := t.Context.Value(key); v != nil {
			return v
		}
	}
	return c.task.Value(key)
}

// liftDefaultTimeout is for a task that has turned out to be a loop. ctx derives from the task's context.
func liftDefaultTimeout(ctx context.Context, task ownContext) {
	if c, ok := ctx.Value(timeoutOf{task}).(*timeoutContext); ok && c.isDefault {
		c.lifted.Store(true)
	}
}

// hasOwnDeadline reports whether ctx has a deadline other than the timeout of a task.
func hasOwnDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && ctx.Value(timeoutAt{deadline}) == nil
}
