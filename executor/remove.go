package executor

import (
	"container/list"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
)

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
	if err := r.drain.refuseOwnTask(self); err != nil {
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

var errBeingRemoved = errors.New("duplicate name: the pool of that name is being removed, so wait for Remove to return")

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
	i, _ := r.find(p.name)
	if r.pools = slices.Delete(r.pools, i, i+1); len(r.pools) < cap(r.pools)/4 {
		r.pools = append([]*Pool(nil), r.pools...) // gives back the room of a peak
	}

	app, t := r.drain.app.Load(), &p.tracker
	if app == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unwatchLocked(&app.work)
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
