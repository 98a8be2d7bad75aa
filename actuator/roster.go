package actuator

import (
	"time"

	"github.com/threadpool/threadpool/internal/catalog"
)

// A roster keeps a record for each of a kind's things, for as long as that thing is
// listed. The monitor's lock guards it.
type roster struct {
	list    func() []any
	watch   func(thing any, b baseline) member
	records map[any]*record // by thing, and not by name: a name can be freed and taken again
}

// A record is all that the actuator remembers of one thing.
type record struct {
	member member
	logged map[string]time.Time // when each sort of finding last was; only the reporter uses it
	forget func()               // erases the origins that POSTs have recorded; nil if there are none
}

// track makes a kind's roster. It calls watch once for each thing that list returns.
func track[T comparable](list func() []T, watch func(T, baseline) member) *roster {
	return &roster{
		list: func() (things []any) {
			for _, thing := range list() {
				things = append(things, thing)
			}
			return things
		},
		watch: func(thing any, b baseline) member { return watch(thing.(T), b) },
	}
}

// listed returns the list of a kind whose things are in the catalog.
func listed[T any](h *Handler, kind catalog.Kind) func() []T {
	return func() []T { return catalog.All[T](h.pools.Seam().Catalog(), kind) }
}

// update returns the records of the things that are listed now, and drops the others.
func (r *roster) update(b baseline) (listed []*record) {
	things := r.list()
	kept := make(map[any]*record, len(things))
	for _, thing := range things {
		rec := r.records[thing]
		if rec == nil {
			rec = &record{member: r.watch(thing, b)}
		}
		kept[thing], listed = rec, append(listed, rec)
	}
	for thing := range r.records {
		if kept[thing] == nil {
			r.drop(thing)
		}
	}
	r.records = kept
	return listed
}

// drop does nothing if the thing has no record here.
func (r *roster) drop(thing any) {
	if rec := r.records[thing]; rec != nil && rec.forget != nil {
		rec.forget()
	}
	delete(r.records, thing)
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
