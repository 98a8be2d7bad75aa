package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/threadpool/threadpool/internal/mark"
	"github.com/threadpool/threadpool/internal/tracing"
)

// An Option sets what a [Config] cannot: behaviour that is fixed for the life
// of a pool.
type Option func(*options)

type options struct {
	hooks    []Hooks
	tracer   tracing.Tracer // may be nil
	onReject func(context.Context, Task) error
}

// Hooks observe a pool's tasks. Any field may be nil. Hooks run outside the
// pool's locks and concurrently, so they may read its stats or submit to it. A
// panic in a hook is logged and changes nothing for the task.
type Hooks struct {
	// BeforeExecute runs before each attempt of a task, on its goroutine, and returns the
	// context for the hooks after it and for the task.
	BeforeExecute func(context.Context) context.Context

	// AfterExecute runs after each attempt, on its goroutine and before its
	// future completes, with its error or [*PanicError]. It gets the context that
	// its own BeforeExecute returned or, if it has none, the task's.
	AfterExecute func(context.Context, error)

	// Dropped runs for a task that the pool took and yet will
	// never run, or never again after a backoff. It gets the submitter's values, and one of [ErrDiscarded],
	// [ErrExpired], [ErrStopped] and [context.Canceled].
	Dropped func(context.Context, error)

	// Terminated runs once, when the last task has ended after a shutdown and
	// before those who wait for that are woken.
	Terminated func()
}

// WithHooks adds hooks to those already given. They run in the order given,
// except that AfterExecute hooks run in reverse, as deferred calls do.
func WithHooks(hooks Hooks) Option {
	return func(o *options) { o.hooks = append(o.hooks, hooks) }
}

// WithRejectionHandler makes [Pool.Execute] under [Abort] return the handler's
// result instead of [ErrSaturated]. The handler runs on the submitting goroutine,
// and the task still counts as rejected. Futures, commands, and tasks with a key, a
// delay or retries never use it.
func WithRejectionHandler(handler func(context.Context, Task) error) Option {
	return func(o *options) { o.onReject = handler }
}

// TaskOptions say when and how often a task runs. They combine freely, on any pool.
//
// A task that waits for its key, its delay or a backoff is deferred. It takes no
// worker and no goroutine, but counts towards a full pool, and the drain waits for
// it. A task that cannot start yet also finds the pool full when QueueCapacity tasks
// are deferred. A retry is never refused or evicted.
//
// A task with a Key, a Delay or more than one attempt is never run by its submitter.
// Where [CallerRuns], [Block] or a rejection handler would do that, it gets
// [ErrSaturated].
type TaskOptions struct {
	// Key makes the tasks that share it run one at a time, in the order accepted,
	// whatever their priorities, delays and retries. Other keys are not held up, and
	// a key with no task costs nothing. Empty means no key.
	Key string

	// Priority orders the tasks that could start: the highest goes first, and equal
	// ones in the order in which they became able to. Plain tasks have 0.
	Priority int

	// Delay is how long the task waits before it may start. It is never started
	// early. A pool with no queue refuses it with [ErrSaturated].
	//
	// A stop waits for the task if it is due before the deadline, and otherwise drops it with
	// [ErrStopped]. One that has an OnAbandon is dropped unless it is due within a quarter of
	// that time. An fx app refuses a delay that is longer than its drain, unless the task has an OnAbandon.
	Delay time.Duration

	// MaxWait drops the task with [ErrExpired] if it has not started this long after
	// it was accepted, or after its Delay. A retry does not expire. 0 means
	// [Config.MaxQueueWait], and a negative value means no limit.
	MaxWait time.Duration

	// Timeout gives the context of each attempt a deadline. It then ends with
	// [context.DeadlineExceeded] and the cause [ErrTimeout], and an error that the attempt
	// returns also matches ErrTimeout. If the attempt returns in time the deadline is lifted, since its
	// result may still use the context. 0 means [Config.TaskTimeout], and a negative value
	// means no limit.
	Timeout time.Duration

	// Retry runs the task again if it fails.
	Retry Retry

	// OnAbandon is the last chance to save the work. It runs once if the task is
	// dropped or its last attempt fails, but not after [Future.Cancel], nor if the
	// submission returned an error. If it returns nil, the task is dealt with: it is
	// not logged, and Close does not report it unless it was running at a hard stop.
	// The counters and the future are the same either way, and the future may complete
	// first.
	//
	// reason matches [ErrStopped] if a stop dropped the task, cancelled it, or
	// shortened its backoffs. The later tasks of its key are then abandoned too, if
	// they have an OnAbandon, so that saving them keeps their order. But a task that
	// ignores its context at a hard stop is abandoned only when it returns, and so after
	// the tasks that were behind it.
	//
	// ctx has the submitter's values and is never cancelled. The drain waits for
	// OnAbandon, and what it submits is follow-up work. After a failure it runs on the
	// task's worker, and still holds the key. After a drop it follows the Dropped hooks, and a pool
	// makes up to MaxPoolSize such calls at once. Those of one key are made in the order accepted,
	// whatever ends the tasks, so one may have to wait until an earlier task has ended.
	OnAbandon func(ctx context.Context, reason error) error
}

