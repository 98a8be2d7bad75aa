package command

import (
	"context"
	"sync/atomic"
	"time"
)

// A callContext is what run gets: its parent's values, and the earliest of the
// parent's cancellation, the caller's and the timeout.
//
// context.WithDeadline would cost more than all the rest of a call, so it is put
// off until someone asks for Done or there is an error to give.
type callContext struct {
	cmd      *Command
	parent   context.Context // set before user code sees the context
	caller   context.Context // nil if that is the parent; its cancellation must be passed to abort
	expires  time.Duration   // on the command's clock, or never
	timedOut error           // the cause once it expires

	// stop sets cause and then checks inner; arm sets inner and then checks
	// cause. So one side sees the other.
	inner atomic.Pointer[armedContext]
	cause atomic.Pointer[error]
}

type armedContext struct {
	context.Context
	cancelWith context.CancelCauseFunc // nil if there is no caller to give a cause
	cancel     context.CancelFunc      // nil if there is no deadline
	timed      bool                    // it has a timer, rather than its parent's earlier one
}

func (a *armedContext) end(cause error) {
	if a.cancelWith != nil {
		a.cancelWith(cause)
	}
	if a.cancel != nil {
		a.cancel()
	}
}

// stop cancels the context, which need not have its parent yet.
func (x *callContext) stop(cause *error) {
	if !x.cause.CompareAndSwap(nil, cause) {
		return
	}
	if in := x.inner.Load(); in != nil {
		in.end(*cause)
	}
}

// abort is stop, except that it leaves a context that is past its deadline to
// end with DeadlineExceeded.
func (x *callContext) abort(cause error) {
	if !x.overdue() {
		x.stop(&cause)
	}
}

// limit returns the deadline, the parent's aside, and its cause. It is zero if
// there is none.
func (x *callContext) limit() (deadline time.Time, cause error) {
	if x.expires != never {
		deadline, cause = x.cmd.born.Add(x.expires), x.timedOut
	}
	if x.caller != nil {
		if d, ok := x.caller.Deadline(); ok && (deadline.IsZero() || !d.After(deadline)) {
			return d, nil
		}
	}
	return deadline, cause
}

func (x *callContext) overdue() bool {
	deadline, _ := x.limit()
	return !deadline.IsZero() && time.Until(deadline) <= 0
}

func (x *callContext) arm() *armedContext {
	if in := x.inner.Load(); in != nil {
		return in
	}
	in := &armedContext{Context: x.parent}
	deadline, cause := x.limit()
	timed := !deadline.IsZero() && x.cause.Load() == nil
	if !timed || x.caller != nil && x.caller.Done() != nil {
		in.Context, in.cancelWith = context.WithCancelCause(in.Context)
	}
	if timed {
		in.Context, in.cancel = context.WithDeadlineCause(in.Context, deadline, cause)
		earliest, _ := in.Deadline()
		in.timed = earliest.Equal(deadline)
	}
	if !x.inner.CompareAndSwap(nil, in) {
		in.end(nil)
		return x.inner.Load()
	}
	if cause := x.cause.Load(); cause != nil {
		in.end(*cause)
	}
	return in
}

func (x *callContext) Done() <-chan struct{} { return x.arm().Done() }

// String keeps fmt from reading fields while they change.
func (x *callContext) String() string { return x.cmd.label }

func (x *callContext) Deadline() (time.Time, bool) {
	deadline, _ := x.limit()
	if d, ok := x.parent.Deadline(); ok && (deadline.IsZero() || d.Before(deadline)) {
		return d, true
	}
	return deadline, !deadline.IsZero()
}

func (x *callContext) Err() error {
	switch {
	case x.cause.Load() != nil:
	case x.caller != nil && x.caller.Err() != nil:
		x.abort(context.Cause(x.caller))
	case x.parent.Err() == nil && !x.overdue():
		return nil
	}
	// Done must agree with Err, and whatever ends the context may not have got
	// to inner yet.
	in := x.arm()
	if cause := x.cause.Load(); cause != nil {
		in.end(*cause)
	} else if in.timed && x.overdue() {
		<-in.Done() // its timer is due
	}
	return in.Err()
}

// ValuesFrom implements access.Wrapper.
func (x *callContext) ValuesFrom() context.Context { return x.parent }

func (x *callContext) Value(key any) any {
	if in := x.inner.Load(); in != nil {
		return in.Value(key)
	}
	return x.parent.Value(key)
}
