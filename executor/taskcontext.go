package executor

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/internal/linked"
	"github.com/threadpool/threadpool/internal/seam"
)

// A task may keep its context for ever, and a kept one must not pass for that of
// the worker's next task. So each task has its own, and none is ever reused. It is
// a taskContext or a bareContext: the same from the context package would cost five allocations.
type ownContext interface {
	context.Context
	of() *activity
	current() bool // its task is still running; the caller holds the tracker's lock
	info() Info
}

type taskKey struct{}

// taskOf returns the context that ctx was derived from and its activity, or nils.
func taskOf(ctx context.Context) (ownContext, *activity) {
	if ctx != nil {
		if c, ok := ctx.Value(taskKey{}).(ownContext); ok {
			return c, c.of()
		}
	}
	return nil, nil
}

func firstAttemptInfo(c ownContext) Info {
	a := c.of()
	a.tracker.mu.Lock()
	defer a.tracker.mu.Unlock()
	info := Info{Pool: a.tracker.name, Worker: a.name, Attempt: 1}
	if c.current() {
		info.QueueWait = a.wait
	}
	return info
}

// A taskContext has the pool's cancellation and the submitter's values.
type taskContext struct {
	activity *activity
	values   context.Context // may be nil
	options  *optionTask     // may be nil
	serial   uint32          // of the task, on its activity
	attempt  uint32
}

// contextWith returns a context for the activity's current task.
func (a *activity) contextWith(values context.Context, options *optionTask) taskContext {
	c := taskContext{activity: a, values: values, options: options, serial: a.serial, attempt: 1}
	if options != nil {
		c.attempt = options.attempts
	}
	return c
}

func (c *taskContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *taskContext) Done() <-chan struct{}       { return c.activity.scope.Done() }
func (c *taskContext) Err() error                  { return c.activity.scope.Err() }

// String keeps fmt from reading the activity's fields while they change.
func (c *taskContext) String() string { return "executor task in " + c.activity.tracker.name }

func (c *taskContext) of() *activity { return c.activity }
func (c *taskContext) current() bool { return c.activity.running && c.serial == c.activity.serial }

// Tell implements [linked.Task].
func (c *taskContext) Tell(w linked.Watcher) bool {
	a := c.activity
	a.tracker.mu.Lock()
	defer a.tracker.mu.Unlock()
	if !c.current() || a.watcher != nil {
		return false
	}
	a.watcher = w
	return true
}

func (c *taskContext) info() Info {
	info := firstAttemptInfo(c)
	info.Attempt = int(c.attempt)
	if c.options != nil {
		info.Key = c.options.key
	}
	return info
}

func (c *taskContext) Value(key any) any {
	if _, ok := key.(taskKey); ok {
		return c
	}
	// The scope goes first, to answer the context package's own cancel key.
	// Otherwise each derived context would start a goroutine, and
	// context.Cause would give the submitter's cause.
	if v := c.activity.scope.Value(key); v != nil || c.values == nil {
		return v
	}
	return c.values.Value(key)
}

// A derivedContext changes when its parent ends, but adds no values.
type derivedContext struct {
	context.Context
	parent context.Context
}

// valuesOf returns the context that holds a submitter's values, or nil if it
// has none. It sheds our own wrappers, so that a task that resubmits itself
// does not grow a chain of them.
func valuesOf(ctx context.Context) context.Context {
	for ctx != context.Background() {
		switch c := ctx.(type) {
		case *taskContext:
			if s, traced := c.values.(*taskSpan); traced {
				return s.values()
			}
			return c.values
		case *bareContext:
			return nil
		case *futureContext:
			ctx = c.parent
		case *derivedContext:
			ctx = c.parent
		case seam.Wrapper:
			ctx = c.ValuesFrom()
		default:
			if ctx == context.TODO() {
				return nil
			}
			return ctx
		}
	}
	return nil
}

// detach returns a context with the given values, which may be nil, that never ends.
func detach(values context.Context) context.Context {
	if values == nil {
		return context.Background()
	}
	return context.WithoutCancel(values)
}
