package executor

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/goid"
)

// A Registry holds pools by name and drains them together, so that they can
// pass work to each other to the end. Its methods are safe for concurrent use.
// Make one with [NewRegistry].
type Registry struct {
	drain     drain
	opts      []Option
	holds     holdSet
	stopping  context.Context
	beginStop context.CancelFunc

	mu       sync.Mutex // taken before any member's lock
	pools    []*Pool    // by name
	adopted  []*Pool    // drained with those, but not listed
	closed   bool
	removals removals
}

// NewRegistry returns an empty registry. The options apply to each of its
// pools, before the pool's own.
func NewRegistry(opts ...Option) *Registry {
	r := &Registry{opts: slices.Clone(opts)}
	r.stopping, r.beginStop = context.WithCancel(context.Background())
	r.drain.shared = true
	r.drain.starters.Store(goid.Current(), anyHook) // an app runs all its constructors on one goroutine
	r.holds.tracker.init(&r.drain, holdsName, &r.holds, &r.holds.mu)
	return r
}

// New is like the function [New], and adds the pool to the registry. It fails
// if the name is taken, and with [ErrShutdown] once Close has been called.
func (r *Registry) New(name string, cfg Config, opts ...Option) (*Pool, error) {
	p, err := newPool(&r.drain, name, cfg, slices.Concat(r.opts, opts))
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	i, taken := r.findLocked(name)
	switch {
	case taken && r.pools[i].tracker.removing.Load():
		return nil, poolError(name, errBeingRemoved)
	case taken:
		return nil, poolError(name, fmt.Errorf("%w: the registry already has this pool, so use that one or choose another name", catalog.ErrTaken))
	case r.closed:
		return nil, p.errShut
	}
	if app := r.drain.stop.Load(); app != nil {
		members{&p.tracker}.beginStop(&app.watch, func(*tracker) {})
	}
	r.pools = slices.Insert(r.pools, i, p)
	return p, nil
}

// adopt implements [seam.Registry.Adopt].
func (r *Registry) adopt(p *Pool) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	p.lock()
	defer p.unlock()
	switch {
	case p.tracker.drain == &r.drain:
		return nil
	case p.tracker.drain.shared:
		return poolError(p.name, errors.New("it belongs to another registry or app"))
	case p.accepted > 0 || p.spawned > 0 || p.isStoppingLocked():
		return poolError(p.name, errors.New("it has been used already"))
	}
	p.tracker.drain, r.adopted = &r.drain, append(r.adopted, p)
	return nil
}

func (r *Registry) findLocked(name string) (int, bool) {
	return slices.BinarySearchFunc(r.pools, name, func(p *Pool, name string) int { return strings.Compare(p.name, name) })
}

// Get returns the pool with the given name, and whether there is one.
func (r *Registry) Get(name string) (*Pool, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i, ok := r.findLocked(name); ok {
		return r.pools[i], true
	}
	return nil, false
}

// Pools returns the pools, sorted by name.
func (r *Registry) Pools() []*Pool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.pools)
}

// Close is [Pool.Close] for all the pools at once: each accepts follow-up work
// until all are idle.
func (r *Registry) Close(ctx context.Context) error { return r.close(ctx, context.Background(), false) }

func (r *Registry) close(ctx, grace context.Context, sinceStop bool) error {
	if err := r.drain.refuseOwnTask(ctx, r.members()); err != nil {
		return err
	}
	r.beginStop()
	r.mu.Lock()
	r.closed = true
	all, lost := r.membersLocked(), r.removals.lost // together, so that each pool is in just one
	r.mu.Unlock()
	err := all.close(ctx, grace, sinceStop)
	if sinceStop {
		return withLosses(err, lost)
	}
	return err
}

// members returns all that the drain covers.
func (r *Registry) members() members {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.membersLocked()
}

// membersLocked is members for a caller that holds mu.
func (r *Registry) membersLocked() (all members) {
	for _, p := range slices.Concat(r.pools, r.adopted) {
		all = append(all, &p.tracker)
	}
	return append(all, &r.holds.tracker)
}

