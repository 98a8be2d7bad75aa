package access

import "sync"

// RemovablePool is what something that is built on a pool needs, to go when the pool does.
type RemovablePool interface {
	// OnRemove has Registry.Remove call leave, under no lock, once the pool has been drained
	// and before its name is free. It reports false, and keeps nothing, if the removal has
	// begun. cancel may be called more than once, and from leave.
	OnRemove(leave func()) (cancel func(), ok bool)
}

// watchers are told of what leaves a catalog or its registry.
type watchers struct {
	mu  sync.Mutex
	all []func(thing any)
}

// Watch has gone called, under no lock, with each pool that is removed from the registry,
// and with each thing that leaves the catalog with its pool or by garbage collection.
func (c *Catalog) Watch(gone func(thing any)) {
	c.watchers.mu.Lock()
	defer c.watchers.mu.Unlock()
	c.watchers.all = append(c.watchers.all, gone)
}

// Gone tells the watchers of a thing that can no longer be found. The caller holds no lock.
func (c *Catalog) Gone(thing any) {
	c.watchers.mu.Lock()
	all := c.watchers.all
	c.watchers.mu.Unlock()
	for _, gone := range all {
		gone(thing)
	}
}
