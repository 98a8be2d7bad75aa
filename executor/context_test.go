package executor_test

import (
	"bytes"
	"context"
	"runtime"
	"runtime/pprof"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

// eachWayToSubmit runs a test with Execute and with Submit.
func eachWayToSubmit(t *testing.T, test func(*testing.T, func(context.Context, *executor.Pool, executor.Task) error)) {
	bubble(t, "Execute", func(t *testing.T) {
		test(t, func(ctx context.Context, p *executor.Pool, task executor.Task) error { return p.Execute(ctx, task) })
	})
	bubble(t, "Submit", func(t *testing.T) {
		test(t, func(ctx context.Context, p *executor.Pool, task executor.Task) error {
			_, err := executor.Submit(ctx, p, func(ctx context.Context) (int, error) { return 0, task(ctx) })
			return err
		})
	})
}

func TestATaskGetsValuesButNotCancellation(t *testing.T) {
	t.Parallel()
	eachWayToSubmit(t, func(t *testing.T, run func(context.Context, *executor.Pool, executor.Task) error) {
		p := executortest.New(t, executor.Single())
		request, cancel := context.WithTimeoutCause(tagged("trace"), time.Second, assert.AnError)
		defer cancel()
		var j journal
		require.NoError(t, run(request, p, func(ctx context.Context) error {
			time.Sleep(time.Minute)
			_, hasDeadline := ctx.Deadline()
			j.add("%v %v %v", ctx.Value(ctxKey{}), hasDeadline, ctx.Err())
			derived, cancel := context.WithCancel(ctx)
			defer cancel()
			j.add("%v", untilCancelled(derived))
			return nil
		}))
		time.Sleep(time.Hour)
		p.ShutdownNow()
		assert.Equal(t, []string{"trace false <nil>", executor.ErrStopped.Error()}, j.read())
	})
}

func TestDerivedContextsStartNoGoroutines(t *testing.T) {
	eachWayToSubmit(t, func(t *testing.T, run func(context.Context, *executor.Pool, executor.Task) error) {
		p := executortest.New(t, executor.Single())
		require.NoError(t, run(t.Context(), p, func(ctx context.Context) error {
			before := runtime.NumGoroutine()
			for range 100 {
				_, cancel := context.WithCancel(ctx)
				defer cancel()
			}
			assert.Less(t, runtime.NumGoroutine(), before+50)
			return nil
		}))
	})
}

// depthProbe notes how deep the stack is when a lookup reaches it.
type depthProbe struct {
	context.Context
	depth *int
}

func (d depthProbe) Value(key any) any {
	if key == (ctxKey{}) {
		*d.depth = runtime.Callers(0, make([]uintptr, 1000))
	}
	return nil
}

func TestResubmittingGrowsNoChainOfContexts(t *testing.T) {
	t.Parallel()
	type step func(ctx context.Context, p *executor.Pool, resubmit executor.Task) error
	for name, through := range map[string]step{
		"UntilDrain": func(ctx context.Context, _ *executor.Pool, resubmit executor.Task) error {
			ctx, cancel := executor.UntilDrain(ctx)
			defer cancel()
			return resubmit(ctx)
		},
		"the standard wrappers": func(ctx context.Context, _ *executor.Pool, resubmit executor.Task) error {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			defer cancel()
			return resubmit(ctx)
		},
		"a group": func(ctx context.Context, p *executor.Pool, resubmit executor.Task) error {
			return executor.ForEach(ctx, p, slices.Values(upTo(1)), func(ctx context.Context, _ int) error { return resubmit(ctx) })
		},
		"InvokeAny": func(ctx context.Context, p *executor.Pool, resubmit executor.Task) error {
			_, err := executor.InvokeAny(ctx, p, func(ctx context.Context) (int, error) { return 0, resubmit(ctx) })
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachWayToSubmit(t, func(t *testing.T, run func(context.Context, *executor.Pool, executor.Task) error) {
				p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 9, TaskTimeout: time.Hour})
				var depth int
				var depths []int
				var again executor.Task
				again = func(ctx context.Context) error {
					ctx.Value(ctxKey{})
					if depths = append(depths, depth); len(depths) == 100 {
						return nil
					}
					return through(ctx, p, func(ctx context.Context) error { return run(ctx, p, again) })
				}
				require.NoError(t, run(depthProbe{bg, &depth}, p, again))
				synctest.Wait()
				assert.Positive(t, depths[0])
				assert.Equal(t, depths[0], depths[99])
			})
		})
	}
}

