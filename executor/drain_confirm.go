// Who waits during a stop
//
// Before a stop hook has run, closing a database looks just like deregistering a server. So once
// ordinary hooks may run, nil can no longer mean "it will be done". It means "it is done": the
// submitter is a waiter, and gets its answer from its task's receipt.
//
//	                 first flush        the database's hook       the server's hook
//	app:     --Intake--|-----flush------|-------------|--flush--|------------------|
//	order 1:  nil ...........[run]      :
//	order 2:           :  ....outside...[run] nil     :
//	order 3:           :                :    [fails] ErrShutdown
//
// Order 1 is acknowledged, so the flush waits for it. The others are confirmed, so no order of the
// hooks can make their answers false. U is a second, or a twelfth of a shorter drain.
//
// Who does not wait. Follow-up work shares the fate of its task: it is acknowledged, or joins that
// task's receipt. A stop hook's own submissions are acknowledged, and the next flush waits for them.
// Groups, commands, feeds and jobs learn how their tasks ended anyway.
//
// Acknowledged work goes first. It must be done by the cutoff, so waiters stay outside a pool, in
// the order in which they came, while it is queued there.
//
// A waiter may itself be on a worker, as a loop or a group's item is. If all the workers of a pool are
// loops or waiters, each runs what it waits for there. It begins to only then, since it may hold a
// lock that its task needs, and cannot give up on a task that it is running. A loop that has got
// through that once goes on doing so, or it would end only after the backlog that it had held up.
//
// Giving up. A waiter may hold a lock that its own task needs, or that acknowledged ones do. So it gives up
// at the cutoff, or once its pool has stalled: no task has started or ended for 4U, or for U if acknowledged
// tasks are queued. All the pool's waiters then lose their tasks before any of them lets go of its
// locks, or the tasks would run though their submitters had been told no. Later ones are refused.

package executor

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/threadpool/threadpool/internal/seam"
)

var (
	errCutoff  = fmt.Errorf("the drain's time is up: %w", context.DeadlineExceeded)
	errStalled = errors.New("the pool's tasks had stopped moving, as they do if a submitter holds something that they need")
)

// decide says who answers for e, once follow has had its say. own is what the submitter's goroutine is running.
func (a *admission) decide(own *activity, e *entry) {
	d := a.tracker.drain
	if h := d.hook.Load(); a.owed == nil && a.joined == nil && h != nil && h.Stopping && h.isCaller() {
		if a.acknowledge(); d.hook.Load() != h { // the flush after it may be over already
			a.unacknowledge()
		}
	}
	if a.owed == nil && a.joined == nil && e.flags&neverWaits == 0 {
		w := &waiter{app: d.stop.Load(), pool: poolMember{a.pool}, item: a.item, own: own, from: d.submitterOf(own), since: time.Now()}
		if !w.app.trusts(w, a.acknowledge) {
			a.join(&w.receipt, e)
			a.waiter, w.task = w, a.joined
		}
	}
	if a.owed == nil {
		e.flags |= unacknowledged
	}
}

// A waiter is a submitter that waits until its task is done.
type waiter struct {
	app     *appStop
	pool    poolMember
	task    *ticket
	item    *item     // may be nil
	own     *activity // what its goroutine is running, or nil
	from    submitter
	receipt receipt
	since   time.Time // when it began to wait, or last found its task asleep

	successes map[trustKey]int // where to count its success; see dispatchers
	answered  chan struct{}    // closed when it leaves
	released  context.Context  // ends, with the reason, when it has given up and may say so
	release   context.CancelCauseFunc
	withdrawn bool // giving up has made sure that its task does nothing

	// Guarded by the pool's takeMu.
	timer   *time.Timer   // nil until it has entered
	outside *list.Element // its place in waiters.outside, or nil
	turn    chan struct{}
}

// waiters are those of one pool. The tracker's lock guards them.
type waiters struct {
	all     map[*waiter]struct{} // that have not given up
	outside list.List            // of *waiter
	refusal error                // why they gave up, or nil
	allHeld broadcast            // when every worker is a loop or a waiter

	// When a task last started or ended, and when an acknowledged one did.
	movedAt, acknowledgedMovedAt time.Time
}

func (ws *waiters) taskMoved(isAcknowledged bool) {
	if ws.movedAt = time.Now(); isAcknowledged {
		ws.acknowledgedMovedAt = ws.movedAt
	}
}

