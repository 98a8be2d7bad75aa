package executor

import (
	"context"
	"sync/atomic"
	"time"
)

// A futureContext adds Future.Cancel to a task's context.
//
// It is not context.WithCancel for two reasons. That allocates for every task,
// while this waits until someone asks for Done. And that has to be cancelled to
// be released, while a task's result may still use its context, as the body of
// an HTTP response does.
type futureContext struct {
	parent context.Context // set before the task sees the context

	// abort and finish set their flag and then check inner; materialize sets
	// inner and then checks the flags. So one side sees the other.
	inner    atomic.Pointer[cancellation]
	aborted  atomic.Bool
	finished atomic.Bool
}

type cancellation struct {
	context.Context
	cancel context.CancelCauseFunc
	unlink func() bool // from the parent
	direct bool        // it is the parent's child, and so ends with the parent's error
}

func newCancellation(parent context.Context) *cancellation {
	in := new(cancellation)
	// A deadline, which only a hook can have added, lets go of the child anyway.
	if _, in.direct = parent.Deadline(); in.direct {
		in.Context, in.cancel = context.WithCancelCause(parent)
		in.unlink = func() bool { return false }
		return in
	}
	in.Context, in.cancel = context.WithCancelCause(context.WithoutCancel(parent))
	in.unlink = context.AfterFunc(parent, func() { in.cancel(context.Cause(parent)) })
	if parent.Err() != nil {
		in.cancel(context.Cause(parent))
	}
	return in
}

// abort cancels the context, which need not have started.
func (c *futureContext) abort() {
	if c.finished.Load() {
		return
	}
	c.aborted.Store(true)
	if in := c.inner.Load(); in != nil {
		in.cancel(nil)
	}
}

// finish lets go of the parent.
func (c *futureContext) finish() {
	c.finished.Store(true)
	if in := c.inner.Load(); in != nil {
		in.unlink()
	}
}

func (c *futureContext) materialize() *cancellation {
	if in := c.inner.Load(); in != nil {
		return in
	}
	in := newCancellation(c.parent)
	if !c.inner.CompareAndSwap(nil, in) {
		in.unlink()
		return c.inner.Load()
	}
	if c.aborted.Load() {
		in.cancel(nil)
	}
	if c.finished.Load() {
		in.unlink()
	}
	return in
}

func (c *futureContext) Deadline() (time.Time, bool) { return c.parent.Deadline() }
func (c *futureContext) Done() <-chan struct{}       { return c.materialize().Done() }
func (c *futureContext) String() string              { return "executor future" }

func (c *futureContext) Err() error {
	parentEnded := c.parent.Err() != nil
	if !parentEnded && !c.aborted.Load() {
		return nil
	}
	// Whoever cancels may not have got to inner yet, and Done must agree with Err.
	in := c.materialize()
	switch {
	case c.aborted.Load():
		in.cancel(nil)
	case in.direct:
		<-in.Done()
	default:
		in.cancel(context.Cause(c.parent))
	}
	return in.Err()
}

func (c *futureContext) Value(key any) any {
	if in := c.inner.Load(); in != nil {
		return in.Value(key)
	}
	return c.parent.Value(key)
}
