package executor

import (
	"context"
	"iter"
	"slices"
	"time"

	"github.com/threadpool/threadpool/internal/goid"
)

// poolMember is a pool as its drain sees it. It implements [member].
type poolMember struct{ *Pool }

func (p poolMember) runningLocked() iter.Seq[*activity] {
	return func(yield func(*activity) bool) {
		for _, w := range p.workers {
			if w.running && !yield(&w.activity) {
				return
			}
		}
		p.tracker.yieldWorkerlessLocked(yield)
	}
}

// unfinishedLocked counts the pool's work. A dropped task is waiting until its hooks have run.
func (p poolMember) unfinishedLocked() (waiting, running int) {
	return p.queuedLocked() + p.deferred.count + p.deferred.drops.unfinished, p.busy + p.tracker.workerless.Len()
}

// acknowledgedLocked counts the part of that which is acknowledged, loops aside.
func (p poolMember) acknowledgedLocked() (waiting, running int) {
	waiting, running = p.unfinishedLocked()
	return waiting - p.tracker.counts.unacknowledgedWaiting, running - p.tracker.counts.unacknowledgedRunning
}

func (p poolMember) stateLocked() (s memberState) {
	if waiting, running := p.unfinishedLocked(); waiting+running == 0 {
		return 0
	}
	waiting, running := p.acknowledgedLocked()
	announcing := p.deferred.drops.unannounced > 0
	if running > 0 || waiting > 0 && (announcing || !p.heldByLoopsLocked()) {
		s |= owesWork
	}
	if running > p.tracker.counts.awaitingBatch || waiting > 0 && (announcing || p.queuedLocked() > 0 && p.freeWorkersLocked() > 0) {
		s |= mayAdd
	}
	if len(p.deferred.filling) > 0 {
		s |= isFilling
	}
	return s | hasWork
}

func (p poolMember) wakeWaitersLocked() {
	if p.tracker.waiters.letNextInLocked(); p.allWorkersHeldLocked() {
		p.tracker.waiters.allHeld.wakeAll()
	}
}

func (p poolMember) stopAdvancedLocked() {
	if p.tracker.closing.Load() {
		p.blocked.wakeAll()
	}
	p.applyGateLocked()
	p.deferred.fitAllToStopLocked()
}

func (p poolMember) flushBeganLocked() { p.findLoopsLocked() }

func (p poolMember) flushEndedLocked() {
	waiting, _ := p.acknowledgedLocked()
	p.tracker.appLosses.leftBehind = max(p.tracker.appLosses.leftBehind, waiting)
}

func (p poolMember) flushBatchesLocked() {
	now := p.stamp()
	for t := range p.deferred.filling {
		p.deferred.wakeLocked(t, now)
	}
}

func (p poolMember) shutDownLocked() { p.advanceLocked(Shutdown) }

func (p poolMember) hardStop() func(context.Context) {
	if app := p.tracker.drain.stop.Load(); app != nil && !time.Now().Before(app.cutoff) {
		p.giveUpWaiting(errCutoff)
	}
	dropped := p.stopNow()
	return func(grace context.Context) {
		defer p.withoutWaitingForHooks(p.endWork)
		defer p.deferred.awaitSavesAtDeadline(grace) // also if a hook calls runtime.Goexit
		dropped.runHooks()
	}
}

func (p poolMember) awaitTermination(ctx context.Context) error {
	if id := p.terminatingGoroutine.Load(); id != 0 && id == goid.Current() {
		return nil // a Terminated hook is removing or closing its pool, and would wait for itself
	}
	p.withoutWaitingForHooks(p.tryTerminate)
	return awaitSignal(ctx, p.terminated)
}

// withoutWaitingForHooks calls a function that may terminate the pool, so that a
// slow Terminated hook cannot keep Close past its deadline.
func (p poolMember) withoutWaitingForHooks(mayTerminate func()) {
	if slices.ContainsFunc(p.opts.hooks, func(h Hooks) bool { return h.Terminated != nil }) {
		go mayTerminate()
		return
	}
	mayTerminate()
}
