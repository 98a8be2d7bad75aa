package linked

import (
	"context"
	"sync/atomic"
	"time"
)

// An Ending is a context's error and its cause, which may be nil.
type Ending struct{ Err, Cause error }

// EndingOf returns how ctx has ended, or nil if it has not.
func EndingOf(ctx context.Context) *Ending {
	if err := ctx.Err(); err != nil {
		return &Ending{err, context.Cause(ctx)}
	}
	return nil
}

// A Trigger ends a standard context with any error, where a CancelFunc can give only
// Canceled. It poses as that context's parent. The context package registers with a
// parent through its AfterFunc method, if it has one, and when that function is called it
// copies the parent's error and cause.
//
// A context with a channel of its own would be simpler, but each one derived from it
// through context.WithValue would start a goroutine.
type Trigger struct {
	// Context has no values. But it answers when the context package asks what cancels it, so a
	// context that stands in for it must pass that question on.
	Context context.Context

	Unwatch func() bool // called when it fires; may be nil

	end    func() // what the context package registered
	ending atomic.Pointer[Ending]
}

// NewTrigger returns one that has not fired.
func NewTrigger() *Trigger {
	t := new(Trigger)
	ctx, cancel := context.WithCancel((*triggerParent)(t))
	_ = cancel // Fire ends it, and no parent keeps it
	t.Context = ctx
	return t
}

// Fire returns once the context has ended. The first call decides how.
func (t *Trigger) Fire(e *Ending) {
	if t.ending.CompareAndSwap(nil, e) && t.Unwatch != nil {
		t.Unwatch()
	}
	t.end()
}

// A triggerParent is a Trigger as the context package sees it.
type triggerParent Trigger

// neverDone makes a trigger look as if it could end. Nothing receives from it.
var neverDone = make(chan struct{})

func (t *triggerParent) Done() <-chan struct{}       { return neverDone }
func (t *triggerParent) Deadline() (time.Time, bool) { return time.Time{}, false }

func (t *triggerParent) AfterFunc(f func()) (stop func() bool) {
	t.end = f
	return func() bool { return false }
}

func (t *triggerParent) Err() error {
	if e := t.ending.Load(); e != nil {
		return e.Err
	}
	return nil
}

// Value answers context.Cause, which can read a cause only from a standard context.
func (t *triggerParent) Value(key any) any {
	e := t.ending.Load()
	if e == nil || e.Cause == nil {
		return nil
	}
	withCause, cancel := context.WithCancelCause(context.Background())
	cancel(e.Cause)
	return withCause.Value(key)
}
