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

	"github.com/threadpool/threadpool/internal/access"
	"github.com/threadpool/threadpool/internal/histogram"
	"github.com/threadpool/threadpool/internal/throttle"
)

// A Task is work for a pool. Its error is counted, logged and given to the
// AfterExecute hook.
type Task func(ctx context.Context) error

type poolDoor = access.Door[access.Pool]

// A Pool runs tasks on a bounded set of named workers. Its methods are safe
// for concurrent use. Make one with [New] or [Registry.New].
type Pool struct {
	// Two locks guard a pool. Submitters take put, workers take take, and
	// whatever changes the pool's shape takes both, put first. No user code
	// runs under either. Several pools are locked in the order of their names.
	//
	// With both held:
	//
	//   - A worker is busy or free. The queue holds the tasks that wait, and
	//     also those that a free worker is about to pick up; backlog tells them
	//     apart. So hand-off is a queue of capacity 0, and a task is never
	//     refused because a free worker has yet to be scheduled.
	//   - If the queue has a task and a worker is parked, a worker is waking.
	//   - If the queue has a task, the pool has a worker.
	//   - accepted == completed + dropped + busy + helping + queue.len().
	//   - state only advances.

	poolDoor
	name       string
	family     *family
	opts       options
	born       time.Time
	errShut    error
	hardStop   context.Context // the cancellation of every task
	cancel     context.CancelCauseFunc
	draining   context.Context // ends UntilDrain contexts
	beginDrain context.CancelFunc
	terminated chan struct{}

	// Written under a lock, and read without one by every submission.
	timed    atomic.Bool
	stopping atomic.Bool // a drain has begun, so submissions are traced to their origin
	needWake atomic.Bool // a worker is parked and none is waking
	_        [cacheLine]byte

	put      sync.Mutex
	credit   int // tasks that may be queued without a look at the workers' side
	accepted uint64
	rejected uint64

	queue queue

	take      sync.Mutex
	busy      int // workers that have a task
	completed uint64
	failed    uint64
	dropped   uint64
	helping   int           // accepted tasks that run inside another task
	idle      []*worker     // parked, the longest idle first
	waking    *worker       // woken, and has yet to look at the queue
	blocked   list.List     // of *waiter, the longest blocked first
	nudged    *waiter       // woken, and has yet to retry; one slot is kept for it
	guests    list.List     // of *runner
	live      int           // workers' goroutines, guests and drops in progress; delays termination
	watch     chan struct{} // closed when the pool may be idle or flushed
	flush     flushCounts
	reaper    *time.Timer
	reaping   bool // reaper is set
	waits     histogram.Histogram
	runs      histogram.Histogram

	// Written under both locks, read under either.
	cfg     settings
	state   State
	closing bool // Close has begun: only follow-up work is accepted
	workers []*worker
	largest int
	spawned int
	lost    *Undrained // what ShutdownNow cut off, if anything

	reconfiguring sync.Mutex   // held around Reconfigure's edit
	unpacedUntil  atomic.Int64 // on the pool's clock; see paceGrowth
	spareWaiters  sync.Pool
	errorGate     throttle.Gate
	panicGate     throttle.Gate
}

// New returns a running pool. It starts no goroutine until it has a task, and
// needs [Pool.Close] or a shutdown to end the ones it starts.
func New(name string, cfg Config, opts ...Option) (*Pool, error) {
	return newPool(new(family), name, cfg, opts)
}

func newPool(f *family, name string, cfg Config, opts []Option) (*Pool, error) {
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
		family:     f,
		born:       time.Now(),
		errShut:    poolError(name, ErrShutdown),
		terminated: make(chan struct{}),
		cfg:        s,
	}
	for _, opt := range opts {
		if opt != nil {
			opt(&p.opts)
		}
	}
	*access.Open(&p.poolDoor) = poolAccess{p}
	p.hardStop, p.cancel = context.WithCancelCause(context.Background())
	p.draining, p.beginDrain = context.WithCancel(context.Background())
	p.timed.Store(!s.DisableTiming)
	p.queue.init()
	return p, nil
}

// Name returns the name that the pool was made with.
func (p *Pool) Name() string { return p.name }

func (p *Pool) lock() {
	p.put.Lock()
	p.take.Lock()
}

func (p *Pool) unlock() {
	p.take.Unlock()
	p.put.Unlock()
}

// now reads the pool's clock, which is never 0.
func (p *Pool) now() time.Duration { return time.Since(p.born) + 1 }

// stamp is now, or 0 if tasks are not timed.
func (p *Pool) stamp() time.Duration {
	if p.timed.Load() {
		return p.now()
	}
	return 0
}

// free counts the workers that will look at the queue before they run
// anything else. It needs take.
func (p *Pool) free() int { return max(0, min(len(p.workers), p.cfg.MaxPoolSize)-p.busy) }

// backlog counts the tasks that have no worker coming for them. It is negative
// if workers are left over. It needs take.
func (p *Pool) backlog() int { return p.queue.len() - p.free() }
