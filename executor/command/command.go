package command

import (
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"
	"weak"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/access"
	"github.com/threadpool/threadpool/internal/histogram"
	"github.com/threadpool/threadpool/internal/tracing"
)

// A Command is the policy for one kind of call to a dependency. It keeps
// nothing of a call once that is over, so make one with [New] and share it. It
// is safe for concurrent use.
type Command struct {
	kindDoor
	*shared
	listeners []func(name string, from, to State) // not shared, since they may lead back to the Command
}

// shared is the state of a command. Two Commands have it: the application's, and a stand-in
// that the registry's catalog holds for the actuator. Only a call in flight leads from here
// to the application's, which can so be garbage-collected.
type shared struct {
	original weak.Pointer[Command] // the application's
	name     string
	label    string // in place of a worker's, in a DrainError or a log
	registry access.Registry
	pool     access.Pool    // nil under Semaphore
	tracer   tracing.Tracer // may be nil
	born     time.Time
	errOpen  error

	settings  atomic.Pointer[settings] // written under mu
	outcomes  [outcomeKinds]atomic.Uint64
	fallbacks fallbacks
	unstarted atomic.Int64 // goroutines made to conclude queued calls that have yet to get going

	mu         sync.Mutex // no user code runs under it
	breaker    breaker
	deadlines  deadlines
	inFlight   int
	latency    histogram.Histogram
	announcing bool // a goroutine is calling the listeners

	reconfiguring sync.Mutex // held around Reconfigure's edit
}

// An Option sets what a [Config] cannot: behaviour that is fixed for the life
// of a command.
type Option func(*options)

type options struct {
	listeners []func(name string, from, to State)
}

// New returns a command. Under [Thread] it runs on the registry's pool named
// cfg.Pool. If there is none, New adds one with Hystrix's defaults: 10 workers
// and no queue. Closing the registry waits for the command's queued calls.
//
// The registry's actuator shows the command until it is garbage-collected or its pool is
// removed, and an fx app logs its breaker. Of several with one name, the actuator shows
// one that the app declares, or else the latest. New fails with [executor.ErrShutdown]
// while the pool is being removed.
func New(pools *executor.Registry, name string, cfg Config, opts ...Option) (*Command, error) {
	switch {
	case !validKey(name):
		return nil, commandError(name, errors.New("the name must be "+keyRule+`, such as "GetOrder"`))
	case pools == nil:
		return nil, commandError(name, errNilRegistry)
	}
	s, err := newSettings(name, cfg)
	if err != nil {
		return nil, err
	}
	var o options
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	c := &Command{listeners: o.listeners, shared: &shared{
		name:     name,
		label:    "command " + name,
		registry: access.RegistryOf(pools),
		tracer:   access.RegistryOf(pools).Tracer(),
		born:     time.Now(),
		errOpen:  commandError(name, ErrOpen),
	}}
	if s.Isolation == Thread {
		pool, err := findOrCreate(pools, s.Pool)
		if err != nil {
			return nil, commandError(name, err)
		}
		c.pool = access.PoolOf(pool)
	}
	c.settings.Store(s)
	c.original = weak.Make(c)
	c.breaker.init(s.Breaker)
	c.deadlines.init(expireWhileUsed(c.original))
	standIn := &Command{shared: c.shared}
	if !access.WeakShelfOf[Command](c.registry.Catalog()).Add(name, c, standIn, c.pool, standIn.stopIdleTimer) {
		return nil, commandError(name, fmt.Errorf("its pool %q is being removed: %w", s.Pool, executor.ErrShutdown))
	}
	return c, nil
}

// defaultPool has Hystrix's defaults.
func defaultPool() executor.Config { return executor.Config{CorePoolSize: 10, KeepAlive: time.Minute} }

func findOrCreate(pools *executor.Registry, name string) (*executor.Pool, error) {
	// In this order, two commands that race for one name both get the pool.
	if pool, err := pools.New(name, defaultPool()); err == nil {
		return pool, nil
	}
	if pool, ok := pools.Get(name); ok {
		return pool, nil
	}
	return pools.New(name, defaultPool()) // the same error, unless a pool has just been removed
}

// Name returns the name that the command was made with.
func (c *Command) Name() string { return c.name }

// Config returns the settings in effect, with the defaults filled in.
func (c *Command) Config() Config { return c.settings.Load().Config }

// Reconfigure changes the settings as one step or, if the result is invalid,
// not at all. edit sees them as declared, so a zero still stands for the
// default. It must not call Reconfigure. Group, Pool and Isolation are fixed.
//
// Calls in flight keep their timeout and their slot. A new Window or SleepWindow
// empties the breaker's window, and an open breaker sleeps anew. Once no longer
// forced, the breaker is closed and its window is empty.
func (c *Command) Reconfigure(edit func(*Config)) error {
	if edit == nil {
		return commandError(c.name, errNilEdit)
	}
	err := c.apply(edit)
	c.announce()
	return err
}

func (c *Command) apply(edit func(*Config)) error {
	c.reconfiguring.Lock()
	defer c.reconfiguring.Unlock()
	old := c.settings.Load()
	declared := old.declared
	edit(&declared)
	s, err := newSettings(c.name, declared)
	if err != nil {
		return err
	}
	if err := settingsTable.StaticChanges(old.Config, s.Config).Err(); err != nil {
		return commandError(c.name, err)
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.settings.Store(s)
	c.breaker.retune(s.Breaker, c.now())
	return nil
}

// never is the end of the command's clock.
const never = time.Duration(math.MaxInt64)

// now reads the command's clock, at half the cost of time.Now.
func (c *Command) now() time.Duration { return time.Since(c.born) }

// after adds without overflow.
func after(now, d time.Duration) time.Duration { return now + min(d, never-now) }

// recovered logs a panic that no pool has seen, since a fallback may hide it
// from the caller too. It takes recover's result.
func (c *Command) recovered(what string, v any) error {
	err := (*executor.PanicError)(access.Recovered(v))
	c.registry.Report(access.Failure{Message: "command " + what + " panicked", Worker: c.label, Err: err, Stack: err.Stack})
	return err
}
