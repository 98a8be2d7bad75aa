package access

import (
	"maps"
	"reflect"
	"sync"
)

// A Catalog holds the things that are built on a registry's pools, such as
// commands, by type and name. The packages that build them add them, and the
// actuator and poolfx find them here, so the registry need not know their
// types. The zero value is ready to use, and is safe for concurrent use.
type Catalog struct {
	mu      sync.Mutex
	shelves map[reflect.Type]any // each is the *Shelf[T] of its key T
}

// A Shelf is the part of a catalog that holds one type.
type Shelf[T any] struct {
	mu     sync.Mutex
	byName map[string]T
}

// ShelfOf returns the catalog's shelf for T.
func ShelfOf[T any](c *Catalog) *Shelf[T] {
	c.mu.Lock()
	defer c.mu.Unlock()
	shelf, ok := c.shelves[reflect.TypeFor[T]()].(*Shelf[T])
	if !ok {
		if c.shelves == nil {
			c.shelves = make(map[reflect.Type]any)
		}
		shelf = &Shelf[T]{byName: make(map[string]T)}
		c.shelves[reflect.TypeFor[T]()] = shelf
	}
	return shelf
}

// Add adds a thing and reports true, unless its name is taken.
func (s *Shelf[T]) Add(name string, thing T) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, taken := s.byName[name]
	if !taken {
		s.byName[name] = thing
	}
	return !taken
}

// Remove frees a name.
func (s *Shelf[T]) Remove(name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.byName, name)
}

// Get returns the thing with the given name, and whether there is one.
func (s *Shelf[T]) Get(name string) (T, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	thing, ok := s.byName[name]
	return thing, ok
}

// All returns a copy of the shelf's contents, by name.
func (s *Shelf[T]) All() map[string]T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.byName)
}
