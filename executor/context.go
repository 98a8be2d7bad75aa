package executor

import (
	"context"
	"time"
)

// Info describes a running task.
type Info struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	Pool      string
	Worker    string        // empty if the task runs on a submitter that is no worker
	QueueWait time.Duration // since the task could have started; 0 if timing is off
	Key       string        // from TaskOptions
	Attempt   int           // counted from 1
}

// TaskInfo describes the task that ctx was given to, or reports false if ctx
// is no task's. Call it while the task runs: later, QueueWait may be 0.
func TaskInfo(ctx context.Context) (Info, bool) {
	if c, _ := taskOf(ctx); c != nil {
		return c.info(), true
	}
	return Info{}, false
}

// WorkerName returns the name of the worker that runs ctx's task, or "" if
// there is none.
func WorkerName(ctx context.Context) string {
	if c, a := taskOf(ctx); c != nil {
		return a.name
	}
	return ""
}

// UntilDrain derives from a task's context one that also ends when its pool
// begins to stop, with the cause [ErrShutdown]. It is for loops that read from
// a durable source, and marks the task as one that is meant to run long, and so is
// exempt from [Config.TaskTimeout].
//
// A consumer of an in-memory channel must not use it, or what is still in the
// channel is lost. Stop the producer and close the channel instead.
//
// Outside a task it is [context.WithCancel].
func UntilDrain(ctx context.Context) (context.Context, context.CancelFunc) {
	c, a := taskOf(ctx)
	if c == nil {
		return context.WithCancel(ctx)
	}
	leaveSpan(c)
	t, loop := a.tracker, &loopContext{derivedContext: derivedContext{parent: ctx}}
	loop.Context, loop.cancel = context.WithCancelCause(ctx)
	t.mu.Lock()
	if c.current() {
		a.endsWithDrainLocked()
	}
	put(&t.loops, loop, struct{}{})
	t.mu.Unlock()

	if t.draining.Err() != nil {
		loop.cancel(ErrShutdown)
	}
	return &loop.derivedContext, func() {
		t.mu.Lock()
		delete(t.loops, loop)
		t.mu.Unlock()
		loop.cancel(nil)
	}
}

// A loopContext is one that UntilDrain returned.
type loopContext struct {
	derivedContext
	cancel context.CancelCauseFunc
}

// endLoops ends the UntilDrain contexts before it returns, so that a stop hook finds them
// ended. context.AfterFunc would do it later, on other goroutines.
func (t *tracker) endLoops() {
	t.setDraining()
	t.mu.Lock()
	loops := t.loops
	t.loops = nil
	t.mu.Unlock()
	for loop := range loops {
		loop.cancel(ErrShutdown)
	}
}
