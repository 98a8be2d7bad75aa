package executor

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/threadpool/threadpool/internal/goid"
)

// A Registry holds pools by name and drains them together, so that they can
// pass work to each other to the end. Its methods are safe for concurrent use.
// Make one with [NewRegistry].
type Registry struct {
	drain     drain
	opts      []Option
	holds     holdSet
	failures  failureLog // of work that takes no worker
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
	r := &Registry{opts: slices.Clone(opts), failures: failureLog{pool: holdsName}}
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
	i, taken := r.find(name)
	switch {
	case taken && r.pools[i].tracker.removing.Load():
		return nil, poolError(name, errBeingRemoved)
	case taken:
		return nil, poolError(name, errors.New("duplicate name: the registry already has this pool, so use that one or choose another name"))
	case r.closed:
		return nil, p.errShut
	}
	if app := r.drain.app.Load(); app != nil {
		members{&p.tracker}.beginStop(&app.work, func(*tracker) {})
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
	case p.accepted > 0 || p.spawned > 0 || p.isStopping():
		return poolError(p.name, errors.New("it has been used already"))
	}
	p.tracker.drain, r.adopted = &r.drain, append(r.adopted, p)
	return nil
}

func (r *Registry) find(name string) (int, bool) {
	return slices.BinarySearchFunc(r.pools, name, func(p *Pool, name string) int { return strings.Compare(p.name, name) })
}

// Get returns the pool with the given name, and whether there is one.
func (r *Registry) Get(name string) (*Pool, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i, ok := r.find(name); ok {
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
	if err := r.drain.refuseOwnTask(r.members()); err != nil {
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
