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
	inner.Append(fx.Hook{OnStart: d.start, OnStop: d.finish}) // first, so it stops last
	return d.lifecycle
}

// lifecycle flushes the pools before each stop hook, and tells them which hook
// is starting.
type lifecycle struct {
	inner     fx.Lifecycle
	drain     *drain
	hooks     atomic.Uint32 // appended so far, and so the number of the last
	firstStop atomic.Uint32 // the number of the hook whose OnStop runs last
}

func (l *lifecycle) Append(h fx.Hook) {
	n, d := l.hooks.Add(1), l.drain
	onStart, onStop := h.OnStart, h.OnStop
	h = withNames(h)

	if onStart != nil {
		h.OnStart = func(ctx context.Context) error {
			if onStop != nil {
				d.pools.Own(n)
				defer d.pools.Own(0)
			}
			err := onStart(ctx)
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
