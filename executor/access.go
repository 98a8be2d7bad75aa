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
		t := new(optionTask)
		t.init(a.p, &TaskOptions{MaxWait: -1, Timeout: timeout}, work)
		if err := a.p.submitWithOptions(ctx, t, false); err != nil {
			return nil, err
		}
		return &t.ticket, nil
	}
	t := &ticket{pool: a.p, work: work}
	e := entry{ticket: t, flags: neverExpires}
	if timeout < 0 {
		e.flags |= noDefaultTimeout
	}
	a.p.prepare(ctx, &e)
	if err := a.p.submit(ctx, &e, false); err != nil {
		return nil, err
	}
	return t, nil
}

func (a poolAccess) Room() (tasks, workers int) {
	p := a.p
	p.lock()
	defer p.unlock()
	if p.state != Running || p.tracker.closing {
		return 0, 0
	}
	lacking := func(size int) int { return max(0, min(size, math.MaxInt32)-len(p.workers)) }
	tasks = max(0, p.queueRoom()) + lacking(p.limit)
	if p.deferred.room() > 0 {
		tasks = max(0, p.queueRoom()+lacking(p.limit))
	}
	eager := p.eagerSize()
	if p.cfg.QueueCapacity == 0 {
		eager = p.limit
	}
	return tasks, min(tasks, max(0, -p.backlog())+lacking(eager))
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
func (a registryAccess) Progress() map[string]access.Progress { return a.r.progress() }

func (a registryAccess) BeginStop(cutoff time.Time) {
	a.r.beginStop()
	a.r.members().beginStop(func(t *tracker) { t.lostBeforeStop, t.deadlines.cutoff = t.lost, cutoff })
}

func (a registryAccess) Close(ctx, grace context.Context) error { return a.r.close(ctx, grace, true) }

func (a registryAccess) BeginFlush(unstopped access.HookID, deadline time.Time) access.Flush {
	return beginFlush(a.r, unstopped, deadline)
}

func (a registryAccess) Hold(ctx context.Context, name string) (access.Hold, error) {
	h := a.r.holds.take(ctx, name)
	if h == nil {
		return nil, ErrShutdown
	}
	return h, nil
}