// enterLocked makes w one of its pool's waiters, or says why it cannot be.
func (w *waiter) enterLocked() error {
	t, isNew := &w.pool.tracker, w.timer == nil
	refusal := t.waiters.refusal
	if refusal == nil && isNew && !time.Now().Before(w.app.cutoff) {
		refusal = errCutoff
	}
	switch {
	case refusal != nil:
		if isNew {
			t.appLosses.turnedAway++
		}
		return &notDoneError{t.name, refusal, false}
	case isNew:
		put(&t.waiters.all, w, struct{}{})
		w.timer = time.AfterFunc(min(w.app.unit, time.Until(w.app.cutoff)), w.checkPatience)
	}
	return nil
}

// acknowledgedGoFirstLocked reports whether waiters must stay outside the pool. While acknowledged tasks
// wait there, even for their keys, waiters get only the workers that are idle. While they only run,
// waiters may queue one task for each worker, so that follow-up work does not find a long queue.
func (p poolMember) acknowledgedGoFirstLocked() bool {
	waiting, running := p.acknowledgedLocked()
	return waiting > 0 && p.idleWorkersLocked() == 0 || running > 0 && p.backlogLocked() >= max(1, len(p.workers))
}

// staysOutsideLocked reports whether w must call awaitTurnAndUnlock. w may be nil.
func (w *waiter) staysOutsideLocked() bool {
	if w == nil || w.own.isWorkerOf(w.pool.Pool) { // a worker never waits for its own pool
		return false
	}
	if w.pool.acknowledgedGoFirstLocked() {
		return true
	}
	w.stepInLocked()
	return false
}

func (w *waiter) awaitTurnAndUnlock(ctx context.Context) {
	if w.outside == nil {
		w.outside, w.turn = w.pool.tracker.waiters.outside.PushBack(w), make(chan struct{}, 1)
	}
	mayBeRefused := w.pool.blocked.others.next()
	w.pool.unlock()
	select {
	case <-w.turn:
	case <-mayBeRefused:
	case <-ctx.Done():
	}
}

func (w *waiter) stepInLocked() {
	if w.outside != nil {
		w.pool.tracker.waiters.outside.Remove(w.outside)
		w.outside = nil
	}
}

// letNextInLocked wakes the first waiter outside, if it may try again. Its try wakes the next.
func (ws *waiters) letNextInLocked() {
	if ws.outside.Len() == 0 {
		return
	}
	if w := ws.outside.Front().Value.(*waiter); !w.pool.acknowledgedGoFirstLocked() {
		signal(w.turn)
	}
}

// wait returns the submitter's answer.
func (w *waiter) wait(ctx context.Context) error {
	succeeded := false
	defer func() { // also if a task that runs here calls runtime.Goexit
		w.retire()
		w.app.answer(w, succeeded)
	}()
	w.awaitReceipt(ctx)

	gaveUp, s := !w.retire(), w.receipt.status()
	switch {
	case gaveUp:
		<-w.released.Done()
		return &notDoneError{w.pool.name, context.Cause(w.released), !w.withdrawn}
	case !s.complete: // only a batcher's Do has a context that can end
		return seam.ErrLeftEarly
	case s.err != nil:
		return &notDoneError{w.pool.name, s.err, s.started}
	}
	succeeded = s.started // a task that was only saved shows nothing of what tasks need
	return nil
}

// awaitReceipt returns once the receipt is complete, w has given up, or caller has ended.
func (w *waiter) awaitReceipt(caller context.Context) {
	ctx, cancel := context.WithCancel(w.released)
	defer cancel()
	defer context.AfterFunc(caller, cancel)()
	defer w.own.awaitBatch()()
	worker := w.own.worker()
	if worker != nil {
		defer worker.raise(&worker.isWaiter)()
	}
	for s := w.receipt.status(); !s.complete && ctx.Err() == nil; s = w.receipt.status() {
		select {
		case <-runIfAllHeld(ctx, worker, s.tasks):
		case <-s.changed:
		case <-ctx.Done():
		}
	}
}

// runIfAllHeld has a worker, which may be nil, run those of tasks that are in its pool, if no other
// worker can or it has done so before. Otherwise it returns a channel that is closed when that changes.
func runIfAllHeld(ctx context.Context, worker *activity, tasks []*ticket) <-chan struct{} {
	if worker == nil {
		return nil
	}
	p := worker.tracker.member.(poolMember)
	p.takeMu.Lock()
	helps, changed := worker.hasHelped || p.allWorkersHeldLocked(), p.tracker.waiters.allHeld.next()
	p.takeMu.Unlock()
	if !helps {
		return changed
	}
	for _, t := range tasks {
		if t.pool == p.Pool {
			p.takeMu.Lock()
			worker.hasHelped = true
			p.takeMu.Unlock()
			_ = t.runIfWorker(ctx) // if even that cannot help, the pool stalls
		}
	}
	return nil
}

func (p poolMember) allWorkersHeldLocked() bool {
	return p.tracker.counts.heldWorkers >= min(len(p.workers), p.limit)
}

