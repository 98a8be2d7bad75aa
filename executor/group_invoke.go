package executor

import (
	"context"
	"errors"
	"slices"
)

// InvokeAll submits the tasks and waits until all have ended, whether or not
// they fail. It returns their completed futures, in the order of tasks.
//
// If ctx ends or a submission fails, InvokeAll cancels the unfinished tasks and
// returns that error, with the futures of the tasks that it had submitted. It does
// not wait for the running ones, whose futures may not be complete yet.
func InvokeAll[T any](ctx context.Context, p *Pool, tasks ...func(context.Context) (T, error)) ([]*Future[T], error) {
	if err := checkBatch(ctx, p, tasks); err != nil {
		return nil, err
	}
	calls, futures := make([]*call[T], 0, len(tasks)), make([]*Future[T], 0, len(tasks))
	defer func() { cancelAll(futures) }()

	within := newInvocation[T](ctx, p, nil)
	for _, task := range tasks {
		if err := ctx.Err(); err != nil {
			return futures, err
		}
		c := &call[T]{fn: task, within: within}
		var err error
		c.endingWith(ctx, func() { _, err = submitCall(ctx, p, c, neverWaits) })
		if err != nil {
			return futures, err
		}
		calls, futures = append(calls, c), append(futures, &c.future)
	}
	for i, f := range futures {
		calls[i].endingWith(ctx, func() { _ = calls[i].Help(ctx) })
		if _, err := f.promise().Wait(ctx); !f.promise().Ready() || err != nil && ctx.Err() != nil {
			return futures, ctx.Err()
		}
	}
	return futures, nil
}

// An invocation is one call of InvokeAll or InvokeAny.
type invocation[T any] struct {
	callers callers
	ended   func(T, error) // for each task; may be nil; must not block
}

func newInvocation[T any](ctx context.Context, p *Pool, ended func(T, error)) *invocation[T] {
	waiting, _ := p.tracker.drain.callersOf(ctx)
	return &invocation[T]{waiting, ended}
}

// endingWith calls step, in which this goroutine may run the task itself, and
// cancels the task if ctx ends meanwhile.
func (c *call[T]) endingWith(ctx context.Context, step func()) {
	defer context.AfterFunc(ctx, c.ctx.abort)()
	step()
}

// InvokeAny submits the tasks, returns the result of the first to succeed, and
// cancels the rest. If all fail it returns the last failure. If ctx ends or a
// submission fails first, it cancels them all and returns that error, with the text of
// the last failure if ctx has ended after one.
func InvokeAny[T any](ctx context.Context, p *Pool, tasks ...func(context.Context) (T, error)) (T, error) {
	var zero T
	if err := checkBatch(ctx, p, tasks); err != nil {
		return zero, err
	}
	if len(tasks) == 0 {
		return zero, poolError(p.name, errors.New("InvokeAny has no tasks: give it at least one"))
	}

	// race ends at the first success, and with it a submission that is blocked
	// and a task that this goroutine is running itself.
	race, win := context.WithCancel(ctx)
	defer win()
	type result struct {
		value T
		err   error
	}
	results := make(chan result, len(tasks))
	within := newInvocation(ctx, p, func(value T, err error) {
		results <- result{value, err}
		if err == nil {
			win()
		}
	})

	var futures []*Future[T]
	defer func() { cancelAll(futures) }()
	for _, task := range tasks {
		if race.Err() != nil {
			break
		}
		c := &call[T]{fn: task, within: within}
		defer context.AfterFunc(race, c.ctx.abort)()
		f, err := submitCall(race, p, c, neverWaits)
		if err == nil {
			futures = append(futures, f)
		} else if race.Err() == nil {
			return zero, err
		}
	}
	for _, f := range futures {
		_ = f.promise().Help(race) // only a task with a key can fail
	}

	var last error
	for range futures {
		select {
		case r := <-results:
			if r.err == nil {
				return r.value, nil
			}
			last = r.err
		case <-ctx.Done():
			return zero, withReason(last, ctx.Err())
		}
	}
	if err := ctx.Err(); err != nil {
		return zero, withReason(last, err)
	}
	return zero, last
}

// checkBatch refuses a batch whole, before any of it runs.
func checkBatch[T any](ctx context.Context, p *Pool, tasks []func(context.Context) (T, error)) error {
	isNil := func(task func(context.Context) (T, error)) bool { return task == nil }
	if p == nil || ctx == nil || slices.ContainsFunc(tasks, isNil) {
		return badSubmission(ctx, p)
	}
	return nil
}

// cancelAll goes backwards, so that a worker freed by one cancellation does not
// start a task that is about to be cancelled.
func cancelAll[T any](futures []*Future[T]) {
	for _, f := range slices.Backward(futures) {
		f.Cancel()
	}
}
