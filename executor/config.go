package executor

import (
	"cmp"
	"fmt"
	"math"
	"runtime"
	"strings"
	"time"

	"github.com/threadpool/threadpool/internal/setting"
	"github.com/threadpool/threadpool/naming"
)

// Unbounded is the QueueCapacity of a queue with no limit.
const Unbounded = -1

// Config sizes a pool. Sizes are limits: nothing is allocated for them up front.
type Config struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	// CorePoolSize is how many workers the pool starts before it queues.
	CorePoolSize int

	// MaxPoolSize is how many workers the pool may have. Those beyond the core
	// size start only when the queue is full, unless GrowFirst or Adaptive is set.
	// 0 means the core size.
	MaxPoolSize int

	// QueueCapacity is how many tasks may wait for a worker: 0 for direct
	// hand-off, or [Unbounded].
	QueueCapacity int

	// KeepAlive is how long a worker beyond the core size may be idle before
	// it leaves. With 0 it leaves as soon as it is idle.
	KeepAlive time.Duration

	// AllowCoreTimeout applies KeepAlive, which must then be positive, to all
	// workers.
	AllowCoreTimeout bool

	// Rejection says what happens to a task when workers and queue are full.
	Rejection Policy

	// MaxQueueWait drops a task with [ErrExpired] if it has not started after this
	// long. 0 means no limit. Commands, batches, jobs and feeds' messages never expire.
	MaxQueueWait time.Duration

	// TaskTimeout is the [TaskOptions].Timeout of the tasks that have none of their own.
	// 0 means no limit. Commands and jobs are exempt, and so are loops: tasks that call
	// [UntilDrain], or that belong to an fx hook.
	TaskTimeout time.Duration

	// KeyQueueCapacity is how many tasks may wait behind the first of one key. 0 means
	// four times as many as the queue still has room for, so that a stuck key leaves room for others.
	KeyQueueCapacity int

	// ThreadNameFormat names the workers. It has one %d, counted from 0.
	// Empty means the pool's name followed by "-%d".
	ThreadNameFormat string

	// StuckAfter is how long a task may run before the actuator reports it.
	// 0 means one minute. The task is not interrupted.
	StuckAfter time.Duration

	// DisableTiming saves two clock readings a task. Queue wait and run time
	// are then not measured, so no task is reported as stuck. Counters stay on.
	DisableTiming bool

	// GrowFirst starts workers up to MaxPoolSize before any task is queued, but only
	// when none is idle. The queue may then be unbounded.
	GrowFirst bool

	// Adaptive has the pool find how many tasks to run at once, from CorePoolSize, or 1,
	// to MaxPoolSize. It looks for the number past which tasks only get slower or fail,
	// and [Stats] shows its choice as Limit. That stands for MaxPoolSize in every bound: the
	// pool is full at Limit + QueueCapacity tasks. Workers start as under GrowFirst.
	// The settings themselves never change, and an idle pool runs no timer for this.
	//
	// A task that calls [UntilDrain] raises the limit by one while it runs. With
	// DisableTiming the pool still reads the clock, though Stats shows no times.
	Adaptive bool

	// Rate is how many attempts may start each second, in this process. 0 means no limit. It covers
	// retries, groups, batches, commands, jobs and feeds, and holds during a stop. Starts are evenly spaced,
	// and an idle pool saves up no burst. Tasks wait for it in the queue, and take no worker. The pool is full
	// when QueueCapacity of them wait, or as many as it has idle workers for if that is more.
	Rate float64

	// Paused starts no task. Those that are running finish, and the queue takes up to QueueCapacity. A stop
	// resumes the pool, except that the tasks that have an OnAbandon are saved instead. A task with a
	// maximum wait still expires during a pause.
	Paused bool
}

func (c *Config) growsFirst() bool { return c.GrowFirst || c.Adaptive }

// Fixed returns the settings for n workers and an unbounded queue.
func Fixed(n int) Config { return Config{CorePoolSize: n, QueueCapacity: Unbounded} }

// Single returns the settings for one worker that runs tasks in order.
func Single() Config { return Fixed(1) }

// Cached returns the settings for a pool that starts a worker whenever none is
// idle, and lets a worker go after a minute without work.
func Cached() Config { return Config{MaxPoolSize: math.MaxInt32, KeepAlive: time.Minute} }

