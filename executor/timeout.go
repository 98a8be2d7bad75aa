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
	switch t := r.options; {
	case t != nil && t.extras != nil && t.extras.timeout != 0:
		r.limit = timeLimit{after: max(t.extras.timeout, 0)}
	case r.task.flags&noDefaultTimeout == 0 && r.owner == 0:
		r.limit = timeLimit{after: r.pool.cfg.TaskTimeout, isDefault: true}
	}
}

// startTimeLimit takes the task's own context.
func (r *runner) startTimeLimit(task context.Context) context.Context {
	r.limit.ctx = &timeoutContext{task: task, deadline: time.Now().Add(r.limit.after), isDefault: r.limit.isDefault}
	return r.limit.ctx
}

// stopTimeLimit makes r.err match ErrTimeout if the attempt had timed out.
func (r *runner) stopTimeLimit() {
	ctx := r.limit.ctx
	r.limit = timeLimit{}
	if r.err != nil && r.err != ErrTimeout && context.Cause(ctx) == ErrTimeout {
		r.err = &bothErrors{ErrTimeout, r.err}
	}
	ctx.lift(true)
}

// A timeoutContext adds a deadline to a task's context. Unlike that of context.WithDeadline, it can be
// lifted: when the task turns out to be a loop, and when it returns, since its result may still use the context.
// It has no channel and no timer until someone asks for Done.
type timeoutContext struct {
	task      context.Context
	deadline  time.Time
	isDefault bool

	lifted  atomic.Bool                    // set under mu
	trigger atomic.Pointer[linked.Trigger] // likewise

	mu       sync.Mutex
	returned bool
	timer    *time.Timer // nil unless there is a trigger
	unwatch  func() bool // the task's context; may be nil
}

var timedOut = &linked.Ending{Err: context.DeadlineExceeded, Cause: ErrTimeout}

// lift takes the deadline away. Once the task has returned, it also lets go of the task's context.
func (c *timeoutContext) lift(returned bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lifted.Store(true)
	if c.timer != nil {
		c.timer.Stop()
	}
	if c.returned = c.returned || returned; returned && c.unwatch != nil {
		c.unwatch()
	}
}

// arm returns the trigger, which from then on fires by itself.
func (c *timeoutContext) arm() *linked.Trigger {
	if t := c.trigger.Load(); t != nil {
		return t
	}
	c.mu.Lock()
	if c.trigger.Load() == nil {
		c.trigger.Store(linked.NewTrigger())
		if !c.lifted.Load() {
			c.timer = time.AfterFunc(time.Until(c.deadline), c.expire)
		}
		if !c.returned {
			c.unwatch = linked.Watch(c.task, c)
		}
	}
	c.mu.Unlock()
	t := c.trigger.Load()
	if e := c.ending(); e != nil {
		t.Fire(e)
	}
	return t
}

func (c *timeoutContext) expire() {
	if !c.lifted.Load() {
		c.arm().Fire(timedOut)
	}
}

// ParentEnded implements [linked.Watcher].
func (c *timeoutContext) ParentEnded() { c.arm().Fire(linked.EndingOf(c.task)) }

// ending says why the context should have ended by now, or returns nil.
func (c *timeoutContext) ending() *linked.Ending {
	if !c.lifted.Load() && time.Until(c.deadline) <= 0 {
		return timedOut
	}
	return linked.EndingOf(c.task)
}

func (c *timeoutContext) Err() error {
	if e := c.ending(); e != nil { // the timer may be late, or there may be none
		c.arm().Fire(e)
	}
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
	return c.deadline, true
}

// These keys find a timeoutContext: that of a task, and the one with a deadline.
type (
	timeoutOf struct{ task context.Context }
	timeoutAt struct{ deadline time.Time }
)

func (c *timeoutContext) Value(key any) any {
	if key == (timeoutOf{c.task}) || key == (timeoutAt{c.deadline}) {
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
		c.lift(false)
	}
}

// hasOwnDeadline reports whether ctx has a deadline other than the timeout of a task.
func hasOwnDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && ctx.Value(timeoutAt{deadline}) == nil
}
