package executor

import (
	"cmp"
	"slices"
)

// A drop is a group of tasks that will never run again, on their way to being told
// so. It begins under the pool's locks, and is announced outside them. The pool does
// not terminate in between.
type drop struct {
	pool   *Pool
	reason error
	tasks  []entry // in the order accepted

	abandoning *activity // stands for the OnAbandon calls in the drain; nil if there are none
}

// dropWaiting takes a queued or deferred task out of the pool, and counts it as dropped.
// The caller holds both locks, and passes the result to beginDrop.
func (p *Pool) dropWaiting(at *entry) (e entry) {
	p.ended.dropped++
	t := at.options()
	if t == nil {
		return p.unqueue(at)
	}
	e = p.takeOut(t)
	p.release(t, p.stamp())
	return e
}

// sortByAcceptance puts tasks in the order accepted. The caller holds putMu.
func (p *Pool) sortByAcceptance(tasks []entry) {
	slices.SortFunc(tasks, func(a, b entry) int { return cmp.Compare(p.number(&a), p.number(&b)) })
}

// dropAndUnlock releases both locks, and then announces that tasks will never run.
func (p *Pool) dropAndUnlock(reason error, tasks ...entry) {
	d := p.beginDrop(reason, tasks)
	p.unlock()
	d.announce()
}

// beginDrop is the part that needs both locks. The caller must announce the result.
func (p *Pool) beginDrop(reason error, tasks []entry) drop {
	d := drop{pool: p, reason: reason, tasks: tasks}
	p.terminationRefs++
	if slices.ContainsFunc(tasks, func(e entry) bool { return e.options() != nil }) {
		d.abandoning = p.beginAbandoning(reason, tasks)
		p.findWorkers() // for those that were behind them on their keys
	}
	p.tracker.notify()
	return d
}

// announce runs the Dropped hooks, completes the futures, and calls each OnAbandon.
func (d *drop) announce() {
	defer d.pool.unref()
	defer d.abandon() // also if a hook calls runtime.Goexit
	d.runHooks()
}

func (d *drop) runHooks() {
	p, announced := d.pool, 0
	defer func() { // a hook that calls runtime.Goexit must not leave futures hanging
		for _, e := range d.tasks[announced:] {
			e.finish(d.reasonFor(&e))
		}
	}()
	for _, e := range d.tasks {
		reason := d.reasonFor(&e)
		for _, h := range p.opts.hooks {
			if h.Dropped != nil {
				p.callHook("Dropped", "", func() { h.Dropped(detach(e.values), reason) })
			}
		}
		announced++
		e.finish(reason)
	}
}

// reasonFor adds to the drop's reason the last error of a task that was in a backoff.
func (d *drop) reasonFor(e *entry) error {
	if t := e.options(); t != nil && t.extras != nil && t.extras.lastErr != nil {
		return &bothErrors{d.reason, t.extras.lastErr}
	}
	return d.reason
}

// hasWork reports whether the task is one that wants to know how it ended.
func (e *entry) hasWork() bool { return e.ticket != nil && e.ticket.work != nil }

func (e *entry) finish(err error) {
	if e.hasWork() {
		e.ticket.work.Finish(err)
	}
}