// Adaptive returns the settings for a pool that finds its own size, up to maxPoolSize. It
// has a queue of 1,024, and lets a worker go after a minute without work.
func Adaptive(maxPoolSize int) Config {
	return Config{MaxPoolSize: maxPoolSize, QueueCapacity: 1024, KeepAlive: time.Minute, Adaptive: true}
}

// CPUBound returns the settings for GOMAXPROCS workers and a queue of 1,024.
func CPUBound() Config { return perProcessor(1) }

// IOBound returns the settings for twice GOMAXPROCS workers and a queue of 1,024.
func IOBound() Config { return perProcessor(2) }

func perProcessor(workers int) Config {
	return Config{CorePoolSize: workers * runtime.GOMAXPROCS(0), QueueCapacity: 1024}
}

// settings is a valid Config with all that follows from it.
type settings struct {
	Config          // effective values
	declared Config // as the user gave them
	format   naming.Format
	refusals [obstacles]error // made once, so that a rejection allocates nothing
}

func newSettings(pool string, declared Config) (settings, error) {
	effective, problems := resolve(pool, declared)
	if err := problems.Err(); err != nil {
		return settings{}, poolError(pool, err)
	}
	s := settings{Config: effective, declared: declared}
	s.format, _ = naming.Parse(s.ThreadNameFormat) // resolve has checked it

	refusal := func(format string, args ...any) error {
		return poolError(pool, fmt.Errorf("%w (%s)", ErrSaturated, fmt.Sprintf(format, args...)))
	}
	hint := ""
	switch {
	case s.Paused:
		hint = ": the pool is paused"
	case s.Rate > 0:
		hint = fmt.Sprintf(", rate %.4g a second", s.Rate)
	case s.QueueCapacity == 0:
		hint = ": with no queue, a task is accepted only if a worker is free"
	}
	size := "max pool size"
	if s.Adaptive {
		size = "an adaptive limit of at most"
	}
	s.refusals[poolFull] = refusal("%s %d, queue capacity %d%s", size, s.MaxPoolSize, s.QueueCapacity, hint)
	s.refusals[tooManyDeferred] = refusal("the task would wait for its key or its delay, and queue capacity %d allows no more such tasks", s.QueueCapacity)
	s.refusals[keyFull] = refusal("key queue capacity %d: that many tasks already wait for the task's key", s.KeyQueueCapacity)
	s.refusals[keyHasItsShare] = refusal("the task's key has had its share of queue capacity %d, and the rest is kept for other keys: "+
		"KeyQueueCapacity sets another limit", s.QueueCapacity)
	return s, nil
}

// resolve fills in the defaults of a declared Config, and lists what is wrong with it.
func resolve(pool string, c Config) (_ Config, found setting.Problems) {
	c.MaxPoolSize = cmp.Or(c.MaxPoolSize, c.CorePoolSize)
	c.ThreadNameFormat = cmp.Or(c.ThreadNameFormat, strings.ReplaceAll(pool, "%", "%%")+"-%d")

	switch {
	case c.CorePoolSize < 0:
		found.Add("{CorePoolSize} is %d: it must be 0 or more", c.CorePoolSize)
	case c.MaxPoolSize < 0:
		found.Add("{MaxPoolSize} is %d: it must be positive, or 0 to follow {CorePoolSize}", c.MaxPoolSize)
	case c.MaxPoolSize == 0:
		found.Add("{CorePoolSize} and {MaxPoolSize} are both 0, so no task could run: set one of them to 1 or more")
	case c.MaxPoolSize < c.CorePoolSize:
		found.Add("{MaxPoolSize} is %d, below {CorePoolSize} %d: raise it, or set it to 0 to follow {CorePoolSize}", c.MaxPoolSize, c.CorePoolSize)
	case c.QueueCapacity == Unbounded && c.MaxPoolSize > max(c.CorePoolSize, 1) && !c.growsFirst():
		found.Add("{MaxPoolSize} %d can never be reached: a pool grows past {CorePoolSize} %d only when its queue is full, "+
			"and {QueueCapacity} is {Unbounded}; raise {CorePoolSize} or bound the queue, or set {GrowFirst}", c.MaxPoolSize, c.CorePoolSize)
	}
	if c.QueueCapacity < Unbounded {
		found.Add("{QueueCapacity} is %d: it must be positive, 0 for direct hand-off, or {Unbounded}", c.QueueCapacity)
	}
	if c.KeepAlive < 0 {
		found.Add("{KeepAlive} is %v: it must be 0 or more", c.KeepAlive)
	}
	if c.AllowCoreTimeout && c.KeepAlive == 0 {
		found.Add("{AllowCoreTimeout} is set but {KeepAlive} is 0: give {KeepAlive} a positive duration")
	}
	if !c.Rejection.valid() {
		found.Add("{Rejection} is %d: it must be {Abort}, {CallerRuns}, {Discard}, {DiscardOldest} or {Block}", int(c.Rejection))
	}
	if c.Rejection == DiscardOldest && c.QueueCapacity == 0 {
		found.Add("{Rejection} is {DiscardOldest} but {QueueCapacity} is 0, so there is no queued task to discard: add a queue or use {Discard}")
	}
	if c.MaxQueueWait < 0 {
		found.Add("{MaxQueueWait} is %v: it must be positive, or 0 for no limit", c.MaxQueueWait)
	}
	if c.TaskTimeout < 0 {
		found.Add("{TaskTimeout} is %v: it must be positive, or 0 for no limit", c.TaskTimeout)
	}
	if c.KeyQueueCapacity < 0 {
		found.Add("{KeyQueueCapacity} is %d: it must be positive, or 0 for no limit", c.KeyQueueCapacity)
	}
	if !(c.Rate >= 0) || math.IsInf(c.Rate, 0) {
		found.Add("{Rate} is %v: it must be a positive number of starts a second, or 0 for no limit", c.Rate)
	}
	if c.StuckAfter < 0 {
		found.Add("{StuckAfter} is %v: it must be positive, or 0 for one minute", c.StuckAfter)
	}
	if _, err := naming.Parse(c.ThreadNameFormat); err != nil {
		found.Add("{ThreadNameFormat}: %v", err)
	}
	return c, found
}

