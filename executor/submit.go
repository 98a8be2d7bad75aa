package executor

import (
	"context"
	"runtime"

	"github.com/threadpool/threadpool/internal/ctxchain"
)

// Execute submits a task and does not wait for it, unless the pool is full and
// its [Policy] says so. The task gets ctx's values but not its deadline or
// cancellation: ctx bounds only the wait under [Block]. A context that gin, fasthttp
// or fiber will reuse for another request is refused, and chi's route context is left out.
//
// A nil error means that the task will run, or that the Dropped hook will say
// why not.
//
// Once an fx app has stopped its Intake hooks, any further hook may close what the task needs. A
// caller that is neither a task nor a stop hook then waits, whatever ctx does, and nil means that
// the task and all that it submitted have succeeded, or been saved by their OnAbandon. Otherwise the
// error matches [ErrShutdown] and the cause, and [ErrUnconfirmed] if the task had started.
func (p *Pool) Execute(ctx context.Context, task Task) error {
	if p == nil || ctx == nil || task == nil {
		return badSubmission(ctx, p)
	}
	e := entry{task: task}
	if ctx == context.Background() && p.tracker.drain.hook.Load() == nil { // all that prepare would do
		e.queuedAt = p.queueStamp()
	} else if err := p.prepare(ctx, &e); err != nil {
		return err
	}
	if p.queueOnCredit(&e) { // as submit does, which is too large to inline
		return nil
	}
	return p.submitSlowly(ctx, &e, true)
}

// badSubmission explains which of a submission's arguments is nil.
func badSubmission(ctx context.Context, p *Pool) error {
	switch {
	case p == nil:
		return errNilPool
	case ctx == nil:
		return poolError(p.name, errNilContext)
	default:
		return poolError(p.name, errNilTask)
	}
}

// prepare records in a plain task what comes from its submitter.
func (p *Pool) prepare(ctx context.Context, e *entry) error {
	if err := p.takeValues(ctx, e); err != nil {
		return err
	}
	if d := p.tracker.drain; d.hook.Load() != nil {
		d.setOwner(e)
	}
	return nil
}

// takeValues gives e its submitter's values and receipt. It refuses values that will be another
// request's by the time that the task runs.
func (p *Pool) takeValues(ctx context.Context, e *entry) error {
	if e.queuedAt = p.queueStamp(); ctx == context.Background() {
		return nil
	}
	if e.values = valuesOf(ctx); ctxchain.IsStandard(ctx) {
		return nil
	}
	if err := ctxchain.RefuseReused(e.values); err != nil {
		return poolError(p.name, err)
	}
	e.leadTo(receiptOf(ctx), p)
	return nil
}

// submit takes a prepared task that has no options. Without usePolicy, a full pool gives ErrSaturated
// whatever its policy.
func (p *Pool) submit(ctx context.Context, e *entry, usePolicy bool) error {
	if p.queueOnCredit(e) {
		return nil
	}
	return p.submitSlowly(ctx, e, usePolicy)
}

// queueOnCredit is the fast path. It reports false, and does nothing, if there is no credit.
func (p *Pool) queueOnCredit(e *entry) bool {
	p.putMu.Lock()
	if p.credit == 0 || e.joinsReceipt() {
		p.putMu.Unlock()
		return false
	}
	p.credit--
	p.countAcceptedLocked(e)
	p.queue.push(e)
	p.putMu.Unlock()

	// A worker sets needWake and then checks the queue, so one of us sees the other.
	if p.needWake.Load() {
		p.takeMu.Lock()
		p.wakeWorkerLocked()
		p.takeMu.Unlock()
	}
	return true
}

// submitSlowly decides under both locks, and applies the rejection policy. During an app's stop
// it may then wait until the task is done.
func (p *Pool) submitSlowly(ctx context.Context, e *entry, usePolicy bool) error {
	a := admission{tracker: &p.tracker, pool: p, ctx: ctx}
	if err := p.admitOrReject(&a, e, usePolicy); err != nil {
		if p.opts.onReject != nil && a.aborted && e.task != nil && e.options().submitterMayRun() {
			return p.opts.onReject(ctx, e.task)
		}
		return err
	}
	return a.confirm(context.Background())
}

func (p *Pool) admitOrReject(a *admission, e *entry, usePolicy bool) (err error) {
	returned := false
	defer func() { // also if a hook or a task that runs here calls runtime.Goexit
		if a.end(err); !returned && a.waiter != nil {
			a.waiter.leave()
		}
	}()
	for err = a.lock(e); err == nil && a.waiter.staysOutsideLocked(); err = a.lock(e) {
		a.waiter.awaitTurnAndUnlock(context.Background())
		e.queuedAt = p.queueStamp()
	}
	if err != nil {
		p.rejected++
		p.unlock()
	} else {
		err = p.admitAndUnlock(a, e, usePolicy)
	}
	returned = true
	return err
}

func (p *Pool) admitAndUnlock(a *admission, e *entry, usePolicy bool) error {
	size := len(p.workers)
	why := p.admitLocked(e)
	if why == noObstacle {
		grew := len(p.workers) > max(size, p.cfg.CorePoolSize, pacedSize)
		yield := p.blocked.countPass()
		p.unlock()
		if grew {
			p.paceGrowth()
		} else if yield {
			runtime.Gosched()
		}
		return nil
	}

	policy := p.cfg.Rejection
	if !usePolicy || p.neverFitsLocked(e) || policy == CallerRuns && !e.options().submitterMayRun() {
		policy = Abort
	} else if e.flags&groupItem != 0 {
		policy = Block
	} else if policy == CallerRuns && p.gate.on {
		policy = Abort
	}
	switch policy {
	case Block:
		p.unlock()
		return p.block(a, e)
	case CallerRuns:
		if p.callerIsTooDeepLocked() {
			p.overfillLocked(e)
			p.unlock()
			break
		}
		p.rejected++
		p.runInlineAndUnlock(e, false)
	case Discard:
		p.deferred.discardAndUnlock(e)
	case DiscardOldest:
		p.deferred.replaceOldestAndUnlock(e, why)
	default:
		p.rejected++
		err := p.refusalLocked(why)
		a.aborted = p.cfg.Rejection == Abort
		p.unlock()
		return err
	}
	return nil
}

// ExecuteWith is [Pool.Execute] with options. If they are impossible, it returns an
// error and the task is not accepted.
func (p *Pool) ExecuteWith(ctx context.Context, opts TaskOptions, task Task) error {
	if p == nil || ctx == nil || task == nil {
		return badSubmission(ctx, p)
	}
	if err := opts.check(p); err != nil {
		return poolError(p.name, err)
	}
	e := entry{task: task}
	if err := p.takeValues(ctx, &e); err != nil {
		return err
	}
	if e.queuedAt == 0 { // MaxQueueWait may be set while it waits
		e.queuedAt = p.now()
	}
	if e.terms = p.terms.numberFor(&opts); e.terms != 0 && p.queueOnCredit(&e) {
		return nil
	}
	t := p.spareTasks.get()
	t.init(p, &opts, nil)
	t.entry.task, t.entry.values, t.entry.queuedAt = task, e.values, e.queuedAt
	if e.ticket != nil {
		t.entry.leadTo(e.ticket.receipt, p)
	}
	return p.submitSlowly(ctx, &t.entry, true)
}

func (p *Pool) submitWithOptions(ctx context.Context, t *optionTask, usePolicy bool) error {
	if err := p.takeValues(ctx, &t.entry); err != nil {
		return err
	}
	return p.submitSlowly(ctx, &t.entry, usePolicy)
}
