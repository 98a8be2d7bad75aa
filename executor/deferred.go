// How deferred tasks work
//
// A task with options cannot always start when a worker is free. It may be asleep, for its delay or
// its backoff, or be behind an earlier task of its key. Such a task is deferred. The pool's queue holds
// only tasks that are ready, so workers know nothing of keys and delays, and deferredTasks holds the rest.
//
//	                ┌──────────────── fails, and has attempts left ───────┐
//	                v                                                     │
//	accepted ─> deferred ── is awake, and has its key's turn ─> ready ─> running ─> done
//	                └────── dropped: expired, evicted, cancelled or stopped ─────────^
//
// Every task with options enters as deferred, if only for an instant. Three things can make it ready, and
// each calls readyIfAbleLocked: being accepted, its timer, and the end of the task ahead of it. A task
// keeps its key's turn until it is done, backoffs included, and that is all there is to order by key.
//
// The pool calls in at three points: acceptLocked, beginAttemptLocked and endAttemptLocked. The way back
// is Pool.enqueueLocked. No code here finds a worker for a ready task, or wakes a submitter for the room that it
// has freed in the queue: Pool.unlock does both.
//
// The parts, each in a file of its own:
//
//   - keys: a line of tasks for each key, of which the first has the turn. A batcher's lane is such a
//     line, and a batch is a task that sleeps while it fills (deferred_keys.go, lane.go).
//   - the timer: one for the pool. It wakes tasks, and expires those that have waited too long (deferred_timer.go).
//   - drops: the one way out for a task that will not run, plain ones included (deferred_drop.go).
//   - eviction: which task DiscardOldest drops (deferred_evict.go).
//   - saves: the calls of OnAbandon, in each key's order (deferred_save.go).
//   - a stop, which has no time for every sleep (deferred_stop.go).
//
// It has no lock of its own. takeMu guards it, and a step that may make a task ready also needs putMu, for
// the queue's tail.

package executor

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"time"
)

// deferredTasks holds a pool's tasks with options while they are in neither its queue nor a worker's hands.
type deferredTasks struct {
	count     int
	batches   int  // those of count that are batches, and so take no room
	inBackoff int  // the others of count that have run before
	expiring  int  // expired tasks whose OnAbandon has yet to return; they still take room
	madeReady bool // one has joined the queue since the pool was last settled

	forgoesDelays bool // see seam.Testing

	keys      keyTable
	evictable evictable

	filling map[*optionTask]struct{}    // the batches that are asleep, and have never run
	helpers map[helpTopic]chan struct{} // see nextChangeLocked

	batchWaits batchWaits

	pool  *Pool
	timer taskTimer
	drops drops
	saves saves
}

func (d *deferredTasks) init(p *Pool) {
	d.pool, d.saves.ready.kind = p, byRank
	d.evictable.tasks.kind, d.evictable.setAside.kind = byEviction, byEviction
	d.timer = taskTimer{tasks: taskHeap{kind: byTime}, scanDue: never, due: never}
}

func (d *deferredTasks) stopFilling(t *optionTask) {
	if t.isBatch {
		delete(d.filling, t)
	}
}

// bounded counts the deferred tasks that QueueCapacity limits.
func (d *deferredTasks) bounded() int { return d.count - d.batches }

// room counts the places in the queue that tasks outside it take. Expired tasks take some, so that submitters
// cannot get far ahead of slow callbacks. But not while such a callback waits for room, which would be for itself.
func (d *deferredTasks) room() int {
	if d.pool.blocked.callbacks > 0 {
		return d.bounded()
	}
	return d.bounded() + d.expiring + max(0, d.drops.expiredWaiting-mostPendingSaves)
}

// acceptLocked accepts t without checking for room. line is that of t's key, or nil if the key has no task.
func (d *deferredTasks) acceptLocked(t *optionTask, line *keyLine, place placement) {
	p, now := d.pool, t.entry.queuedAt
	if p.countAcceptedLocked(&t.entry); now == 0 {
		now = p.now()
	}
	t.eligibleAt = after(now, t.delay)

	t.hasTurn = line == nil && t.key == ""
	if !t.hasTurn {
		d.keys.join(t, line)
	}
	d.deferLocked(t)
	d.indexForEvictionLocked(t)
	switch {
	case t.line != nil && t.line.firstDropped != 0 && t.canAbandon(), d.savesInsteadLocked(t):
		d.dropForStopLocked(&t.entry)
	case t.delay > 0:
		if d.sleepLocked(t, t.eligibleAt); t.isBatch {
			put(&d.filling, t, struct{}{})
		}
		d.fitToStopLocked(t, now)
	case place == onNewWorker && p.queuedLocked() == 0: // with others queued, the new worker must choose
		d.undeferLocked(t)
		p.spawnLocked(&t.entry)
	default:
		d.startMaxWaitLocked(t)
		d.readyIfAbleLocked(t, now)
	}
}

// deferLocked and undeferLocked keep the counts.
func (d *deferredTasks) deferLocked(t *optionTask) {
	t.state = deferred
	d.countLocked(t, +1)
}

func (d *deferredTasks) undeferLocked(t *optionTask) {
	d.countLocked(t, -1)
	d.pool.blocked.wakeForDeferred()
}

