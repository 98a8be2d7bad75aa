package executor

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/internal/access"
)

// Info describes a running task.
type Info struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	Pool      string
	Worker    string        // empty if the task runs on a submitter that is no worker
	QueueWait time.Duration // 0 if timing is off
}

// TaskInfo describes the task that ctx was given to, or reports false if ctx
// is no task's. Call it while the task runs: later, QueueWait may be that of
// the worker's next task.
func TaskInfo(ctx context.Context) (Info, bool) {
	c := taskOf(ctx)
	if c == nil {
		return Info{}, false
	}
	a := c.activity
	info := Info{Pool: a.tracker.name, Worker: a.name, QueueWait: c.wait}
	if c.isShared() {
		a.tracker.mu.Lock()
		defer a.tracker.mu.Unlock()
		info.QueueWait = a.wait
	}
	return info, true
}

// WorkerName returns the name of the worker that runs ctx's task, or "" if
// there is none.
func WorkerName(ctx context.Context) string {
	if c := taskOf(ctx); c != nil {
		return c.activity.name
	}
	return ""
}

// UntilDrain derives from a task's context one that also ends when its pool
// begins to stop, with the cause [ErrShutdown]. It is for loops that read from
// a durable source, and marks the task as one that is meant to run long.
//
// A consumer of an in-memory channel must not use it, or what is still in the
// channel is lost. Stop the producer and close the channel instead.
//
// Outside a task it is [context.WithCancel].
func UntilDrain(ctx context.Context) (context.Context, context.CancelFunc) {
	c := taskOf(ctx)
	if c == nil {
		return context.WithCancel(ctx)
	}
	t := c.activity.tracker
	t.mu.Lock()
	if c.current() {
		c.activity.endsWithDrain()
	}
	t.mu.Unlock()

	derived, cancel := context.WithCancelCause(ctx)
	if t.draining.Err() != nil {
		cancel(ErrShutdown)
	}
	stop := context.AfterFunc(t.draining, func() { cancel(ErrShutdown) })
	return &drainContext{derived, ctx}, func() {
		stop()
		cancel(nil)
	}
}

type drainContext struct {
	context.Context
	parent context.Context
}

// A taskContext has the submitter's values and the pool's cancellation. The
// same from the context package costs five allocations. It is never recycled,
// since a task may keep it.
type taskContext struct {
	values   context.Context // may be nil
	activity *activity
	serial   uint64 // of the task, on that activity; 0 in a worker's shared context
	wait     time.Duration
}

// contextWith returns a context for the activity's current task.
func (a *activity) contextWith(values context.Context) taskContext {
	return taskContext{values: values, activity: a, serial: a.serial, wait: a.wait}
}

type taskKey struct{}

func taskOf(ctx context.Context) *taskContext {
	if ctx == nil {
		return nil
	}
	c, _ := ctx.Value(taskKey{}).(*taskContext)
	return c
}

func (c *taskContext) isShared() bool { return c.serial == 0 }

// current reports whether the context's task is still running. The caller holds
// the tracker's lock.
func (c *taskContext) current() bool {
	a := c.activity
	return a.running && (c.serial == a.serial || c.isShared() && a.shares)
}

func (c *taskContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *taskContext) Done() <-chan struct{}       { return c.activity.scope.Done() }
func (c *taskContext) Err() error                  { return c.activity.scope.Err() }

// String keeps fmt from reading the activity's fields while they change.
func (c *taskContext) String() string { return "executor task in " + c.activity.tracker.name }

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

// valuesOf returns the context that holds a submitter's values, or nil if it
// has none. It sheds our own wrappers, so that a task that resubmits itself
// does not grow a chain of them.
func valuesOf(ctx context.Context) context.Context {
	for ctx != context.Background() {
		switch c := ctx.(type) {
		case *taskContext:
			return c.values
		case *futureContext:
			ctx = c.parent
		case *drainContext:
			ctx = c.parent
		case access.Wrapper:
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