// Remove drains the named pool and takes it out of the registry, as when a tenant leaves.
// It is [Pool.Close], except that the only follow-up work it accepts is that of the pool's
// own tasks. It returns nil if there is no such pool.
//
// The name stays taken until Remove returns. By then the actuator has forgotten the pool
// and the commands, batchers and jobs on it, whose names are free too. Whatever still uses one
// of those gets [ErrShutdown].
//
// If ctx ends while tasks are left, Remove stops the pool as Close does, returns a
// [*DrainError], and still frees the name. No later drain waits for the tasks that it
// reports as running. If the app was stopping, its Stop reports the loss too.
//
// Remove refuses, with an error, if it is called from one of the pool's own tasks. So it
// does for a pool that an fx app has declared, for applicationTaskExecutor, and for the
// pool of a declared command or job.
func (r *Registry) Remove(ctx context.Context, name string) error {
	if ctx == nil {
		return poolError(name, errNilContext)
	}
	if err := r.refuseRemoval(name); err != nil {
		return err
	}
	p, found := r.Get(name)
	if !found {
		return nil
	}
	self := members{&p.tracker}
	if err := r.drain.refuseOwnTask(ctx, self); err != nil {
		return err
	}
	p.tracker.removing.Store(true)
	err := self.close(ctx, context.Background(), false)
	p.removal.once.Do(func() {
		p.removal.dismissDependents()
		r.takeOut(p)
		r.drain.catalog.Gone(p)
	})
	return err
}

var errBeingRemoved = fmt.Errorf("%w: the pool of that name is being removed, so wait for Remove to return", catalog.ErrTaken)

// removals is what a registry keeps for Remove. The registry's mu guards it.
type removals struct {
	refused map[string]string // why, by the name of the pool
	lost    []Undrained       // by pools that were removed while the app was stopping
}

func (r *Registry) keepPool(name, reason string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.removals.refused[name]; !known {
		put(&r.removals.refused, name, reason)
	}
}

func (r *Registry) refuseRemoval(name string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if reason, refused := r.removals.refused[name]; refused {
		return poolError(name, fmt.Errorf("it cannot be removed, because %s: Remove is for pools that were made at run time", reason))
	}
	return nil
}

// takeOut frees the name of a pool that has been drained, and keeps what the app's drain
// must still know of it.
func (r *Registry) takeOut(p *Pool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	i, _ := r.findLocked(p.name)
	if r.pools = slices.Delete(r.pools, i, i+1); len(r.pools) < cap(r.pools)/4 {
		r.pools = append([]*Pool(nil), r.pools...) // gives back the room of a peak
	}

	app, t := r.drain.stop.Load(), &p.tracker
	if app == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unwatchLocked(&app.watch)
	if left := t.lostToAppStopLocked(); !left.isEmpty() {
		r.removals.lost = append(r.removals.lost, left)
	}
}

// withLosses adds to the result of closing, which is nil or a *DrainError, what was lost
// in pools that had been removed by then.
func withLosses(err error, lost []Undrained) error {
	if len(lost) == 0 {
		return err
	}
	failure := &DrainError{cause: ErrStopped}
	if closing, ok := errors.AsType[*DrainError](err); ok {
		failure.cause, lost = closing.cause, slices.Concat(closing.Pools, lost)
	}
	for _, left := range slices.SortedStableFunc(slices.Values(lost), func(a, b Undrained) int { return strings.Compare(a.Pool, b.Pool) }) {
		failure.add(left)
	}
	return failure
}

// A removal is one pool's part in Remove.
type removal struct {
	once sync.Once // several callers may have drained the pool together

	mu         sync.Mutex
	dependents list.List // of func()
}

// addDependent implements [seam.Pool.OnRemove].
func (m *removal) addDependent(t *tracker, leave func()) (cancel func(), ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if t.removing.Load() {
		return nil, false
	}
	place := m.dependents.PushBack(leave)
	return func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.dependents.Remove(place) // does nothing the second time
	}, true
}

func (m *removal) dismissDependents() {
	var leaving []func()
	m.mu.Lock()
	for m.dependents.Len() > 0 {
		leaving = append(leaving, m.dependents.Remove(m.dependents.Front()).(func()))
	}
	m.mu.Unlock()
	for _, leave := range leaving {
		leave()
	}
}
