package executor

import (
	"container/list"
	"context"
	"errors"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/linked"
	"github.com/threadpool/threadpool/internal/seam"
)

// Map calls fn for each item, as tasks on p, and returns the results in the order of
// items. If there is an error the results are nil. Otherwise it is like [ForEach].
func Map[T, R any](ctx context.Context, p *Pool, items []T, fn func(context.Context, T) (R, error)) ([]R, error) {
	if p == nil || ctx == nil || fn == nil {
		return nil, badSubmission(ctx, p)
	}
	results := make([]R, len(items))
	indexes := func(yield func(int) bool) {
		for i := 0; i < len(items) && yield(i); i++ {
		}
	}
	err := ForEach(ctx, p, indexes, func(ctx context.Context, i int) (err error) {
		results[i], err = fn(ctx, items[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	return results, nil
}

// ForEach calls fn for each item, as tasks on p, and returns once none of them is running.
//
// Unlike other tasks, these end with their caller: their context has ctx's deadline, and
// is cancelled by the time that ForEach returns. The first error, panic or dropped task,
// or the end of ctx, cancels the rest and is returned. It is not logged. If an item has more
// to say when ctx ends, the result is that item's error, and matches ctx's too.
//
// ForEach keeps [Stats].Limit tasks in flight, and a few more if the pool has a queue. It
// reads items on the calling goroutine, at most one ahead of those, so a sequence of any
// length takes constant memory. If the pool is full it waits, whatever the [Policy]. A
// caller that is one of p's own workers runs items itself instead, so calls can nest.
//
// Once [Pool.Close] has begun, a call from outside the pools ends with [ErrShutdown].
func ForEach[T any](ctx context.Context, p *Pool, items iter.Seq[T], fn func(context.Context, T) error) (err error) {
	if p == nil || ctx == nil || fn == nil {
		return badSubmission(ctx, p)
	}
	if items == nil {
		return poolError(p.name, errors.New("the items are nil: pass a sequence, such as slices.Values(s)"))
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	g := newGroup(ctx, p)
	defer func() { err = g.end() }() // also if items panics
	for item := range items {
		t := &itemTask[T]{item: item, fn: fn}
		if !g.submit(&t.groupTask, t) {
			break
		}
	}
	g.awaitAll()
	return nil
}

// A group is one call of ForEach.
type group struct {
	pool    *Pool
	caller  context.Context
	ctx     context.Context // the caller's, and it also ends at the first failure
	cancel  context.CancelCauseFunc
	unwatch func() bool // the pool's hard stop
	unwake  func() bool // ends the signal that ctx's end sends on wake
	callers callers

	failOnce sync.Once
	err      error
	lateErr  atomic.Pointer[error] // the first of an item's own that came after the caller's context had ended

	inFlight atomic.Int64
	wakeAt   atomic.Int64 // the caller wants to know when inFlight is down to this
	resized  atomic.Bool  // the pool's bounds have changed since the caller read them
	wake     chan struct{}

	// Only the caller uses these.
	tasks    []*groupTask  // those in flight, and some that have finished
	most     int64         // in flight at once
	place    *list.Element // in Pool.heldBack, or nil
	isWorker bool
}

func newGroup(ctx context.Context, p *Pool) *group {
	g := &group{pool: p, caller: ctx, wake: make(chan struct{}, 1)}
	var own *activity
	g.callers, own = p.tracker.drain.callersOf(ctx)
	g.isWorker = own.isWorkerOf(p)
	g.ctx, g.cancel = context.WithCancelCause(ctx)
	g.unwake = context.AfterFunc(g.ctx, func() { signal(g.wake) }) // a select for each wait costs more
	g.unwatch = func() bool { return false }
	if hardStop := p.tracker.hardStop; hardStop.Err() == nil { // otherwise the first submission fails
		g.unwatch = context.AfterFunc(hardStop, func() { g.fail(ErrStopped) })
	}
	return g
}

// fail records the first error, and cancels the tasks.
func (g *group) fail(err error) {
	g.failOnce.Do(func() { g.err = err })
	g.cancel(g.err)
}

// submit reports whether the group goes on.
func (g *group) submit(t *groupTask, work seam.Work) bool {
	if g.inFlight.Load() >= g.most {
		g.awaitTurn()
	}
	if g.ctx.Err() != nil {
		return false
	}
	t.group = g
	t.init(g.pool, work)
	g.inFlight.Add(1)
	g.remember(t)
	e := entry{ticket: &t.ticket, flags: groupItem | neverWaits}
	err := g.pool.prepare(g.caller, &e)
	if err == nil {
		err = g.pool.submit(g.ctx, &e, true)
	}
	if err != nil {
		t.Finish(err)
	}
	return g.ctx.Err() == nil
}

func (g *group) remember(t *groupTask) {
	if len(g.tasks) == cap(g.tasks) {
		g.tasks = slices.DeleteFunc(g.tasks, func(t *groupTask) bool { return t.finished.Load() })
		g.tasks = slices.Grow(g.tasks, len(g.tasks)+1)
	}
	g.tasks = append(g.tasks, t)
}

// awaitTurn waits until another task may be submitted. The tasks beyond the pool's size
// keep its workers busy meanwhile, so the caller can sleep until those are used up.
func (g *group) awaitTurn() {
	g.readLimit()
	for g.inFlight.Load() >= g.most && g.ctx.Err() == nil {
		if g.helpOrSleep(); g.resized.Load() {
			g.readLimit()
		}
	}
}

// readLimit sets how many tasks may be in flight, and how few must be left to wake the caller.
func (g *group) readLimit() {
	p := g.pool
	p.putMu.Lock()
	defer p.putMu.Unlock()
	workers := min(int64(p.limit), 1<<31)
	spare := workers
	if p.cfg.QueueCapacity != Unbounded {
		spare = min(workers, int64(p.cfg.QueueCapacity/2))
	}
	g.most = workers + spare
	g.resized.Store(false)
	g.wakeAt.Store(min(workers, g.most-1))
	if g.inFlight.Load() < g.most {
		return
	}
	if g.place == nil {
		g.place = p.waitingGroups.PushBack(g)
	}
	if p.adaptive != nil {
		p.adaptive.turnedAway = true // the pool cannot see the items that the group holds back
	}
}

// resizeGroupsLocked has the groups that hold items back read the pool's bounds again. With slow items it may
// be long before one ends and wakes them. putMu is enough.
func (p *Pool) resizeGroupsLocked() {
	for at := p.waitingGroups.Front(); at != nil; at = at.Next() {
		g := at.Value.(*group)
		g.resized.Store(true)
		signal(g.wake)
	}
}

// awaitAll returns once no task is in flight, or the group has failed.
func (g *group) awaitAll() {
	for g.wakeAt.Store(0); g.inFlight.Load() > 0 && g.ctx.Err() == nil; {
		g.helpOrSleep()
	}
}

// helpOrSleep runs an item that needs the calling worker, or else waits for a signal.
func (g *group) helpOrSleep() {
	if !g.isWorker || !slices.ContainsFunc(g.tasks, (*groupTask).runUnlessStarted) {
		<-g.wake
	}
}

// end cancels what is left, waits for what is running, and returns the group's error.
func (g *group) end() error {
	g.unwatch()
	g.unwake()
	if g.place != nil {
		g.pool.putMu.Lock()
		g.pool.waitingGroups.Remove(g.place)
		g.pool.putMu.Unlock()
	}
	g.fail(g.caller.Err())
	for _, t := range slices.Backward(g.tasks) {
		if !t.finished.Load() {
			t.Withdraw(context.Canceled)
		}
	}
	for g.wakeAt.Store(0); g.inFlight.Load() > 0; {
		<-g.wake
	}
	if late := g.lateErr.Load(); late != nil && g.err == g.caller.Err() {
		return withReason(*late, g.err)
	}
	return g.err
}

// A groupTask is the part of an item's task that does not depend on its type.
type groupTask struct {
	workTicket
	group    *group
	itemCtx  itemContext
	finished atomic.Bool
}

func (t *groupTask) isCancelled() bool { return t.group.ctx.Err() == context.Canceled }

func (t *groupTask) runUnlessStarted() (ran bool) {
	return !t.finished.Load() && t.runHereIfStranded(t.group.ctx)
}

// Finish implements [seam.Work].
func (t *groupTask) Finish(err error) {
	g := t.group
	if err != nil {
		if gone := g.caller.Err(); gone != nil {
			if err != gone && err != context.Canceled {
				g.lateErr.CompareAndSwap(nil, new(err))
			}
			err = gone // the caller's context ended first, and is the real cause
		}
		g.fail(err)
	}
	t.finished.Store(true)
	if g.inFlight.Add(-1) <= g.wakeAt.Load() {
		signal(g.wake)
	}
}

type itemTask[T any] struct {
	groupTask
	item T
	fn   func(context.Context, T) error
}

// Run implements [seam.Work].
func (t *itemTask[T]) Run(task context.Context) error {
	g := t.group
	if err := g.ctx.Err(); err != nil {
		return err // a worker got here before the task was withdrawn
	}
	t.runsFor(&g.callers)
	t.itemCtx = itemContext{task: task, group: g, ends: g.ctx}
	if task.Done() != g.pool.tracker.hardStop.Done() { // a timeout or a hook may end this task's context too
		either := linked.NewTrigger()
		t.itemCtx.ends = either.Context
		defer either.Fire(&linked.Ending{Err: context.Canceled})
		defer context.AfterFunc(task, func() { either.Fire(linked.EndingOf(task)) })()
		defer context.AfterFunc(g.ctx, func() { either.Fire(linked.EndingOf(g.ctx)) })()
	}
	return t.fn(&t.itemCtx, t.item)
}

// An itemContext has the values of a task's context, and ends with that or with its group.
type itemContext struct {
	task  context.Context
	group *group
	ends  context.Context // usually the group's, which includes the pool's hard stop
}

func (c *itemContext) Done() <-chan struct{} { return c.ends.Done() }
func (c *itemContext) Err() error            { return c.ends.Err() }
func (c *itemContext) String() string        { return "executor group in " + c.group.pool.name }

func (c *itemContext) Deadline() (time.Time, bool) {
	ofTask, _ := c.task.Deadline()
	ofGroup, _ := c.group.ctx.Deadline()
	deadline := earlier(ofTask, ofGroup)
	return deadline, !deadline.IsZero()
}

// ValuesFrom implements [seam.Wrapper].
func (c *itemContext) ValuesFrom() context.Context { return c.task }

func (c *itemContext) Value(key any) any {
	if c.group.pool.tracker.hardStop.Value(key) != nil { // the context package is asking what cancels this one
		return c.ends.Value(key)
	}
	v := c.task.Value(key)
	if _, asksOfDeadline := key.(timeoutAt); asksOfDeadline && v == nil {
		return c.group.ctx.Value(key)
	}
	return v
}
