package poolfx

import (
	"context"
	"reflect"
	"sync/atomic"

	"go.uber.org/fx"
)

// decorateLifecycle must depend on nothing that depends on the lifecycle, such
// as the logger: fx would run that constructor twice.
func decorateLifecycle(inner fx.Lifecycle, d *drain) fx.Lifecycle {
	d.lifecycle = &lifecycle{inner: inner, drain: d}
	inner.Append(fx.Hook{OnStart: d.lifecycle.start, OnStop: d.finish}) // first, so it stops last
	return d.lifecycle
}

// lifecycle flushes the pools before each stop hook, and tells them which hook
// is starting.
type lifecycle struct {
	inner     fx.Lifecycle
	drain     *drain
	hooks     atomic.Uint32 // appended so far, and so the number of the last
	firstStop atomic.Uint32 // the number of the hook whose OnStop runs last
	unstarted atomic.Int32  // OnStart hooks that have yet to succeed
	sealed    atomic.Bool   // the start has begun, so fx will run no hook appended from now on

	// The owner of the tasks that the last hook starts, if that hook came from
	// an fx.OnStart annotation that another annotation follows.
	unpaired atomic.Pointer[atomic.Uint32]
}

func (l *lifecycle) start(ctx context.Context) error {
	l.sealed.Store(true)
	return l.drain.start(ctx)
}

func (l *lifecycle) Append(h fx.Hook) {
	if l.sealed.Load() {
		l.inner.Append(h)
		return
	}
	n, d := l.hooks.Add(1), l.drain
	onStart, onStop := h.OnStart, h.OnStop
	h = withNames(h)
	owner := l.ownerOf(n, onStop != nil)

	if onStart != nil {
		l.unstarted.Add(1)
		h.OnStart = func(ctx context.Context) error {
			d.pools.Own(owner.Load())
			defer d.pools.Own(0)
			err := onStart(ctx)
			if err == nil {
				l.unstarted.Add(-1)
			}
			if ctx.Err() != nil && (err != nil || n < l.hooks.Load()) {
				// fx rolls back with this context, and so runs no hook at all.
				_ = d.finish(context.Background()) // it logs, and fx would discard the error
			}
			return err
		}
	}
	if onStop != nil {
		l.firstStop.CompareAndSwap(0, n)
		h.OnStop = func(ctx context.Context) error {
			d.flush(ctx, n, n == l.firstStop.Load())
			return onStop(ctx)
		}
	}
	l.inner.Append(h)
}

// ownerOf returns the number of the hook that will own what hook n submits as
// it starts, which is 0 unless it stops too. The annotations fx.OnStart and
// fx.OnStop append a hook each, and count as one.
func (l *lifecycle) ownerOf(n uint32, stops bool) *atomic.Uint32 {
	owner, previous := new(atomic.Uint32), l.unpaired.Swap(nil)
	switch {
	case stops && previous != nil:
		previous.Store(n)
	case stops:
		owner.Store(n)
	case hookAnnotationsLeft() > 1:
		l.unpaired.Store(owner)
	}
	return owner
}

// withNames records the names of h's functions in h, where fx looks for them
// first, so that its log does not show our wrappers instead.
func withNames(h fx.Hook) fx.Hook {
	names := h
	names.OnStart, names.OnStop = nil, nil
	if !reflect.ValueOf(names).IsZero() {
		return h
	}
	return fx.StartStopHook(h.OnStart, h.OnStop)
}
