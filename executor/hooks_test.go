package executor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

func TestHooks(t *testing.T) {
	t.Parallel()
	bubble(t, "accumulate and nest", func(t *testing.T) {
		var j journal
		layer := func(name string) executor.Option {
			return executor.WithHooks(executor.Hooks{
				BeforeExecute: func(ctx context.Context) context.Context {
					return context.WithValue(ctx, ctxKey{}, fmt.Sprint(ctx.Value(ctxKey{}), name))
				},
				AfterExecute: func(ctx context.Context, err error) { j.add("%s saw %v: %v", name, ctx.Value(ctxKey{}), err) },
				Terminated:   func() { j.add("%s ends", name) },
			})
		}
		p := executortest.New(t, executor.Single(), executor.WithHooks(executor.Hooks{
			AfterExecute: func(ctx context.Context, _ error) { j.add("last saw %v", ctx.Value(ctxKey{})) },
		}), layer("a"), layer("b"))
		require.NoError(t, p.Execute(tagged(">"), func(ctx context.Context) error { return fmt.Errorf("%v", ctx.Value(ctxKey{})) }))
		require.NoError(t, p.Close(bg))
		p.ShutdownNow()
		assert.Equal(t, []string{"b saw >ab: >ab", "a saw >a: >ab", "last saw >ab", "a ends", "b ends"}, j.read())
	})
	bubble(t, "that panic cost no task, worker or other hook", func(t *testing.T) {
		var j journal
		p := executortest.New(t, executor.Config{CorePoolSize: 1, Rejection: executor.Discard}, executor.WithHooks(executor.Hooks{
			BeforeExecute: func(context.Context) context.Context { panic("before") },
			AfterExecute:  func(context.Context, error) { panic("after") },
			Dropped:       func(context.Context, error) { panic("dropped") },
			Terminated:    func() { panic("terminated") },
		}), j.hooks())
		require.NoError(t, p.Execute(tagged("x"), func(context.Context) error { time.Sleep(time.Second); return nil }))
		synctest.Wait()
		require.ErrorIs(t, errOf(t, submit(t, p, noop)), executor.ErrDiscarded)
		require.NoError(t, p.Close(bg))
		assert.Equal(t, []string{"before x", "dropped <nil>: " + executor.ErrDiscarded.Error(), "after x: <nil>"}, j.read())
		requireCounts(t, p, counts{Accepted: 1, Completed: 1, Rejected: 1})
	})
	bubble(t, "that call Goexit leave no future hanging", func(t *testing.T) {
		p := executortest.New(t, executor.Single(), executor.WithHooks(executor.Hooks{
			AfterExecute: func(context.Context, error) { runtime.Goexit() },
			Dropped:      func(context.Context, error) { runtime.Goexit() },
			Terminated:   runtime.Goexit,
		}))
		futures := []*executor.Future[int]{submit(t, p, untilCancelled), submit(t, p, noop), submit(t, p, noop)}
		go p.ShutdownNow()
		require.NoError(t, p.AwaitTermination(bg))
		for _, f := range futures {
			require.ErrorIs(t, errOf(t, f), executor.ErrStopped)
		}
	})
	bubble(t, "may use the pool", func(t *testing.T) {
		var p *executor.Pool
		var calls atomic.Int32
		use := func() {
			if calls.Add(1) < 20 {
				p.Stats()
				p.Workers()
				_ = p.Reconfigure(func(*executor.Config) {})
				_ = p.Execute(bg, noop)
			}
		}
		var last executor.State
		p = executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.DiscardOldest}, executor.WithHooks(executor.Hooks{
			BeforeExecute: func(context.Context) context.Context { use(); return nil },
			AfterExecute:  func(context.Context, error) { use() },
			Dropped:       func(context.Context, error) { use() },
			Terminated:    func() { last = p.Stats().State; calls.Store(0); use() },
		}))
		require.NoError(t, p.Execute(bg, noop))
		require.NoError(t, p.Close(bg))
		assert.Positive(t, p.Stats().Dropped)
		assert.Equal(t, executor.Tidying, last)
	})
}

// A lockedBuffer takes a log that a timer writes to as well.
type lockedBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

// take returns what has been written since the last call.
func (b *lockedBuffer) take() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	defer b.text.Reset()
	return b.text.String()
}

func TestFailuresThatNobodyElseSeesAreLogged(t *testing.T) {
	var out lockedBuffer
	defer slog.SetDefault(slog.Default())
	slog.SetDefault(slog.New(slog.NewTextHandler(&out, nil)))
	logged := func() string {
		synctest.Wait()
		return out.take()
	}
	fail := func(context.Context) error { return errors.New("no stock") }

	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Single())
		submit(t, p, fail)
		assert.Empty(t, logged(), "a future's error is its caller's")

		for range 100 {
			require.NoError(t, p.Execute(bg, fail))
		}
		assert.Equal(t, 10, strings.Count(logged(), `msg="task failed" pool=test worker=test-0 error="no stock"`))

		require.NoError(t, p.Execute(bg, func(context.Context) error { panic("boom") }))
		assert.Regexp(t, `task panicked.*worker=test-0.*boom.*stack=.*hooks_test.go`, logged(), "even in a storm of errors")

		hooked := executortest.New(t, executor.Single(), new(journal).hooks())
		require.NoError(t, hooked.Execute(bg, fail))
		assert.Empty(t, logged(), "an error is the AfterExecute hook's")
		require.NoError(t, hooked.Execute(bg, func(context.Context) error { panic("boom") }))
		assert.Contains(t, logged(), "task panicked", "but a panic is always logged")

		time.Sleep(time.Second)
		require.NoError(t, p.Execute(bg, fail))
		assert.Contains(t, logged(), "suppressed=90")

		require.NoError(t, p.Execute(bg, func(ctx context.Context) error {
			ctx, cancel := executor.UntilDrain(ctx)
			defer cancel()
			<-ctx.Done()
			return ctx.Err()
		}))
		require.NoError(t, p.Close(bg))
		assert.Empty(t, logged(), "a loop that the drain ended has not failed")
	})
}
