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
// Whoever drops a task announces it, except a stop, which may be in no position to run user code.
// Saves have goroutines of their own (abandon.go), because an OnAbandon may wait for something that is
// dropped later, such as the batch that it adds to.

// drops counts the dropped tasks that are on that way. takeMu guards it.
type drops struct {
	unfinished  int
	unannounced int

	byStop     []entry // for announceStopDrops
	announcing bool    // that is running
}

// A drop is a group of tasks to announce. The pool does not terminate until that is done.
type drop struct {
	pool   *Pool
	reason error
	tasks  []entry // in the order accepted
}

// dropWaiting takes a queued or deferred task out of the pool, and counts it as dropped.
// The caller holds both locks, and passes the result to beginDrop.
func (p *Pool) dropWaiting(at *entry) (e entry) {
	p.ended.dropped++
	t := at.options()
	if t == nil {
		return p.unqueue(at)
	}
	e = p.takeOut(t)
	p.release(t, p.stamp())
	return e
}

// sortByAcceptance puts tasks in the order accepted. The caller holds putMu.
func (p *Pool) sortByAcceptance(tasks []entry) {
	slices.SortFunc(tasks, func(a, b entry) int { return cmp.Compare(p.number(&a), p.number(&b)) })
}

// dropAndUnlock releases both locks, and then announces that tasks will never run.
func (p *Pool) dropAndUnlock(reason error, tasks ...entry) {
	d := p.beginDrop(reason, tasks)
	p.unlock()
	d.announce()
}

// beginDrop is the part that needs both locks. The caller must announce the result.
func (p *Pool) beginDrop(reason error, tasks []entry) drop {
	for i := range tasks {
		p.countDropLocked(&tasks[i], reason)
	}
	p.terminationRefs++
	return drop{pool: p, reason: reason, tasks: tasks}
}

// dropForStop drops a waiting task with ErrStopped, and has it announced in the background. The
// caller holds both locks.
func (p *Pool) dropForStop(at *entry) {
	e, s := p.dropWaiting(at), &p.drops
	if p.state >= Stop {
		e.flags |= notReported // the hard stop has reported it as running
	}
	p.countDropLocked(&e, ErrStopped)
	if s.byStop = append(s.byStop, e); !s.announcing {
		s.announcing = true
		p.terminationRefs++
		go p.announceStopDrops()
	}
}

func (p *Pool) announceStopDrops() {
	s := &p.drops
	p.lock()
	d := drop{pool: p, reason: ErrStopped, tasks: s.byStop}
	p.sortByAcceptance(d.tasks)
	s.byStop, s.announcing = nil, len(d.tasks) > 0
	p.saves.changed.wakeAll()
	p.unlock()
	if len(d.tasks) == 0 {
		p.unref()
		return
	}
	defer func() { go p.announceStopDrops() }() // also if a hook calls runtime.Goexit
	d.runHooks()
}

func (p *Pool) countDropLocked(e *entry, reason error) {
	kind := lossByDrop(e, reason)
	p.drops.unannounced++
	p.beginUnfinishedLocked(e, kind)
	if e.wantsAbandon() {
		p.addSaveLocked(e, reasonFor(e, reason), kind, reason == ErrExpired)
	} else {
		p.leaveSaveOrderLocked(e.options())
	}
}

// beginUnfinishedLocked has the drain wait for a task that is over but for its hooks or its OnAbandon.
func (p *Pool) beginUnfinishedLocked(e *entry, kind loss) {
	p.drops.unfinished++
	p.tracker.counts.countWaiting(e, +1)
	if kind == lostDropped {
		p.tracker.lost.dropping++
	}
}

// finishLocked undoes that. err is why the task was not done, or nil if it was saved.
func (p *Pool) finishLocked(e *entry, kind loss, err error) {
	p.drops.unfinished--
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
func (d *drop) announce() {
	defer d.pool.unref()
	d.runHooks()
}

// runHooks is announce for a caller that keeps the pool from terminating.
func (d *drop) runHooks() {
	p, announced := d.pool, 0
	defer func() { // a hook that calls runtime.Goexit must not leave futures hanging
		for _, e := range d.tasks[announced:] {
			d.complete(&e)
		}
		d.endAnnouncement()
	}()
	for _, e := range d.tasks {
		p.callDroppedHooks(e, d.reason)
		announced++
		d.complete(&e)
	}
}

// callDroppedHooks tells the hooks of one task. What they submit during a stop is that task's follow-up
// work. As outside work it would wait, and hold up the saves of all the tasks that were dropped with it.
func (p *Pool) callDroppedHooks(e entry, reason error) {
	if !slices.ContainsFunc(p.opts.hooks, func(h Hooks) bool { return h.Dropped != nil }) {
		return
	}
	if p.tracker.stopping.Load() {
		a, goroutines := &activity{isCallback: true}, &p.tracker.drain.goroutines
		e.owner = 0 // hooks are no loop
		p.lock()
		p.tracker.addLocked(a, "a Dropped hook", &e)
		p.unlock()
		goroutines.bind(a)
		defer func() {
			goroutines.unbind(a)
			p.lock()
			defer p.unlock()
			p.tracker.removeLocked(a)
		}()
	}
	for _, h := range p.opts.hooks {
		if h.Dropped != nil {
			p.callHook("Dropped", "", func() { h.Dropped(detach(e.values), reasonFor(&e, reason)) })
		}
	}
}

func (d *drop) complete(e *entry) {
	switch {
	case e.hasWork():
		e.ticket.work.Finish(reasonFor(e, d.reason))
	case d.reason == ErrExpired && e.options().pendingSave() == nil:
		d.pool.logExpiry()
	}
}

func (p *Pool) logExpiry() { p.log(seam.Failure{Message: "task expired", Err: ErrExpired}) }

func (d *drop) endAnnouncement() {
	p := d.pool
	var ours *optionTask // the submitter saves what its own task has pushed out, which slows it down
	p.lock()
	p.drops.unannounced -= len(d.tasks)
	for i := range d.tasks {
		e := &d.tasks[i]
		switch t := e.options(); {
		case t.pendingSave() == nil:
			p.finishLocked(e, lossByDrop(e, d.reason), reasonFor(e, d.reason))
		case d.reason == ErrDiscarded && t.isNextToSave():
			ours = t
			p.beginSaveLocked(t)
		default:
			p.allowSaveLocked(t)
		}
	}
	p.startSavesLocked()
	p.unlock()
	if ours != nil {
		p.save(ours)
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
