package executor

import (
	"context"
	"runtime"
	"time"

	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/tracing"
)

// A lane runs one batcher's batches. Each is a task that is delayed while it fills, on a
// key line of the batcher's own. A batch holds items that were accepted, so it is never refused,
// evicted or expired, and takes no room while it is deferred. lane implements [seam.Lane].
type lane struct {
	pool  *Pool
	label string
	retry Retry
	line  keyLine
}

func newLane(p *Pool, terms seam.LaneTerms) (*lane, error) {
	l := &lane{
		pool: p, label: terms.Label, line: keyLine{width: terms.Width},
		retry: Retry{Attempts: terms.Attempts, Backoff: terms.Backoff, MaxBackoff: terms.MaxBackoff},
	}
	return l, l.retry.check()
}

func (l *lane) Tracer() tracing.Tracer { return l.pool.opts.tracer }

// isStopping reports whether a stop has begun, in which case whoever adds to a batch needs an item. It takes no lock.
func (l *lane) isStopping() bool {
	return l.pool.tracker.stopping.Load() || l.pool.tracker.draining.Err() != nil
}

// An item is what a caller adds to a batch during a stop, or for a receipt. It implements [seam.Item].
type item struct {
	admission
	lane     *lane
	entry    entry // not a task: the admission records on it what it would on a task's
	claim    *seam.Claim
	withdraw func() bool
}

func (l *lane) NewItem(ctx context.Context, claim *seam.Claim, withdraw func() bool) seam.Item {
	it := &item{lane: l, claim: claim, withdraw: withdraw}
	it.admission = admission{tracker: &l.pool.tracker, pool: l.pool, ctx: ctx, item: it}
	if !claim.ReadsResult {
		it.entry.leadTo(receiptOf(ctx), l.pool)
	}
	return it
}

func (l *lane) NeedsItem(ctx context.Context) bool { return receiptOf(ctx) != nil }

// patience returns the context that bounds the waits that a stop adds. Do's caller may leave early, but not Add's.
func (it *item) patience() context.Context {
	if it.claim.ReadsResult {
		return it.ctx
	}
	return context.Background()
}

func (it *item) AwaitTurn(stepAside func()) error {
	ctx := it.patience()
	for aside := false; ; aside = true {
		ended := ctx.Err() // user code, so not under the locks
		err := it.lock(&it.entry)
		outside := err == nil && it.waiter.staysOutsideLocked()
		if outside {
			err = ended
		}
		switch {
		case !outside || err != nil:
			it.pool.unlock()
			return err
		case aside:
			it.waiter.awaitTurnAndUnlock(ctx)
		default:
			it.pool.unlock()
			stepAside()
		}
	}
}

func (it *item) Confirm(refusal error) error {
	if it.end(refusal); refusal != nil {
		return refusal
	}
	return it.confirm(it.patience())
}

// lockFor takes both locks, and says why the lane is not open to the caller. A caller that has no item
// passes nil, and gets ErrStopBegan if it now needs one.
func (l *lane) lockFor(it *item) error {
	if it != nil {
		return it.lock(&it.entry)
	}
	if l.pool.lock(); l.pool.isStoppingLocked() {
		return seam.ErrStopBegan
	}
	return nil
}

// lockToAdd is lockFor for a caller that would make the lane so many batches longer. Waiters never
// fill a batcher, which would hold up acknowledged tasks that add to it. One batch waiting for its
// turn is enough to keep it busy.
func (l *lane) lockToAdd(it *item, batches int) error {
	err := l.lockFor(it)
	if err == nil && it != nil && it.waiter != nil && l.line.length+batches > l.line.width+1 {
		return seam.ErrLaneBusy
	}
	return err
}

func (l *lane) Add(caller seam.Item, work seam.BatchWork, delay time.Duration, onAbandon func(context.Context, error) error) (seam.Batch, error) {
	p, t := l.pool, &optionTask{isBatch: true}
	t.init(p, &TaskOptions{Delay: delay, MaxWait: -1, Retry: l.retry, OnAbandon: onAbandon}, work)
	t.extras.label, t.entry.queuedAt = l.label, p.queueStamp()
	it, _ := caller.(*item)
	err := l.lockToAdd(it, 1)
	defer p.unlock()
	if err != nil {
		return nil, err
	}
	if it != nil {
		t.entry.flags = it.entry.flags & unacknowledged
		it.joinReceiptsLocked(t)
	}
	p.deferred.acceptLocked(t, &l.line, inQueue)
	return laneBatch{l, t}, nil
}

