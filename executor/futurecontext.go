package executor

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/linked"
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
	inner    atomic.Pointer[linked.Context]
	aborted  atomic.Bool
	finished atomic.Bool
}

// abort cancels the context, which need not have started.
func (c *futureContext) abort() {
	if c.finished.Load() {
		return
	}
	c.aborted.Store(true)
	if in := c.inner.Load(); in != nil {
		in.Cancel(nil)
	}
}

// finish lets go of the parent.
func (c *futureContext) finish() {
	c.finished.Store(true)
	if in := c.inner.Load(); in != nil {
		in.Unlink()
	}
}

func (c *futureContext) materialize() *linked.Context {
	if in := c.inner.Load(); in != nil {
		return in
	}
	in := linked.To(c.parent)
	if !c.inner.CompareAndSwap(nil, in) {
		in.Unlink()
		return c.inner.Load()
	}
	if c.aborted.Load() {
		in.Cancel(nil)
	}
	if c.finished.Load() {
		in.Unlink()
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
		in.Cancel(nil)
	case in.Direct:
		<-in.Done()
	default:
		in.Cancel(context.Cause(c.parent))
	}
	return in.Err()
}

func (c *futureContext) Value(key any) any {
	if in := c.inner.Load(); in != nil {
		return in.Value(key)
	}
	return c.parent.Value(key)
}
