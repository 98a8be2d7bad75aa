package executor

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/outcome"
	"github.com/threadpool/threadpool/internal/seam"
)

// Seam is not for applications. It is what this module's other packages need of a pool, and may
// change in any release.
func (p *Pool) Seam() seam.Pool { return poolSeam{p} }

// Seam is not for applications: see [Pool.Seam].
func (r *Registry) Seam() seam.Registry { return registrySeam{r} }

// Kind is not for applications: see [Pool.Seam].
var Kind = seam.Kind[*Pool, Config]{Settings: settingsTable, Declared: (*Pool).declared}

// poolSeam implements [seam.Pool].
type poolSeam struct{ p *Pool }

func (a poolSeam) Offer(ctx context.Context, work seam.Work, timeout seam.Timeout) (seam.Ticket, error) {
	t := a.p.newTicket(work)
	e := entry{ticket: t, flags: neverExpires | neverWaits}
	if err := a.p.takeValues(ctx, &e); err != nil {
		return nil, err
	}
	if timeout == seam.NoTimeout {
		e.flags |= noDefaultTimeout
	}
	if err := a.p.submit(ctx, &e, false); err != nil {
		return nil, err
	}
	return t, nil
}

func (a poolSeam) OfferRun(ctx context.Context, run seam.Work, timeout time.Duration) (seam.Ticket, error) {
	t := new(optionTask)
	t.init(a.p, &TaskOptions{MaxWait: -1, Timeout: cmp.Or(timeout, -1)}, run)
	t.entry.flags = neverWaits | refusedAtStop
	if err := a.p.submitWithOptions(ctx, t, false); err != nil {
		return nil, err
	}
	return &t.ticket, nil
}

func (a poolSeam) Room() (tasks, workers int) {
	p := a.p
	p.lock()
	defer p.unlock()
	if p.state != Running || p.tracker.closing.Load() || p.gate.paused {
		return 0, 0
	}
	lacking := p.roomInNewWorkersLocked()
	tasks = max(0, p.queueRoomLocked()) + lacking
	if p.deferred.room() > 0 {
		tasks = max(0, p.queueRoomLocked()+lacking)
	}
	return tasks, min(tasks, p.idleWorkersLocked())
}

func (a poolSeam) Catalog() *catalog.Catalog { return &a.p.tracker.drain.catalog }
func (a poolSeam) IsLeaving() bool           { return a.p.tracker.removing.Load() }
func (a poolSeam) Stopping() context.Context { return a.p.tracker.draining }
func (a poolSeam) Log(f seam.Failure)        { a.p.tracker.failures.writeUnlimited(f) }
func (a poolSeam) Outcomes() outcome.Report  { return a.p.outcomes.Report() }
func (a poolSeam) OnRemove(leave func()) (func(), bool) {
	return a.p.removal.addDependent(&a.p.tracker, leave)
}

func (a poolSeam) LongestKeys(n int) []seam.KeyLoad {
	a.p.takeMu.Lock()
	defer a.p.takeMu.Unlock()
	return a.p.deferred.keys.longest(n)
}

func (a poolSeam) Paused() (bool, <-chan struct{}) {
	a.p.takeMu.Lock()
	defer a.p.takeMu.Unlock()
	return a.p.gate.paused, a.p.gate.reset.next()
}

func (a poolSeam) Limit() int {
	a.p.putMu.Lock()
	defer a.p.putMu.Unlock()
	return a.p.limit
}

func (a poolSeam) Sizing() seam.Sizing {
	a.p.takeMu.Lock()
	defer a.p.takeMu.Unlock()
	return a.p.adaptive.sizingLocked()
}

func (a poolSeam) NewLane(terms seam.LaneTerms) (seam.Lane, error) { return newLane(a.p, terms) }

// registrySeam implements [seam.Registry].
type registrySeam struct{ r *Registry }

func (a registrySeam) App() seam.App                { return a.r.drain.app }
func (a registrySeam) SetApp(app seam.App)          { a.r.drain.app = app }
func (a registrySeam) KeepPool(name, reason string) { a.r.keepPool(name, reason) }
func (a registrySeam) Report(f seam.Failure)        { a.r.holds.tracker.failures.write(f) }
func (a registrySeam) Stopping() context.Context    { return a.r.stopping }
func (a registrySeam) Catalog() *catalog.Catalog    { return &a.r.drain.catalog }
func (a registrySeam) EnterHook(h seam.Hook) func() { return a.r.drain.enterHook(h) }
func (a registrySeam) BeginStop(cutoff time.Time)   { a.r.beginAppStop(cutoff) }
func (a registrySeam) LimitDelays(d time.Duration)  { a.r.drain.longestDelay.Store(int64(d)) }
func (a registrySeam) TasksEnded() uint64           { return a.r.drain.stop.Load().tasksEnded.Load() }
func (a registrySeam) Shed() map[string]int         { return a.r.drain.stop.Load().shedSoFar() }
func (a registrySeam) Adopt(p seam.Pool) error      { return a.r.adopt(p.(poolSeam).p) }

func (a registrySeam) Cutoff() (time.Time, bool) {
	if app := a.r.drain.stop.Load(); app != nil {
		return app.cutoff, true
	}
	return time.Time{}, false
}

func (a registrySeam) Flush(ctx context.Context, unstopped seam.HookID) bool {
	return a.r.flush(ctx, unstopped)
}

func (a registrySeam) Close(ctx, grace context.Context) error { return a.r.close(ctx, grace, true) }

func (a registrySeam) Hold(ctx context.Context, name string, read *atomic.Bool) (seam.Hold, error) {
	h := a.r.holds.take(ctx, name, read)
	if h == nil {
		return nil, ErrShutdown
	}
	return h, nil
}
