package poolfx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"
)

// Run is app.Run for an app with pools: it starts the app, waits for SIGINT,
// SIGTERM or an fx.Shutdowner, and stops it. Unlike app.Run, it also drains the
// pools after a start that fails, times out or gets a signal. It then stops the
// hooks that had started, with the whole of fx.StopTimeout.
//
// Under app.Run, a start that times out exits at once, a signal during it kills the process, and
// after a failure the drain gets only what is left of the start timeout.
//
// A signal during the start cancels the context of the running hook, which gets up
// to a second to return. A Shutdowner lets the start finish.
//
// Run returns if the app stopped cleanly, even after a signal during the start.
// Otherwise it exits the process, with a Shutdowner's exit code or else with 1.
func Run(app *fx.App) {
	if code := run(app); code != 0 {
		os.Exit(code)
	}
}

func run(app *fx.App) (exitCode int) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	defer signal.Stop(signals)
	r := newAppRun(app)
	defer r.end()

	running, err := r.start(signals)
	var request fx.ShutdownSignal
	requests := app.Wait()
	if running {
		select {
		case request = <-requests:
		case request.Signal = <-signals:
		}
		r.log().Info("stopping", zap.Stringer("signal", request.Signal))
	}
	select {
	case request = <-requests: // a Shutdowner's exit code holds, whatever ended the start or the wait
	default:
	}

	if !r.stop() || err != nil {
		return cmp.Or(request.ExitCode, 1)
	}
	return request.ExitCode
}

var errSignal = errors.New("a signal ended the start")

// An appRun is one call of Run. The drain finds it as a value in the context that
// fx starts the app with.
//
// fx rolls back a failed start with that same context, and skips every stop hook
// once it has ended. So Module, which wraps all the hooks, takes charge: fx's
// context stays open, the start hooks get the one that really ends, and the stop
// hooks get a fresh one.
type appRun struct {
	app *fx.App

	starting    context.Context // ends at the start timeout, or with errSignal
	cancelStart context.CancelCauseFunc
	forFx       context.Context
	unlinkFx    func() bool            // keeps forFx from ending with starting
	stopping    func() context.Context // the stop timeout runs from the first call
	end         context.CancelFunc     // releases all these contexts

	drain    atomic.Pointer[drain] // nil until one of its hooks has run
	inCharge atomic.Bool
}

type appRunKey struct{}

func newAppRun(app *fx.App) *appRun {
	r := &appRun{app: app}
	root, end := context.WithCancel(context.Background())
	within := func(d time.Duration) context.Context {
		ctx, cancel := context.WithTimeout(root, d)
		context.AfterFunc(root, cancel)
		return ctx
	}
	forFx, endFx := context.WithCancel(context.WithValue(root, appRunKey{}, r))
	r.starting, r.cancelStart = context.WithCancelCause(within(app.StartTimeout()))
	r.forFx, r.unlinkFx, r.end = startContext{forFx, r.starting}, context.AfterFunc(r.starting, endFx), end
	r.stopping = sync.OnceValue(func() context.Context {
		ctx := within(app.StopTimeout())
		context.AfterFunc(ctx, endFx) // or a stop hook that hangs in the rollback would hang Run
		return ctx
	})
	return r
}

// A startContext has the start's deadline and error, for the hooks that Module
// does not wrap, but ends only when its own parent does.
type startContext struct {
	context.Context
	starting context.Context
}

func (c startContext) Deadline() (time.Time, bool) { return c.starting.Deadline() }

func (c startContext) Err() error {
	if c.Context.Err() == nil {
		return nil
	}
	return cmp.Or(c.starting.Err(), context.DeadlineExceeded)
}

// start reports whether the app is running. If all that went wrong is that a
// signal ended the start, there is no error.
func (r *appRun) start(signals <-chan os.Signal) (running bool, err error) {
	result := make(chan error, 1)
	go func() { result <- r.app.Start(r.forFx) }()
	select {
	case err = <-result:
	case <-signals:
		r.cancelStart(errSignal)
		err = <-result
	}

	signalled := context.Cause(r.starting) == errSignal
	_, interrupted := err.(interruptedError) //nolint:errorlint // fx joins it with any error of the rollback, and then it must not match
	switch {
	case interrupted, signalled && (err == nil || !r.inCharge.Load() && err == context.Canceled):
		return false, nil
	case err == nil && r.starting.Err() != nil:
		r.log().Error("the last start hook outlasted fx.StartTimeout, so the app stops again")
		return false, r.starting.Err()
	}
	return err == nil, err
}

// stop reports whether all went well. After a rollback, app.Stop does nothing.
func (r *appRun) stop() bool {
	ctx := r.stopping()
	clean := r.app.Stop(ctx) == nil
	if d := r.drain.Load(); d != nil && ctx.Err() == nil {
		clean = d.finish(ctx) == nil && !d.intake.anyFailed() && clean // fx may have skipped it
	}
	return clean
}

func (r *appRun) log() *zap.Logger {
	if d := r.drain.Load(); d != nil {
		return d.log
	}
	return zap.NewNop()
}

// runOf returns the Run that ctx is the start context of, or nil.
func runOf(ctx context.Context) *appRun {
	r, _ := ctx.Value(appRunKey{}).(*appRun)
	return r
}

// stopContext returns the context for a stop hook to which fx gave ctx. They
// differ in the rollback of a start under Run.
func stopContext(ctx context.Context) context.Context {
	if r := runOf(ctx); r != nil {
		return r.stopping()
	}
	return ctx
}

// join tells r, which may be nil, of the app's drain. It returns r.
func (r *appRun) join(d *drain) *appRun {
	if r != nil && r.drain.CompareAndSwap(nil, d) {
		r.inCharge.Store(r.unlinkFx())
	}
	return r
}

// startHook calls an OnStart to which fx gave ctx. r may be nil.
func (r *appRun) startHook(ctx context.Context, onStart func(context.Context) error) error {
	if r == nil || !r.inCharge.Load() {
		_, err := callApart(func() error { return onStart(ctx) }, nil)
		return err
	}
	returned, err := false, error(nil)
	if r.starting.Err() == nil {
		giveUp := make(chan struct{})
		grace := min(time.Second, r.app.StopTimeout()/10)
		defer context.AfterFunc(r.starting, func() { time.AfterFunc(grace, func() { close(giveUp) }) })()
		returned, err = callApart(func() error { return onStart(r.starting) }, giveUp)
	}
	if !returned {
		err = r.starting.Err()
	}
	if err != nil && context.Cause(r.starting) == errSignal {
		return interruptedError{err}
	}
	return err
}

// An interruptedError is what a start hook came to after a signal.
type interruptedError struct{ err error }

func (e interruptedError) Error() string { return fmt.Sprintf("%v: %v", errSignal, e.err) }
func (e interruptedError) Unwrap() error { return e.err }
