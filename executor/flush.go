package executor

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/internal/access"
)

// A flush waits for the tasks that a registry had accepted when it began, and
// for their follow-up work. It implements [access.Flush].
type flush struct{ registry *Registry }

func beginFlush(r *Registry, unstopped access.HookID, deadline time.Time) flush {
	r.members().beginStop(func(t *tracker) {
		t.deadlines.flush = deadline
		t.markAll(unstopped)
	})
	return flush{r}
}

// Wait keeps no list of the members while it sleeps. A task may make a pool and submit to
// that, and a list would keep the pools that are removed meanwhile in memory.
func (f flush) Wait(ctx context.Context) bool {
	for changed := f.watchUnflushed(); changed != nil; changed = f.watchUnflushed() {
		if ctx.Err() != nil {
			return false
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
	return true
}

// watchUnflushed returns a channel that is closed when a member that holds up the flush
// changes, or nil if none does. It looks at them all at one instant, in which no pool can
// come or go.
func (f flush) watchUnflushed() <-chan struct{} {
	f.registry.mu.Lock()
	defer f.registry.mu.Unlock()
	all := f.registry.membersLocked()
	all.lock()
	defer all.unlock()
	for _, t := range all {
		if !t.flushMayEnd() {
			return t.watch()
		}
	}
	return nil
}

func (f flush) Skip(pool string) {
	if p, ok := f.registry.Get(pool); ok {
		p.tracker.skip()
		f.registry.holds.tracker.skip()
	}
}

func (f flush) End(cause error) error {
	failure := &DrainError{cause: cause}
	isAwaited := func(a *activity) bool { return a.mark == awaited }
	all := f.registry.members()
	all.lock()
	defer all.unlock()
	for _, t := range all {
		t.flushing, t.deadlines.flush = false, time.Time{}
		if t.flushed() || cause == nil {
			continue
		}
		failure.Pools = append(failure.Pools, Undrained{Pool: t.name, Queued: t.marks.awaitedQueued, Running: t.runningNames(isAwaited)})
		for a := range t.member.running() {
			a.outlasted = a.outlasted || isAwaited(a) && !t.skipped
		}
	}
	return failure.orNil()
}

// progress implements [access.Drain.Progress].
func (r *Registry) progress() map[string]access.Progress {
	r.mu.Lock() // throughout, or a pool could be read after its totals had joined the removed ones'
	defer r.mu.Unlock()
	r.holds.lock()
	all := map[string]access.Progress{"": r.holds.tracker.progress(), access.RemovedPools: r.removals.totals}
	r.holds.unlock()
	for _, p := range r.pools {
		all[p.name] = p.progress()
	}
	return all
}

// progress fills in the tracker's part. The caller holds mu.
func (t *tracker) progress() access.Progress {
	return access.Progress{Marked: t.marks.awaitedQueued + t.marks.awaitedRunning, Flushing: !t.flushMayEnd(), Arrived: t.arrived}
}

func (p *Pool) progress() access.Progress {
	p.lock()
	defer p.unlock()
	s, e := p.tracker.progress(), &p.ended
	s.Active, s.Queued = p.inFlight()
	s.QueueCapacity, s.MeanRun = p.cfg.QueueCapacity, e.runs.Mean()
	s.Ran = e.completed.ran + e.bySubmitter.ran - e.excused.ran
	s.Failed = e.completed.failed + e.bySubmitter.failed - e.excused.failed
	s.Marked += p.abandons.stopped // so that a long run of OnAbandon calls shows as progress
	s.Shed, s.Serial = e.shed, p.serial
	return s
}
