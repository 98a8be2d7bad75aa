// How a pool works
//
// A task is accepted by a submitter, waits in the queue, and is run by a
// worker, which is a goroutine that the pool owns. A worker is busy if it has a
// task, and free otherwise. A free worker is either parked or on its way to
// look at the queue.
//
// # States
//
//	Running ──> Shutdown ──> Stop ──> Tidying ──> Terminated
//	                └─────────────────────^
//
// The state only advances. Shutdown refuses new tasks and runs the queue out.
// Stop has dropped the queue and cancelled the running tasks. From either, the
// pool terminates once no goroutine still works for it (shutdown.go).
//
// # Locks
//
// Submitters take putMu and workers take takeMu, so the two sides rarely wait
// for each other. Whatever needs an exact picture, or changes the pool's shape,
// takes both, putMu first. Several pools are locked in the order of their names.
// A function whose name ends in Locked needs both, unless its comment says that one is
// enough, and one that ends in AndUnlock releases them. No user code runs under either lock.
//
// Releasing both settles the pool (settleLocked). So code that holds both only moves
// tasks about and changes settings, and these are true again whenever it has finished:
//
//   - accepted == completed + dropped + busy + inline + queued + deferred.
//   - If the queue has a task, the pool has a worker.
//   - If the queue has a task and a worker is parked, some worker is waking.
//   - If there is room for the longest blocked submitter, it is waking.
//
// The queue holds the tasks that must wait, and also those that a free worker is
// about to pick up. The backlog is only the first kind, and is what
// QueueCapacity limits. So direct hand-off is simply a capacity of 0, and a task
// is never refused because a free worker has yet to be scheduled.
//
// A task with options may be deferred: it waits outside the queue for its key, its delay
// or a backoff, and joins the queue when it could start (deferred.go).
//
// A pool that has a rate, or is paused, holds tasks in its queue while workers are free. Its timer then stands
// in for the worker of the second and third rules (rate.go).
//
// The limit is how many tasks may run at once. It is MaxPoolSize, unless the pool is
// adaptive (resize_adaptive.go). When it falls, workers leave as their tasks end.
//
// # Credit
//
// To know whether there is room, a submitter would need both locks. So settling the
// pool counts all the room there is, and stores that as credit. Submitters spend it
// under putMu alone: this is the fast path (submit.go). It is safe because workers only
// ever make more room. Whatever takes room away, such as a resize, holds both locks, and
// so has the credit counted again. With no credit left, a submitter takes both (admit.go).
//
// # Waking
//
// Parked workers form a stack. A submitter wakes the top one only if no worker
// is waking already, and that worker wakes the next if tasks remain. So a burst
// reaches every worker, and a trickle keeps one warm. The flag needWake lets a
// submitter skip takeMu when there is nobody to wake (worker.go). Submitters that
// wait for room are woken one at a time in a similar way (block.go).
//
// # The drain
//
// Close, and the stop of an app, must know who is submitting. That is slow, so the fast path is off
// once either has begun. drain.go has the rest.

package executor

import (
	"container/list"
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/threadpool/threadpool/internal/outcome"
)

// A Task is work for a pool. Its error is counted, logged and given to the
// AfterExecute hook.
type Task func(ctx context.Context) error

// A Pool runs tasks on a bounded set of named workers. Its methods are safe
// for concurrent use. Make one with [New] or [Registry.New].
type Pool struct {
	name       string
	opts       options
	born       time.Time
	errShut    error
	terminated chan struct{}
	tracker    tracker

	// Written under a lock, and read without one by every submission.
	timed       atomic.Bool
	stampsQueue atomic.Bool          // tasks are timed, or may expire
	needWake    atomic.Bool          // a worker is parked and none is waking
	_           [cacheLine + 32]byte // the extra starts a line at putMu

	putMu    sync.Mutex
	credit   int
	accepted uint64
	rejected uint64

	queue queue // putMu guards its tail, and takeMu its head

	takeMu         sync.Mutex
	busy           int // workers that have a task
	inline         int // accepted tasks that run inside another task
	ended          endings
	ranked         rankedTasks
	parked         parkedWorkers
	blocked        blockedSubmitters
	deferred       deferredTasks
	workInProgress int // workers' goroutines, inline runs, drops and saves in progress

	// Written under both locks, read under either.
	cfg      settings
	adaptive *adaptation // nil unless the pool is adaptive
	limit    int         // how many tasks may run at once; every bound uses it in place of MaxPoolSize
	state    State
	workers  []*worker
	largest  int // the most workers there have been
	spawned  int // how many workers there have been, to number the next

	reconfiguring        sync.Mutex    // held around Reconfigure's edit
	unpacedUntil         atomic.Int64  // on the pool's clock; see paceGrowth
	terminatingGoroutine atomic.Uint64 // the goroutine that runs the Terminated hooks, or 0
	outcomes             outcome.Log
	terms                termsTable
	spareTasks           spareTasks
	removal              removal
	gate                 gate
	waitingGroups        list.List // of *group: those that have had to wait for their turn; putMu guards it
}