func (d *deferredTasks) countLocked(t *optionTask, delta int) {
	d.count += delta
	if t.isBatch {
		d.batches += delta
	} else if t.attempts > 0 {
		d.inBackoff += delta
	}
	d.pool.tracker.counts.countWaiting(&t.entry, delta)
}

// readyIfAbleLocked moves a deferred task to the queue, if it is awake and has its turn. now may be 0.
func (d *deferredTasks) readyIfAbleLocked(t *optionTask, now time.Duration) {
	if t.state != deferred || t.asleep || !t.hasTurn {
		return
	}
	d.undeferLocked(t)
	if t.state, t.entry.queuedAt = ready, now; d.goesFirstLocked(t) {
		t.priority = batchPriorityAtStop
	}
	d.pool.enqueueLocked(&t.entry)
	d.madeReady = true
	d.wakeHelpersLocked(t)
}

// beginAttemptLocked records that a runner has taken t. takeMu is enough.
func (d *deferredTasks) beginAttemptLocked(t *optionTask) {
	t.state = running
	if t.attempts++; t.attempts > 1 {
		d.pool.ended.retried++
	}
	if t.canAbandon() {
		d.saves.attempts++
	}
	d.timer.tasks.remove(t)
	d.evictable.remove(t)
}

// endAttemptLocked records that r has finished an attempt of its task, which counts as kind if it has failed.
// The caller ends r's activity afterwards.
func (d *deferredTasks) endAttemptLocked(r *runner, kind loss, now time.Duration) {
	t, v := r.options, r.afterwards
	r.afterwards = nextStep{}
	if t.canAbandon() {
		if d.saves.attempts--; r.inAbandon {
			d.saves.calling--
		}
		t.extras.saved = v.dealtWith
		d.saves.changed.wakeAll()
	}
	if v.retry {
		d.deferRetryLocked(r, v)
		return
	}
	if v.saveLater {
		d.beginUnfinishedLocked(&r.task, kind)
		d.addSaveLocked(&r.task, r.err, kind, false)
		d.allowSaveLocked(t)
		d.startSavesLocked()
	} else {
		d.leaveSaveOrderLocked(t)
	}
	if v.blamesStop {
		d.dropRestOfKeyLocked(t)
	}
	d.releaseLocked(t, now)
}

func (d *deferredTasks) deferRetryLocked(r *runner, v nextStep) {
	t, now := r.options, d.pool.now()
	t.extras.lastErr, t.extras.pauseAsked = r.err, v.pause.asked
	if v.atOnce {
		t.extras.lastErr = nil
	}
	t.entry = r.task
	d.deferLocked(t)
	switch {
	case t.cancelled.Load():
		a := d.beginDropLocked(context.Canceled, []entry{d.dropWaitingLocked(&t.entry)})
		go a.announce()
	case d.pool.state >= Stop, d.savesInsteadLocked(t):
		d.dropForStopLocked(&t.entry)
	case v.atOnce:
		d.readyIfAbleLocked(t, now)
	default:
		d.sleepLocked(t, after(now, v.pause.length))
		d.fitToStopLocked(t, now)
	}
}

// takeOutLocked removes a deferred or ready task from where it waits, and returns its entry. The task keeps
// its key.
func (d *deferredTasks) takeOutLocked(t *optionTask) entry {
	if t.state == ready {
		return d.pool.unqueueLocked(t.waitingEntry())
	}
	d.undeferLocked(t)
	return t.entry
}

// releaseLocked forgets a task that is done, and passes its key's turn on. now may be 0.
func (d *deferredTasks) releaseLocked(t *optionTask, now time.Duration) {
	t.state, t.asleep, t.entry = done, false, entry{}
	d.stopFilling(t)
	d.timer.tasks.remove(t)
	d.evictable.remove(t)
	if t.line != nil {
		d.evictable.reconsider(t.prev)
		if next := d.keys.leave(t); next != nil && d.pool.state < Stop {
			d.readyIfAbleLocked(next, now)
		}
		d.pool.blocked.wakeForKey(t.key)
	}
	d.wakeHelpersLocked(t)
}

// allLocked yields the deferred tasks, in no order. takeMu is enough.
func (d *deferredTasks) allLocked() iter.Seq[*optionTask] {
	return func(yield func(*optionTask) bool) {
		for t := range d.timer.tasks.all() {
			if t.state == deferred && t.line == nil && !yield(t) {
				return
			}
		}
		for t := range d.keys.all() {
			if t.state == deferred && !yield(t) {
				return
			}
		}
	}
}

// allWaitingWithOptionsLocked returns the deferred tasks and the ready ones that have options, in the
// order accepted.
func (d *deferredTasks) allWaitingWithOptionsLocked() []*optionTask {
	p := d.pool
	tasks := slices.AppendSeq(slices.Collect(d.allLocked()), p.ranked.inOrder())
	for e := range p.queue.all() {
		if t := e.options(); t != nil {
			tasks = append(tasks, t)
		}
	}
	slices.SortFunc(tasks, func(a, b *optionTask) int { return cmp.Compare(p.numberLocked(&a.entry), p.numberLocked(&b.entry)) })
	return tasks
}