func TestTaskInfo(t *testing.T) {
	t.Parallel()
	eachWayToSubmit(t, func(t *testing.T, run func(context.Context, *executor.Pool, executor.Task) error) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, ThreadNameFormat: "w%02d"})
		require.NoError(t, p.Execute(bg, func(context.Context) error { time.Sleep(time.Second); return nil }))
		var got executor.Info
		require.NoError(t, run(bg, p, func(ctx context.Context) error { got, _ = executor.TaskInfo(ctx); return nil }))
		require.NoError(t, p.Close(bg))
		assert.Equal(t, executor.Info{Pool: "test", Worker: "w00", QueueWait: time.Second, Attempt: 1}, got)
	})
	_, ok := executor.TaskInfo(bg)
	assert.False(t, ok)
	assert.Empty(t, executor.WorkerName(bg))
}

func TestUntilDrainEndsWhenStoppingBegins(t *testing.T) {
	t.Parallel()
	for name, stop := range map[string]func(*executor.Pool){
		"Shutdown": (*executor.Pool).Shutdown,
		"Close":    func(p *executor.Pool) { _ = p.Close(bg) },
	} {
		bubble(t, name, func(t *testing.T) {
			p := executortest.New(t, executor.Single())
			loop := func(task context.Context) error {
				ctx, cancel := executor.UntilDrain(task)
				defer cancel()
				defer func() { assert.NoError(t, task.Err()) }()
				return untilCancelled(ctx)
			}
			running, queued := submit(t, p, loop), submit(t, p, loop)
			synctest.Wait()
			assert.True(t, p.Workers()[0].LongLived)
			stop(p)
			synctest.Wait()
			require.ErrorIs(t, errOf(t, running), executor.ErrShutdown)
			require.ErrorIs(t, errOf(t, queued), executor.ErrShutdown)
		})
	}
}

func TestWorkerNamesShowInProfilesEvenAfterATaskErasesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, ThreadNameFormat: "profiled-%d"})
		_, err := submit(t, p, func(context.Context) error {
			pprof.Do(bg, pprof.Labels("step", "one"), func(context.Context) {})
			return nil
		}).Get(bg)
		require.NoError(t, err)
		synctest.Wait()

		var profile bytes.Buffer
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
		assert.Contains(t, profile.String(), `{"pool":"test", "thread":"profiled-0"}`)
	})
}

func TestATaskHasItsSubmittersProfileLabelsAndItsWorkers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, ThreadNameFormat: "labelled-%d"})
		profile := func() string {
			var out bytes.Buffer
			require.NoError(t, pprof.Lookup("goroutine").WriteTo(&out, 1))
			return out.String()
		}
		labels, s := map[string]string{}, newStage(t)
		require.NoError(t, p.Execute(pprof.WithLabels(bg, pprof.Labels("tenant", "acme", "pool", "another")), func(ctx context.Context) error {
			pprof.ForLabels(ctx, func(key, value string) bool { labels[key] = value; return true })
			return s.task(0)(ctx)
		}))
		synctest.Wait()
		assert.Equal(t, map[string]string{"pool": "test", "thread": "labelled-0", "tenant": "acme"}, labels)
		assert.Contains(t, profile(), `{"pool":"test", "tenant":"acme", "thread":"labelled-0"}`)
		s.finish(0)
		synctest.Wait()
		assert.Contains(t, profile(), `{"pool":"test", "thread":"labelled-0"}`)
	})
}

func TestAFuturesContextKeepsADeadlineThatAHookSet(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		p := executortest.New(t, executor.Single(), executor.WithHooks(executor.Hooks{
			BeforeExecute: func(ctx context.Context) context.Context {
				ctx, cancel := context.WithTimeout(ctx, time.Second)
				t.Cleanup(cancel)
				return ctx
			},
		}))
		f := submit(t, p, func(ctx context.Context) error {
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			<-child.Done()
			assert.Equal(t, context.DeadlineExceeded, child.Err())
			time.Sleep(time.Minute)
			return ctx.Err()
		})
		time.Sleep(2 * time.Second)
		f.Cancel()
		_, err := f.Get(bg)
		assert.Equal(t, context.DeadlineExceeded, err, "the first error stands")
	})
}

func TestTheContextOfAFinishedTaskSpeaksForNoOther(t *testing.T) {
	t.Parallel()
	for name, ctx := range map[string]context.Context{"background": bg, "with values": tagged("x")} {
		for _, between := range []int{0, 1, 600} {
			bubble(t, name, func(t *testing.T) {
				p := executortest.New(t, executor.Single())
				s := newStage(t)
				var stale context.Context
				require.NoError(t, p.Execute(ctx, func(ctx context.Context) error { stale = ctx; return nil }))
				for range between {
					require.NoError(t, p.Execute(ctx, noop))
				}
				require.NoError(t, p.Execute(ctx, s.task(0)))
				synctest.Wait()

				_, cancel := executor.UntilDrain(stale)
				defer cancel()
				assert.False(t, p.Workers()[0].LongLived)
				closing(bg, p)
				require.ErrorIs(t, p.Execute(stale, noop), executor.ErrShutdown)
			})
		}
	}
}