func (o *TaskOptions) check(p *Pool) error {
	var err error
	if o.Delay > 0 && o.OnAbandon == nil {
		if longest := time.Duration(p.tracker.drain.longestDelay.Load()); longest > 0 && o.Delay > longest {
			err = fmt.Errorf("TaskOptions.Delay is %v, but a stop of the app waits only %v, and would lose the task: "+
				"give it an OnAbandon that saves it, or that returns nil if it may be lost", o.Delay, longest)
		}
	}
	if o.Delay < 0 {
		err = fmt.Errorf("TaskOptions.Delay is %v: it must be 0 or more; for a time that may have passed, use max(0, time.Until(t))", o.Delay)
	}
	if retryErr := o.Retry.check(); retryErr != nil {
		return errors.Join(err, retryErr)
	}
	return err
}

// Retry says how a task that fails is run again. Errors and panics are retried,
// unless the error wraps a [Permanent], the future was cancelled, or the pool was
// stopped hard. A loop that returns the error of its [UntilDrain] context is not retried either.
// Hooks run around each attempt, but only the last failure is logged and counted.
//
// A stop that has a deadline shortens the backoffs, to no less than 10 ms, so that
// the remaining attempts fit. See [RetryAfter] for the exception.
type Retry struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	// Attempts is how many there may be in all. 0 and 1 mean no retry.
	Attempts int

	// Backoff is the wait after the first failure, 100 ms by default. It doubles after
	// each further one, up to MaxBackoff, 30 s by default. Each wait is a random 50% to
	// 100% of that, so that tasks that failed together do not come back together.
	Backoff, MaxBackoff time.Duration
}

func (r *Retry) check() error {
	switch {
	case r.Attempts < 0:
		return fmt.Errorf("Retry.Attempts is %d: it must be the number of attempts in all, or 0 for no retry", r.Attempts)
	case r.Backoff < 0:
		return fmt.Errorf("Retry.Backoff is %v: it must be positive, or 0 for 100ms", r.Backoff)
	case r.MaxBackoff < 0:
		return fmt.Errorf("Retry.MaxBackoff is %v: it must be positive, or 0 for 30s", r.MaxBackoff)
	case r.MaxBackoff > 0 && r.Backoff > r.MaxBackoff:
		return fmt.Errorf("Retry.Backoff is %v, above Retry.MaxBackoff %v: lower the first or raise the second", r.Backoff, r.MaxBackoff)
	}
	return nil
}

// A pause is the time between two attempts.
type pause struct {
	length time.Duration
	asked  bool // through RetryAfter
}

// pauseAfter returns the pause after an attempt has failed with err, and whether there
// is to be another.
func (r *Retry) pauseAfter(attempt int, err error) (_ pause, again bool) {
	if attempt >= r.Attempts || mark.IsPermanent(err) {
		return pause{}, false
	}
	longest := cmp.Or(r.MaxBackoff, max(30*time.Second, r.Backoff))
	if wait, asked := mark.AskedWait(err); asked {
		return pause{length: min(wait, max(mark.LongestWait, longest)), asked: true}, true
	}
	wait := longest
	if first := cmp.Or(r.Backoff, 100*time.Millisecond); first <= wait>>(attempt-1) {
		wait = first << (attempt - 1)
	}
	return pause{length: wait - rand.N(wait/2+1)}, true
}

// Permanent marks err as one that another attempt would not cure, so the task, batch or message
// is not retried. The result has err's message, and [errors.Is] still finds err.
// Permanent(nil) is nil.
//
// The mark is spent by the task or batch that returns it. A task that gets the error from a
// future, a group or a batcher, and returns it in turn, is still retried unless it marks it again.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return mark.Permanent(err)
}

// RetryAfter marks err so that the next attempt, if there is one, waits for d in
// place of the backoff, as an HTTP 429 asks. The result has err's message, and
// [errors.Is] still finds err. RetryAfter(nil, d) is nil.
//
// A d of less than a millisecond means the usual backoff. The wait is at most an hour, or
// MaxBackoff if that is longer.
//
// If the task has an OnAbandon, a stop does not shorten d. It treats it as a delay: it
// waits if there is time, and otherwise abandons the task with [ErrStopped]. A task that
// cannot be saved is tried early instead, since it would be lost.
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return mark.RetryAfter(err, d)
}
