package executor

// dropAndUnlock releases both locks, and then announces that tasks will never
// run. The pool does not terminate before that is done.
func (p *Pool) dropAndUnlock(reason error, tasks ...entry) {
	p.terminationRefs++
	p.tracker.notify()
	p.unlock()
	defer p.unref()
	p.announceDropped(reason, tasks)
}

// announceDropped runs the Dropped hooks of tasks that will never run, and
// completes their futures.
func (p *Pool) announceDropped(reason error, tasks []entry) {
	announced := 0
	defer func() { // a hook that calls runtime.Goexit must not leave futures hanging
		for _, e := range tasks[announced:] {
			e.finish(reason)
		}
	}()
	for _, e := range tasks {
		for _, h := range p.opts.hooks {
			if h.Dropped != nil {
				p.callHook("Dropped", "", func() { h.Dropped(detach(e.values), reason) })
			}
		}
		announced++
		e.finish(reason)
	}
}

// finish tells the task how it ended, if it is one that wants to know.
func (e *entry) finish(err error) {
	if e.ticket != nil {
		e.ticket.work.Finish(err)
	}
}