// New returns a running pool. It starts no goroutine until it has a task, and
// needs [Pool.Close] or a shutdown to end the ones it starts.
func New(name string, cfg Config, opts ...Option) (*Pool, error) {
	return newPool(new(drain), name, cfg, opts)
}

func newPool(d *drain, name string, cfg Config, opts []Option) (*Pool, error) {
	switch {
	case strings.TrimSpace(name) == "":
		return nil, fmt.Errorf("executor %q: the name is empty: give the pool one, such as \"orders\"", name)
	case !utf8.ValidString(name):
		return nil, fmt.Errorf("executor %q: the name must be valid UTF-8", name)
	}
	s, err := newSettings(name, cfg)
	if err != nil {
		return nil, err
	}
	p := &Pool{
		name:       name,
		born:       time.Now(),
		errShut:    poolError(name, ErrShutdown),
		terminated: make(chan struct{}),
		ranked:     rankedTasks{firsts: taskHeap{kind: byRank}},
	}
	for _, opt := range opts {
		if opt != nil {
			opt(&p.opts)
		}
	}
	p.opts.tracer = d.tracerFor(name)
	p.tracker.init(d, name, poolMember{p}, &p.takeMu)
	p.setSettingsLocked(s)
	p.queue.init()
	p.deferred.init(p)
	return p, nil
}

// Name returns the name that the pool was made with.
func (p *Pool) Name() string { return p.name }

func (p *Pool) lock() {
	p.putMu.Lock()
	p.takeMu.Lock()
}

// unlock settles the pool, and releases both locks.
func (p *Pool) unlock() {
	p.settleLocked()
	p.takeMu.Unlock()
	p.putMu.Unlock()
}

// settleLocked draws the consequences of whatever was done under both locks, so that no
// other code has to: it finds workers for the queued tasks, offers any room to the longest
// blocked submitter, counts the rest as credit, and tells the drain.
func (p *Pool) settleLocked() {
	p.findWorkersLocked()
	if p.state != Running && p.queuedLocked() == 0 { // some may have parked at the gate
		p.parked.wakeAll()
	}
	if first := p.blocked.nextToWake(); first != nil {
		if _, _, why := p.placeForLocked(first.options); why != poolFull {
			p.blocked.wakeFirst()
		}
	}
	p.wakeForSharesLocked()
	p.credit = p.newCreditLocked()
	p.hurryBatchesLocked()
	p.tracker.publishLocked()
}

// now reads the pool's clock, which starts with the pool and is never 0.
func (p *Pool) now() time.Duration { return time.Since(p.born) + 1 }

// timeAt converts a reading of that clock.
func (p *Pool) timeAt(at time.Duration) time.Time { return p.born.Add(at - 1) }

// stamp is now, or 0 if nothing needs to know how long tasks run.
func (p *Pool) stamp() time.Duration {
	if p.timed.Load() {
		return p.now()
	}
	return 0
}

// ifTimedLocked is now, or 0 if tasks are not timed. Either lock is enough.
func (p *Pool) ifTimedLocked(now time.Duration) time.Duration {
	if p.cfg.DisableTiming {
		return 0
	}
	return now
}

// queueStamp is now, or 0 if nothing needs to know when a task was queued.
func (p *Pool) queueStamp() time.Duration {
	if p.stampsQueue.Load() {
		return p.now()
	}
	return 0
}

// freeWorkersLocked counts the workers that will look at the queue before they run anything else. takeMu is
// enough.
func (p *Pool) freeWorkersLocked() int { return max(0, min(len(p.workers), p.limit)-p.busy) }

// backlogLocked counts the queued tasks that have no worker coming for them. It is negative if free workers
// are left over. takeMu is enough.
func (p *Pool) backlogLocked() int {
	if p.gate.on {
		return p.queuedLocked()
	}
	return p.queuedLocked() - p.freeWorkersLocked()
}
