package executor

import (
	"container/list"
	"context"
	"time"
)

// A save is a call of OnAbandon that a task is owed, apart from one that its worker makes straight
// after its last attempt. A pool runs as many at once as it may have workers.
//
// The saves of a key are made in the order accepted, whatever ends their tasks. So each keyed task
// that has an OnAbandon is in its line's save order from when it is accepted until it has succeeded or
// been saved, and only the first there may be saved.
type save struct {
	activity
	entry     entry
	number    uint64 // see Pool.numberLocked
	reason    error
	loss      loss // if OnAbandon fails
	expired   bool
	takesRoom bool // in the pool, so that submitters cannot get ahead of slow saves
	allowed   bool // it has been announced
	wanted    bool // when the save began, its task had not been cancelled
}

// saves are a pool's. takeMu guards them.
type saves struct {
	ready    taskHeap  // those that only lack a goroutine
	pending  int       // that have not ended
	running  int       // that have begun
	calling  int       // OnAbandon calls in progress: those, and the ones on runners
	attempts int       // tasks on a runner that have an OnAbandon
	changed  broadcast // when any of those falls
}

// mostPendingSaves bounds the saves that would pile up behind a stuck task. Beyond it DiscardOldest
// evicts no more, and each task that expires keeps its room in the pool.
const mostPendingSaves = 10_000

// wantsAbandon reports whether OnAbandon is to be called for a task that is given up.
func (e *entry) wantsAbandon() bool {
	t := e.options()
	return t.canAbandon() && !t.cancelled.Load()
}

// pendingSave returns nil unless the task has been given a save. t may be nil.
func (t *optionTask) pendingSave() *save {
	if !t.canAbandon() {
		return nil
	}
	return t.extras.save
}

func (t *optionTask) joinSaveOrder() {
	if line := t.line; t.canAbandon() && line != nil && line.width == 1 {
		if line.saveOrder == nil {
			line.saveOrder = list.New()
		}
		t.extras.savePlace = line.saveOrder.PushBack(t)
	}
}

func (t *optionTask) isNextToSave() bool {
	return t.extras.savePlace == nil || t.extras.savePlace.Prev() == nil
}

// leaveSaveOrderLocked does nothing if t, which may be nil, is in none.
func (d *deferredTasks) leaveSaveOrderLocked(t *optionTask) {
	if !t.canAbandon() || t.extras.savePlace == nil {
		return
	}
	line, wasFirst := t.line, t.isNextToSave()
	line.saveOrder.Remove(t.extras.savePlace)
	t.extras.savePlace = nil
	switch next := line.saveOrder.Front(); {
	case next == nil:
		line.saveOrder = nil
		d.keys.forgetIfUnused(t, line)
	case wasFirst:
		if s := next.Value.(*optionTask).pendingSave(); s != nil && s.allowed {
			d.allowSaveLocked(next.Value.(*optionTask))
			d.startSavesLocked()
		}
	}
}

// addSaveLocked gives a task a save.
func (d *deferredTasks) addSaveLocked(e *entry, reason error, kind loss, expired bool) {
	t, s := e.options(), &save{entry: *e, number: d.pool.numberLocked(e), reason: reason, loss: kind, expired: expired}
	t.extras.save = s
	d.saves.pending++
	if s.takesRoom = expired && (t.isNextToSave() || d.saves.pending > mostPendingSaves); s.takesRoom {
		d.expiring++
	}
}

// allowSaveLocked lets t's save start in its turn. The caller then calls startSavesLocked.
func (d *deferredTasks) allowSaveLocked(t *optionTask) {
	if t.extras.save.allowed = true; t.isNextToSave() {
		d.saves.ready.add(heapSlot{tie: t.extras.save.number, task: t})
	}
}

func (d *deferredTasks) startSavesLocked() {
	for s := &d.saves; s.ready.len() > 0 && s.running < d.pool.cfg.MaxPoolSize; {
		t := s.ready.top().task
		s.ready.remove(t)
		d.beginSaveLocked(t)
		go d.save(t)
	}
}

// beginSaveLocked must be followed by save.
func (d *deferredTasks) beginSaveLocked(t *optionTask) {
	s := t.extras.save
	s.isCallback, s.wanted = true, s.entry.wantsAbandon()
	d.pool.tracker.addLocked(&s.activity, "OnAbandon", &s.entry)
	s.inAbandon = true
	d.saves.running++
	d.saves.calling++
	d.pool.workInProgress++
}

