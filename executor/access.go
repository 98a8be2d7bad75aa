package executor

import (
	"context"
	"math"
	"time"

	"github.com/threadpool/threadpool/internal/access"
)

// poolAccess implements [access.Pool].
type poolAccess struct{ p *Pool }

func (a poolAccess) Offer(ctx context.Context, work access.Work, timeout time.Duration) (access.Ticket, error) {
	if timeout > 0 {
		return a.offerWithOptions(ctx, work, timeout, neverWaits)
	}
	t := &ticket{pool: a.p, work: work}
	e := entry{ticket: t, values: valuesOf(ctx), queuedAt: a.p.queueStamp(), flags: neverExpires | neverWaits}
	if timeout < 0 {
		e.flags |= noDefaultTimeout
	}
	if err := a.p.submit(ctx, &e, false); err != nil {
		return nil, err
	}
	return t, nil
}

func (a poolAccess) offerWithOptions(ctx context.Context, work access.Work, timeout time.Duration, flags entryFlags) (access.Ticket, error) {
	t := new(optionTask)
	t.init(a.p, &TaskOptions{MaxWait: -1, Timeout: timeout}, work)
	t.entry.flags = flags
	if err := a.p.submitWithOptions(ctx, t, false); err != nil {
		return nil, err
	}
	return &t.ticket, nil
}

func (a poolAccess) Room() (tasks, workers int) {
	p := a.p
	p.lock()
	defer p.unlock()
	if p.state != Running || p.tracker.closing.Load() {
		return 0, 0
	}
	lacking := max(0, min(p.limit, math.MaxInt32)-len(p.workers))
	tasks = max(0, p.queueRoom()) + lacking
	if p.deferred.room() > 0 {
		tasks = max(0, p.queueRoom()+lacking)
	}
	return tasks, min(tasks, p.idleWorkersLocked())
}

func (a poolAccess) Catalog() *access.Catalog { return &a.p.tracker.drain.catalog }

func (a poolAccess) Waiting(keys int) access.Waiting {
	a.p.takeMu.Lock()
	defer a.p.takeMu.Unlock()
	d := &a.p.deferred
	return access.Waiting{InBackoff: d.inBackoff, BehindKeys: d.keys.behind, Batches: d.promised, LongestKeys: d.keys.longest(keys)}
}

func (a poolAccess) Overflow() access.Overflow {
	a.p.takeMu.Lock()
	defer a.p.takeMu.Unlock()
	return access.Overflow{Evicted: a.p.ended.evicted, RunBySubmitter: a.p.ended.bySubmitter.ran}
}

func (a poolAccess) Limit() int {
	a.p.putMu.Lock()
	defer a.p.putMu.Unlock()
	return a.p.limit
}

func (a poolAccess) Sizing() access.Sizing {
	a.p.takeMu.Lock()
	defer a.p.takeMu.Unlock()
	return a.p.sizing()
}

func (a poolAccess) NewLane(terms access.LaneTerms) (access.Lane, error) { return newLane(a.p, terms) }

// registryAccess implements [access.Registry].
type registryAccess struct{ r *Registry }

func (a registryAccess) ReportTo(report func(access.Failure)) { a.r.drain.report = report }
func (a registryAccess) Report(f access.Failure)              { a.r.failures.write(a.r.drain.report, f) }
func (a registryAccess) Stopping() context.Context            { return a.r.stopping }
func (a registryAccess) Catalog() *access.Catalog             { return &a.r.drain.catalog }
func (a registryAccess) EnterHook(h access.Hook) func()       { return a.r.drain.enterHook(h) }
func (a registryAccess) BeginStop(cutoff time.Time)           { a.r.beginAppStop(cutoff) }
func (a registryAccess) LimitDelays(d time.Duration)          { a.r.drain.longestDelay.Store(int64(d)) }
func (a registryAccess) TasksEnded() uint64                   { return a.r.drain.app.Load().tasksEnded.Load() }
func (a registryAccess) Shed() map[string]int                 { return a.r.drain.app.Load().shedSoFar() }
func (a registryAccess) Adopt(p access.Pool) error            { return a.r.adopt(p.(poolAccess).p) }

func (a registryAccess) Cutoff() (time.Time, bool) {
	if app := a.r.drain.app.Load(); app != nil {
		return app.cutoff, true
	}
	return time.Time{}, false
}

func (a registryAccess) Flush(ctx context.Context, unstopped access.HookID) bool {
	return a.r.flush(ctx, unstopped)
}

func (a registryAccess) Close(ctx, grace context.Context) error { return a.r.close(ctx, grace, true) }

func (a registryAccess) Hold(ctx context.Context, name string) (access.Hold, error) {
	h := a.r.holds.take(ctx, name)
	if h == nil {
		return nil, ErrShutdown
	}
	return h, nil
}
