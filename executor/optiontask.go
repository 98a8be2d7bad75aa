// The life of a task with options
//
//	           ┌──────────────── fails, and has attempts left ───────┐
//	           v                                                     │
//	accepted ─> deferred ── awake, and has its key's turn ─> ready ─> running ─> done
//	           └──────── dropped: expired, evicted, cancelled or stopped ───────^
//
// A deferred task is asleep for its delay or backoff, or is behind others on its key.
// It is kept aside, here. A ready task is in the queue like any plain one, so workers
// know nothing of keys and delays. A task keeps its key's turn until it is done.
//
// All of this is guarded by takeMu. Making a task ready also needs putMu, for the
// queue's tail, so those steps take both locks.

package executor

import (
	"container/list"
	"context"
	"iter"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/seam"
)

type taskState uint8

const (
	unaccepted taskState = iota
	deferred
	ready
	running
	done
)

// An optionTask is a task from ExecuteWith or SubmitWith, or a batch. A million may
// wait at once, so what few of them use is kept apart, in extras.
type optionTask struct {
	ticket
	entry    entry // the task itself, unless that is in the FIFO or on a runner
	key      string
	priority int
	extras   *extras // may be nil

	// eligibleAt is when the delay ends and the maximum wait begins, on the pool's
	// clock. Until the task is accepted, it is the delay.
	eligibleAt time.Duration

	line       *keyLine // nil if it has no key
	prev, next *optionTask
	heapIndex  [heapKinds]int32 // its place in each heap, plus one
	attempts   uint32           // begun so far
	cancelled  atomic.Bool      // Future.Cancel was called
	state      taskState
	asleep     bool // its delay or backoff is not over
	hasTurn    bool // on its key
	promised   bool // it is a batch: see lane
}

type extras struct {
	maxWait, timeout time.Duration
	retry            Retry
	onAbandon        func(context.Context, error) error
	label            string // of a batch's lane

	lastErr  error         // of the latest attempt
	finishBy time.Duration // when a stop wants its last backoff over, or 0
	hurried  bool          // a stop has shortened a backoff

	pauseAsked bool // lastErr set the length of this backoff, with RetryAfter

	savePlace *list.Element // in its line's save order, or nil
	save      *save         // nil unless it has been given one
	saved     bool          // OnAbandon dealt with it, on its runner
}

func (t *optionTask) init(p *Pool, o *TaskOptions, work seam.Work) {
	t.pool, t.work, t.options, t.entry.ticket = p, work, t, &t.ticket
	t.key, t.priority, t.eligibleAt = o.Key, o.Priority, o.Delay
	if o.MaxWait != 0 || o.Timeout != 0 || o.Retry.Attempts > 1 || o.OnAbandon != nil {
		t.extras = &extras{maxWait: o.MaxWait, timeout: o.Timeout, retry: o.Retry, onAbandon: o.OnAbandon}
	}
}

// options returns nil for a plain task.
func (e *entry) options() *optionTask {
	if e.ticket == nil {
		return nil
	}
	return e.ticket.options
}

// waitingEntry returns the entry of a task that is deferred or ready.
func (t *optionTask) waitingEntry() *entry {
	if t.slot != nil {
		return t.slot
	}
	return &t.entry
}

// submitterMayRun reports whether running the task inline would honour its options.
// t may be nil, and has not been accepted.
func (t *optionTask) submitterMayRun() bool {
	return t == nil || t.key == "" && t.eligibleAt == 0 && (t.extras == nil || t.extras.retry.Attempts <= 1)
}

// canAbandon reports whether the task has an OnAbandon. t may be nil.
func (t *optionTask) canAbandon() bool {
	return t != nil && t.extras != nil && t.extras.onAbandon != nil
}

// deferredTasks is what a pool keeps for its tasks with options.
type deferredTasks struct {
	count     int
	promised  int  // those of count that are batches, and so take no room
	inBackoff int  // the others of count that have run before
	expiring  int  // expired tasks whose OnAbandon has yet to return; they still take room
	madeReady bool // one has joined the queue since the pool was last settled

	keys       keyTable
	evictable  taskHeap // the waiting tasks that have never run; empty unless the policy is DiscardOldest
	firstPlain bookmark // DiscardOldest's, past the tasks with options at the head of the FIFO

	filling map[*optionTask]struct{}    // the batches that are asleep, and have never run
	helpers map[helpTopic]chan struct{} // see nextChange
}

func (d *deferredTasks) stopFilling(t *optionTask) {
	if t.promised {
		delete(d.filling, t)
	}
}

// bounded counts the deferred tasks that QueueCapacity limits.
func (d *deferredTasks) bounded() int { return d.count - d.promised }

// room counts the places in the queue that tasks outside it take.
func (d *deferredTasks) room() int { return d.bounded() + d.expiring }

func (p *Pool) submitWithOptions(ctx context.Context, t *optionTask, usePolicy bool) error {
	t.entry.values, t.entry.queuedAt = valuesOf(ctx), p.queueStamp()
	return p.submitSlowly(ctx, &t.entry, usePolicy)
}

