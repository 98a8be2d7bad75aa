package executor

import (
	"context"
	"runtime"

	"github.com/threadpool/threadpool/internal/seam"
)

// A ticket goes with a task that can be found in the queue, and that is told how
// it ended. A task from Execute needs neither, and so allocates none.
type ticket struct {
	pool    *Pool
	work    seam.Work   // nil for a task from ExecuteWith
	options *optionTask // nil for a plain task
	ctx     taskContext // set when the task starts; here to save an allocation
	slot    *entry      // its place in the FIFO, or nil; set under putMu, then guarded by takeMu
	receipt *receipt    // nil unless one waits for the task; set before the task starts
}

// finish tells whoever waits for the task that its last attempt has ended. The caller holds no lock.
func (t *ticket) finish(err error) {
	if t.work != nil {
		t.work.Finish(err)
	}
	switch o := t.options; {
	case t.receipt == nil, o.pendingSave() != nil:
	case o.canAbandon() && o.extras.saved:
		t.receipt.end(t, failure{})
	default:
		t.receipt.end(t, t.failure(err))
	}
}

// waitingEntry returns the task's entry if it is queued or deferred, or nil. The caller holds takeMu.
func (t *ticket) waitingEntry() *entry {
	if o := t.options; t.slot == nil && o != nil && (o.state == deferred || o.state == ready) {
		return &o.entry
	}
	return t.slot
}

// Withdraw implements [seam.Ticket].
func (t *ticket) Withdraw(reason error) bool {
	p := t.pool
	p.lock()
	at := t.waitingEntry()
	if at == nil {
		p.unlock()
		return false
	}
	p.dropAndUnlock(reason, p.dropWaiting(at))
	return true
}

// runIfWorker is for a caller that is about to wait for the task. If the caller
// is one of the pool's own workers, and has no deadline, it could wait for ever.
// So it runs the task itself, unless another worker is free to. There is an error only
// if even that could not help.
func (t *ticket) runIfWorker(ctx context.Context) error {
	switch _, bounded := ctx.Deadline(); {
	case bounded || ctx.Err() != nil:
	case t.options != nil:
		return t.options.helpIfWorker(ctx)
	default:
		t.runPlainIfWorker()
	}
	return nil
}

func (t *ticket) runPlainIfWorker() {
	// Finding out which goroutine this is takes microseconds, and a free worker
	// usually has the task sooner.
	outlook := t.outlook()
	if outlook == workerComing {
		runtime.Gosched()
		outlook = t.outlook()
	}
	if outlook != needsNoHelp && t.pool.calledByWorker() {
		t.runHereIfStranded()
	}
}

// runHereIfStranded runs a plain task on the calling worker if it is still queued and no
// other is free to, and reports whether it did.
func (t *ticket) runHereIfStranded() bool {
	p := t.pool
	// Leave the task to a free worker, so that tasks run side by side. That worker
	// may be dismissed instead, so see it arrive.
	for t.outlook() == workerComing {
		runtime.Gosched()
	}

	p.lock()
	if t.slot == nil {
		p.unlock()
		return false
	}
	e := p.unqueue(t.slot)
	p.runInline(&e, true)
	return true
}

// An outlook says whether a task will get a worker.
type outlook int

const (
	needsNoHelp  outlook = iota // it has left the queue, or no task is running that could wait for it
	workerComing                // a free worker is on its way to the queue
	noFreeWorker                // it may have to wait for a running task to end
)

func (t *ticket) outlook() outlook {
	p := t.pool
	p.takeMu.Lock()
	defer p.takeMu.Unlock()
	switch {
	case t.slot == nil || p.busy == 0:
		return needsNoHelp
	case p.backlog() > 0:
		return noFreeWorker
	}
	return workerComing
}
