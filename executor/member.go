package executor

import (
	"context"
	"iter"
	"slices"

	"github.com/threadpool/threadpool/internal/goid"
)

// poolMember is a pool as its drain sees it. It implements [member].
type poolMember struct{ *Pool }

func (p poolMember) running() iter.Seq[*activity] {
	return func(yield func(*activity) bool) {
		for _, w := range p.workers {
			if w.running && !yield(&w.activity) {
				return
			}
		}
		p.tracker.yieldWorkerless(yield)
	}
}

func (p poolMember) waiting() iter.Seq[*entry] { return p.allWaiting() }

func (p poolMember) empty() bool { return p.busy == 0 && p.queued()+p.deferred.count == 0 }

func (p poolMember) stalled() bool {
	most := p.eagerSize()
	if p.cfg.Adaptive { // the limit will rise to make up for them
		most = p.cfg.MaxPoolSize
	}
	return p.tracker.marks.ownedWorkers == len(p.workers) && len(p.workers) >= most
}

func (p poolMember) stopBegan() {
	p.credit = 0 // turns the fast path off, since admit gives no more
	if p.tracker.closing {
		p.blocked.wakeAll()
	}
	p.fitAllToStop()
}

func (p poolMember) shutDown() { p.advance(Shutdown) }

func (p poolMember) hardStop() func(context.Context) {
	dropped := p.stopNow()
	return func(grace context.Context) {
		defer p.withoutWaitingForHooks(p.unref)
		dropped.announceHardStop(grace)
	}
}

func (p poolMember) awaitTermination(ctx context.Context) error {
	if id := p.tidier.Load(); id != 0 && id == goid.Current() {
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