// A Policy says what a pool does with a task when its workers and queue are
// full. With fewer than MaxPoolSize + QueueCapacity tasks in flight, a task that
// could start is always accepted, unless the pool has a Rate or is paused. Past that:
//
//	Policy         A future gets          Hooks           Stats counts it as
//	Abort          nothing: Submit fails  none            Rejected
//	CallerRuns     its result             before, after   Rejected
//	Discard        ErrDiscarded           Dropped         Rejected
//	DiscardOldest  its result             before, after   Accepted
//	  the evicted  ErrDiscarded           Dropped         Dropped
//	Block          its result             before, after   Accepted, or Rejected if ctx ends
//
// Once the pool is shut down, every policy returns [ErrShutdown].
type Policy int

const (
	// Abort returns [ErrSaturated].
	Abort Policy = iota

	// CallerRuns runs the task on the submitting goroutine, which slows the
	// submitter down. Hooks run as usual, and the drain waits for the task. A pool that
	// has a Rate, or is paused, returns [ErrSaturated] instead. Once one of the pool's workers runs
	// 64 tasks inside one another, the next that it submits is queued even so.
	CallerRuns

	// Discard drops the new task with [ErrDiscarded]. Execute returns nil.
	Discard

	// DiscardOldest drops the task that has been queued longest with
	// [ErrDiscarded], and accepts the new one. With [TaskOptions], it drops the oldest
	// of the lowest priority among the tasks that have never run and whose going makes
	// room. If there is none, or the new task's priority is lower still, it drops that.
	DiscardOldest

	// Block waits for room, for as long as the submitter's context allows.
	// Submitters get their turn oldest first.
	Block
)

var policyNames = [...]string{"abort", "caller-runs", "discard", "discard-oldest", "block"}

func (p Policy) valid() bool { return p >= 0 && int(p) < len(policyNames) }

// String returns the policy's name as configuration spells it: "caller-runs".
func (p Policy) String() string {
	if !p.valid() {
		return fmt.Sprintf("Policy(%d)", int(p))
	}
	return policyNames[p]
}

// MarshalText returns the same name as String.
func (p Policy) MarshalText() ([]byte, error) { return []byte(p.String()), nil }

// UnmarshalText reads a policy's name in any of its usual spellings:
// "caller-runs", "CALLER_RUNS", "CallerRuns" or Java's "CallerRunsPolicy".
func (p *Policy) UnmarshalText(text []byte) error {
	squeeze := strings.NewReplacer("-", "", "_", "", " ", "").Replace
	want := strings.TrimSuffix(squeeze(strings.ToLower(string(text))), "policy")
	for i, name := range policyNames {
		if squeeze(name) == want {
			*p = Policy(i)
			return nil
		}
	}
	return fmt.Errorf("unknown rejection policy %q: use one of %s", text, strings.Join(policyNames[:], ", "))
}
