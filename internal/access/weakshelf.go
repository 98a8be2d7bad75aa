package access

import (
	"container/list"
	"runtime"
	"sync"
	"weak"
)

// A WeakShelf is the part of a catalog that holds things of one type which have no Close,
// and so must go when the application lets go of them. Several may have one name.
//
// For each thing it holds a stand-in: a second T with the same state, from which the thing
// cannot be reached. Weak pointers to the things would not do. Reading one during a garbage
// collection keeps its thing alive, so a busy scraper would keep them all.
type WeakShelf[T any] struct{ catalog *Catalog }

// weakShelves are all those of a catalog.
type weakShelves struct {
	mu     sync.Mutex // guards the lists, and the fields of their entries
	byName sync.Map   // nameOf[T] to a *list.List of *weakEntry[T], oldest first; unlike a map, it shrinks
}

type weakEntry[T any] struct {
	catalog *Catalog
	name    nameOf[T]
	standIn *T

	sameName  *list.List
	place     *list.Element // nil once it has left
	leavePool func()
}

// WeakShelfOf returns the catalog's weak shelf for T.
func WeakShelfOf[T any](c *Catalog) WeakShelf[T] { return WeakShelf[T]{c} }

// Add holds standIn until thing has been garbage-collected or pool, which may be nil, has
// been removed. In the second case it then calls removed, which must not lead to thing.
// It reports false, and adds nothing, if that removal has begun.
func (s WeakShelf[T]) Add(name string, thing, standIn *T, pool RemovablePool, removed func()) bool {
	e := &weakEntry[T]{catalog: s.catalog, name: nameOf[T](name), standIn: standIn, leavePool: func() {}}
	shelves := &s.catalog.weak
	shelves.mu.Lock()
	defer shelves.mu.Unlock()
	if pool != nil {
		var ok bool
		if e.leavePool, ok = pool.OnRemove(func() { e.leave(); removed() }); !ok {
			return false
		}
	}
	sameName, _ := shelves.byName.LoadOrStore(e.name, list.New())
	e.sameName = sameName.(*list.List)
	e.place = e.sameName.PushBack(e)

	// The runtime keeps a cleanup's argument alive. The entry leads to the whole registry,
	// which may lead to thing, and then neither would ever be collected.
	runtime.AddCleanup(thing, func(entry weak.Pointer[weakEntry[T]]) {
		if e := entry.Value(); e != nil {
			e.leave()
		}
	}, weak.Make(e))
	return true
}

func (e *weakEntry[T]) leave() {
	shelves := &e.catalog.weak
	shelves.mu.Lock()
	if e.place != nil {
		e.sameName.Remove(e.place)
		if e.place = nil; e.sameName.Len() == 0 {
			shelves.byName.Delete(e.name)
		}
	}
	shelves.mu.Unlock()
	e.leavePool()
	e.catalog.Gone(e.standIn)
}

// All returns a new map with the stand-in of the latest thing of each name.
func (s WeakShelf[T]) All() map[string]*T {
	shelves := &s.catalog.weak
	shelves.mu.Lock()
	defer shelves.mu.Unlock()
	all := make(map[string]*T)
	for key, sameName := range shelves.byName.Range {
		if name, ok := key.(nameOf[T]); ok {
			all[string(name)] = sameName.(*list.List).Back().Value.(*weakEntry[T]).standIn
		}
	}
	return all
}
