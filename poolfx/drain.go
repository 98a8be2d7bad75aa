package poolfx

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/setting"
	"github.com/threadpool/threadpool/poolfx/internal/installed"
)

// AwaitTermination limits the whole drain to d, counted from the first stop
// hook. With or without it, the drain takes no more than 80% of fx's stop
// timeout, because fx skips the remaining hooks once that has run out. To give
// the drain longer, raise fx.StopTimeout.
func AwaitTermination(d time.Duration) fx.Option {
	if d <= 0 {
		return fx.Error(fmt.Errorf("poolfx.AwaitTermination got %v: the drain's budget must be positive", d))
	}
	return fx.Options(installed.Require("poolfx.AwaitTermination"), fx.Supply(budget(d)))
}

// budget is the user's limit on the drain, or 0.
type budget time.Duration

const drainAdvice = "put the hooks of whatever brings work in on poolfx.Intake, " +
	"or allow more time with poolfx.AwaitTermination and fx.StopTimeout; " +
	"an endless loop needs executor.UntilDrain, or one fx.Hook that both starts and stops it"

// A drain stops one app's pools. It exists before they do, because the
// lifecycle decorator needs it.
type drain struct {
	// Set during fx.New.
	lifecycle   *lifecycle
	app         *fx.App // nil if a decorator of fx.Lifecycle hides it
	stopTimeout time.Duration
	registry    *executor.Registry
	pools       seam.Registry
	log         *zap.Logger
	last        []func(context.Context) error // see afterwards

	intake intakeHooks

	mu      sync.Mutex // fx may abandon a hook that is still running
	budget  budget
	began   time.Time // zero until the first stop hook
	cutoff  time.Time
	silence func()      // ends the progress log
	disarm  func() bool // the fallback for when fx skips finish
	closed  bool
	lost    error // from closing the pools
	stopped []stoppedHook

	finishing sync.Once
	result    error
}

func newDrain() *drain { return &drain{stopTimeout: fx.DefaultTimeout} }

// started reports whether every OnStart has succeeded.
func (d *drain) started() bool { return d.lifecycle.unstarted.Load() == 0 }

// attach hands the drain its pools.
func (d *drain) attach(r *executor.Registry, log *zap.Logger, b budget) {
	d.registry, d.pools, d.log = r, r.Seam(), log
	d.setBudget(b)
}

// setBudget is called during fx.New, or with mu held.
func (d *drain) setBudget(b budget) {
	d.budget = b
	d.pools.LimitDelays(b.within(d.stopTimeout))
}

// within returns how long the drain may take, if the whole stop has the given time.
func (b budget) within(stopTimeout time.Duration) time.Duration {
	most := setting.LongestDrain(stopTimeout)
	return min(cmp.Or(time.Duration(b), most), most)
}

// afterwards has stop run after all other stop hooks, even if the start failed. Call it during fx.New.
func (d *drain) afterwards(stop func(context.Context) error) { d.last = append(d.last, stop) }

func (d *drain) start(ctx context.Context) error {
	if d.pools.Stopping().Err() != nil {
		return errors.New("poolfx: the app was stopped and its pools are closed, so it cannot start again: build a new one with fx.New")
	}
	runOf(ctx).join(d)
	return nil
}

// HandleError drains the pools when fx.New has failed, since no hook will. An Invoke may
// have submitted tasks by then.
func (d *drain) HandleError(error) {
	if d.pools != nil {
		ctx, cancel := context.WithTimeout(context.Background(), d.stopTimeout)
		defer cancel()
		_ = d.finish(ctx) // it logs what was lost
	}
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
	allowed := cmp.Or(time.Duration(d.budget), setting.LongestDrain(fx.DefaultTimeout))
	if deadline, ok := ctx.Deadline(); ok {
		allowed = d.budget.within(deadline.Sub(d.began))
	}
	d.cutoff = d.began.Add(allowed)
	d.pools.BeginStop(d.cutoff)
	d.silence = every(time.Second, d.logProgress)
	// If another hook outlasts ctx, fx skips ours. The workers must still end.
	d.disarm = context.AfterFunc(ctx, func() { _ = d.finish(ctx) })
	return d.cutoff, true
}

// flush waits for the acknowledged work, apart from the loops of the hooks up to unstopped. If
// it reaches the cutoff it closes the pools there, so that no task is started after the next hook.
func (d *drain) flush(ctx context.Context, unstopped seam.HookID) {
	cutoff, open := d.begin(ctx)
	if !open {
		return
	}
	untilCutoff, cancel := context.WithDeadline(ctx, cutoff)
	defer cancel()
	if !d.pools.Flush(untilCutoff, unstopped) {
		d.closePools(ctx)
	}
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
		d.stopIntake(ctx)
		d.flush(ctx, 0) // it refuses nothing, which closing does
		d.closePools(ctx)
		d.mu.Lock()
		d.disarm()
		errs := []error{d.lost}
		d.mu.Unlock()
		d.warn()
		for _, stop := range d.last {
			errs = append(errs, stop(ctx))
		}
		d.result = errors.Join(errs...)
	})
	return d.result
}
