// Package seam has what the layers of this module need of a pool or a registry, and users do not.
// Pool.Seam and Registry.Seam return it. It imports no layer.
package seam

import (
	"errors"

	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/outcome"
	"github.com/threadpool/threadpool/internal/setting"
)

// A Kind describes a sort of named thing with settings, such as pools, to poolfx and the actuator.
// Its members are of type M, and their settings of type C.
type Kind[M, C any] struct {
	Settings *setting.Table[C]
	Declared func(M) C // a member's settings as they were given, without the defaults
}

// A Layer is a kind whose members run on pools, which have settings of type P.
type Layer[M, C, P any] struct {
	Kind[M, C]

	// Outcomes returns a member's recent errors.
	Outcomes func(M) outcome.Report

	// Pool returns the pool that is created for a member if there is none. The name is empty
	// if the member's pool must exist.
	Pool func(member string, cfg C) (name string, settings P)
}

// ErrPoolLeaving says that a member cannot be listed, because its pool is being removed.
var ErrPoolLeaving = errors.New("its pool is being removed")

// A Listing is a member's place in a catalog.
type Listing[T comparable] struct {
	Catalog *catalog.Catalog
	Kind    catalog.Kind
	Name    string
	Member  T

	Pool     Pool   // nil if the member runs on none
	OnRemove func() // ends the member when that pool is removed, and must lead to a call of leave
}

// List adds the member, and returns the function that takes it out again, which may be called
// more than once. It fails with ErrPoolLeaving, or as catalog.Add does.
func (l Listing[T]) List() (existing T, leave func(), err error) {
	unwatch, ok := func() {}, true
	if l.Pool != nil {
		unwatch, ok = l.Pool.OnRemove(l.OnRemove)
	}
	if !ok {
		return existing, nil, ErrPoolLeaving
	}
	if existing, err = catalog.Add(l.Catalog, l.Kind, l.Name, l.Member); err != nil {
		unwatch()
		return existing, nil, err
	}
	return existing, func() {
		catalog.Remove(l.Catalog, l.Kind, l.Name, l.Member)
		unwatch() // last, or a removal of the pool could end while the name is still taken
	}, nil
}
