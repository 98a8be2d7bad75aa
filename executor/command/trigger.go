package command

import (
	"context"
	"sync/atomic"
	"time"
)

// A trigger ends a standard context with any error, where a CancelFunc can give only
// Canceled. It poses as that context's parent. The context package registers with a
// parent through its AfterFunc method, if it has one, and when that function is called it
// copies the parent's error and cause.
//
// A context with a channel of its own would be simpler, but each one derived from it
// through context.WithValue would start a goroutine.
type trigger struct {
	ctx     context.Context
	endCtx  func()      // what the context package registered
	unwatch func() bool // called when it fires; may be nil
	ending  atomic.Pointer[ending]
}

func newTrigger() *trigger {
	t := new(trigger)
	ctx, cancel := context.WithCancel(t)
	_ = cancel // fire ends it, and no parent keeps it
	t.ctx = ctx
	return t
}

// fire returns once ctx has ended. Every call must have the same ending.
func (t *trigger) fire(e *ending) {
	if t.ending.CompareAndSwap(nil, e) && t.unwatch != nil {
		t.unwatch()
	}
	t.endCtx()
}

// neverDone makes a trigger look as if it could end. Nothing receives from it.
var neverDone = make(chan struct{})

func (t *trigger) Done() <-chan struct{}       { return neverDone }
func (t *trigger) Deadline() (time.Time, bool) { return time.Time{}, false }

func (t *trigger) AfterFunc(f func()) (stop func() bool) {
	t.endCtx = f
	return func() bool { return false }
}

func (t *trigger) Err() error {
	if e := t.ending.Load(); e != nil {
		return e.err
	}
	return nil
}

// Value answers context.Cause, which can read a cause only from a standard context.
func (t *trigger) Value(key any) any {
	e := t.ending.Load()
	if e == nil || e.cause == nil {
		return nil
	}
	withCause, cancel := context.WithCancelCause(context.Background())
	cancel(e.cause)
	return withCause.Value(key)
}
