package executor

import (
	"context"
	"runtime"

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
	// Finding out which goroutine this is takes microseconds, and a free worker
	// usually has the job sooner.
	prospect := j.prospect()
	if prospect == expected {
		runtime.Gosched()
		prospect = j.prospect()
	}
	p := j.pool
	if prospect == assured || !p.family.onWorkerOf(p) {
		return
	}
	// A free worker should have the job, so that jobs run side by side. It may
	// yet be dismissed instead, so see it arrive.
	for j.prospect() == expected {
		runtime.Gosched()
	}

	p.lock()
	if j.slot == nil {
		p.unlock()
		return
	}
	e := p.unqueue(j.slot)
	p.runHere(&e, true)
}

// A prospect says whether a job will get a worker.
type prospect int

const (
	assured  prospect = iota // it has left the queue, or no task is running that could wait for it
	expected                 // a free worker is on its way to the queue
	stranded                 // it may have to wait for a task to end
)

func (j *job) prospect() prospect {
	p := j.pool
	p.take.Lock()
	defer p.take.Unlock()
	switch {
	case j.slot == nil || p.busy == 0:
		return assured
	case p.backlog() > 0:
		return stranded
	}
	return expected
}
