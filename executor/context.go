package executor

import (
	"context"
	"runtime/pprof"
	"time"
	"unsafe"

	"github.com/threadpool/threadpool/internal/ctxchain"
	"github.com/threadpool/threadpool/internal/linked"
	"github.com/threadpool/threadpool/internal/seam"
)

// Info describes a running task.
type Info struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	Pool      string
	Worker    string        // empty if the task runs on a submitter that is no worker
	QueueWait time.Duration // since the task could have started; 0 if timing is off
	Key       string        // from TaskOptions
	Attempt   int           // counted from 1
}

// TaskInfo describes the task that ctx was given to, or reports false if ctx
// is no task's. Call it while the task runs: later, QueueWait and Key may be empty.
func TaskInfo(ctx context.Context) (Info, bool) {
	if c, _ := taskOf(ctx); c != nil {
		return c.info(), true
	}
	return Info{}, false
}

// WorkerName returns the name of the worker that runs ctx's task, or "" if
// there is none.
func WorkerName(ctx context.Context) string {
	if c, a := taskOf(ctx); c != nil {
		return a.name
	}
	return ""
}

// UntilDrain derives from a task's context one that also ends when its pool
// begins to stop, with the cause [ErrShutdown]. It is for loops that read from
// a durable source, and marks the task as one that is meant to run long, and so is
// exempt from [Config.TaskTimeout].
//
// A consumer of an in-memory channel must not use it, or what is still in the
// channel is lost. Stop the producer and close the channel instead.
//
// Outside a task it is [context.WithCancel].
func UntilDrain(ctx context.Context) (context.Context, context.CancelFunc) {
	c, a := taskOf(ctx)
	if c == nil {
		return context.WithCancel(ctx)
	}
	leaveSpan(c)
	leaveReceipt(c)
	liftDefaultTimeout(ctx, c)
	t, loop := a.tracker, new(loopContext)
	ctx, loop.cancel = context.WithCancelCause(ctx)
	t.mu.Lock()
	if c.isCurrentLocked() {
		a.endsWithDrainLocked()
	}
	put(&t.loops, loop, struct{}{})
	t.mu.Unlock()

	if t.draining.Err() != nil {
		loop.cancel(ErrShutdown)
	}
	return ctx, func() {
		t.mu.Lock()
		delete(t.loops, loop)
		t.mu.Unlock()
		loop.cancel(nil)
	}
}

// A task may keep its context for ever, and a kept one must not pass for that of
// the worker's next task. So each task has its own, and none is ever reused. It is
// a taskContext or a bareContext: the same from the context package would cost five allocations.
type ownContext interface {
	context.Context
	of() *activity
	isCurrentLocked() bool // its task is still running; the lock is the tracker's
	info() Info
}

type taskKey struct{}

// taskOf returns the context that ctx was derived from and its activity, or nils.
func taskOf(ctx context.Context) (ownContext, *activity) {
	if ctx != nil {
		if c, ok := ctx.Value(taskKey{}).(ownContext); ok {
			return c, c.of()
		}
	}
	return nil, nil
}

func firstAttemptInfo(c ownContext) Info {
	a := c.of()
	a.tracker.mu.Lock()
	defer a.tracker.mu.Unlock()
	info := Info{Pool: a.tracker.name, Worker: a.name, Attempt: 1}
	if c.isCurrentLocked() {
		if info.QueueWait = a.wait; a.options != nil {
			info.Key = a.options.key
		}
	}
	return info
}

// A taskContext has the pool's cancellation and the submitter's values.
type taskContext struct {
	activity *activity
	values   context.Context // may be nil
	ticket   *ticket         // may be nil
	serial   uint32          // of the task, on its activity
	attempt  uint32
}

// contextWith returns a context for the activity's current task.
func (a *activity) contextWith(values context.Context, t *ticket) taskContext {
	c := taskContext{activity: a, values: values, ticket: t, serial: a.serial, attempt: 1}
	if t != nil && t.options != nil {
		c.attempt = t.options.attempts
	}
	return c
}

func (c *taskContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *taskContext) Done() <-chan struct{}       { return c.activity.scope.Done() }
func (c *taskContext) Err() error                  { return c.activity.scope.Err() }

// String keeps fmt from reading the activity's fields while they change.
func (c *taskContext) String() string { return "executor task in " + c.activity.tracker.name }

func (c *taskContext) of() *activity { return c.activity }
func (c *taskContext) isCurrentLocked() bool {
	return c.activity.running && c.serial == c.activity.serial
}

// Tell implements [linked.Task].
func (c *taskContext) Tell(w linked.Watcher) bool { return tell(c, w) }

