package executor_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/executortest"
)

// eachWayToDelegate runs a test for each way in which a task of the pool own can have another do
// something, and wait for that.
func eachWayToDelegate(t *testing.T, test func(t *testing.T, r *executor.Registry, own *executor.Pool, delegate func(context.Context, executor.Task) error)) {
	forEach := func(ctx context.Context, p *executor.Pool, task executor.Task) error {
		return executor.ForEach(ctx, p, slices.Values(upTo(1)), func(ctx context.Context, _ int) error { return task(ctx) })
	}
	for name, delegate := range map[string]func(context.Context, *executor.Pool, executor.Task) error{
		"ForEach": forEach,
		"nested groups": func(ctx context.Context, p *executor.Pool, task executor.Task) error {
			return forEach(ctx, p, func(ctx context.Context) error { return forEach(ctx, p, task) })
		},
		"InvokeAll": func(ctx context.Context, p *executor.Pool, task executor.Task) error {
			futures, err := executor.InvokeAll(ctx, p, func(ctx context.Context) (int, error) { return 0, task(ctx) })
			if err == nil {
				_, err = futures[0].Get(ctx)
			}
			return err
		},
		"InvokeAny": func(ctx context.Context, p *executor.Pool, task executor.Task) error {
			_, err := executor.InvokeAny(ctx, p, func(ctx context.Context) (int, error) { return 0, task(ctx) })
			return err
		},
	} {
		for _, where := range []string{"its own pool", "another of its registry", "one of no registry"} {
			bubble(t, name+" on "+where, func(t *testing.T) {
				r := executor.NewRegistry()
				own, err := r.New("own", executor.Fixed(3))
				require.NoError(t, err)
				other, err := r.New("other", executor.Fixed(3))
				require.NoError(t, err)
				test(t, r, own, func(ctx context.Context, task executor.Task) error {
					withoutContext := func(context.Context) error { return task(bg) }
					switch where {
					case "its own pool":
						return delegate(bg, own, withoutContext)
					case "another of its registry":
						return delegate(bg, other, withoutContext)
					}
					return delegate(ctx, executortest.New(t, executor.Fixed(3)), task)
				})
				require.NoError(t, r.Close(bg))
			})
		}
	}
}

func TestATaskCannotWaitForItsKeyThroughAGroup(t *testing.T) {
	t.Parallel()
	eachWayToDelegate(t, func(t *testing.T, _ *executor.Registry, own *executor.Pool, delegate func(context.Context, executor.Task) error) {
		waitFor := func(key string) error {
			return errOf(t, submitWith(t, own, opts{Key: "k"}, func(ctx context.Context) error {
				return delegate(ctx, func(ctx context.Context) error {
					later, err := executor.SubmitWith(ctx, own, opts{Key: key}, func(context.Context) (int, error) { return 1, nil })
					if err == nil {
						_, err = later.Get(ctx)
					}
					return err
				})
			}))
		}
		require.ErrorContains(t, waitFor("k"), "the caller's own key")
		require.NoError(t, waitFor("another"))
	})
}

func TestAFlushCannotWaitForItsBatcherThroughAGroup(t *testing.T) {
	t.Parallel()
	eachWayToDelegate(t, func(t *testing.T, _ *executor.Registry, own *executor.Pool, delegate func(context.Context, executor.Task) error) {
		var b *batch.Batcher[int]
		b, err := batch.New(own, "rows", batch.Config{Size: 1, Wait: time.Second, Capacity: 1}, func(ctx context.Context, _ []int) error {
			return delegate(ctx, func(ctx context.Context) error { return b.Add(ctx, 2) })
		})
		require.NoError(t, err)
		require.ErrorContains(t, b.Do(bg, 1), "a flush cannot wait for its own batcher")
	})
}

func TestATaskCannotWaitForItsPoolToEndThroughAGroup(t *testing.T) {
	t.Parallel()
	eachWayToDelegate(t, func(t *testing.T, r *executor.Registry, own *executor.Pool, delegate func(context.Context, executor.Task) error) {
		remove := func(ctx context.Context) error { return r.Remove(ctx, "own") }
		for _, wait := range []executor.Task{own.Close, own.AwaitTermination, r.Close, remove} {
			_, err := submit(t, own, func(ctx context.Context) error { return delegate(ctx, wait) }).Get(bg)
			require.ErrorContains(t, err, "cannot wait for its own pool")
		}
	})
}

