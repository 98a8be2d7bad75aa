package command

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/linked"
)

// A callContext is what run gets: its parent's values, and the earliest of the
// parent's cancellation, the caller's and the timeout.
//
// context.WithDeadline would cost more than all the rest of a call. So this has no
// timer: the command's ends it. And it gets a channel only when someone asks for Done,
// or there is an error to give.
type callContext struct {
	cmd      *Command
	parent   context.Context // set before user code sees the context
	caller   context.Context // nil if that is the parent; whoever watches it calls end
	expires  time.Duration   // on the command's clock, or never
	timedOut error           // the cause once it expires

	// end sets ended and then checks the other two; whoever sets one of those then checks
	// ended. So one side sees the other.
	inner   atomic.Pointer[linked.Trigger]
	release atomic.Pointer[func()] // stops what keepFor has started
	ended   atomic.Pointer[linked.Ending]
}

// returned is how a context ends when the function that it was given to has returned.
var returned = &linked.Ending{Err: context.Canceled}

// end ends the context, unless something else has. It need not have its parent yet.
func (x *callContext) end(e *linked.Ending) {
	if !x.ended.CompareAndSwap(nil, e) {
		return
	}
	if in := x.inner.Load(); in != nil {
		in.Fire(e)
	}
	if release := x.release.Load(); release != nil {
		(*release)()
	}
}

// endWith ends the context as other has ended, if it has, and reports whether so.
func (x *callContext) endWith(other context.Context) bool {
	e := linked.EndingOf(other)
	if e != nil {
		x.end(e)
	}
	return e != nil
}

// catchUp ends the context if its caller's or its parent has ended, since those who watch
// them may not have run yet. It reports whether the context has ended.
func (x *callContext) catchUp() bool {
	return x.ended.Load() != nil || x.caller != nil && x.endWith(x.caller) || x.endWith(x.parent)
}

// arm returns the standard context that stands behind this one. If this one has ended,
// so has that.
func (x *callContext) arm() context.Context {
	in := x.inner.Load()
	if in == nil {
		in = linked.NewTrigger()
		in.Unwatch = x.watchParent()
		if !x.inner.CompareAndSwap(nil, in) {
			in.Fire(returned)
			in = x.inner.Load()
		}
		x.catchUp() // the parent may have ended before it was watched
	}
	if e := x.ended.Load(); e != nil {
		in.Fire(e)
	}
	return in.Context
}

// watchParent has the parent's end passed on, and returns how to stop that, or nil.
func (x *callContext) watchParent() (stop func() bool) {
	switch {
	case x.ended.Load() != nil || x.parent.Done() == nil:
		return nil
	case x.caller != nil: // the parent is the context of the call's own task or hold
		return linked.Watch(x.parent, x)
	}
	return context.AfterFunc(x.parent, x.ParentEnded)
}

// ParentEnded implements [linked.Watcher].
func (x *callContext) ParentEnded() { x.endWith(x.parent) }

func (x *callContext) Done() <-chan struct{} {
	x.catchUp()
	return x.arm().Done()
}

func (x *callContext) Err() error { return x.errAt(x.cmd.now()) }

// errAt is Err for a caller that has read the command's clock.
func (x *callContext) errAt(now time.Duration) error {
	if !x.catchUp() {
		if now < x.expires {
			return nil
		}
		x.end(&linked.Ending{Err: context.DeadlineExceeded, Cause: x.timedOut}) // the timer is late
	}
	return x.arm().Err() // and Done agrees
}

func (x *callContext) Deadline() (deadline time.Time, ok bool) {
	if ok = x.expires != never; ok {
		deadline = x.cmd.born.Add(x.expires)
	}
	for _, other := range [...]context.Context{x.caller, x.parent} {
		if other == nil {
			continue
		}
		if d, has := other.Deadline(); has && (!ok || !d.After(deadline)) {
			deadline, ok = d, true
		}
	}
	return deadline, ok
}

// String keeps fmt from reading fields while they change.
func (x *callContext) String() string { return x.cmd.label }

// ValuesFrom implements seam.Wrapper.
func (x *callContext) ValuesFrom() context.Context { return x.parent }

func (x *callContext) Value(key any) any {
	// inner has no values, but answers when the context package asks what cancels this
	// one. Derived contexts then attach to it, and start no goroutine.
	if in := x.inner.Load(); in != nil {
		if v := in.Context.Value(key); v != nil {
			return v
		}
	}
	return x.parent.Value(key)
}
