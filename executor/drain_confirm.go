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
// loops or waiters, each runs what it waits for there. It does so only then, since it may hold a
// lock that its task needs, and cannot give up on a task that it is running.
//
// Giving up. A waiter may hold a lock that its own task needs, or that acknowledged ones do. So it gives up
// at the cutoff, or once its pool has stalled: no task has started or ended for 4U, or for U if acknowledged
// tasks are queued. All the pool's waiters then lose their tasks before any of them lets go of its
// locks, or the tasks would run though their submitters had been told no. Later ones are refused.
//
// Dispatchers. A goroutine that empties a channel into a pool would go one task at a time, and its
// backlog would miss the cutoff. But when its own hook is stopping, a success shows that what its tasks
// need is open, and a flush will follow. So it is then trusted: its tasks are acknowledged, until
// any task fails. A hook may not wait for its dispatcher, so the flush after it lingers: until the
// waiters of that moment have their answers, and the hook's dispatchers have been quiet for U/20. A stop
// lingers for 3U in all.

package executor

import (
	"cmp"
	"container/list"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/threadpool/threadpool/internal/goid"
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
		w := &waiter{app: d.app.Load(), pool: a.pool, item: a.item, own: own, from: d.submitterOf(own), since: time.Now()}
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
	pool    *Pool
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
func (p *Pool) acknowledgedGoFirstLocked() bool {
	waiting, running := p.acknowledgedLocked()
	return waiting > 0 && p.idleWorkersLocked() == 0 || running > 0 && p.backlog() >= max(1, len(p.workers))
}

// staysOutsideLocked reports whether w must call awaitTurnAndUnlock. w may be nil.
func (w *waiter) staysOutsideLocked() bool {
	if w == nil || w.own.isWorkerOf(w.pool) { // a worker never waits for its own pool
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
	case !s.complete:
		return ctx.Err()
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
// worker can. If one still can, it returns a channel that is closed when that changes.
func runIfAllHeld(ctx context.Context, worker *activity, tasks []*ticket) <-chan struct{} {
	if worker == nil {
		return nil
	}
	p := worker.tracker.member.(poolMember)
	p.takeMu.Lock()
	allHeld, changed := p.allWorkersHeldLocked(), p.tracker.waiters.allHeld.next()
	p.takeMu.Unlock()
	if !allHeld {
		return changed
	}
	for _, t := range tasks {
		if t.pool == p.Pool {
			_ = t.runIfWorker(ctx) // if even that cannot help, the pool stalls
		}
	}
	return nil
}

func (p *Pool) allWorkersHeldLocked() bool {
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
	p, limit := t.pool, 4*w.app.unit
	if p == nil { // a hold, whose command has a timeout
		return now.Add(limit)
	}
	p.takeMu.Lock()
	defer p.takeMu.Unlock()
	o, first := t.options, w.firstInLineLocked(t)
	onlySleepers := p.queued() == 0 && p.busy == p.tracker.counts.heldWorkers && p.deferred.count > 0
	if o != nil && o.asleep || first != nil && first.asleep || onlySleepers {
		w.since = now
	}
	waiting, running := p.acknowledgedLocked()
	if waiting > 0 && p.backlog() > 0 {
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
func (p *Pool) giveUpWaiting(reason error) {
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
func (p *Pool) withdrawForWaiterLocked(t *ticket) {
	if t.options != nil {
		t.options.cancelled.Store(true)
	}
	if at := t.waitingEntry(); at != nil {
		p.dropForStop(at)
	}
}

// A submitter says whose dispatcher a goroutine may be.
type submitter struct {
	hook      seam.HookID // whose loop it runs, or whose OnStart started it; or anyHook, or 0
	isLoop    bool
	goroutine uint64 // 0 if it runs a task, or serves a connection
}

// anyHook is for a goroutine that a constructor started. Nothing tells which hook will stop it.
const anyHook = seam.LastHook + 1

// connectionServers start one goroutine for many requests. A success in one says nothing of the next.
var connectionServers = []string{"net/http.", "github.com/valyala/fasthttp."}

func (d *drain) submitterOf(own *activity) (s submitter) {
	if own != nil {
		own.tracker.mu.Lock()
		defer own.tracker.mu.Unlock()
		if own.isLoop {
			s.hook, s.isLoop = own.owner, true
		}
		return s
	}
	creator := goid.Creator()
	if slices.ContainsFunc(connectionServers, func(prefix string) bool { return strings.HasPrefix(creator.Function, prefix) }) {
		return s
	}
	if hook, ok := d.starters.Load(creator.Goroutine); ok {
		s.hook = hook.(seam.HookID)
	}
	s.goroutine = goid.Current()
	return s
}

// dispatchers is what an app's stop keeps to decide whom to trust, and how long to linger. appStop.mu guards it.
type dispatchers struct {
	waiters  map[*waiter]struct{}      // of all pools
	activeAt map[seam.HookID]time.Time // when its dispatchers last submitted, or got an answer
	lingered time.Duration

	// Of the hook that is stopping, or was last.
	hook       seam.HookID
	successes  map[trustKey]int // of submissions since it began, and since the latest failure
	lastResort time.Time        // when it has used half of its time; zero once it has returned
	trustUntil time.Time        // when the lingering after it ends; zero until it has returned
}

// A trustKey stands for the stopping hook's dispatchers or, with a goroutine, for that one alone.
type trustKey struct {
	pool      *Pool
	goroutine uint64
}

func (ds *dispatchers) beginHook(hook seam.HookID, cutoff time.Time) {
	ds.hook, ds.successes = hook, make(map[trustKey]int)
	ds.lastResort, ds.trustUntil = cutoff.Add(-time.Until(cutoff)/2), time.Time{}
}

func (ds *dispatchers) belongs(hook seam.HookID) bool {
	return hook == ds.hook || hook == anyHook && ds.hook != seam.IntakeHook
}

func (ds *dispatchers) keyOf(w *waiter) trustKey {
	if ds.belongs(w.from.hook) {
		return trustKey{pool: w.pool}
	}
	return trustKey{w.pool, w.from.goroutine}
}

func (s *appStop) beginHook(hook seam.HookID) {
	s.hookBegan.Store(true)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dispatchers.beginHook(hook, s.cutoff)
}

// distrust is for a task that has failed, perhaps because a hook has closed what it needs.
func (s *appStop) distrust() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dispatchers.successes = make(map[trustKey]int)
}

// trusts calls acknowledge and reports true, or else records that w waits.
func (s *appStop) trusts(w *waiter, acknowledge func()) (trusted bool) {
	const successesOfAStranger = 5
	s.mu.Lock()
	defer s.mu.Unlock()
	ds, now := &s.dispatchers, time.Now()
	put(&ds.activeAt, w.from.hook, now)
	switch successes := ds.successes[ds.keyOf(w)]; {
	case ds.belongs(w.from.hook):
		inTime := ds.trustUntil.IsZero() || now.Before(ds.trustUntil) || w.from.isLoop // a flush waits for a loop anyway
		trusted = inTime && (successes > 0 || ds.hook == seam.IntakeHook)
	case w.from.goroutine != 0:
		// A dispatcher that some other goroutine started looks like any submitter. But a hook that
		// takes this long is likely to be waiting for one, whose backlog would otherwise be lost.
		trusted = !ds.lastResort.IsZero() && now.After(ds.lastResort) && successes >= successesOfAStranger
	}
	if trusted {
		acknowledge()
		return true
	}
	if ds.belongs(w.from.hook) || w.from.goroutine != 0 {
		w.successes = ds.successes
	}
	w.answered = make(chan struct{})
	w.released, w.release = context.WithCancelCause(context.Background())
	put(&ds.waiters, w, struct{}{})
	return false
}

func (s *appStop) answer(w *waiter, succeeded bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ds := &s.dispatchers
	if succeeded && w.successes != nil {
		w.successes[ds.keyOf(w)]++ // nobody reads that map, if a failure or the next hook has replaced it
	}
	ds.activeAt[w.from.hook] = time.Now()
	delete(ds.waiters, w)
	close(w.answered)
}

// lingerAround calls flush, and again whenever it has had to linger, unless flush reports false.
func (s *appStop) lingerAround(ctx context.Context, flush func() bool) {
	ds, began := &s.dispatchers, time.Now()
	s.mu.Lock()
	inFlight := slices.Collect(maps.Keys(ds.waiters))
	ds.lastResort, ds.trustUntil = time.Time{}, began.Add(3*s.unit-ds.lingered)
	ctx, cancel := context.WithDeadline(ctx, ds.trustUntil)
	s.mu.Unlock()
	defer cancel()

	until := began
	for flush() && ctx.Err() == nil && s.lingerOnce(ctx, inFlight) {
		until = time.Now()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	ds.lingered += earlier(later(until, ds.lastActive()), ds.trustUntil).Sub(began)
	ds.trustUntil = began
}

// lingerOnce reports whether there was anything to wait for.
func (s *appStop) lingerOnce(ctx context.Context, inFlight []*waiter) bool {
	var awaited []*waiter
	s.mu.Lock()
	ds := &s.dispatchers
	for _, w := range inFlight {
		if _, waiting := ds.waiters[w]; waiting {
			awaited = append(awaited, w)
		}
	}
	for w := range ds.waiters {
		if ds.belongs(w.from.hook) {
			awaited = append(awaited, w)
		}
	}
	quietIn := time.Until(ds.lastActive().Add(s.unit / 20))
	s.mu.Unlock()

	for _, w := range awaited {
		_ = awaitSignal(ctx, w.answered)
	}
	if len(awaited) == 0 && quietIn > 0 {
		select {
		case <-time.After(quietIn):
		case <-ctx.Done():
		}
	}
	return len(awaited) > 0 || quietIn > 0
}

// lastActive returns when a dispatcher of the latest hook last submitted, or got an answer.
func (ds *dispatchers) lastActive() time.Time {
	if ds.belongs(anyHook) {
		return later(ds.activeAt[ds.hook], ds.activeAt[anyHook])
	}
	return ds.activeAt[ds.hook]
}
