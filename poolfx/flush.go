package poolfx

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/access"
)

// Why a flush ends with tasks left. The third reason is its deadline.
var (
	errGaveWay = errors.New("the backlog was growing or holding steady, because a producer had not stopped")
	errStalled = errors.New("the backlog had stopped shrinking")
)

// A flushResult says how a flush went.
type flushResult struct {
	left    error         // a *executor.DrainError, if the flush gave up
	gaveWay time.Duration // how long it watched a live producer before it gave way, or 0
	closed  bool          // the pools have closed, so the next hook can cost no task
	end     sample
}

// flush waits for the work accepted so far, apart from the loops of the hooks up
// to unstopped. If it reaches the cutoff it closes the pools there, so that no
// task is started after the next hook.
func (d *drain) flush(ctx context.Context, unstopped access.HookID, beforeLastHook bool) flushResult {
	cutoff, open := d.begin(ctx)
	if !open {
		return flushResult{closed: true}
	}
	plan := d.planFlush(cutoff, beforeLastHook)
	d.intake.flushBegan()
	flush := d.pools.BeginFlush(unstopped, plan.deadline)
	watch := d.report.watchProducer(d.sample())
	gaveWay, cause := d.awaitFlush(ctx, flush, plan, watch)
	result := flushResult{left: flush.End(cause), gaveWay: gaveWay}

	if result.left != nil && !time.Now().Before(cutoff) {
		d.closePools(ctx)
		result = flushResult{closed: true} // closing has the final word on those tasks
	}
	if watch != nil {
		d.judgeProducer(ctx, watch, cutoff)
	}
	if result.left != nil {
		d.log.Warn("running the next stop hook before accepted tasks have finished", zap.Error(result.left))
	}
	result.end = d.sample()
	return result
}

// A flushPlan holds the limits of one flush.
type flushPlan struct {
	cutoff, deadline time.Time
	interval         time.Duration // between samples
	patience         time.Duration // how long the backlog may fail to shrink
	reserve          float64       // see outlook.overloaded
}

func (d *drain) planFlush(cutoff time.Time, beforeLastHook bool) flushPlan {
	left := time.Until(cutoff)
	plan := flushPlan{cutoff: cutoff, deadline: cutoff, interval: max(left/100, 5*time.Millisecond), patience: left / 2, reserve: 2}
	switch {
	case d.intake.awaitFlush() && d.seesAllHooks(), d.anyJobBusy():
		plan.patience = left // nothing can be gained by running a hook early
	case d.dependsOn:
		// Closing before the resource's hook is the guarantee, and gets the rest of the time.
		plan.deadline = time.Now().Add(left / 2)
	}
	if beforeLastHook {
		plan.reserve = 1.25 // no further hook will need a flush of its own
	}
	return plan
}

// awaitFlush returns why the flush gave up, or nil if it did not. gaveWay is as in
// flushResult. watch may be nil.
func (d *drain) awaitFlush(ctx context.Context, flush access.Flush, plan flushPlan, watch *producerWatch) (gaveWay time.Duration, cause error) {
	ctx, cancel := context.WithDeadline(ctx, plan.deadline)
	defer cancel()
	wait := func() bool {
		ctx, cancel := context.WithTimeout(ctx, plan.interval)
		defer cancel()
		return flush.Wait(ctx)
	}
	for o := newOutlook(d.sample(), plan.patience); !wait(); {
		o.add(d.sample())
		watch.add(o.last)
		switch {
		case ctx.Err() != nil || !o.last.at.Before(plan.deadline):
			return 0, context.DeadlineExceeded
		case o.last.at.Sub(o.shrankAt) >= plan.patience:
			return 0, errStalled
		}
		for _, pool := range o.overloaded(plan.cutoff, plan.reserve) {
			flush.Skip(pool)
			gaveWay, cause = o.elapsed(), errGaveWay
		}
	}
	return gaveWay, cause
}
