package executor

import (
	"context"
	"sync"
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

// startTimeLimit takes the task's own context.
func (r *runner) startTimeLimit(task context.Context) context.Context {
	began := r.started
	if began == 0 {
		began = r.pool.now()
	}
	r.limit.ctx = &timeoutContext{task: task, pool: r.pool, expires: after(began, r.limit.after), isDefault: r.limit.isDefault}
	return r.limit.ctx
}

// stopTimeLimit makes r.err match ErrTimeout if the attempt had timed out.
func (r *runner) stopTimeLimit() {
	ctx := r.limit.ctx
	r.limit = timeLimit{}
	if r.err != nil && r.err != ErrTimeout && context.Cause(ctx) == ErrTimeout {
		r.err = &bothErrors{ErrTimeout, r.err}
	}
	ctx.advance(returned)
}

// A timeoutContext adds a deadline to a task's context. Unlike that of context.WithDeadline, it can be
// lifted: when the task turns out to be a loop, and when it returns, since its result may still use the context.
// It has no channel and no timer until someone asks for Done.
type timeoutContext struct {
	task      context.Context
	pool      *Pool
	expires   time.Duration // on the pool's clock
	isDefault bool

	// advance sets stage and then checks alarm; arm sets alarm and then checks stage. So one sees the other.
	stage atomic.Uint32
	alarm atomic.Pointer[alarm]
}

// These flags make up a timeoutContext's stage, which is 0 while its deadline holds.
const (
	lifted   = 1
	returned = 2 | lifted
)

// An alarm ends a timeoutContext without being asked.
type alarm struct {
	*linked.Trigger

	mu      sync.Mutex
	timer   *time.Timer // may be nil
	unwatch func() bool // the task's context; may be nil
}

var timedOut = &linked.Ending{Err: context.DeadlineExceeded, Cause: ErrTimeout}

func (c *timeoutContext) isLifted() bool { return c.stage.Load() != 0 }

// advance takes the deadline away. Once the task has returned, it also lets go of the task's context.
func (c *timeoutContext) advance(stage uint32) {
	c.stage.Or(stage)
	a := c.alarm.Load()
	if a == nil {
		return
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer != nil {
		a.timer.Stop()
	}
	if stage == returned && a.unwatch != nil {
		a.unwatch()
	}
}

func (c *timeoutContext) arm() *alarm {
	if a := c.alarm.Load(); a != nil {
		return a
	}
	a := &alarm{Trigger: linked.NewTrigger()}
	a.mu.Lock()
	if !c.alarm.CompareAndSwap(nil, a) {
		return c.alarm.Load()
	}
	left := c.expires - c.pool.now()
	if !c.isLifted() {
		a.timer = time.AfterFunc(left, c.expire)
	}
	if c.stage.Load() != returned {
		a.unwatch = linked.Watch(c.task, c)
	}
	a.mu.Unlock()
	if e := c.endingWith(left); e != nil {
		a.Fire(e)
	}
	return a
}

func (c *timeoutContext) expire() {
	if !c.isLifted() {
		c.arm().Fire(timedOut)
	}
}

// ParentEnded implements [linked.Watcher].
func (c *timeoutContext) ParentEnded() { c.arm().Fire(linked.EndingOf(c.task)) }

// endingWith says why the context should have ended by now, given the time left, or returns nil.
func (c *timeoutContext) endingWith(left time.Duration) *linked.Ending {
	if left <= 0 && !c.isLifted() {
		return timedOut
	}
	return linked.EndingOf(c.task)
}

func (c *timeoutContext) Err() error {
	if e := c.endingWith(c.expires - c.pool.now()); e != nil { // the timer may be late, or there may be none
		c.arm().Fire(e)
	}
	if a := c.alarm.Load(); a != nil {
		return a.Context.Err()
	}
	return nil
}

func (c *timeoutContext) Done() <-chan struct{} { return c.arm().Context.Done() }
func (c *timeoutContext) String() string        { return "executor task with a timeout" }

// ValuesFrom implements [seam.Wrapper].
func (c *timeoutContext) ValuesFrom() context.Context { return c.task }

func (c *timeoutContext) Deadline() (time.Time, bool) {
	if c.isLifted() {
		return time.Time{}, false
	}
	return c.deadline(), true
}

func (c *timeoutContext) deadline() time.Time { return c.pool.timeAt(c.expires) }

// These keys find a timeoutContext: that of a task, and the one with a deadline.
type (
	timeoutOf struct{ task context.Context }
	timeoutAt struct{ deadline time.Time }
)

func (c *timeoutContext) Value(key any) any {
	if at, ok := key.(timeoutAt); ok && at.deadline.Equal(c.deadline()) || key == (timeoutOf{c.task}) {
		return c
	}
	if a := c.alarm.Load(); a != nil {
		if v := a.Context.Value(key); v != nil {
			return v
		}
	}
	return c.task.Value(key)
}

// liftDefaultTimeout is for a task that has turned out to be a loop. ctx derives from the task's context.
func liftDefaultTimeout(ctx context.Context, task ownContext) {
	if c, ok := ctx.Value(timeoutOf{task}).(*timeoutContext); ok && c.isDefault {
		c.advance(lifted)
	}
}

// hasOwnDeadline reports whether ctx has a deadline other than the timeout of a task.
func hasOwnDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && ctx.Value(timeoutAt{deadline}) == nil
}
