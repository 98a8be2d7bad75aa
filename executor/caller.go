package executor

import (
	"context"
	"slices"

	"github.com/threadpool/threadpool/internal/goid"
)

// A caller is a task, or a callback, that cannot end until some call has returned. The call is made on the
// caller's own goroutine, or by a task of a group that the caller waits for. Such a call must not wait for
// anything that waits for one of its callers.
type caller struct {
	tracker    *tracker
	topic      helpTopic // zero unless it is a task with options
	isCallback bool
}

type callers []caller

// callersOf returns the callers of the current call, and the innermost activity of d's on this goroutine or
// nil. ctx leads to the pools of another registry. It costs microseconds.
func (d *drain) callersOf(ctx context.Context) (all callers, own *activity) {
	id := goid.Current()
	own = d.goroutines.at(id)
	all.addNested(own)
	if _, a := taskOf(ctx); a != nil && a.tracker.drain != d {
		all.addNested(a.tracker.drain.goroutines.at(id))
	}
	return all, own
}

// addNested adds an activity of this goroutine, which may be nil, those that it runs inside, and their callers.
func (all *callers) addNested(a *activity) {
	for ; a != nil; a = a.outer {
		own := caller{tracker: a.tracker, isCallback: a.isCallback}
		if a.options != nil {
			own.topic = a.options.helpTopic()
		}
		all.add(own)
		if a.groupCallers != nil {
			all.add(*a.groupCallers...)
		}
	}
}

func (all *callers) add(more ...caller) {
	for _, c := range more {
		if !slices.Contains(*all, c) {
			*all = append(*all, c)
		}
	}
}

// hold reports whether one of them keeps the tasks of a topic from starting.
func (all callers) hold(topic helpTopic) bool {
	return slices.ContainsFunc(all, func(c caller) bool { return c.topic == topic })
}

func (all callers) includeCallbackOf(p *Pool) bool {
	return slices.Contains(all, caller{tracker: &p.tracker, isCallback: true})
}

// runsFor records that the ticket's task, which is running on this goroutine, belongs to a group.
func (t *ticket) runsFor(group *callers) { t.ctx.activity.groupCallers = group }

// refuseOwnTask returns an error if one of the members would wait for itself.
func (d *drain) refuseOwnTask(ctx context.Context, all members) error {
	waiting, _ := d.callersOf(ctx)
	for _, c := range waiting {
		if slices.Contains(all, c.tracker) {
			return poolError(c.tracker.name, errOwnTask)
		}
	}
	return nil
}