func tell(c ownContext, w linked.Watcher) bool {
	a := c.of()
	a.tracker.mu.Lock()
	defer a.tracker.mu.Unlock()
	if !c.isCurrentLocked() || a.watcher != nil {
		return false
	}
	a.watcher = w
	return true
}

func (c *taskContext) info() Info {
	info := firstAttemptInfo(c)
	info.Attempt = int(c.attempt)
	if c.ticket != nil && c.ticket.options != nil {
		info.Key = c.ticket.options.key
	}
	return info
}

func (c *taskContext) Value(key any) any {
	if _, ok := key.(taskKey); ok {
		return c
	}
	// The scope goes first, to answer the context package's own cancel key.
	// Otherwise each derived context would start a goroutine, and
	// context.Cause would give the submitter's cause.
	switch v := c.activity.scope.Value(key); {
	case c.values == nil || v == any(c.activity.tracker.hardStop):
		return v
	case v != nil: // all else that a scope has is its worker's profile labels
		return withLabelsOf(c.activity.scope, c.values).Value(key)
	}
	return ctxchain.KeptValue(c.values, key)
}

// withLabelsOf adds the profile labels of worker to those of ctx.
func withLabelsOf(worker, ctx context.Context) context.Context {
	var labels []string
	pprof.ForLabels(worker, func(key, value string) bool {
		labels = append(labels, key, value)
		return true
	})
	return pprof.WithLabels(ctx, pprof.Labels(labels...))
}

// labelGoroutine gives a worker's goroutine the profile labels of its task's submitter too, if that has any.
func (c *taskContext) labelGoroutine() {
	if c.values != nil {
		pprof.ForLabels(c.values, func(string, string) bool {
			pprof.SetGoroutineLabels(c)
			return false
		})
	}
}

// valuesOf returns the context that holds a submitter's values, or nil if it has none. It sheds the
// wrappers that add none, so that a task that resubmits itself does not grow a chain of them.
func valuesOf(ctx context.Context) context.Context {
	for ctx != context.Background() {
		switch c := ctxchain.SkipCancellation(ctx).(type) {
		case *taskContext:
			if s, traced := c.values.(*taskSpan); traced {
				return s.values()
			}
			return c.values
		case *bareContext:
			return nil
		case *futureContext:
			ctx = c.parent
		case seam.Wrapper:
			ctx = c.ValuesFrom()
		default:
			if c == context.Background() || c == context.TODO() {
				return nil
			}
			return c
		}
	}
	return nil
}

// detach returns a context with a submitter's values, which may be nil, that never ends.
func detach(values context.Context) context.Context {
	if values == nil {
		return context.Background()
	}
	return context.WithoutCancel(keptValues{values})
}

type keptValues struct{ context.Context }

func (c keptValues) Value(key any) any { return ctxchain.KeptValue(c.Context, key) }

// ValuesFrom implements [seam.Wrapper].
func (c keptValues) ValuesFrom() context.Context { return c.Context }

// A bareContext has only the pool's cancellation. It is for a task whose submitter had no
// values.
//
// It needs only an address of its own and a way to its worker. So it is one byte in a block,
// which holds the worker's address for all of them. With a pointer in each context, collecting
// them made a tiny task a fifth slower.
type bareContext struct {
	offset uint8 // from the start of its block
}

// A bareBlock fills the allocator's 128-byte class.
type bareBlock struct {
	activity *activity
	contexts [120]bareContext
}

// bareContexts is a worker's stock of them.
type bareContexts struct {
	block *bareBlock
	left  uint8
}

// next returns a new context.
func (s *bareContexts) next(a *activity) *bareContext {
	if s.left == 0 {
		s.block, s.left = &bareBlock{activity: a}, uint8(len(s.block.contexts))
	}
	s.left--
	c := &s.block.contexts[s.left]
	c.offset = uint8(unsafe.Offsetof(s.block.contexts)) + s.left
	return c
}

// of steps back within one allocation, which c keeps alive.
func (c *bareContext) of() *activity {
	return (*bareBlock)(unsafe.Add(unsafe.Pointer(c), -int(c.offset))).activity
}

func (c *bareContext) isCurrentLocked() bool { return c.of().bare == c }

func (c *bareContext) info() Info { return firstAttemptInfo(c) }

// Tell implements [linked.Task].
func (c *bareContext) Tell(w linked.Watcher) bool { return tell(c, w) }

func (c *bareContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *bareContext) Done() <-chan struct{}       { return c.of().scope.Done() }
func (c *bareContext) Err() error                  { return c.of().scope.Err() }
func (c *bareContext) String() string              { return "executor task in " + c.of().tracker.name }

func (c *bareContext) Value(key any) any {
	if _, ok := key.(taskKey); ok {
		return c
	}
	return c.of().scope.Value(key)
}
