package executor

import (
	"context"

	"github.com/threadpool/threadpool/internal/goid"
)

// admitGuest registers work that takes no worker but that the drain waits for.
// It needs both locks.
func (p *Pool) admitGuest(e *entry, name string) *runner {
	r := &runner{pool: p, name: name, scope: p.hardStop, task: *e}
	r.place = p.guests.PushBack(r)
	p.live++
	r.begin(p.stamp())
	return r
}

// dismissGuest undoes admitGuest, except that the caller must still release
// the pool. It needs take.
func (p *Pool) dismissGuest(r *runner) {
	r.end()
	p.guests.Remove(r.place)
	p.notify()
}

// runHere runs e on the calling goroutine. It is called with both locks and
// releases them. Only a task that was accepted counts as completed.
func (p *Pool) runHere(e *entry, accepted bool) {
	r := p.admitGuest(e, "")
	if accepted {
		p.helping++
	}
	p.unlock()

	p.family.bind(r, goid.Current())
	if host := r.outer; host != nil {
		p.take.Lock()
		r.name = host.name
		if host.pool == p {
			r.scope = host.scope
		}
		p.take.Unlock()
	}

	job := e.job
	defer func() { // also after runtime.Goexit
		p.family.unbind(r)
		now := p.stamp()
		p.take.Lock()
		if accepted {
			p.helping--
			p.tally(r, now)
		}
		p.dismissGuest(r)
		p.take.Unlock()
		if job != nil {
			job.work.Finish(r.err)
		}
		p.release()
	}()
	r.run(r.newContext())
}

// A hold is a guest with no task: see [access.Hold].
type hold struct {
	runner *runner
	ctx    context.Context
}

func (p *Pool) hold(ctx context.Context, name string) (*hold, bool) {
	e := entry{values: valuesOf(ctx), owner: p.family.owner.Load()}
	open := p.enter(ctx, &e)
	defer p.unlock()
	if !open {
		return nil, false
	}
	r := p.admitGuest(&e, name)
	return &hold{r, r.newContext()}, true
}

func (h *hold) Context() context.Context { return h.ctx }

func (h *hold) Bind() { h.runner.pool.family.bind(h.runner, goid.Current()) }

func (h *hold) Release() {
	r, p := h.runner, h.runner.pool
	if r.goroutine.Load() != 0 {
		p.family.unbind(r)
	}
	p.take.Lock()
	p.dismissGuest(r)
	p.take.Unlock()
	p.release()
}
