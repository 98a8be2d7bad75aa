package poolfx

import (
	"context"
	"slices"
	"sync"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/internal/seam"
)

// Intake is the lifecycle for whatever brings work in: servers, consumer loops,
// and deregistering from a load balancer. Inject it in place of fx.Lifecycle:
//
//	func NewServer(lc poolfx.Intake, ...) *http.Server
//
// An app is safe without it, but its submitters may have to wait during a stop, and get
// errors. With it they never do.
//
// Its hooks start in their usual place. Those that have started stop before all
// other hooks, in reverse order among themselves, with a context that ends at the
// drain's cutoff. By then readiness is OUT_OF_SERVICE and UntilDrain contexts have
// ended, but the pools still accept work. The pools then finish their backlog
// before any other hook runs.
//
// Do not put a database, or anything else that tasks use, on Intake.
type Intake interface{ Append(fx.Hook) }

// newIntake must not depend on the registry: a server could then not be built
// before the pools. It asks for the lifecycle so that fx decorates that.
func newIntake(_ fx.Lifecycle, d *drain) Intake { return intakeLifecycle{d.lifecycle} }

type intakeLifecycle struct{ *lifecycle }

// Append gives fx a hook in the usual place. By the time that fx stops it, the
// real OnStop has usually run, and all that is left is to hand over its error.
func (l intakeLifecycle) Append(h fx.Hook) {
	if l.sealed.Load() {
		l.inner.Append(h)
		return
	}
	n, d := l.nextID(), l.drain
	hook, onStart := &intakeHook{onStop: h.OnStop}, h.OnStart
	h = withNames(h)
	h.OnStart = l.wrapStart(n, func() seam.HookID { return seam.IntakeHook }, func(ctx context.Context) error {
		if onStart != nil {
			if err := onStart(ctx); err != nil {
				return err
			}
		}
		d.intake.add(hook)
		return nil
	})
	h.OnStop = func(ctx context.Context) error {
		d.stopIntake(stopContext(ctx))
		return d.intake.errorOf(hook)
	}
	l.inner.Append(h)
}

// stopIntake begins the stop, and runs the OnStop of each intake hook that is still
// running.
func (d *drain) stopIntake(ctx context.Context) {
	cutoff, _ := d.begin(ctx)
	for ctx.Err() == nil { // as fx does, skip the rest once the stop has timed out
		hook := d.intake.pop()
		if hook == nil {
			break
		}
		if hook.onStop != nil {
			d.intake.setError(hook, d.stopIntakeHook(ctx, cutoff, hook))
		}
	}
}

func (d *drain) stopIntakeHook(ctx context.Context, cutoff time.Time, hook *intakeHook) error {
	ctx, cancel := context.WithDeadline(ctx, cutoff)
	defer cancel()
	defer d.pools.EnterHook(seam.Hook{ID: seam.IntakeHook, Stopping: true})()
	return hook.onStop(ctx)
}

// intakeHooks are an app's intake hooks that have started.
type intakeHooks struct {
	mu      sync.Mutex // fx may abandon a hook that is still running
	started []*intakeHook
	stopped int // how many of them, counted from the last, have begun to stop
}

type intakeHook struct {
	onStop func(context.Context) error // may be nil
	err    error                       // from onStop
}

func (s *intakeHooks) add(h *intakeHook) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped == 0 { // otherwise the start gave up on it long ago
		s.started = append(s.started, h)
	}
}

func (s *intakeHooks) anyStarted() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.started) > 0
}

// pop returns the next hook to stop, or nil.
func (s *intakeHooks) pop() *intakeHook {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped == len(s.started) {
		return nil
	}
	s.stopped++
	return s.started[len(s.started)-s.stopped]
}

func (s *intakeHooks) setError(h *intakeHook, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h.err = err
}

func (s *intakeHooks) errorOf(h *intakeHook) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return h.err
}

func (s *intakeHooks) anyFailed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.started, func(h *intakeHook) bool { return h.err != nil })
}
