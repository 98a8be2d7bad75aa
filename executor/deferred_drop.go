package executor

import (
	"cmp"
	"slices"

	"github.com/threadpool/threadpool/internal/seam"
)

// A dropped task will never run again. It is dropped under the pool's locks, and is told so outside them:
//
//	dropped ──> announced: the Dropped hooks and its future ──> saved, if it has an OnAbandon ──> finished
//
// Whoever drops a task announces it, except a stop, which may be in no position to run user code, and a timer
// that finds too many others still announcing.
// Saves have goroutines of their own (deferred_save.go), because an OnAbandon may wait for something that is
// dropped later, such as the batch that it adds to.

// drops counts the dropped tasks that are on that way. takeMu guards it.
type drops struct {
	unfinished  int
	unannounced int

	byStop     []entry // for announceStopDrops
	announcing bool    // that is running

	expirers       int            // goroutines in announceExpired
	expired        []announcement // that wait for one of those
	expiredWaiting int            // the tasks in them
}

// An announcement is a group of dropped tasks that have yet to be told. The pool does not terminate until that is done.
type announcement struct {
	pool   *Pool
	reason error
	tasks  []entry // in the order accepted

	completed bool // their futures are, or soon will be, so only the hooks are left
}

// dropWaitingLocked takes a queued or deferred task out of the pool, and counts it as dropped. The caller
// passes the result to beginDropLocked.
func (d *deferredTasks) dropWaitingLocked(at *entry) (e entry) {
	p := d.pool
	p.ended.dropped++
	t := at.options()
	if t == nil {
		return p.unqueueLocked(at)
	}
	e = d.takeOutLocked(t)
	d.releaseLocked(t, p.stamp())
	return e
}

// sortByAcceptanceLocked puts tasks in the order accepted. putMu is enough.
func (d *deferredTasks) sortByAcceptanceLocked(tasks []entry) {
	slices.SortFunc(tasks, func(a, b entry) int { return cmp.Compare(d.pool.numberLocked(&a), d.pool.numberLocked(&b)) })
}

// dropAndUnlock releases both locks, and then announces that tasks will never run.
func (d *deferredTasks) dropAndUnlock(reason error, tasks ...entry) {
	a := d.beginDropLocked(reason, tasks)
	d.pool.unlock()
	a.announce()
}

// beginDropLocked records that tasks will never run. The caller must announce the result, once it has unlocked.
func (d *deferredTasks) beginDropLocked(reason error, tasks []entry) announcement {
	for i := range tasks {
		d.countDropLocked(&tasks[i], reason)
	}
	d.pool.workInProgress++
	return announcement{pool: d.pool, reason: reason, tasks: tasks}
}

// dropForStopLocked drops a waiting task with ErrStopped, and has it announced in the background.
func (d *deferredTasks) dropForStopLocked(at *entry) {
	e, s := d.dropWaitingLocked(at), &d.drops
	if d.pool.state >= Stop {
		e.flags |= notReported // the hard stop has reported it as running
	}
	d.countDropLocked(&e, ErrStopped)
	if s.byStop = append(s.byStop, e); !s.announcing {
		s.announcing = true
		d.pool.workInProgress++
		go d.announceStopDrops()
	}
}

func (d *deferredTasks) announceStopDrops() {
	p := d.pool
	s := &d.drops
	p.lock()
	a := announcement{pool: p, reason: ErrStopped, tasks: s.byStop}
	d.sortByAcceptanceLocked(a.tasks)
	s.byStop, s.announcing = nil, len(a.tasks) > 0
	d.saves.changed.wakeAll()
	p.unlock()
	if len(a.tasks) == 0 {
		p.endWork()
		return
	}
	defer func() { go d.announceStopDrops() }() // also if a hook calls runtime.Goexit
	a.runHooks()
}

// expireAndUnlock is dropAndUnlock for the timer, each firing of which has a new goroutine. No more of those run
// hooks than the pool may have workers. Any other leaves its hooks to them, and only completes the futures.
func (d *deferredTasks) expireAndUnlock(tasks []entry) {
	p, s, a := d.pool, &d.drops, d.beginDropLocked(ErrExpired, tasks)
	if s.expirers < p.cfg.MaxPoolSize {
		s.expirers++
		p.unlock()
		d.announceExpired(a)
		return
	}
	s.expired = append(s.expired, announcement{pool: p, reason: ErrExpired, tasks: tasks, completed: true})
	s.expiredWaiting += len(tasks)
	p.workInProgress++
	p.unlock()
	defer p.endWork()
	for _, e := range tasks {
		a.complete(&e)
	}
}

func (d *deferredTasks) announceExpired(a announcement) {
	defer func() { // also if a hook calls runtime.Goexit
		p, s := d.pool, &d.drops
		p.lock()
		defer p.unlock()
		if len(s.expired) == 0 {
			s.expirers, s.expired = s.expirers-1, nil
			return
		}
		next := s.expired[0]
		s.expired[0], s.expired = announcement{}, s.expired[1:]
		s.expiredWaiting -= len(next.tasks)
		go d.announceExpired(next)
	}()
	a.announce()
}

