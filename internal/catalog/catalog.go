// Package catalog holds what is built on a registry's pools, by kind and name. Whatever builds a
// member adds it, and the actuator finds it here, so neither the registry nor the layers need know each other.
package catalog

import (
	"errors"
	"maps"
	"slices"
	"sync"
)

// A Kind is a sort of member. Two members of different kinds may have the same name.
type Kind string

// The kinds of member.
const (
	Commands Kind = "commands"
	Batchers Kind = "batchers"
	Jobs     Kind = "jobs"
	Feeds    Kind = "feeds" // each is a seam.Feed
	Zones    Kind = "zones" // that jobs share, since each takes kilobytes
)

// A Catalog is safe for concurrent use. The zero value is empty.
type Catalog struct {
	members  sync.Map // by key; unlike a map, it shrinks
	watchers sync.Map // of *func(any)
}

type key struct {
	kind Kind
	name string
}

// ErrTaken says that the catalog has a member of that kind and name.
var ErrTaken = errors.New("duplicate name")

// Add adds a member. If the name is taken, it returns the member that has it, and ErrTaken.
func Add[T comparable](c *Catalog, kind Kind, name string, member T) (T, error) {
	if existing, taken := c.members.LoadOrStore(key{kind, name}, member); taken {
		first, _ := existing.(T) // batchers differ in type
		return first, ErrTaken
	}
	return member, nil
}

// Get returns the member with the given name, and whether there is one.
func Get[T any](c *Catalog, kind Kind, name string) (T, bool) {
	found, _ := c.members.Load(key{kind, name})
	member, ok := found.(T)
	return member, ok
}

// Remove frees a member's name. It does nothing if another member has that name by now.
func Remove[T comparable](c *Catalog, kind Kind, name string, member T) {
	if c.members.CompareAndDelete(key{kind, name}, member) {
		c.Gone(member)
	}
}

// All returns the members of a kind, in order of name. Each must be a T.
func All[T any](c *Catalog, kind Kind) (all []T) {
	byName := make(map[string]T)
	for k, member := range c.members.Range {
		if k := k.(key); k.kind == kind {
			byName[k.name] = member.(T)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		all = append(all, byName[name])
	}
	return all
}

// Watch has gone called with each member that is removed, and each pool, until stop is called.
func (c *Catalog) Watch(gone func(member any)) (stop func()) {
	c.watchers.Store(&gone, nil)
	return func() { c.watchers.Delete(&gone) }
}

// Gone tells the watchers of a pool that has been removed. The caller holds no lock.
func (c *Catalog) Gone(member any) {
	for gone := range c.watchers.Range {
		(*gone.(*func(any)))(member)
	}
}