func TestADroppedHookCannotWaitForItsPoolToEnd(t *testing.T) {
	t.Parallel()
	for name, drop := range map[string]func(*testing.T, *executor.Pool){
		"expired": func(t *testing.T, p *executor.Pool) {
			submitWith(t, p, opts{MaxWait: time.Second}, noop)
			time.Sleep(time.Minute)
		},
		"cancelled": func(t *testing.T, p *executor.Pool) { submit(t, p, noop).Cancel() },
		"discarded": func(t *testing.T, p *executor.Pool) { submit(t, p, noop); submit(t, p, noop) },
	} {
		bubble(t, name, func(t *testing.T) {
			r, result := executor.NewRegistry(), make(chan error, 1)
			p, err := r.New("tenant", executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.Discard},
				executor.WithHooks(executor.Hooks{Dropped: func(context.Context, error) { result <- r.Remove(bg, "tenant") }}))
			require.NoError(t, err)
			s := newStage(t)
			s.execute(p, 0)
			drop(t, p)
			s.finishAll()
			require.ErrorContains(t, outcome(t, result), "cannot wait for its own pool")
			require.NoError(t, r.Close(bg))
		})
	}
}

func TestAnOnAbandonDoesNotWaitForTheRoomThatExpiredTasksHold(t *testing.T) {
	t.Parallel()
	mapTwo := func(ctx context.Context, p *executor.Pool) error {
		_, err := executor.Map(ctx, p, upTo(2), slowDouble)
		return err
	}
	for name, c := range map[string]struct {
		policy executor.Policy
		save   func(context.Context, *executor.Pool) error
	}{
		"under Block": {executor.Block, func(ctx context.Context, p *executor.Pool) error { return p.Execute(ctx, noop) }},
		"in a group":  {executor.Abort, mapTwo},
		"in a group of a task that it runs itself": {executor.CallerRuns, func(ctx context.Context, p *executor.Pool) error {
			return p.Execute(ctx, func(ctx context.Context) error { return mapTwo(ctx, p) })
		}},
	} {
		bubble(t, name, func(t *testing.T) {
			p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 2, Rejection: c.policy})
			s := newStage(t)
			var j journal
			s.execute(p, 0)
			stale := opts{MaxWait: time.Second, OnAbandon: func(ctx context.Context, _ error) error {
				time.Sleep(time.Minute)
				j.add("%v", c.save(ctx, p))
				return nil
			}}
			submitWith(t, p, stale, noop)
			submitWith(t, p, stale, noop)
			time.Sleep(2 * time.Second)
			s.finish(0)
			require.NoError(t, p.Reconfigure(func(cfg *executor.Config) { cfg.QueueCapacity = 1 })) // the two now hold all of the room
			time.Sleep(time.Hour)
			assert.Equal(t, []string{"<nil>", "<nil>"}, j.read())
		})
	}
}

func TestATaskThatResubmitsItselfToAFullPoolDoesNotNestForEver(t *testing.T) {
	for name, c := range map[string]struct {
		policy executor.Policy
		opts   *executor.TaskOptions
	}{
		"Block":                   {executor.Block, nil},
		"Block with options":      {executor.Block, &executor.TaskOptions{Priority: -1}},
		"CallerRuns":              {executor.CallerRuns, nil},
		"CallerRuns with options": {executor.CallerRuns, &executor.TaskOptions{Priority: -1}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p := executortest.New(t, executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: c.policy})
				var turns, depth, deepest, turnsBeforeTheOther int
				var turn executor.Task
				turn = func(ctx context.Context) error {
					if turns++; turns == 1 {
						assert.NoError(t, p.Execute(ctx, func(context.Context) error { turnsBeforeTheOther = turns; return nil }))
					}
					depth++
					defer func() { depth-- }()
					switch deepest = max(deepest, depth); {
					case turns == 1000:
						return nil
					case c.opts == nil:
						return p.Execute(ctx, turn)
					}
					return p.ExecuteWith(ctx, *c.opts, turn)
				}
				require.NoError(t, p.Execute(t.Context(), turn))
				executortest.Wait(t, p)
				assert.Equal(t, 1000, turns)
				assert.Less(t, deepest, 100)
				assert.Less(t, turnsBeforeTheOther, 100)
			})
		})
	}
}
