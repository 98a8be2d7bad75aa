package executor

import (
	"context"
	"math"

	"github.com/threadpool/threadpool/internal/access"
)

// poolAccess implements [access.Pool].
type poolAccess struct{ p *Pool }

func (a poolAccess) Offer(ctx context.Context, work access.Work) (access.Ticket, error) {
	t := &ticket{pool: a.p, work: work}
	if err := a.p.submit(ctx, &entry{ticket: t}, false); err != nil {
		return nil, err
	}
	return t, nil
}

func (a poolAccess) Room() (tasks, workers int) {
	p := a.p
	p.lock()
	defer p.unlock()
	if p.state != Running || p.tracker.closing {
		return 0, 0
	}
	lacking := func(size int) int { return max(0, min(size, math.MaxInt32)-len(p.workers)) }
	tasks = max(0, p.queueRoom()) + lacking(p.cfg.MaxPoolSize)
	eager := max(p.cfg.CorePoolSize, 1)
	if p.cfg.QueueCapacity == 0 {
		eager = p.cfg.MaxPoolSize
	}
	return tasks, min(tasks, max(0, -p.backlog())+lacking(eager))
}

func (a poolAccess) Unflushed() int           { return a.p.tracker.unflushed() }
func (a poolAccess) Catalog() *access.Catalog { return &a.p.tracker.drain.catalog }

// registryAccess implements [access.Registry].
type registryAccess struct{ r *Registry }

func (a registryAccess) ReportTo(report func(access.Failure)) { a.r.drain.report = report }
func (a registryAccess) Report(f access.Failure)              { a.r.failures.write(a.r.drain.report, f) }
func (a registryAccess) Stopping() context.Context            { return a.r.stopping }
func (a registryAccess) Catalog() *access.Catalog             { return &a.r.drain.catalog }
func (a registryAccess) Own(hook uint32)                      { a.r.drain.owner.Store(hook) }

func (a registryAccess) Skip(pool string) {
	if p, ok := a.r.Get(pool); ok {
		p.tracker.skip()
		a.r.holds.tracker.skip()
	}
}

func (a registryAccess) Close(ctx, grace context.Context) error { return a.r.close(ctx, grace) }

func (a registryAccess) Flush(ctx context.Context, unstopped uint32) error {
	a.r.beginStop()
	return flush(ctx, a.r.members, uint16(unstopped))
}

func (a registryAccess) Hold(ctx context.Context, name string) (access.Hold, error) {
	h := a.r.holds.take(ctx, name)
	if h == nil {
		return nil, ErrShutdown
	}
	return h, nil
}
