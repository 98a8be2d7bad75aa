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
}

// To returns a context that is linked to parent.
func To(parent context.Context) *Context {
	c := new(Context)
	// A child stays in its parent until one of them is cancelled. Under a
	// deadline, which the work must see, that is sure to happen.
	if _, c.Direct = parent.Deadline(); c.Direct {
		c.Context, c.Cancel = context.WithCancelCause(parent)
		c.Unlink = func() bool { return false }
		return c
	}
	c.Context, c.Cancel = context.WithCancelCause(context.WithoutCancel(parent))
	c.Unlink = context.AfterFunc(parent, func() { c.Cancel(context.Cause(parent)) })
	if parent.Err() != nil {
		c.Cancel(context.Cause(parent))
	}
	return c
}