// joinReceiptsLocked has the item's receipt, if it is in one, wait for its batch.
func (it *item) joinReceiptsLocked(batch *optionTask) {
	it.claim.Unacknowledged = it.entry.flags&unacknowledged != 0
	if it.joined == nil {
		return
	}
	if batch.receipt == nil {
		new(receipt).add(&batch.ticket)
	}
	it.joined.receipt.include(batch.receipt, it.claim)
}

func (l *lane) AwaitRoom(ctx context.Context, caller seam.Item, room <-chan struct{}, stepAside func()) error {
	p, helps := l.pool, ctx.Err() == nil && l.pool.calledByWorker()
	it, _ := caller.(*item)
	if err := l.lockFor(it); err != nil {
		p.unlock()
		return err
	}
	var changed <-chan struct{}
	if helps && l.line.length > 0 {
		switch next := l.line.firstReady(); {
		case next == nil:
			changed = p.deferred.nextChangeLocked(helpTopic{line: &l.line})
		case p.gate.on && !p.needsHelpLocked():
			changed = p.gate.changed.next()
		default:
			l.helpAndUnlock(ctx, next, stepAside)
			return ctx.Err()
		}
	}
	mayBeRefused := p.blocked.others.next()
	p.unlock()
	select {
	case <-room:
	case <-changed:
	case <-mayBeRefused:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// helpAndUnlock is Pool.helpAndUnlock for a worker that waits for room. stepAside takes the batcher's
// lock, which comes before the pool's.
func (l *lane) helpAndUnlock(ctx context.Context, t *optionTask, stepAside func()) {
	p := l.pool
	stranded := p.needsHelpLocked()
	if p.unlock(); !stranded { // a free worker is coming for it
		runtime.Gosched()
		return
	}
	stepAside()
	if p.lock(); t.state != ready {
		p.unlock()
		return
	}
	p.helpAndUnlock(ctx, t)
}

func (l *lane) IsCaller(ctx context.Context) bool {
	p, ours := l.pool, func(t *optionTask) bool { return t != nil && t.line == &l.line }
	own, a := taskOf(ctx)
	p.takeMu.Lock()
	byContext := own != nil && a.tracker == &p.tracker && own.isCurrentLocked() && ours(a.options)
	anyStarted := l.line.first != nil && (l.line.width > 1 || l.line.first.state == running)
	p.takeMu.Unlock()
	if byContext || !anyStarted {
		return byContext
	}
	waiting, _ := p.tracker.drain.callersOf(ctx)
	return waiting.hold(helpTopic{line: &l.line})
}

func (l *lane) InCallback() bool {
	a := l.pool.tracker.drain.goroutines.current()
	return a != nil && a.isCallback && a.tracker == &l.pool.tracker
}

// A laneBatch implements [seam.Batch].
type laneBatch struct {
	lane *lane
	t    *optionTask
}

func (b laneBatch) Join(caller seam.Item) (bool, error) {
	it, _ := caller.(*item)
	if it == nil && !b.lane.isStopping() {
		return true, nil // the batch is acknowledged, as the item is
	}
	p, t := b.t.pool, b.t
	err := b.lane.lockToAdd(it, 0)
	defer p.unlock()
	switch {
	case err != nil:
		return false, err
	case t.attempts > 0 || t.state == done:
		return false, nil
	}
	if e := t.waitingEntry(); it.entry.flags&unacknowledged == 0 {
		p.tracker.counts.countWaiting(e, -1)
		e.flags &^= unacknowledged
	}
	it.joinReceiptsLocked(t)
	return true, nil
}

func (b laneBatch) EndDelay() {
	p, t := b.t.pool, b.t
	p.lock()
	defer p.unlock()
	if t.asleep && t.attempts == 0 {
		p.deferred.wakeLocked(t, p.stamp())
	}
}

func (b laneBatch) Cancel() {
	p, t := b.t.pool, b.t
	p.lock()
	defer p.unlock()
	if at := t.waitingEntryLocked(); at != nil {
		t.cancelled.Store(true)
		a := p.deferred.beginDropLocked(context.Canceled, []entry{p.deferred.dropWaitingLocked(at)})
		go a.announce()
	}
}
