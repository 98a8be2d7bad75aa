package command_test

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
	"github.com/threadpool/threadpool/executor/command"
)

type traceKey struct{}

func TestValuesReachRunHooksAndFallback(t *testing.T) {
	type spanKey struct{}
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.buildOn(t, newRegistry(t, executor.WithHooks(executor.Hooks{
			BeforeExecute: func(ctx context.Context) context.Context {
				return context.WithValue(ctx, spanKey{}, fmt.Sprint("span of ", ctx.Value(traceKey{})))
			},
		})), command.Config{})

		got, err := f.call(context.WithValue(bg, traceKey{}, "t1"), func(ctx context.Context) (string, error) {
			assert.Equal(t, "t1", ctx.Value(traceKey{}))
			assert.NotNil(t, ctx.Done())
			assert.Equal(t, "t1", ctx.Value(traceKey{}))
			assert.Equal(t, "command orders", fmt.Sprint(ctx))
			if m.isolation == command.Thread {
				assert.Equal(t, "span of t1", ctx.Value(spanKey{}))
				assert.Equal(t, "orders-0", executor.WorkerName(ctx))
			}
			panic("boom")
		}, func(ctx context.Context, _ error) (string, error) { return fmt.Sprint(ctx.Value(traceKey{})), nil })
		require.NoError(t, err)
		assert.Equal(t, "t1", got)
	})
}

func TestRunsContextSaysWhyItEnded(t *testing.T) {
	errLeft := errors.New("the client left")
	cases := map[string]struct {
		caller     func() (context.Context, context.CancelFunc)
		deadline   time.Duration
		err, cause error
	}{
		"timeout": {
			func() (context.Context, context.CancelFunc) { return context.WithTimeout(bg, time.Hour) },
			time.Second, context.DeadlineExceeded, command.ErrTimeout,
		},
		"caller's deadline": {
			func() (context.Context, context.CancelFunc) { return context.WithTimeout(bg, time.Millisecond) },
			time.Millisecond, context.DeadlineExceeded, context.DeadlineExceeded,
		},
		"caller's cancellation": {
			func() (context.Context, context.CancelFunc) {
				ctx, cancel := context.WithCancelCause(bg)
				time.AfterFunc(time.Millisecond, func() { cancel(errLeft) })
				return ctx, func() {}
			},
			time.Second, context.Canceled, errLeft,
		},
	}
	// Each waits for the end, and returns the context to question.
	watchers := map[string]func(context.Context) context.Context{
		"Done": func(ctx context.Context) context.Context { <-ctx.Done(); return ctx },
		"polling": func(ctx context.Context) context.Context {
			for ctx.Err() == nil {
				time.Sleep(time.Millisecond)
			}
			return ctx
		},
		"a child": func(ctx context.Context) context.Context {
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			<-child.Done()
			return child
		},
	}
	for name, tc := range cases {
		for how, watch := range watchers {
			t.Run(name+" by "+how, func(t *testing.T) {
				inModes(t, modes, func(t *testing.T, m mode) {
					ctx, cancel := tc.caller()
					defer cancel()
					start, checked := time.Now(), make(chan struct{})
					_, err := m.build(t, command.Config{}).call(ctx, func(ctx context.Context) (string, error) {
						defer close(checked)
						deadline, _ := ctx.Deadline()
						assert.Equal(t, tc.deadline, deadline.Sub(start))
						ctx = watch(ctx)
						<-ctx.Done()
						assert.Equal(t, tc.err, ctx.Err())
						assert.ErrorIs(t, context.Cause(ctx), tc.cause)
						return "", ctx.Err()
					}, nil)
					assert.Error(t, err)
					<-checked
				})
			})
		}
	}
}

func TestRunsContextEndsWithRun(t *testing.T) {
	for _, run := range []runFunc{healthy, watchful} {
		inModes(t, modes, func(t *testing.T, m mode) {
			var kept context.Context
			require.NoError(t, m.build(t, command.Config{}).try(func(ctx context.Context) (string, error) {
				kept = ctx
				return run(ctx)
			}))
			time.Sleep(time.Hour)
			<-kept.Done()
			assert.Equal(t, context.Canceled, kept.Err())
		})
	}
}

