package executor

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/internal/access"
	"github.com/threadpool/threadpool/internal/linked"
)

// A task may keep its context for ever, and a kept one must not pass for that of
// the worker's next task. So each task has its own, and none is ever reused. It is
// one of the two kinds here: the same from the context package would cost five
// allocations.
type ownContext interface {
	context.Context
	of() *activity
	current() bool // its task is still running; the caller holds the tracker's lock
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

// A bareContext has only the pool's cancellation. It is for a task whose submitter
// had no values, and is small enough to be allocated many at a time.
type bareContext struct{ activity *activity }

// bareContexts is a worker's stock of them.
type bareContexts struct {
	block []bareContext
	used  int
}

// next returns a new context. Blocks double in size, so that a worker that has few
// tasks keeps little.
func (s *bareContexts) next(a *activity) *bareContext {
	const largestBlock = 255 // with the allocator's header, fills its 2 KiB class
	if s.used == len(s.block) {
		s.block, s.used = make([]bareContext, min(2*len(s.block)+1, largestBlock)), 0
	}
	c := &s.block[s.used]
	c.activity = a
	s.used++
	return c
}

func (c *bareContext) of() *activity { return c.activity }
func (c *bareContext) current() bool { return c.activity.bare == c }

func (c *bareContext) info() Info {
	a := c.activity
	a.tracker.mu.Lock()
	defer a.tracker.mu.Unlock()
	info := Info{Pool: a.tracker.name, Worker: a.name, Attempt: 1}
	if c.current() {
		info.QueueWait = a.wait
	}
	return info
}

func (c *bareContext) Deadline() (time.Time, bool) { return time.Time{}, false }
func (c *bareContext) Done() <-chan struct{}       { return c.activity.scope.Done() }
func (c *bareContext) Err() error                  { return c.activity.scope.Err() }

// String keeps fmt from reading the activity's fields while they change.
func (c *bareContext) String() string { return "executor task in " + c.activity.tracker.name }

func (c *bareContext) Value(key any) any {
	if _, ok := key.(taskKey); ok {
		return c
	}
	return c.activity.scope.Value(key)
}

// A taskContext also has the submitter's values.
type taskContext struct {
	bareContext
	values  context.Context // may be nil
	options *optionTask     // may be nil
	serial  uint32          // of the task, on its activity
	attempt uint32
	wait    time.Duration
}

// contextWith returns a context for the activity's current task.
func (a *activity) contextWith(values context.Context, options *optionTask) taskContext {
	c := taskContext{bareContext: bareContext{a}, values: values, options: options, serial: a.serial, attempt: 1, wait: a.wait}
	if options != nil {
		c.attempt = options.attempts
	}
	return c
}

func (c *taskContext) current() bool { return c.activity.running && c.serial == c.activity.serial }

// Tell implements [linked.Task].
func (c *taskContext) Tell(w linked.Watcher) bool {
	a := c.activity
	a.tracker.mu.Lock()
	defer a.tracker.mu.Unlock()
	if !c.current() || a.watcher != nil {
		return false
	}
	a.watcher = w
	return true
}

func (c *taskContext) info() Info {
	info := Info{Pool: c.activity.tracker.name, Worker: c.activity.name, QueueWait: c.wait, Attempt: int(c.attempt)}
	if c.options != nil {
		info.Key = c.options.key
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
	if v := c.activity.scope.Value(key); v != nil || c.values == nil {
		return v
	}
	return c.values.Value(key)
}

// A derivedContext changes when its parent ends, but adds no values.
type derivedContext struct {
	context.Context
	parent context.Context
}

// valuesOf returns the context that holds a submitter's values, or nil if it
// has none. It sheds our own wrappers, so that a task that resubmits itself
// does not grow a chain of them.
func valuesOf(ctx context.Context) context.Context {
	for ctx != context.Background() {
		switch c := ctx.(type) {
		case *taskContext:
			if s, traced := c.values.(*taskSpan); traced {
				return s.values()
			}
			return c.values
		case *bareContext:
			return nil
		case *futureContext:
			ctx = c.parent
		case *derivedContext:
			ctx = c.parent
		case access.Wrapper:
			ctx = c.ValuesFrom()
		default:
			if ctx == context.TODO() {
				return nil
			}
			return ctx
		}
	}
	return nil
}

// detach returns a context with the given values, which may be nil, that never ends.
func detach(values context.Context) context.Context {
	if values == nil {
		return context.Background()
	}
	return context.WithoutCancel(values)
}
