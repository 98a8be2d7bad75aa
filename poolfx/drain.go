package poolfx

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/access"
	"github.com/threadpool/threadpool/internal/setting"
)

// AwaitTermination limits the whole drain to d, counted from the first stop
// hook. With or without it, the drain takes no more than 80% of fx's stop
// timeout, because fx skips the remaining hooks once that has run out. To give
// the drain longer, raise fx.StopTimeout.
func AwaitTermination(d time.Duration) fx.Option {
	if d <= 0 {
		return fx.Error(fmt.Errorf("poolfx.AwaitTermination got %v: the drain's budget must be positive", d))
	}
	return fx.Options(requireModule("poolfx.AwaitTermination"), fx.Supply(budget(d)))
}

// budget is the user's limit on the drain, or 0.
type budget time.Duration

const drainAdvice = "put the hooks of whatever brings work in on poolfx.Intake, " +
	"name the resources that tasks use with poolfx.DependsOn, " +
	"or allow more time with poolfx.AwaitTermination and fx.StopTimeout; " +
	"an endless loop needs executor.UntilDrain, or one fx.Hook that both starts and stops it"

// A drain stops one app's pools. It exists before they do, because the
// lifecycle decorator needs it.
type drain struct {
	// Set during fx.New.
	lifecycle *lifecycle // nil under PlainModule
	registry  *executor.Registry
	pools     access.Registry
	log       *zap.Logger
	dependsOn bool
	nested    bool
	last      []func(context.Context) error // see afterwards

	hookStarted atomic.Bool // fx has run start, and so will run finish
	intake      intakeHooks
	report      stopReport

	mu      sync.Mutex // fx may abandon a hook that is still running
	budget  budget
	began   time.Time // zero until the first stop hook
	cutoff  time.Time
	silence func()      // ends the progress log
	disarm  func() bool // the fallback for when fx skips finish
	closed  bool
	lost    error // from closing the pools, until a hook has returned it

	finishing sync.Once
	result    error
}

func newDrain() *drain { return new(drain) }

// flushes reports whether the lifecycle is decorated.
func (d *drain) flushes() bool { return d.lifecycle != nil }

// seesAllHooks reports whether every hook of the app goes through the decorator.
func (d *drain) seesAllHooks() bool { return d.flushes() && !d.nested }

// started reports whether every OnStart has succeeded. Under PlainModule that
// cannot be known, and it says yes.
func (d *drain) started() bool { return !d.flushes() || d.lifecycle.unstarted.Load() == 0 }

// attach hands the drain its pools. lc is at the point where they are built.
func (d *drain) attach(lc fx.Lifecycle, r *executor.Registry, log *zap.Logger, b budget, dependsOn bool) {
	d.registry, d.pools, d.log, d.budget, d.dependsOn = r, access.RegistryOf(r), log, b, dependsOn
	switch {
	case !d.flushes():
		lc.Append(fx.Hook{OnStart: d.start, OnStop: d.finish})
	case dependsOn:
		d.lifecycle.inner.Append(fx.Hook{OnStop: d.close})
	}
}

// afterwards has stop run once the drain has ended: after all other stop hooks
// under Module, and straight after the pools have closed under PlainModule. It
// runs even if the start failed. Call it during fx.New.
func (d *drain) afterwards(stop func(context.Context) error) { d.last = append(d.last, stop) }

func (d *drain) start(ctx context.Context) error {
	if d.pools.Stopping().Err() != nil {
		return errors.New("poolfx: the app was stopped and its pools are closed, so it cannot start again: build a new one with fx.New")
	}
	runOf(ctx).join(d)
	d.hookStarted.Store(true)
	if d.nested {
		warnNested(d.log)
	}
	return nil
}

