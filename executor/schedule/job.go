package schedule

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/outcome"
	"github.com/threadpool/threadpool/internal/seam"
)

// A Job runs a task at the times that its [Config] gives. Make one with [New]. Its
// methods are safe for concurrent use.
type Job struct {
	name string
	task executor.Task
	lock Lock // nil unless OncePerFleet is set
	pool seam.Pool

	reconfiguring sync.Mutex // held around Reconfigure's edit

	mu       sync.Mutex // no user code runs under it
	settings *settings  // written under reconfiguring too
	started  bool
	stopped  bool   // Stop has been called, and the name is free
	leave    func() // frees the name, and stops watching the pool; nil if New has failed
	plan     plan
	past     past
	timer    *time.Timer // nil until the first time is planned
	run      *run        // from its offer to the pool until it has ended; nil if the job is idle
	history  history
	fleet    fleetView

	failures failureLog
	outcomes outcome.Log
}

// An Option sets what a [Config] cannot: behaviour that is fixed for the life of a job.
type Option func(*options)

type options struct{ lock Lock }

// WithLock sets the lock that [Config.OncePerFleet] needs. Other jobs never ask it.
func WithLock(lock Lock) Option { return func(o *options) { o.lock = lock } }

// New returns a job that has not been started. Its name must be unique among the
// registry's jobs, and the actuator shows it until [Job.Stop], which removing its pool
// calls too. New fails with [executor.ErrShutdown] if the job's pool has begun to stop.
func New(pools *executor.Registry, name string, cfg Config, task executor.Task, opts ...Option) (*Job, error) {
	j := &Job{name: name, task: task}
	if err := j.init(pools, cfg, opts); err != nil {
		return nil, j.wrap(err)
	}
	return j, nil
}

func (j *Job) init(pools *executor.Registry, cfg Config, opts []Option) error {
	var o options
	for _, opt := range opts {
		if opt != nil {
			opt(&o)
		}
	}
	s, problems := parse(cfg)
	switch {
	case strings.TrimSpace(j.name) == "":
		return errors.New(`the name is empty: give the job one, such as "sweep"`)
	case !utf8.ValidString(j.name):
		return errors.New("the name must be valid UTF-8")
	case pools == nil:
		return errors.New("the registry is nil: make one with executor.NewRegistry")
	case j.task == nil:
		return errors.New("the task is nil: pass a function to run")
	case len(problems) > 0:
		return problems.Err()
	case cfg.OncePerFleet && o.lock == nil:
		return errors.New("OncePerFleet is set but there is no Lock: add natsfx.ScheduleLock to the app, or pass schedule.WithLock")
	case cfg.OncePerFleet:
		j.lock = o.lock
	}

	pool, err := findPool(pools, cfg.withDefaults().Pool)
	if err != nil {
		return err
	}
	if j.pool = pool.Seam(); j.pool.Stopping().Err() != nil {
		return executor.ErrShutdown
	}
	j.setSettingsLocked(s)
	j.failures.init(j)

	j.mu.Lock() // the catalog makes j visible to other goroutines
	defer j.mu.Unlock()
	_, leave, err := seam.Listing[*Job]{Catalog: j.pool.Catalog(), Kind: catalog.Jobs, Name: j.name, Member: j, Pool: j.pool, OnRemove: j.Stop}.List()
	switch err {
	case seam.ErrPoolLeaving:
		return executor.ErrShutdown
	case catalog.ErrTaken:
		return errors.New("duplicate name: the registry already has this job, so stop that one or choose another name")
	}
	unwatchStop := context.AfterFunc(j.pool.Stopping(), j.halt)
	j.leave = func() {
		unwatchStop()
		leave()
	}
	return nil
}

func findPool(pools *executor.Registry, name string) (*executor.Pool, error) {
	pool, exists := pools.Get(name)
	if exists {
		return pool, nil
	}
	if name != defaultPoolName {
		return nil, fmt.Errorf("there is no pool %q: declare it, or leave Pool empty for %s", name, defaultPoolName)
	}
	_, err := pools.New(name, defaultPool())
	if pool, exists = pools.Get(name); exists { // another job may have created it first
		return pool, nil
	}
	return nil, err
}

// setSettingsLocked stores s. A zone's table takes kilobytes, so the jobs of a registry share one copy of
// each. A new job needs no lock.
func (j *Job) setSettingsLocked(s *settings) {
	s.zone, _ = catalog.Add(j.pool.Catalog(), catalog.Zones, s.Zone, s.zone)
	j.settings = s
}

