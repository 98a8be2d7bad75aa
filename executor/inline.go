package executor

// runInline runs e on the calling goroutine, in place of a worker. The caller
// holds both locks, which runInline releases. A task that was not accepted, as
// under CallerRuns, does not count as completed.
func (p *Pool) runInline(e *entry, accepted bool) {
	r := &runner{pool: p, task: *e}
	p.tracker.addLocked(&r.activity, "", e)
	r.applyOptions()
	r.startClock(p.ifTimed(p.stamp()))
	p.terminationRefs++
	if accepted {
		p.inline++
	}
	p.unlock()

	goroutines := &p.tracker.drain.goroutines
	goroutines.bind(&r.activity)
	if outer := r.outer; outer != nil { // it runs inside another task, and goes by that one's name
		p.takeMu.Lock()
		r.name = outer.name
		if outer.tracker == r.tracker {
			r.scope = outer.scope
		}
		p.takeMu.Unlock()
	}

	defer r.endInline(accepted) // also after runtime.Goexit
	defer r.recoverTask()
	r.call(r.newContext())
}

func (r *runner) endInline(accepted bool) {
	p, ticket := r.pool, r.ticketToFinish()
	p.tracker.drain.goroutines.unbind(&r.activity)
	now := p.stamp()
	p.lock()
	if accepted {
		p.inline--
		p.ended.record(r, now)
	} else {
		p.ended.callerRan++
	}
	r.settleLocked(now)
	r.task = entry{}
	p.tracker.removeLocked(&r.activity)
	p.unlock()
	if ticket != nil {
		ticket.finish(r.err)
	}
	p.unref()
}

// calledByWorker reports whether the calling goroutine is one of the pool's
// workers. It costs microseconds.
func (p *Pool) calledByWorker() bool { return p.tracker.drain.goroutines.current().isWorkerOf(p) }