// begin fixes the cutoff at the first stop hook, tells the pools that the app is
// stopping, and returns the cutoff. It reports false once the pools have closed.
func (d *drain) begin(ctx context.Context) (cutoff time.Time, open bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.began.IsZero() {
		return d.cutoff, !d.closed
	}

	d.began = time.Now()
	allowed := time.Duration(d.budget)
	if deadline, ok := ctx.Deadline(); ok {
		if most := setting.LongestDrain(deadline.Sub(d.began)); allowed == 0 || most < allowed {
			allowed = most
		}
	} else if allowed == 0 {
		allowed = setting.LongestDrain(fx.DefaultTimeout)
	}
	d.cutoff = d.began.Add(allowed)
	d.pools.BeginStop(d.cutoff)
	d.report.began = d.sample()
	d.silence = every(time.Second, d.logProgress)
	// If another hook outlasts ctx, fx skips ours. The workers must still end.
	d.disarm = context.AfterFunc(ctx, func() { _ = d.finish(ctx) })
	return d.cutoff, true
}

// newCutoff shares the cutoff with the packages whose stop hooks must keep it.
func newCutoff(d *drain) (access.Cutoff, access.PeekCutoff) {
	fix := func(ctx context.Context) time.Time {
		cutoff, _ := d.begin(stopContext(ctx))
		return cutoff
	}
	peek := func() (time.Time, bool) {
		d.mu.Lock()
		defer d.mu.Unlock()
		return d.cutoff, !d.began.IsZero()
	}
	return fix, peek
}

// close is the stop hook that closes the pools. It returns what that cost, unless
// it already has.
func (d *drain) close(ctx context.Context) error {
	ctx = stopContext(ctx)
	d.stopIntake(ctx)
	// A flush refuses nothing, which closing does. It also shows whether a hook that
	// the last flush gave way to has stopped the producer.
	if d.intake.awaitFlush() && d.seesAllHooks() || d.report.gaveWayLast() && !d.dependsOn {
		d.flush(ctx, 0, true)
	}
	d.closePools(ctx)
	d.mu.Lock()
	defer d.mu.Unlock()
	lost := d.lost
	d.lost = nil
	return lost
}

// closePools closes the pools, unless they have been.
func (d *drain) closePools(ctx context.Context) {
	cutoff, open := d.begin(ctx)
	if !open {
		return
	}
	// Dropped hooks get half of what is left after the cutoff, and later stop hooks the rest.
	grace := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		grace, cancel = context.WithDeadline(ctx, cutoff.Add(deadline.Sub(cutoff)/2))
		defer cancel()
	}
	ctx, cancel := context.WithDeadline(ctx, cutoff)
	defer cancel()
	err := d.pools.Close(ctx, grace)

	d.mu.Lock()
	if d.closed = true; err != nil {
		d.lost = fmt.Errorf("poolfx: %w; %s", err, drainAdvice)
	}
	d.mu.Unlock()
	d.silence()
	took := zap.Duration("took", time.Since(d.began))
	if err != nil {
		// Logged as well as returned: fx drops the hooks' errors if its own timeout ends.
		d.log.Error("drain ended with tasks left", took, zap.Error(err))
		return
	}
	d.log.Info("pools drained", took)
}

// finish is the last stop hook.
func (d *drain) finish(ctx context.Context) error {
	ctx = stopContext(ctx)
	d.finishing.Do(func() {
		errs := []error{d.close(ctx)}
		d.mu.Lock()
		d.disarm()
		d.mu.Unlock()
		final := d.sample()
		d.report.warn(d.log, final)
		errs = append(errs, d.report.verdict(final, d.dependsOn))
		for _, stop := range d.last {
			errs = append(errs, stop(ctx))
		}
		d.result = errors.Join(errs...)
	})
	return d.result
}

func (d *drain) logProgress() {
	for _, p := range d.registry.Pools() {
		if s := p.Stats(); s.Active+s.Queued > 0 {
			d.log.Info("draining", zap.String("pool", p.Name()), zap.Int("active", s.Active), zap.Int("queued", s.Queued))
		}
	}
}
