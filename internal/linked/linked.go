// Package linked makes contexts that can let go of their parent without being
// cancelled, for work that may still use its context after it has returned.
package linked

import "context"

// A Context has its parent's values, and ends with it until Unlink is called.
type Context struct {
	context.Context
	Cancel context.CancelCauseFunc
	Unlink func() bool
	Direct bool // it is the parent's child, and so ends with the parent's error
	parent context.Context
}

// To returns a context that is linked to parent. It is for work that a task does itself, so
// the link need not outlast that task.
func To(parent context.Context) *Context {
	c := new(Context)
	// A child stays in its parent until one of them is cancelled. Under a
	// deadline, which the work must see, that is sure to happen.
	if _, c.Direct = parent.Deadline(); c.Direct {
		c.Context, c.Cancel = context.WithCancelCause(parent)
		c.Unlink = nothingToStop
		return c
	}
	c.Context, c.Cancel = context.WithCancelCause(context.WithoutCancel(parent))
	c.parent = parent
	c.Unlink = Watch(parent, c)
	if parent.Err() != nil {
		c.ParentEnded()
	}
	return c
}

// ParentEnded implements [Watcher].
func (c *Context) ParentEnded() { c.Cancel(context.Cause(c.parent)) }

// A Watcher wants to know when a context has ended. It must not block or call user code.
type Watcher interface{ ParentEnded() }

// A Task is the context of a pool's task. Only a hard stop ends that, and the pool can tell
// one watcher of it for much less than context.AfterFunc costs.
type Task interface {
	// Tell has w told if the context ends while its task is running. It reports false, and
	// does nothing, if the task has a watcher or is over.
	Tell(w Watcher) bool
}

// Watch has w told when parent ends, until stop is called. If parent is a task's context, the
// watch lasts as long as that task instead. The caller must then check whether parent has
// ended already.
func Watch(parent context.Context, w Watcher) (stop func() bool) {
	if task, ok := parent.(Task); ok && task.Tell(w) {
		return nothingToStop
	}
	return context.AfterFunc(parent, w.ParentEnded)
}

func nothingToStop() bool { return false }