func (d *deferredTasks) countDropLocked(e *entry, reason error) {
	kind := lossByDrop(e, reason)
	d.drops.unannounced++
	d.pool.gate.changed.wakeAll()
	d.beginUnfinishedLocked(e, kind)
	if e.wantsAbandon() {
		d.addSaveLocked(e, reasonFor(e, reason), kind, reason == ErrExpired)
	} else {
		d.leaveSaveOrderLocked(e.options())
	}
}

// beginUnfinishedLocked has the drain wait for a task that is over but for its hooks or its OnAbandon.
func (d *deferredTasks) beginUnfinishedLocked(e *entry, kind loss) {
	d.drops.unfinished++
	d.pool.tracker.counts.countWaiting(e, +1)
	if kind == lostDropped {
		d.pool.tracker.lost.dropping++
	}
}

// finishLocked undoes that. err is why the task was not done, or nil if it was saved.
func (d *deferredTasks) finishLocked(e *entry, kind loss, err error) {
	p := d.pool
	d.drops.unfinished--
	p.tracker.counts.countWaiting(e, -1)
	if kind == lostDropped {
		p.tracker.lost.dropping--
	}
	f := e.ticket.failure(err)
	if err != nil {
		p.tracker.recordLossLocked(kind, f)
	}
	if t := e.ticket; t != nil && t.receipt != nil {
		t.receipt.end(t, f)
	}
}

// announce runs the Dropped hooks, completes the futures, and starts the saves.
func (a *announcement) announce() {
	defer a.pool.endWork()
	a.runHooks()
}

// runHooks is announce for a caller that keeps the pool from terminating.
func (a *announcement) runHooks() {
	p, announced := a.pool, 0
	defer func() { // a hook that calls runtime.Goexit must not leave futures hanging
		for _, e := range a.tasks[announced:] {
			a.complete(&e)
		}
		a.endAnnouncement()
	}()
	for _, e := range a.tasks {
		p.deferred.callDroppedHooks(&e, a.reason)
		announced++
		a.complete(&e)
	}
}

// callDroppedHooks tells the hooks of one task. They run as an activity, so that they cannot wait for their own
// pool, and so that what they submit during a stop is that task's follow-up work.
// As outside work it would wait, and hold up the saves of all the tasks that were dropped with it.
func (d *deferredTasks) callDroppedHooks(e *entry, reason error) {
	p := d.pool
	if !slices.ContainsFunc(p.opts.hooks, func(h Hooks) bool { return h.Dropped != nil }) {
		return
	}
	a, goroutines := &activity{isCallback: true}, &p.tracker.drain.goroutines
	unowned := *e // hooks are no loop
	unowned.owner = 0
	p.lock()
	p.tracker.addLocked(a, "a Dropped hook", &unowned)
	p.unlock()
	goroutines.bind(a)
	defer func() {
		goroutines.unbind(a)
		p.lock()
		defer p.unlock()
		p.tracker.removeLocked(a)
	}()
	for _, h := range p.opts.hooks {
		if h.Dropped != nil {
			p.callHook("Dropped", "", func() { h.Dropped(detach(e.values), reasonFor(e, reason)) })
		}
	}
}

func (a *announcement) complete(e *entry) {
	switch {
	case a.completed:
	case e.hasWork():
		if t := e.options(); t != nil && t.isBatch && !t.canAbandon() {
			a.pool.logDroppedBatch(e, reasonFor(e, a.reason))
		}
		e.ticket.work.Finish(reasonFor(e, a.reason))
	case a.reason == ErrExpired && e.options().pendingSave() == nil:
		a.pool.deferred.logExpiry(e)
	}
}

func (d *deferredTasks) logExpiry(e *entry) {
	d.pool.log(seam.Failure{Context: detach(e.values), Message: "task expired", Key: e.key(), Err: ErrExpired})
}

func (a *announcement) endAnnouncement() {
	p, d := a.pool, &a.pool.deferred
	var ours *optionTask // the submitter saves what its own task has pushed out, which slows it down
	p.lock()
	d.drops.unannounced -= len(a.tasks)
	for i := range a.tasks {
		e := &a.tasks[i]
		switch t := e.options(); {
		case t.pendingSave() == nil:
			d.finishLocked(e, lossByDrop(e, a.reason), reasonFor(e, a.reason))
		case a.reason == ErrDiscarded && t.isNextToSave():
			ours = t
			d.beginSaveLocked(t)
		default:
			d.allowSaveLocked(t)
		}
	}
	d.startSavesLocked()
	p.unlock()
	if ours != nil {
		d.save(ours)
	}
}

// reasonFor adds to the reason for a drop the last error of a task that was in a backoff.
func reasonFor(e *entry, reason error) error {
	if t := e.options(); t != nil && t.extras != nil && t.extras.lastErr != nil {
		return &bothErrors{reason, t.extras.lastErr}
	}
	return reason
}

// hasWork reports whether the task is one that wants to know how it ended.
func (e *entry) hasWork() bool { return e.ticket != nil && e.ticket.work != nil }