func (d *deferredTasks) save(t *optionTask) {
	p := d.pool
	s, goroutines := t.extras.save, &p.tracker.drain.goroutines
	err := s.reason
	goroutines.bind(&s.activity)
	defer func() { // also if OnAbandon calls runtime.Goexit
		goroutines.unbind(&s.activity)
		p.lock()
		d.endSaveLocked(t, err)
		p.unlock()
		p.endWork()
	}()
	if s.wanted && d.callOnAbandon(&s.activity, &s.entry, s.reason) {
		err = nil
	} else if s.expired && !s.entry.hasWork() {
		d.logExpiry(&s.entry)
	}
}

func (d *deferredTasks) endSaveLocked(t *optionTask, err error) {
	s := t.extras.save
	d.pool.tracker.removeLocked(&s.activity)
	d.finishLocked(&s.entry, s.loss, err)
	d.saves.pending--
	d.saves.running--
	d.saves.calling--
	d.saves.changed.wakeAll()
	if s.takesRoom {
		d.expiring--
	}
	d.leaveSaveOrderLocked(t)
	d.startSavesLocked()
}

// callOnAbandon reports whether the task's OnAbandon dealt with it. a is the activity
// of the calling goroutine.
func (d *deferredTasks) callOnAbandon(a *activity, e *entry, reason error) (dealtWith bool) {
	ctx := context.WithoutCancel(new(a.contextWith(e.values, e.ticket)))
	var err error
	returned := false
	defer func() {
		if !returned {
			err = newPanicError(recover())
		}
		if dealtWith = err == nil; !dealtWith {
			d.pool.reportLost(ctx, a.name, e, &bothErrors{err, reason})
		}
	}()
	err, returned = e.options().extras.onAbandon(ctx, reason), true
	return err == nil
}

// A hard stop cancels a running task and drops those behind it on its key. Their saves wait for it to
// end. But it may ignore its context, and saving them out of order is better than losing them.
const (
	timeToNotice = 100 * time.Millisecond // how long a caller that is out of time waits for it
	timeToEnd    = 5 * time.Second        // how long the saves wait after ShutdownNow
)

// awaitSavesAtDeadline is for a Close that has stopped the pool hard. It returns once the tasks are
// saved, so that its caller does not first close the place where they are saved.
func (d *deferredTasks) awaitSavesAtDeadline(grace context.Context) {
	d.awaitSavesBriefly(grace, func() bool { return d.saves.attempts == 0 })
	d.saveAheadOfRunning()
	_, bounded := grace.Deadline()
	d.awaitSaves(grace, func() bool {
		return d.saves.calling == 0 && !d.drops.announcing && (!bounded || d.saves.attempts == 0)
	})
}

// awaitSavesOfShutdownNow waits for the saves that no running task holds back for long.
func (d *deferredTasks) awaitSavesOfShutdownNow() {
	for a := d.pool.tracker.drain.goroutines.current(); a != nil; a = a.outer {
		if a.tracker == &d.pool.tracker && a.inAbandon {
			time.AfterFunc(timeToEnd, d.saveAheadOfRunning)
			return // it would wait for itself
		}
	}
	allSaved := func() bool { return d.saves.pending == 0 }
	if !d.awaitSavesBriefly(context.Background(), allSaved) {
		time.AfterFunc(timeToEnd, d.saveAheadOfRunning)
		d.awaitSaves(context.Background(), func() bool { return allSaved() || d.saves.calling == 0 })
	}
}

func (d *deferredTasks) saveAheadOfRunning() {
	p := d.pool
	p.lock()
	defer p.unlock()
	for a := range (poolMember{p}).runningLocked() {
		if !a.inAbandon {
			d.leaveSaveOrderLocked(a.options)
		}
	}
}

func (d *deferredTasks) awaitSavesBriefly(ctx context.Context, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, timeToNotice)
	defer cancel()
	return d.awaitSaves(ctx, done)
}

// awaitSaves waits until done holds under takeMu, and reports false if ctx ends first.
func (d *deferredTasks) awaitSaves(ctx context.Context, done func() bool) bool {
	for {
		d.pool.takeMu.Lock()
		over, changed := done(), d.saves.changed.next()
		d.pool.takeMu.Unlock()
		if over || awaitSignal(ctx, changed) != nil {
			return over
		}
	}
}
