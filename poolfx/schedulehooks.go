package poolfx

import (
	"context"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/access"
)

// startAndStop ties a job to the app's life. lc is at the point where its T has been built.
//
// If Module sees every hook, the job needs none of its own: it starts after the last
// start hook, and ends with its pool, which is flushed before the first ordinary stop hook.
func (a *appJobs) startAndStop(job *schedule.Job, lc fx.Lifecycle) {
	d := a.drain
	if d.flushes() {
		d.lifecycle.jobs = append(d.lifecycle.jobs, job)
	}
	if !a.nestingKnown || !d.seesAllHooks() {
		h := jobHook{job, d}
		lc.Append(fx.Hook{OnStart: h.start, OnStop: h.stop})
	}
}

// startJobs is called when the last start hook, to which fx gave ctx, has succeeded. The
// app may yet fail to start, if that hook outlasted the start's time or a signal.
func (l *lifecycle) startJobs(ctx context.Context) {
	if r := runOf(ctx); r != nil {
		ctx = r.starting
	}
	if ctx.Err() == nil && l.drain.seesAllHooks() {
		for _, job := range l.jobs {
			job.Start()
		}
	}
}

// anyJobBusy reports whether a job has a run. Like an Intake hook's work, it comes from a
// producer that has already stopped, so a flush may wait for it until the cutoff.
func (d *drain) anyJobBusy() bool {
	for _, job := range access.ShelfOf[*schedule.Job](d.pools.Catalog()).All() {
		if _, status := jobKind.Snapshot(job); status.Busy {
			return true
		}
	}
	return false
}

// A jobHook starts and stops a job under PlainModule or a nested Module. It does nothing
// if it was appended before Module's own Invokes, and Module then proved not to be nested.
type jobHook struct {
	job   *schedule.Job
	drain *drain
}

func (h jobHook) start(context.Context) error {
	if !h.drain.seesAllHooks() {
		h.job.Start()
	}
	return nil
}

// stop waits for the job's run. If that outlasts the cutoff, it stops the pools there as a
// flush would, and the drain's own hook reports it.
func (h jobHook) stop(ctx context.Context) error {
	d := h.drain
	if d.seesAllHooks() {
		return nil
	}
	ctx = stopContext(ctx)
	idleBy := func(deadline time.Time) bool {
		ctx, cancel := context.WithDeadline(ctx, deadline)
		defer cancel()
		return jobKind.AwaitIdle(ctx, h.job)
	}
	if cutoff, _ := d.begin(ctx); !idleBy(cutoff) { // begin ends all the jobs
		d.closePools(ctx)
		idleBy(cutoff.Add(100 * time.Millisecond)) // enough for a run that heeds its cancellation
	}
	return nil
}
