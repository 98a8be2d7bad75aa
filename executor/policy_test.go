package executor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

// fullPool returns a pool that runs task 0 and has task 1 queued.
func fullPool(t *testing.T, policy executor.Policy, opts ...executor.Option) (*executor.Pool, *stage) {
	p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: policy}, opts...)
	s := newStage(t)
	s.execute(p, 0, 1)
	return p, s
}

func TestWhenFull(t *testing.T) {
	t.Parallel()
	bubble(t, "Abort gives the sizes", func(t *testing.T) {
		var j journal
		p, _ := fullPool(t, executor.Abort, j.hooks())
		err := p.Execute(tagged("new"), noop)
		require.ErrorIs(t, err, executor.ErrSaturated)
		assert.EqualError(t, err, `executor "test": workers and queue are full (max pool size 1, queue capacity 1)`)
		f, err := executor.Submit(bg, p, func(context.Context) (int, error) { return 0, nil })
		require.ErrorIs(t, err, executor.ErrSaturated)
		assert.Nil(t, f)
		assert.Empty(t, j.read())
		requireCounts(t, p, counts{Accepted: 2, Rejected: 2, Active: 1, Queued: 1})
	})
	bubble(t, "Abort says that there is no queue", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1})
		newStage(t).execute(p, 0)
		assert.ErrorContains(t, p.Execute(bg, noop), "queue capacity 0: with no queue")
	})
	bubble(t, "a handler replaces Abort for Execute only", func(t *testing.T) {
		p, _ := fullPool(t, executor.Abort, executor.WithRejectionHandler(func(ctx context.Context, task executor.Task) error {
			return fmt.Errorf("%v %w", ctx.Value(ctxKey{}), task(ctx))
		}))
		assert.EqualError(t, p.Execute(tagged("handled"), func(context.Context) error { return errors.New("it") }), "handled it")
		_, err := executor.Submit(bg, p, func(context.Context) (int, error) { return 0, nil })
		require.ErrorIs(t, err, executor.ErrSaturated)
		requireCounts(t, p, counts{Accepted: 2, Rejected: 2, Active: 1, Queued: 1})
	})
	bubble(t, "CallerRuns runs between the hooks, without the caller's cancellation", func(t *testing.T) {
		var j journal
		p, _ := fullPool(t, executor.CallerRuns, j.hooks())
		ctx, cancel := context.WithCancel(tagged("new"))
		cancel()
		require.NoError(t, p.Execute(ctx, func(ctx context.Context) error { panic(fmt.Sprint(ctx.Err())) }))
		assert.Equal(t, []string{"before new", "after new: panic: <nil>"}, j.read())
		require.ErrorIs(t, errOf(t, submit(t, p, func(context.Context) error { return assert.AnError })), assert.AnError)
		requireCounts(t, p, counts{Accepted: 2, Rejected: 2, Active: 1, Queued: 1})
	})
	bubble(t, "Discard drops the new task", func(t *testing.T) {
		var j journal
		p, _ := fullPool(t, executor.Discard, j.hooks())
		require.NoError(t, p.Execute(tagged("new"), noop))
		assert.Equal(t, []string{"dropped new: " + executor.ErrDiscarded.Error()}, j.read())
		require.ErrorIs(t, errOf(t, submit(t, p, noop)), executor.ErrDiscarded)
		requireCounts(t, p, counts{Accepted: 2, Rejected: 2, Active: 1, Queued: 1})
	})
	bubble(t, "DiscardOldest drops the head of the queue", func(t *testing.T) {
		p, s := fullPool(t, executor.DiscardOldest)
		evicted := submit(t, p, s.task(2))
		s.execute(p, 3)
		require.ErrorIs(t, errOf(t, evicted), executor.ErrDiscarded)
		requireCounts(t, p, counts{Accepted: 4, Dropped: 2, Active: 1, Queued: 1})
		s.finish(0)
		assert.Equal(t, []int{0, 3}, s.order())
	})
	bubble(t, "DiscardOldest spares a task that has a worker coming", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.DiscardOldest})
		s := newStage(t)
		p.Prestart()
		synctest.Wait()
		for id := range 3 {
			require.NoError(t, p.Execute(bg, s.task(id)))
		}
		s.finish(0)
		assert.Equal(t, []int{0, 2}, s.order())
	})
}

func TestEveryPolicyRefusesAfterShutdown(t *testing.T) {
	t.Parallel()
	for policy := executor.Abort; policy <= executor.Block; policy++ {
		bubble(t, policy.String(), func(t *testing.T) {
			var j journal
			p, _ := fullPool(t, policy, j.hooks(), executor.WithRejectionHandler(func(context.Context, executor.Task) error { return nil }))
			p.Shutdown()
			require.ErrorIs(t, p.Execute(tagged("late"), noop), executor.ErrShutdown)
			assert.Empty(t, j.read())
			requireCounts(t, p, counts{Accepted: 2, Rejected: 1, Active: 1, Queued: 1})
		})
	}
}

