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
	work    seam.Work    // nil for a task from ExecuteWith
	options *optionTask  // nil for a plain task
	ctx     *taskContext // room for its context; nil unless it is a workTicket
	slot    *entry       // its place in the FIFO, or nil; set under putMu, then guarded by takeMu
	receipt *receipt     // nil unless one waits for the task; set before the task starts
}

// A workTicket is the ticket of plain work. It has the task's context in it, to save an allocation.
type workTicket struct {
	ticket
	context taskContext
}

func (t *workTicket) init(p *Pool, work seam.Work) *ticket {
	t.pool, t.work, t.ctx = p, work, &t.context
	return &t.ticket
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

// waitingEntryLocked returns the task's entry if it is queued or deferred, or nil. takeMu is enough.
func (t *ticket) waitingEntryLocked() *entry {
	if o := t.options; t.slot == nil && o != nil && (o.state == deferred || o.state == ready) {
		return &o.entry
	}
	return t.slot
}

// Withdraw implements [seam.Ticket].
func (t *ticket) Withdraw(reason error) bool {
	p := t.pool
	p.lock()
	at := t.waitingEntryLocked()
	if at == nil {
		p.unlock()
		return false
	}
	p.deferred.dropAndUnlock(reason, p.deferred.dropWaitingLocked(at))
	return true
}

// runIfWorker is for a caller that is about to wait for the task. If the caller
// is one of the pool's own workers, and has set no deadline, it could wait for ever.
// So it runs the task itself, unless another worker is free to. There is an error only
// if even that could not help.
func (t *ticket) runIfWorker(ctx context.Context) error {
	switch {
	case hasOwnDeadline(ctx) || ctx.Err() != nil:
	case t.options != nil:
		return t.options.helpIfWorker(ctx)
	default:
		t.runPlainIfWorker(ctx)
	}
	return nil
}

func (t *ticket) runPlainIfWorker(ctx context.Context) {
	// Finding out which goroutine this is takes microseconds, and a free worker
	// usually has the task sooner.
	prospect := t.prospect()
	if prospect == workerComing {
		runtime.Gosched()
		prospect = t.prospect()
	}
	if prospect != needsNoHelp && t.pool.calledByWorker() {
		t.runHereIfStranded(ctx)
	}
}

// runHereIfStranded runs a plain task on the calling worker if it is still queued and no
// other is free to, and reports whether it did.
func (t *ticket) runHereIfStranded(ctx context.Context) bool {
	p := t.pool
	for t.prospect() != needsNoHelp && ctx.Err() == nil {
		p.lock()
		switch {
		case t.slot == nil:
			p.unlock()
		case p.needsHelpLocked():
			e := p.unqueueLocked(t.slot)
			p.runInlineAndUnlock(&e, true)
			return true
		default:
			p.standByAndUnlock(ctx)
		}
	}
	return false
}

// needsHelpLocked reports whether a worker that waits for a task should run it now. It leaves it to a free
// worker, so that tasks run side by side. takeMu is enough.
func (p *Pool) needsHelpLocked() bool {
	if p.gate.on {
		return (p.freeWorkersLocked() == 0 || p.queuedLocked() == 0) && p.gateIsOpenLocked(0)
	}
	return p.backlogLocked() > 0
}

// standByAndUnlock is for a waiting worker whose help is not needed now. It must then look again, since the
// free worker may be dismissed before it gets to the task.
func (p *Pool) standByAndUnlock(ctx context.Context) {
	if !p.gate.on {
		p.unlock()
		runtime.Gosched()
		return
	}
	changed := p.gate.changed.next()
	p.unlock()
	_ = awaitSignal(ctx, changed)
}

// A prospect says whether a task will get a worker.
type prospect int

const (
	needsNoHelp  prospect = iota // it has left the queue, or no task is running that could wait for it
	workerComing                 // a free worker is on its way to the queue
	noFreeWorker                 // it may have to wait for a running task to end
)

func (t *ticket) prospect() prospect {
	p := t.pool
	p.takeMu.Lock()
	defer p.takeMu.Unlock()
	switch {
	case t.slot == nil || p.busy == 0:
		return needsNoHelp
	case p.backlogLocked() > 0:
		return noFreeWorker
	}
	return workerComing
}

// A helper is a worker that waits for a task with options. That task may need this very
// worker, so the helper runs it, and those ahead of it on its key, as they become ready.
//
// A helpTopic is what a helper sleeps on: the task's line, or the task if it has none.
type helpTopic struct {
	line *keyLine
	task *optionTask
}

func (t *optionTask) helpTopic() helpTopic {
	if t.line != nil {
		return helpTopic{line: t.line}
	}
	return helpTopic{task: t}
}

// nextChangeLocked returns a channel that is closed when a task of the topic becomes ready or is done. takeMu
// is enough.
func (d *deferredTasks) nextChangeLocked(topic helpTopic) <-chan struct{} {
	if d.helpers[topic] == nil {
		put(&d.helpers, topic, make(chan struct{}))
	}
	return d.helpers[topic]
}

// wakeHelpersLocked is for a task that has become ready or done. takeMu is enough.
func (d *deferredTasks) wakeHelpersLocked(t *optionTask) {
	if len(d.helpers) == 0 {
		return
	}
	if changed := d.helpers[t.helpTopic()]; changed != nil {
		close(changed)
		delete(d.helpers, t.helpTopic())
	}
}

// helpIfWorker returns once t is done or ctx has ended, or at once if the caller is not
// one of the pool's workers. It returns an error if t cannot start until one of the call's
// callers has ended.
func (t *optionTask) helpIfWorker(ctx context.Context) error {
	p := t.pool
	p.takeMu.Lock()
	needless := t.state == done || p.busy == 0 || t.line == nil && !t.hasTurn // the last: it has not been accepted
	p.takeMu.Unlock()
	if needless {
		return nil
	}
	waiting, own := p.tracker.drain.callersOf(ctx)
	if waiting.hold(t.helpTopic()) {
		return poolError(p.name, errOwnKey)
	}
	if own.isWorkerOf(p) {
		t.help(ctx)
	}
	return nil
}

// help is for one of the pool's workers, and returns once t is done or ctx has ended.
func (t *optionTask) help(ctx context.Context) {
	for ctx.Err() == nil && t.helpOnce(ctx) {
	}
}

// helpOnce runs one attempt, or waits until there may be one to run. It returns false once
// t is done.
func (t *optionTask) helpOnce(ctx context.Context) bool {
	p := t.pool
	p.lock()
	switch {
	case t.state == done:
		p.unlock()
		return false
	case t.state == ready:
		p.helpAndUnlock(ctx, t)
	case !t.hasTurn && t.line.firstReady() != nil:
		p.helpAndUnlock(ctx, t.line.firstReady())
	default:
		changed := p.deferred.nextChangeLocked(t.helpTopic())
		p.unlock()
		_ = awaitSignal(ctx, changed)
	}
	return true
}

// helpAndUnlock runs an attempt of a ready task on the calling worker, or else stands by.
func (p *Pool) helpAndUnlock(ctx context.Context, t *optionTask) {
	if !p.needsHelpLocked() {
		p.standByAndUnlock(ctx)
		return
	}
	e := p.deferred.takeOutLocked(t)
	p.runInlineAndUnlock(&e, true)
}
