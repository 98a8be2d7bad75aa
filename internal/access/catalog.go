package access

import "sync"

// A Catalog holds the things that are built on a registry's pools, such as
// commands, by type and name. Whatever builds them adds them, and the actuator
// and poolfx find them here, so the registry need not know their types. The zero
// value is ready to use, and is safe for concurrent use.
type Catalog struct {
	things   sync.Map
	weak     weakShelves
	watchers watchers
}

// nameOf is the key of a T in a catalog. It differs from the key of another
// type's thing with the same name.
type nameOf[T any] string

// A Shelf is the part of a catalog that holds one type.
type Shelf[T any] struct{ things *sync.Map }

// ShelfOf returns the catalog's shelf for T.
func ShelfOf[T any](c *Catalog) Shelf[T] { return Shelf[T]{&c.things} }

// Add adds a thing and reports true, unless its name is taken.
func (s Shelf[T]) Add(name string, thing T) bool {
	_, taken := s.things.LoadOrStore(nameOf[T](name), thing)
	return !taken
}

// Remove frees a name.
func (s Shelf[T]) Remove(name string) { s.things.Delete(nameOf[T](name)) }

// Get returns the thing with the given name, and whether there is one.
func (s Shelf[T]) Get(name string) (T, bool) {
	found, _ := s.things.Load(nameOf[T](name))
	thing, ok := found.(T)
	return thing, ok
}

// All returns a new map of the shelf's things, by name.
func (s Shelf[T]) All() map[string]T {
	all := make(map[string]T)
	for key, thing := range s.things.Range {
		if name, ok := key.(nameOf[T]); ok {
			all[string(name)] = thing.(T)
		}
	}
	return all
}
