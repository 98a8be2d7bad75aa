package poolfx

import (
	"cmp"
	"context"
	"reflect"
	"runtime"
	"sync/atomic"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/seam"
)

// decorateLifecycle must depend on nothing that depends on the lifecycle, such
// as the logger: fx would run that constructor twice.
func decorateLifecycle(inner fx.Lifecycle, d *drain) fx.Lifecycle {
	d.lifecycle = &lifecycle{inner: inner, drain: d}
	if app := appOf(inner); app != nil {
		d.app, d.stopTimeout = app, app.StopTimeout()
		onError(app, d)
	}
	inner.Append(fx.Hook{OnStart: d.lifecycle.start, OnStop: d.finish}) // first, so it stops last
	return d.lifecycle
}

// lifecycle wraps each hook that the app appends. It tells the pools which hook
// is running, and flushes them before each OnStop.
type lifecycle struct {
	inner     fx.Lifecycle
	drain     *drain
	hooks     atomic.Uint32 // appended so far, and so the number of the last
	unstarted atomic.Int32  // OnStart hooks that have yet to succeed
	sealed    atomic.Bool   // the start has begun, so fx will run no hook appended from now on
	mux       earlyMux
	jobs      []*schedule.Job // to start once every OnStart has succeeded

	// The owner of the tasks that the last hook starts, if that hook came from
	// an fx.OnStart annotation that another annotation follows.
	unpaired atomic.Pointer[atomic.Uint32]
}

func (l *lifecycle) start(ctx context.Context) error {
	l.sealed.Store(true)
	l.mux.warn(l.drain.log)
	return l.drain.start(ctx)
}

// nextID numbers a hook. In an app with more hooks than there are numbers, the
// last ones share one, and so each other's loops.
func (l *lifecycle) nextID() seam.HookID {
	return seam.HookID(min(l.hooks.Add(1), uint32(seam.LastHook)))
}

func (l *lifecycle) Append(h fx.Hook) {
	if l.sealed.Load() {
		l.inner.Append(h)
		return
	}
	n, onStart, onStop := l.nextID(), h.OnStart, h.OnStop
	h = withNames(h)
	owner := l.ownerOf(n, onStop != nil)

	if onStart != nil {
		h.OnStart = l.wrapStart(n, func() seam.HookID { return seam.HookID(owner.Load()) }, onStart)
	}
	if onStop != nil {
		name := stopName(h)
		l.mux.stopHookAppended(name)
		h.OnStop = func(ctx context.Context) error { return l.stopHook(stopContext(ctx), n, name, onStop) }
	}
	l.inner.Append(h)
}

// wrapStart returns the OnStart that fx gets for hook n.
func (l *lifecycle) wrapStart(n seam.HookID, owner func() seam.HookID, onStart func(context.Context) error) func(context.Context) error {
	d := l.drain
	l.unstarted.Add(1)
	return func(ctx context.Context) error {
		err := runOf(ctx).join(d).startHook(ctx, func(ctx context.Context) error {
			// Once a server is up, a goroutine that a hook starts may be serving requests.
			defer d.pools.EnterHook(seam.Hook{ID: owner(), WithChildren: !d.intake.anyStarted()})()
			return onStart(ctx)
		})
		if err == nil && l.unstarted.Add(-1) == 0 {
			l.startJobs(ctx)
		}
		if ctx.Err() != nil && (err != nil || uint32(n) < l.hooks.Load()) {
			// The start has failed, or will at the next hook. fx rolls it back with this
			// context, which has ended, and so runs no stop hook: drain here instead.
			_ = d.finish(context.WithoutCancel(ctx)) // it logs, and fx would discard the error
		}
		return err
	}
}

// startJobs is called when the last start hook, to which fx gave ctx, has succeeded. The
// app may yet fail to start, if that hook outlasted the start's time or a signal.
//
// A job needs no stop hook. It ends with its pool, which is flushed before the first ordinary one.
func (l *lifecycle) startJobs(ctx context.Context) {
	if r := runOf(ctx); r != nil {
		ctx = r.starting
	}
	if ctx.Err() == nil {
		for _, job := range l.jobs {
			job.Start()
		}
	}
}

// callApart calls hook on a goroutine of its own, so that the goroutines that it
// starts can be told from those of earlier hooks. It returns false, and leaves the
// hook running, if giveUp is closed first.
func callApart(hook func() error, giveUp <-chan struct{}) (returned bool, err error) {
	result := make(chan error, 1)
	go func() {
		defer close(result)
		result <- hook()
	}()
	select {
	case err, ok := <-result:
		if !ok {
			runtime.Goexit() // as the hook did, which fx reports
		}
		return true, err
	case <-giveUp:
		return false, nil
	}
}

// stopHook runs the OnStop of hook n once the work accepted so far has finished.
// If that work has not, finish reports it, so that fx does not blame this hook.
func (l *lifecycle) stopHook(ctx context.Context, n seam.HookID, name string, onStop func(context.Context) error) error {
	d := l.drain
	d.stopIntake(ctx)
	d.flush(ctx, n)
	d.recordHook(name)
	defer d.pools.EnterHook(seam.Hook{ID: n, Stopping: true, WithChildren: true})()
	return onStop(ctx)
}

// ownerOf returns the number of the hook that will own what hook n submits as
// it starts, which is 0 unless it stops too. The annotations fx.OnStart and
// fx.OnStop append a hook each, and count as one.
func (l *lifecycle) ownerOf(n seam.HookID, stops bool) *atomic.Uint32 {
	owner, previous := new(atomic.Uint32), l.unpaired.Swap(nil)
	switch {
	case stops:
		cmp.Or(previous, owner).Store(uint32(n))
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
