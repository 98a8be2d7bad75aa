package actuator

import (
	"slices"

	"github.com/threadpool/threadpool/internal/catalog"
)

// A roster keeps a record for each of a kind's things, for as long as that thing is
// listed. The monitor's lock guards it.
type roster struct {
	list    func(known []any) (things []any, same bool) // same says that they are the known ones
	watch   func(thing any, b baseline) member
	records map[any]*record // by thing, and not by name: a name can be freed and taken again

	// These are from the last update, or nil if a record has been dropped since.
	things  []any
	inOrder []*record // never changed, only replaced
}

// A record is all that the actuator remembers of one thing.
type record struct {
	member member
	forget func() // erases the origins that POSTs have recorded; nil if there are none
	idle   bool   // at the last sweep: see [idler]

	// Only the reporter uses these.
	logged   map[string]moment[any] // when each sort of finding last was, and its occurrence
	troubled bool                   // it had a finding when last judged
}

// track makes a kind's roster. It calls watch once for each thing that list returns.
func track[T comparable](list func() []T, watch func(T, baseline) member) *roster {
	return &roster{
		list: func(known []any) (things []any, same bool) {
			listed := list()
			if slices.EqualFunc(listed, known, func(a T, b any) bool { return any(a) == b }) {
				return known, known != nil
			}
			for _, thing := range listed {
				things = append(things, thing)
			}
			return things, false
		},
		watch: func(thing any, b baseline) member { return watch(thing.(T), b) },
	}
}

// listed returns the list of a kind whose things are in the catalog.
func listed[T any](h *Handler, kind catalog.Kind) func() []T {
	return func() []T { return catalog.All[T](h.pools.Seam().Catalog(), kind) }
}

// update returns the records of the things that are listed now, and drops the others.
func (r *roster) update(b baseline) (inOrder []*record) {
	things, same := r.list(r.things)
	if same {
		return r.inOrder
	}
	kept := make(map[any]*record, len(things))
	for _, thing := range things {
		rec := r.records[thing]
		if rec == nil {
			rec = &record{member: r.watch(thing, b)}
		}
		kept[thing], inOrder = rec, append(inOrder, rec)
	}
	for thing := range r.records {
		if kept[thing] == nil {
			r.drop(thing)
		}
	}
	r.records, r.things, r.inOrder = kept, things, inOrder
	return inOrder
}

// drop does nothing if the thing has no record here.
func (r *roster) drop(thing any) {
	rec := r.records[thing]
	if rec == nil {
		return
	}
	if rec.forget != nil {
		rec.forget()
	}
	delete(r.records, thing)
	r.things, r.inOrder = nil, nil
}

// onDrop has forget called when a member's record is dropped, or now if it has been.
func (r *roster) onDrop(m member, forget func()) {
	for _, rec := range r.records {
		if rec.member == m {
			rec.forget = forget
			return
		}
	}
	forget()
}