func TestDerivedContextsStartNoGoroutines(t *testing.T) {
	const children = 200
	inModes(t, modes, func(t *testing.T, m mode) {
		require.NoError(t, m.build(t, command.Config{}).try(func(ctx context.Context) (string, error) {
			before := runtime.NumGoroutine()
			for range children {
				_, cancel := context.WithCancel(ctx)
				defer cancel()
				_, cancel = context.WithCancel(context.WithValue(ctx, struct{ traced bool }{}, true))
				defer cancel()
			}
			assert.Less(t, runtime.NumGoroutine(), before+children/2)
			return "", nil
		}))
	})
}

func TestFallbacksContextIsTheCallers(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		waiting := func(ctx context.Context, _ error) (string, error) { return patient(ctx) }

		ctx, cancel := context.WithTimeout(bg, time.Minute)
		defer cancel()
		start := time.Now()
		_, err := f.call(ctx, patient, waiting)
		assert.ErrorIs(t, err, command.ErrTimeout)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, time.Minute, time.Since(start))

		ctx, cancel = context.WithCancel(bg)
		wait := f.begin(ctx, broken, waiting)
		cancel()
		assert.ErrorIs(t, wait(), context.Canceled)
	})
}

func TestOuterTimeoutIsNoFaultOfTheInnerCommand(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		outer, inner := m.build(t, command.Config{}), m.build(t, command.Config{Timeout: time.Hour})
		assert.ErrorIs(t, outer.try(func(ctx context.Context) (string, error) { return inner.call(ctx, patient, cached) }), command.ErrTimeout)
		synctest.Wait()
		assert.Equal(t, command.Stats{TimedOut: 1}, outer.counts())
		assert.Equal(t, command.Stats{Canceled: 1}, inner.counts())
	})
}

func heap() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestResubmittingFromRunGrowsNoChainOfContexts(t *testing.T) {
	for _, m := range []mode{modes[0], modes[2]} {
		f := m.build(t, command.Config{Timeout: time.Hour})
		loop, err := f.pools.New("loop", executor.Single())
		require.NoError(t, err)
		before, left, grown := heap(), 5000, make(chan int64)
		var step executor.Task
		step = func(ctx context.Context) error {
			if left--; left == 0 {
				grown <- heap() - before
				return ctx.Err()
			}
			_, err := f.call(ctx, func(ctx context.Context) (string, error) { return "", loop.Execute(ctx, step) }, nil)
			return err
		}
		require.NoError(t, loop.Execute(bg, step))
		assert.Less(t, <-grown, int64(256<<10), m.name)
	}
}

func TestADrainedBacklogOfCallsKeepsNoPeak(t *testing.T) {
	pools := newRegistry(t)
	_, err := pools.New("orders", executor.Single())
	require.NoError(t, err)
	f := modes[1].buildOn(t, pools, command.Config{Timeout: time.Hour})
	before := heap()
	first := command.Queue(bg, f.Command, patient, nil)
	for range 50_000 {
		command.Queue(bg, f.Command, healthy, nil)
	}
	first.Cancel()
	require.NoError(t, f.try(healthy))
	assert.Less(t, heap()-before, int64(512<<10))
}

func TestCallsUnderOneLongLivedContextLeaveNothingBehind(t *testing.T) {
	const calls = 5000 // each would keep several hundred bytes
	for _, m := range modes {
		f := m.build(t, command.Config{Timeout: time.Hour, Breaker: command.BreakerConfig{ForceClosed: true}})
		ctx, cancel := context.WithTimeout(bg, 2*time.Hour)
		before := heap()
		for i := range calls {
			_, err := f.call(ctx, func(ctx context.Context) (string, error) {
				if _, err := watchful(ctx); i%2 == 0 {
					return "", err
				}
				return "", errDown
			}, func(ctx context.Context, _ error) (string, error) { return watchful(ctx) })
			require.NoError(t, err)
		}
		assert.Less(t, heap()-before, int64(calls*40), m.name)
		cancel()
	}
}
