package executor

// stopDrops are the tasks that a stop has dropped while the pool goes on. That happens
// under the locks, and in callers that must not run user code, so two goroutines do the rest:
//
//	pending ──> Dropped hooks and futures ──> announced ──> OnAbandon, in order
//
// They are two because an OnAbandon may wait for something that the stop drops later, such
// as the batch that it adds to. takeMu guards the fields.
type stopDrops struct {
	pending    []entry
	announcing *activity // keeps the drain waiting for the first goroutine; nil if there is none
	announced  []drop    // the second goroutine is working on the first of these
}

// dropForStop drops a deferred task with ErrStopped. The caller holds both locks, and
// calls findWorkers before it lets go.
func (p *Pool) dropForStop(t *optionTask) {
	e, s := p.dropWaiting(&t.entry), &p.stopDrops
	e.mark = awaited // an open flush waits for its OnAbandon, whoever submitted it
	if p.state < Stop {
		p.tracker.lost.dropped++
	} else {
		e.flags |= notReported // the hard stop has reported it as running
	}
	s.pending = append(s.pending, e)
	if s.announcing == nil {
		s.announcing = p.addDropActivity(awaited)
		p.terminationRefs++
		go p.announceStopDrops()
	}
}

func (p *Pool) announceStopDrops() {
	s := &p.stopDrops
	p.lock()
	if len(s.pending) == 0 {
		p.removeDropActivity(s.announcing)
		s.announcing = nil
		p.unlock()
		p.unref()
		return
	}
	p.sortByAcceptance(s.pending)
	d := p.beginDrop(ErrStopped, s.pending)
	s.pending = nil
	p.unlock()

	defer func() { // also if a hook calls runtime.Goexit
		p.takeMu.Lock()
		defer p.takeMu.Unlock()
		if s.announced = append(s.announced, d); len(s.announced) == 1 {
			go p.abandonStopDrops(d)
		}
		go p.announceStopDrops()
	}()
	d.runHooks()
}

// abandonStopDrops calls the OnAbandon of first's tasks, and then goes on to the next drop.
func (p *Pool) abandonStopDrops(first drop) {
	s := &p.stopDrops
	defer p.unref()
	defer func() { // also if an OnAbandon calls runtime.Goexit
		p.takeMu.Lock()
		defer p.takeMu.Unlock()
		if s.announced[0], s.announced = (drop{}), s.announced[1:]; len(s.announced) > 0 {
			go p.abandonStopDrops(s.announced[0])
		}
	}()
	first.abandon()
}
