package executor

import (
	"time"
	"unsafe"
)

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

func (c *bareContext) current() bool { return c.of().bare == c }

func (c *bareContext) info() Info { return firstAttemptInfo(c) }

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