func (j *Job) wrap(err error) error { return fmt.Errorf("job %q: %w", j.name, err) }

// Name returns the name that the job was made with.
func (j *Job) Name() string { return j.name }

// Config returns the settings in effect, with Pool filled in.
func (j *Job) Config() Config { return j.declared().withDefaults() }

func (j *Job) declared() Config {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.settings.Config
}

// Start lets the job's times come, until [Job.Stop] or until its pool begins to stop.
// It does nothing if the job has been started or has ended.
func (j *Job) Start() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.started {
		return
	}
	if j.started = true; j.activeLocked() {
		now := time.Now()
		j.past.since = now
		j.plan.begin(j.settings, now)
		j.setTimerLocked(now)
	}
}

// Stop ends the job for good, and frees its name. It does not wait for a run in progress,
// or cancel it. A due time that still waits for a worker is not run.
func (j *Job) Stop() {
	j.mu.Lock()
	leave := j.leave
	j.stopped = true
	j.mu.Unlock()
	if leave != nil {
		leave()
	}
	j.halt()
}

// endedLocked reports whether the job will begin no more runs.
func (j *Job) endedLocked() bool { return j.stopped || j.pool.Stopping().Err() != nil }

// activeLocked reports whether the job's times come.
func (j *Job) activeLocked() bool { return j.started && !j.settings.Paused && !j.endedLocked() }

// halt tidies up after the job has ended. Nothing depends on how soon it is called.
func (j *Job) halt() {
	j.mu.Lock()
	withdrawn := j.replanLocked()
	j.mu.Unlock()
	withdrawn.giveUp()
	j.failures.flush()
}

// RunNow submits one run, and does not wait for it. It works before Start and while the
// job is paused, does not ask the lock, and does not move the job's times. The run gets
// ctx's values, but not its cancellation. Once accepted it is drained like any other task.
//
// RunNow fails with [executor.ErrSaturated], which is not counted as a skip, if the job
// is running or its pool is full, and with [executor.ErrShutdown] once the job has ended.
func (j *Job) RunNow(ctx context.Context) error {
	if ctx == nil {
		return j.wrap(errors.New("the context is nil: pass context.Background() if there is no other"))
	}
	r, err := j.newManualRun()
	if err == nil {
		err = r.offer(ctx)
	}
	if err != nil {
		return j.wrap(err)
	}
	return nil
}

func (j *Job) newManualRun() (*run, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch {
	case j.endedLocked():
		return nil, refusal{"it has been stopped", executor.ErrShutdown}
	case j.run != nil:
		return nil, refusal{"its previous run has not ended", executor.ErrSaturated}
	}
	return j.newRunLocked(time.Time{}), nil
}

// A refusal matches one of the pool's errors, whose own text would blame the pool.
type refusal struct {
	message string
	matches error
}

func (e refusal) Error() string { return e.message }
func (e refusal) Unwrap() error { return e.matches }

// Reconfigure changes the settings as one step or, if the result is invalid, not at all.
// edit sees them as declared, and must not call Reconfigure. Pool and OncePerFleet are
// fixed. To change the kind of timing, clear the old one.
//
// After a new timing or a pause, the next run is the rate or the delay after the last, and
// at once only if that has passed. A cron job goes on at the next of its times, and a
// fleet-wide rate at the first that is at least the rate after the last. A run in progress
// is not affected.
func (j *Job) Reconfigure(edit func(*Config)) error {
	if edit == nil {
		return j.wrap(errors.New("the edit is nil: pass a function that changes the Config"))
	}
	withdrawn, err := j.reconfigure(edit)
	if err != nil {
		return j.wrap(err)
	}
	withdrawn.giveUp() // under no lock, since it calls the pool's Dropped hook
	return nil
}

func (j *Job) reconfigure(edit func(*Config)) (withdrawn *run, _ error) {
	j.reconfiguring.Lock()
	defer j.reconfiguring.Unlock()
	old := j.declared()
	cfg := old
	edit(&cfg)
	s, problems := parse(cfg)
	problems = append(problems, settingsTable.StaticChanges(old.withDefaults(), cfg.withDefaults())...)
	if err := problems.Err(); err != nil {
		return nil, err
	}

	j.mu.Lock()
	defer j.mu.Unlock()
	j.setSettingsLocked(s)
	if cfg.Paused != old.Paused || !cfg.sameTiming(old) {
		withdrawn = j.replanLocked()
	}
	return withdrawn, nil
}
