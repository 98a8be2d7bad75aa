package command

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/histogram"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/tracing"
)

// A Command is the policy for one kind of call to a dependency. It keeps
// nothing of a call once that is over, so make one with [New] and share it. It
// is safe for concurrent use.
type Command struct {
	name      string
	label     string // in place of a worker's, in a DrainError or a log
	madeWith  Config // with the defaults filled in
	listeners []func(name string, from, to State)
	leave     func() // frees the name; mu guards it
	closed    atomic.Bool
	registry  seam.Registry
	pool      seam.Pool      // nil under Semaphore
	tracer    tracing.Tracer // may be nil
	born      time.Time

	settings  atomic.Pointer[settings]   // written under mu
	errOpen   atomic.Pointer[openErrors] // likewise; nil until the breaker has opened
	outcomes  [outcomeKinds]atomic.Uint64
	fallbacks fallbacks
	queued    atomic.Int64 // how many of the calls in deadlines have not started
	unstarted atomic.Int64 // goroutines made to conclude queued calls that have yet to get going

	mu         sync.Mutex // no user code runs under it
	breaker    breaker
	deadlines  deadlines
	inFlight   int // calls that hold a slot
	hung       int // see load
	latency    histogram.Histogram
	announcing bool // a goroutine is calling the listeners

	reconfiguring sync.Mutex // held around Reconfigure's edit

	failures failureLog
}

// An Option sets what a [Config] cannot: behaviour that is fixed for the life
// of a command.
type Option func(*options)

type options struct {
	listeners []func(name string, from, to State)
}

// New returns a command. Under [Thread] it runs on the registry's pool named
// cfg.Pool. If there is none, New adds one with no queue, and up to 10 workers that leave
// after an idle minute. Closing the registry waits for the command's queued calls.
//
// A registry has one command of each name, which its actuator shows until [Command.Close] or the
// removal of its pool. If there is one already, New returns that, and ignores opts; it fails if that one was
// made with other settings. It fails with [executor.ErrShutdown] while the pool is being removed.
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
	app := pools.Seam().App()
	c := &Command{
		name: name, label: "command " + name, madeWith: s.Config, listeners: o.listeners,
		registry: pools.Seam(), tracer: app.Tracer, born: time.Now(),
	}
	if app.BreakerMoved != nil {
		c.listeners = slices.Insert(c.listeners, 0, func(name string, from, to State) { app.BreakerMoved(name, from, to) })
	}
	if existing, found := catalog.Get[*Command](c.registry.Catalog(), catalog.Commands, name); found {
		return existing.ifMadeWith(s.Config) // before a pool is made for nothing
	}
	if s.Isolation == Thread {
		pool, err := findOrCreate(pools, s.Pool)
		if err != nil {
			return nil, commandError(name, err)
		}
		if c.pool = pool.Seam(); c.tracer != nil {
			c.tracer = c.tracer.OnPool(s.Pool)
		}
	}
	c.settings.Store(s)
	c.breaker.init(s.Breaker, c.prepareRefusalsLocked)
	c.deadlines.init(c.expire)
	return c.list()
}

func (c *Command) list() (*Command, error) {
	c.mu.Lock() // so that Close finds leave set
	defer c.mu.Unlock()
	existing, leave, err := seam.Listing[*Command]{
		Catalog: c.registry.Catalog(), Kind: catalog.Commands, Name: c.name, Member: c, Pool: c.pool, OnRemove: c.Close,
	}.List()
	c.leave = leave
	switch err {
	case nil:
		return c, nil
	case catalog.ErrTaken:
		return existing.ifMadeWith(c.madeWith)
	}
	return nil, c.errPoolLeaving()
}

func (c *Command) errPoolLeaving() error {
	return commandError(c.name, fmt.Errorf("its pool %q is being removed: %w", c.madeWith.Pool, executor.ErrShutdown))
}

// ifMadeWith is New's answer when c has the name already.
func (c *Command) ifMadeWith(cfg Config) (*Command, error) {
	if c.pool != nil && c.pool.IsLeaving() {
		return nil, c.errPoolLeaving()
	}
	current := c.Config()
	for _, row := range settingsTable.Rows {
		if had, given := row.Get(c.madeWith).Text, row.Get(cfg).Text; had != given && !reflect.DeepEqual(current, cfg) {
			return nil, commandError(c.name, fmt.Errorf("duplicate name: the registry has this command with a %s of %q, not %q: "+
				"use Reconfigure, Close that one, or choose another name", row.Name, had, given))
		}
	}
	return c, nil
}

// Close frees the command's name, and the actuator forgets it. Calls in flight carry on, and
// later ones get [executor.ErrShutdown]. The pool stays. A command that lasts as long as its
// registry needs no Close.
func (c *Command) Close() {
	c.closed.Store(true)
	c.mu.Lock()
	leave := c.leave
	c.deadlines.close()
	c.mu.Unlock()
	if leave != nil {
		leave()
	}
}

// defaultPool has Hystrix's sizes. Its workers leave when idle, since an app may have a command for each tenant.
func defaultPool() executor.Config {
	return executor.Config{CorePoolSize: 10, KeepAlive: time.Minute, AllowCoreTimeout: true}
}

func findOrCreate(pools *executor.Registry, name string) (*executor.Pool, error) {
	for { // another goroutine may make or remove the pool between any two steps
		if pool, ok := pools.Get(name); ok {
			return pool, nil
		}
		if pool, err := pools.New(name, defaultPool()); !errors.Is(err, catalog.ErrTaken) {
			return pool, err
		}
	}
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
	err := (*executor.PanicError)(seam.Recovered(v))
	c.registry.Report(seam.Failure{Message: "command " + what + " panicked", Worker: c.label, Err: err, Stack: err.Stack})
	return err
}
