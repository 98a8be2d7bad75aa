package executor

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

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

	// Timeout cancels the context of each attempt after this long, with the cause
	// [ErrTimeout]. It sets no deadline. An error that the attempt then returns also
	// matches ErrTimeout. 0 means [Config.TaskTimeout], and a negative value means
	// no limit.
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

// ExecuteWith is [Pool.Execute] with options. If they are impossible, it returns an
// error and the task is not accepted.
func (p *Pool) ExecuteWith(ctx context.Context, opts TaskOptions, task Task) error {
	if p == nil || ctx == nil || task == nil {
		return badSubmission(ctx, p)
	}
	if err := opts.check(p); err != nil {
		return poolError(p.name, err)
	}
	t := new(optionTask)
	t.init(p, &opts, nil)
	t.entry.task = task
	return p.submitWithOptions(ctx, t, true)
}

// SubmitWith is [Submit] with options. The future has the result of the last attempt.
func SubmitWith[T any](ctx context.Context, p *Pool, opts TaskOptions, fn func(context.Context) (T, error)) (*Future[T], error) {
	if p == nil || ctx == nil || fn == nil {
		return nil, badSubmission(ctx, p)
	}
	if err := opts.check(p); err != nil {
		return nil, poolError(p.name, err)
	}
	c := &optionCall[T]{fn: fn}
	c.task.init(p, &opts, c)
	c.future.promise().Init(c)
	if err := p.submitWithOptions(ctx, &c.task, true); err != nil {
		return nil, err
	}
	return &c.future, nil
}

// An optionCall is a [call] that may have several attempts.
type optionCall[T any] struct {
	future  Future[T]
	task    optionTask
	attempt atomic.Pointer[futureContext] // the context of the latest one
	fn      func(context.Context) (T, error)
	value   T
}

// Run implements [seam.Work].
func (c *optionCall[T]) Run(ctx context.Context) (err error) {
	attempt := &futureContext{parent: ctx}
	defer attempt.finish()
	// Cancel sets its flag and then looks here, so one of us sees the other.
	if c.attempt.Store(attempt); c.task.cancelled.Load() {
		attempt.abort()
	}
	c.value = *new(T) // in case this attempt panics
	c.value, err = c.fn(attempt)
	return err
}

// Finish implements [seam.Work].
func (c *optionCall[T]) Finish(err error) {
	c.fn = nil
	c.future.promise().Complete(c.value, err)
}

func (c *optionCall[T]) errorRead() *atomic.Bool { return c.future.promise().ErrorRead() }

// Help implements [promise.Source].
func (c *optionCall[T]) Help(ctx context.Context) error { return c.task.runIfWorker(ctx) }

// Cancel implements [promise.Source].
func (c *optionCall[T]) Cancel() {
	c.task.cancelled.Store(true)
	if c.task.Withdraw(context.Canceled) {
		return
	}
	if attempt := c.attempt.Load(); attempt != nil {
		attempt.abort()
	}
}
