package executor

import (
	"context"

	"github.com/threadpool/threadpool/internal/access"
)

// A job is a task that can be found in the queue, and that is told how it ended.
type job struct {
	pool *Pool
	work access.Work
	ctx  taskContext // set when it starts; here to save an allocation
	slot *entry      // where it is queued, or nil; set under put, then guarded by take
}

// Withdraw implements [access.Ticket].
func (j *job) Withdraw(reason error) bool {
	p := j.pool
	p.lock()
	if j.slot == nil {
		p.unlock()
		return false
	}
	p.dropped++
	p.dropAndUnlock(reason, p.unqueue(j.slot))
	return true
}

// help runs the job on the calling goroutine if that is one of the pool's own
// workers, about to wait without a deadline for a job that is still queued.
func (j *job) help(ctx context.Context) {
	if _, bounded := ctx.Deadline(); bounded || ctx.Err() != nil {
		return
	}
	p := j.pool
	// Finding out which goroutine this is takes microseconds. It can be spared
	// if a worker is coming for the job and ctx is not one of the pool's.
	c := taskOf(ctx)
	p.take.Lock()
	suspect := j.slot != nil && (p.backlog() > 0 || c != nil && c.runner.pool == p)
	p.take.Unlock()
	if !suspect || !p.family.onWorkerOf(p) {
		return
	}

	p.lock()
	if j.slot == nil {
		p.unlock()
		return
	}
	e := p.unqueue(j.slot)
	p.runHere(&e, true)
}
