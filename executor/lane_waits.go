package executor

import (
	"context"

	"github.com/threadpool/threadpool/internal/seam"
)

// A task that waits for a batch cannot add to one. Once that is true of every worker that a pool can
// have, the pool does nothing until the batches' delays are over, so it ends them. The batches may be
// those of other pools. A stop does the same for all the pools of a drain at once (drain_watch.go).

// A batchWait is a worker's wait for a batch.
type batchWait struct {
	batch laneBatch
	over  <-chan struct{}
	haste seam.Haste // none once the batch has been hurried
}

// batchWaits are those of one pool's workers. takeMu guards them.
type batchWaits struct {
	byWorker map[*activity]*batchWait
	hasty    int // how many have a haste
}

func (b laneBatch) Await(ctx context.Context, over <-chan struct{}, haste seam.Haste) bool {
	p := b.t.pool
	own := p.tracker.drain.goroutines.current()
	if own == nil {
		if _, a := taskOf(ctx); a != nil { // the caller's pool may have a drain of its own
			own = a.tracker.drain.goroutines.current()
		}
	}
	defer own.awaitBatch()()
	if w := own.worker(); w != nil {
		outer := w.setBatchWait(&batchWait{b, over, haste}) // it may be running a flush that it waits for
		defer w.setBatchWait(outer)
	}
	if own.isWorkerOf(p) {
		b.t.help(ctx)
	}
	return awaitSignal(ctx, over) == nil
}

// setBatchWait records what a worker waits for, which is nil for no batch, and returns what it replaces.
func (a *activity) setBatchWait(wait *batchWait) (old *batchWait) {
	p := a.tracker.member.(poolMember).Pool
	p.takeMu.Lock()
	defer p.takeMu.Unlock()
	ws := &p.deferred.batchWaits
	if old = ws.byWorker[a]; old != nil && old.haste != seam.NoHaste {
		ws.hasty--
	}
	if wait == nil {
		delete(ws.byWorker, a)
		return old
	}
	if put(&ws.byWorker, a, wait); wait.haste != seam.NoHaste {
		ws.hasty++
	}
	p.hurryBatchesLocked()
	return old
}

// hurryBatchesLocked ends the delays of the batches that the workers wait for, if they all do. takeMu is enough.
func (p *Pool) hurryBatchesLocked() {
	ws := &p.deferred.batchWaits
	if ws.hasty == 0 || len(ws.byWorker) < p.busy || p.freeWorkersLocked()+p.idleWorkersLocked() > 0 {
		return
	}
	holdsUpNobody := p.limit == 1 && p.queuedLocked()+p.deferred.bounded() == 0
	for _, wait := range ws.byWorker {
		select {
		case <-wait.over: // its worker is about to go on, and may add another item
			return
		default:
		}
		if holdsUpNobody && wait.haste == seam.HurryIfOthersAreHeldUp {
			return
		}
	}
	batches := map[laneBatch]struct{}{}
	for _, wait := range ws.byWorker {
		if wait.haste != seam.NoHaste {
			batches[wait.batch], wait.haste = struct{}{}, seam.NoHaste
		}
	}
	ws.hasty = 0
	go func() { // the caller has locked one pool, and must not lock others
		for b := range batches {
			b.EndDelay()
		}
	}()
}
