package executor

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/threadpool/threadpool/internal/access"
	"github.com/threadpool/threadpool/internal/goid"
)

// A family is what the pools of a registry share; a pool made by New has one
// to itself. Work that a family's running task submits is follow-up work to
// all its pools.
type family struct {
	report func(access.Failure) // nil for the default
	owner  atomic.Uint32        // the lifecycle hook that is starting, or 0
	_      [cacheLine]byte

	mu      sync.Mutex
	runners map[uint64]*runner // the innermost on each goroutine
}

// bind records that r runs on the calling goroutine, whose id is given.
func (f *family) bind(r *runner, id uint64) {
	r.goroutine.Store(id)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.runners == nil {
		f.runners = make(map[uint64]*runner)
	}
	r.outer, f.runners[id] = f.runners[id], r
}

func (f *family) unbind(r *runner) {
	id := r.goroutine.Load()
	f.mu.Lock()
	defer f.mu.Unlock()
	if r.outer != nil {
		f.runners[id] = r.outer
		return
	}
	if delete(f.runners, id); len(f.runners) == 0 {
		f.runners = nil // a map never shrinks
	}
}

// current returns the innermost runner on the calling goroutine, or nil. It
// costs microseconds.
func (f *family) current() *runner {
	id := goid.Current()
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.runners[id]
}

// onWorkerOf reports whether the calling goroutine is one of p's workers.
func (f *family) onWorkerOf(p *Pool) bool {
	for r := f.current(); r != nil; r = r.outer {
		if r.pool == p && r.worker {
			return true
		}
	}
	return false
}

// origin returns the running task that a submission comes from, or nil. The
// goroutine tells if the context does not, since tasks often submit with
// context.Background. If the two differ, as when a task uses the context of
// the loop that submitted it, the one that a flush waits for counts.
func (f *family) origin(ctx context.Context) *runner {
	var named *runner
	if c := taskOf(ctx); c != nil && c.runner.pool.family == f {
		p := c.runner.pool
		p.take.Lock()
		if c.current() {
			named = c.runner
		}
		p.take.Unlock()
	}
	if named != nil && named.awaited.Load() {
		return named
	}
	return cmp.Or(f.current(), named)
}
