package executor

import (
	"context"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/seam"
)

// An appStop is the stop of an fx app, as all the members of its drain see it.
type appStop struct {
	cutoff time.Time
	length time.Duration // from its beginning to the cutoff
	unit   time.Duration // the U of drain_confirm.go
	watch  watch

	confirming atomic.Bool   // the first flush has begun
	hookBegan  atomic.Bool   // so has a stop hook that is not on Intake
	unstopped  atomic.Uint32 // at the latest flush, the hooks up to this seam.HookID had yet to stop
	tasksEnded atomic.Uint64 // other than loops

	mu          sync.Mutex
	dispatchers dispatchers
	shed        map[string]int // tasks that are lostToPolicy, by pool
}

// beginAppStop implements [seam.Registry.BeginStop].
func (r *Registry) beginAppStop(cutoff time.Time) {
	length := time.Until(cutoff)
	app := &appStop{cutoff: cutoff, length: length, unit: min(time.Second, length/12)}
	app.dispatchers.beginHook(seam.IntakeHook, cutoff)

	r.mu.Lock() // so that each pool is either among the members, or finds app when it is made
	r.drain.stop.Store(app)
	all := r.membersLocked()
	r.mu.Unlock()
	r.beginStop()
	all.beginStop(&app.watch, func(t *tracker) { t.appLosses.before = t.lost })
}

// flush implements [seam.Registry.Flush]. It keeps no list of the members while it waits, which
// would keep the pools that are removed meanwhile in memory.
func (r *Registry) flush(ctx context.Context, unstopped seam.HookID) bool {
	app := r.drain.stop.Load()
	app.unstopped.Store(uint32(unstopped))
	if !app.confirming.Swap(true) {
		// Each lock also lets a submission finish that has just found confirming unset.
		for _, t := range r.members() {
			t.member.lock()
			t.member.stopAdvancedLocked()
			t.member.unlock()
		}
	}

	app.lingerAround(ctx, func() bool {
		app.watch.each(hasWork, member.flushBeganLocked)
		return app.watch.awaitNone(ctx, owesWork)
	})
	if !app.watch.awaitNone(ctx, owesWork) { // a dispatcher may have got in a last task
		return false
	}
	app.watch.each(hasWork, member.flushEndedLocked)
	return true
}

// isUnstopped reports whether a hook had yet to stop when the latest flush began.
func (s *appStop) isUnstopped(hook seam.HookID) bool { return uint32(hook) <= s.unstopped.Load() }

// tellDrainLocked is for an attempt that ends while its pool is stopping, or that has options.
// It returns how the task counts if it has failed for good.
func (r *runner) tellDrainLocked(now time.Duration) loss {
	if k := &r.tracker.hookTasks; (r.isLoop || r.longLived) && r.started != 0 && now != 0 && r.tracker.stopping.Load() {
		k.endedLoops, k.loopTime = k.endedLoops+1, k.loopTime+now-r.started
	}
	if app := r.tracker.drain.stop.Load(); app != nil && !r.isLoop && !r.longLived {
		app.tasksEnded.Add(1)
		if r.err != nil && app.hookBegan.Load() && r.task.ticket.failure(r.err).counts() {
			app.distrust()
		}
	}
	if r.err == nil || r.afterwards.retry || r.afterwards.dealtWith {
		return noLoss
	}
	return r.lossByFailureLocked()
}

func (s *appStop) countShed(pool string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	put(&s.shed, pool, s.shed[pool]+1)
}

func (s *appStop) shedSoFar() map[string]int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.shed)
}