func TestBlockedSubmitters(t *testing.T) {
	t.Parallel()
	blocked := func(ctx context.Context, p *executor.Pool, task executor.Task) <-chan error {
		return async(func() error { return p.Execute(ctx, task) })
	}
	bubble(t, "are admitted in order", func(t *testing.T) {
		p, s := fullPool(t, executor.Block)
		second, third := blocked(bg, p, s.task(2)), blocked(bg, p, s.task(3))
		assert.Equal(t, 2, p.Stats().Blocked)
		s.finish(0)
		require.NoError(t, outcome(t, second))
		requireWaiting(t, third)
		s.finish(1, 2)
		require.NoError(t, outcome(t, third))
		assert.Equal(t, []int{0, 1, 2, 3}, s.order())
		requireCounts(t, p, counts{Accepted: 4, Completed: 3, Active: 1})
	})
	bubble(t, "give up with their context, and pass their turn on", func(t *testing.T) {
		p, s := fullPool(t, executor.Block)
		ctx, cancel := context.WithCancel(bg)
		quitter, next := blocked(ctx, p, s.task(2)), blocked(bg, p, s.task(3))
		cancel()
		require.ErrorIs(t, outcome(t, quitter), context.Canceled)
		s.finish(0)
		require.NoError(t, outcome(t, next))
		requireCounts(t, p, counts{Accepted: 3, Completed: 1, Rejected: 1, Active: 1, Queued: 1})
	})
	bubble(t, "do not lose a slot that frees as a neighbour gives up", func(t *testing.T) {
		for range 200 {
			p, s := fullPool(t, executor.Block)
			ctx, cancel := context.WithCancel(bg)
			quitter, next := blocked(ctx, p, s.task(2)), blocked(bg, p, s.task(3))
			go cancel()
			s.finish(0)
			if outcome(t, quitter) != nil {
				require.NoError(t, outcome(t, next))
			}
			s.finishAll()
		}
	})
	bubble(t, "proceed when a task panics", func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, Rejection: executor.Block})
		require.NoError(t, p.Execute(bg, func(context.Context) error { time.Sleep(time.Second); panic("boom") }))
		require.NoError(t, p.Execute(bg, noop))
		requireCounts(t, p, counts{Accepted: 2, Completed: 2, Failed: 1})
	})
	bubble(t, "proceed when a queued future is cancelled", func(t *testing.T) {
		p, s := fullPool(t, executor.Block)
		s.finish(0)
		queued := submit(t, p, noop)
		waiter := blocked(bg, p, noop)
		queued.Cancel()
		require.NoError(t, outcome(t, waiter))
	})
	for name, grow := range map[string]func(*executor.Config){
		"core":  func(c *executor.Config) { c.CorePoolSize = 4 },
		"max":   func(c *executor.Config) { c.MaxPoolSize = 4 },
		"queue": func(c *executor.Config) { c.QueueCapacity = 4 },
	} {
		bubble(t, "proceed when the "+name+" grows", func(t *testing.T) {
			p, s := fullPool(t, executor.Block)
			waiters := []<-chan error{blocked(bg, p, s.task(2)), blocked(bg, p, s.task(3)), blocked(bg, p, s.task(4))}
			extra := blocked(bg, p, s.task(5))
			require.NoError(t, p.Reconfigure(grow))
			for _, w := range waiters {
				require.NoError(t, outcome(t, w))
			}
			requireWaiting(t, extra)
		})
	}
	for name, stop := range map[string]func(*executor.Pool){
		"Shutdown":    (*executor.Pool).Shutdown,
		"ShutdownNow": func(p *executor.Pool) { p.ShutdownNow() },
		"Close":       func(p *executor.Pool) { go func() { _ = p.Close(bg) }() },
	} {
		bubble(t, "wake at "+name, func(t *testing.T) {
			p, _ := fullPool(t, executor.Block)
			first, second := blocked(bg, p, noop), blocked(bg, p, noop)
			stop(p)
			require.ErrorIs(t, outcome(t, first), executor.ErrShutdown)
			require.ErrorIs(t, outcome(t, second), executor.ErrShutdown)
		})
	}
	bubble(t, "are not overtaken for the slot that they waited for", func(t *testing.T) {
		for range 100 {
			p, s := fullPool(t, executor.Block)
			s.finish(0)
			queued := submit(t, p, noop)
			waiter := blocked(bg, p, noop)
			queued.Cancel()
			ctx, cancel := context.WithTimeout(bg, time.Second)
			require.ErrorIs(t, p.Execute(ctx, noop), context.DeadlineExceeded)
			cancel()
			require.NoError(t, outcome(t, waiter))
			s.finishAll()
		}
	})
}

func TestANewcomerCannotTakeTheSlotOfABlockedSubmitter(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1)) // so that the newcomer comes before that submitter runs
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.Block})
		newStage(t).execute(p, 0)
		queued := submit(t, p, noop)
		blocked := async(func() error { return p.Execute(bg, noop) })
		impatient, cancel := context.WithCancel(bg)
		cancel()

		queued.Cancel()
		require.ErrorIs(t, p.Execute(impatient, noop), context.Canceled)
		require.NoError(t, outcome(t, blocked))
	})
}