// acceptWithOptions accepts t without checking for room. line is that of t's key, or
// nil if the key has no task. The caller holds both locks.
func (p *Pool) acceptWithOptions(t *optionTask, line *keyLine, place placement) {
	p.countAccepted(&t.entry)
	delay, now := t.eligibleAt, t.entry.queuedAt
	if now == 0 {
		now = p.now()
	}
	t.eligibleAt = after(now, delay)

	t.hasTurn = line == nil && t.key == ""
	if !t.hasTurn {
		p.deferred.keys.join(t, line)
	}
	p.setDeferred(t)
	p.indexForEviction(t)
	switch {
	case t.line != nil && t.line.brokenAt != 0 && t.canAbandon():
		p.dropForStop(&t.entry)
	case delay > 0:
		if p.sleep(t, t.eligibleAt); t.promised {
			put(&p.deferred.filling, t, struct{}{})
		}
		p.fitToStop(t, now)
	case place == onNewWorker && p.queued() == 0: // with others queued, the new worker must choose
		p.unsetDeferred(t)
		p.spawn(&t.entry)
	default:
		p.startMaxWait(t)
		p.readyIfAble(t, now)
	}
}

// setDeferred and unsetDeferred keep the counts. The caller holds both locks.
func (p *Pool) setDeferred(t *optionTask) {
	t.state = deferred
	p.countDeferred(t, +1)
}

func (p *Pool) unsetDeferred(t *optionTask) {
	p.countDeferred(t, -1)
	p.blocked.wakeForDeferred()
}

func (p *Pool) countDeferred(t *optionTask, delta int) {
	d := &p.deferred
	d.count += delta
	if t.promised {
		d.promised += delta
	} else if t.attempts > 0 {
		d.inBackoff += delta
	}
	p.tracker.counts.countWaiting(&t.entry, delta)
}

// readyIfAble moves a deferred task to the queue, if it is awake and has its turn.
// now may be 0. The caller holds both locks.
func (p *Pool) readyIfAble(t *optionTask, now time.Duration) {
	if t.state != deferred || t.asleep || !t.hasTurn {
		return
	}
	p.unsetDeferred(t)
	t.state, t.entry.queuedAt = ready, now
	p.enqueue(&t.entry)
	p.deferred.madeReady = true
	p.wakeHelpers(t)
}

// beginAttempt records that a runner has taken t. The caller holds takeMu.
func (p *Pool) beginAttempt(t *optionTask) {
	t.state = running
	if t.attempts++; t.attempts > 1 {
		p.ended.retried++
	}
	if t.canAbandon() {
		p.saves.attempts++
	}
	p.timer.tasks.remove(t)
	p.deferred.evictable.remove(t)
}

// endAttempt records that r has finished an attempt of its task, which counts as kind if it has
// failed. The caller holds both locks, ends r's activity afterwards.
func (p *Pool) endAttempt(r *runner, kind loss, now time.Duration) {
	t, v := r.options, r.verdict
	r.verdict = verdict{}
	if t.canAbandon() {
		if p.saves.attempts--; r.inAbandon {
			p.saves.calling--
		}
		t.extras.saved = v.dealtWith
		p.saves.changed.wakeAll()
	}
	if v.retry {
		p.deferRetry(r, v.pause)
		return
	}
	if v.saveLater {
		p.beginUnfinishedLocked(&r.task, kind)
		p.addSaveLocked(&r.task, r.err, kind, false)
		p.allowSaveLocked(t)
		p.startSavesLocked()
	} else {
		p.leaveSaveOrderLocked(t)
	}
	if v.blamesStop {
		p.breakKey(t)
	}
	p.release(t, now)
}

func (p *Pool) deferRetry(r *runner, wait pause) {
	t, now := r.options, p.now()
	t.extras.lastErr, t.extras.pauseAsked = r.err, wait.asked
	t.entry = r.task
	p.setDeferred(t)
	switch {
	case t.cancelled.Load():
		d := p.beginDrop(context.Canceled, []entry{p.dropWaiting(&t.entry)})
		go d.announce()
	case p.state >= Stop:
		p.dropForStop(&t.entry)
	default:
		p.sleep(t, after(now, wait.length))
		p.fitToStop(t, now)
	}
}

// takeOut removes a deferred or ready task from where it waits, and returns its
// entry. The task keeps its key. The caller holds both locks.
func (p *Pool) takeOut(t *optionTask) entry {
	if t.state == ready {
		return p.unqueue(t.waitingEntry())
	}
	p.unsetDeferred(t)
	return t.entry
}

// release forgets a task that is done, and passes its key's turn on. now may be 0.
// The caller holds both locks.
func (p *Pool) release(t *optionTask, now time.Duration) {
	t.state, t.asleep, t.entry = done, false, entry{}
	p.deferred.stopFilling(t)
	p.timer.tasks.remove(t)
	p.deferred.evictable.remove(t)
	if t.line != nil {
		if next := p.deferred.keys.leave(t); next != nil && p.state < Stop {
			p.readyIfAble(next, now)
		}
		p.blocked.wakeForKey(t.key)
	}
	p.wakeHelpers(t)
}

// allDeferred yields the deferred tasks, in no order. The caller holds takeMu.
func (p *Pool) allDeferred() iter.Seq[*optionTask] {
	return func(yield func(*optionTask) bool) {
		for t := range p.timer.tasks.all() {
			if t.state == deferred && t.line == nil && !yield(t) {
				return
			}
		}
		for t := range p.deferred.keys.all() {
			if t.state == deferred && !yield(t) {
				return
			}
		}
	}
}