// leave is for a waiter whose task was refused.
func (w *waiter) leave() {
	w.retire()
	w.app.answer(w, false)
}

// retire takes w out of its pool's waiters, and reports false if giving up has done so.
func (w *waiter) retire() bool {
	p := w.pool
	p.lock()
	defer p.unlock()
	_, present := p.tracker.waiters.all[w]
	delete(p.tracker.waiters.all, w)
	if w.stepInLocked(); w.timer != nil {
		w.timer.Stop()
	}
	return present
}

// checkPatience is the function of w's timer.
func (w *waiter) checkPatience() {
	s, now := w.receipt.status(), time.Now()
	stallsAt := now.Add(w.app.unit)
	for i, t := range s.tasks {
		if at := w.stallsAt(t, s.movedAt, now); i == 0 || at.After(stallsAt) {
			stallsAt = at
		}
	}

	p := w.pool
	p.takeMu.Lock()
	_, waiting := p.tracker.waiters.all[w]
	next := earlier(stallsAt, w.app.cutoff)
	if waiting && next.After(now) {
		w.timer.Reset(min(next.Sub(now), w.app.unit)) // the limit may yet fall
	}
	p.takeMu.Unlock()
	switch {
	case !waiting || s.complete || next.After(now):
	case next.Equal(w.app.cutoff):
		p.giveUpWaiting(errCutoff)
	default:
		p.giveUpWaiting(errStalled)
	}
}

// stallsAt returns when w would give up on one of its tasks, if nothing moved after now.
func (w *waiter) stallsAt(t *ticket, receiptMovedAt, now time.Time) time.Time {
	p, limit := poolMember{t.pool}, 4*w.app.unit
	if t.pool == nil { // a hold, whose command has a timeout
		return now.Add(limit)
	}
	p.takeMu.Lock()
	defer p.takeMu.Unlock()
	o, first := t.options, w.firstInLineLocked(t)
	onlySleepers := p.queuedLocked() == 0 && p.busy == p.tracker.counts.heldWorkers && p.tracker.workerless.Len() == 0 && p.deferred.count > 0
	if o != nil && o.asleep || first != nil && first.asleep || onlySleepers || p.queuedLocked() > 0 && p.now() < p.gate.opensAt() {
		w.since = now
	}
	waiting, running := p.acknowledgedLocked()
	if waiting > 0 && p.backlogLocked() > 0 {
		limit = w.app.unit
	}

	// Unless the task is behind other waiters' tasks, those must not hide that it is stuck
	// together with acknowledged ones.
	movedAt := p.tracker.waiters.movedAt
	needsWorker := t.slot != nil || o != nil && o.state == ready || p == w.pool && w.outside != nil
	behindAWaiter := first != nil && first != o && first.entry.flags&unacknowledged != 0
	if running > 0 && !needsWorker && !behindAWaiter {
		movedAt = p.tracker.waiters.acknowledgedMovedAt
	}
	return later(w.since, later(movedAt, receiptMovedAt)).Add(max(limit, 2*p.meanRunLocked()))
}

// firstInLineLocked returns the first task of the key or the batcher that t is in, or is trying to join, or nil.
func (w *waiter) firstInLineLocked(t *ticket) *optionTask {
	var line *keyLine
	switch o := t.options; {
	case o != nil:
		line = cmp.Or(o.line, t.pool.deferred.keys.find(o.key))
	case t == w.task && w.item != nil:
		line = &w.item.lane.line
	}
	if line == nil {
		return nil
	}
	return line.first
}

// giveUpWaiting releases the pool's waiters whose work is not done, and refuses later ones.
func (p poolMember) giveUpWaiting(reason error) {
	var leaving []*waiter
	p.lock()
	ws := &p.tracker.waiters
	if ws.refusal == nil {
		ws.refusal = reason
	}
	for w := range ws.all {
		if s := w.receipt.status(); !s.complete {
			delete(ws.all, w)
			w.withdrawn, leaving = s.movedAt.IsZero(), append(leaving, w)
			p.withdrawForWaiterLocked(w.task)
		}
	}
	p.tracker.appLosses.turnedAway += len(leaving)
	p.blocked.wakeAll()
	p.unlock()

	for _, w := range leaving {
		if w.item != nil {
			w.withdrawn = w.item.withdraw()
		}
	}
	for _, w := range leaving {
		w.release(reason)
	}
}

// withdrawForWaiterLocked drops a task if it is waiting. Either way it gets no retry, and no OnAbandon.
func (p poolMember) withdrawForWaiterLocked(t *ticket) {
	if t.options != nil {
		t.options.cancelled.Store(true)
	}
	if at := t.waitingEntryLocked(); at != nil {
		p.deferred.dropForStopLocked(at)
	}
}
