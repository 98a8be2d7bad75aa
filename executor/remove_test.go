package executor_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
)

// withTenant returns a registry with the pools "tenant" and "other".
func withTenant(t *testing.T, cfg executor.Config) (r *executor.Registry, tenant, other *executor.Pool) {
	r = executor.NewRegistry()
	t.Cleanup(func() { require.NoError(t, r.Close(bg)) })
	tenant, err := r.New("tenant", cfg)
	require.NoError(t, err)
	other, err = r.New("other", executor.Fixed(2))
	require.NoError(t, err)
	return r, tenant, other
}

func removeTenant(r *executor.Registry) <-chan error {
	return async(func() error { return r.Remove(bg, "tenant") })
}

func TestRemove(t *testing.T) {
	t.Parallel()
	bubble(t, "drains the pool, and then frees its name", func(t *testing.T) {
		r, tenant, other := withTenant(t, executor.Single())
		s := newStage(t)
		s.execute(tenant, 1, 2)
		first, second := removeTenant(r), removeTenant(r)
		requireWaiting(t, first)
		assert.ErrorIs(t, tenant.Execute(bg, noop), executor.ErrShutdown)
		_, err := r.New("tenant", executor.Single())
		assert.ErrorContains(t, err, "is being removed")

		s.finish(1, 2)
		require.NoError(t, errors.Join(outcome(t, first), outcome(t, second)))
		assert.Equal(t, executor.Terminated, tenant.Stats().State)
		assert.Equal(t, []*executor.Pool{other}, r.Pools())
		again, err := r.New("tenant", executor.Single())
		require.NoError(t, err)
		assert.NoError(t, errors.Join(again.Execute(bg, noop), other.Execute(bg, noop)))
	})
	for name, end := range map[string]func(*executor.Registry, *executor.Pool) error{
		"Shutdown":       func(_ *executor.Registry, p *executor.Pool) error { p.Shutdown(); return nil },
		"Remove":         func(r *executor.Registry, _ *executor.Pool) error { return r.Remove(bg, "tenant") },
		"Registry.Close": func(r *executor.Registry, _ *executor.Pool) error { return r.Close(bg) },
	} {
		bubble(t, "works from the pool's Terminated hook, after "+name, func(t *testing.T) {
			r, removed := executor.NewRegistry(), make(chan error, 1)
			tenant, err := r.New("tenant", executor.Single(), executor.WithHooks(executor.Hooks{
				Terminated: func() { removed <- r.Remove(bg, "tenant") },
			}))
			require.NoError(t, err)
			require.NoError(t, tenant.Execute(bg, noop))
			require.NoError(t, outcome(t, async(func() error { return end(r, tenant) })))
			require.NoError(t, outcome(t, removed))
			assert.Equal(t, executor.Terminated, tenant.Stats().State)
			assert.Empty(t, r.Pools())
		})
	}
	bubble(t, "accepts follow-up work only from the pool's own tasks", func(t *testing.T) {
		r, tenant, other := withTenant(t, executor.Single())
		var ran atomic.Int32
		count := func(context.Context) error { ran.Add(1); return nil }
		require.NoError(t, tenant.Execute(bg, func(ctx context.Context) error {
			time.Sleep(2 * time.Second)
			assert.NoError(t, tenant.Execute(bg, count))
			assert.NoError(t, <-async(func() error { return tenant.Execute(ctx, count) }))
			assert.NoError(t, other.Execute(ctx, count))
			return nil
		}))
		require.NoError(t, other.Execute(bg, func(ctx context.Context) error {
			time.Sleep(time.Second)
			assert.ErrorIs(t, tenant.Execute(ctx, count), executor.ErrShutdown)
			assert.ErrorIs(t, tenant.Execute(bg, count), executor.ErrShutdown)
			return nil
		}))
		require.NoError(t, r.Remove(bg, "tenant"))
		synctest.Wait()
		assert.EqualValues(t, 3, ran.Load())
	})
	bubble(t, "refuses another pool's task that is blocked", func(t *testing.T) {
		r, tenant, other := withTenant(t, executor.Config{CorePoolSize: 1, Rejection: executor.Block})
		s := newStage(t)
		s.execute(tenant, 1)
		blocked := submit(t, other, func(ctx context.Context) error { return tenant.Execute(ctx, noop) })
		synctest.Wait()
		removed := removeTenant(r)
		synctest.Wait()
		assert.ErrorIs(t, errOf(t, blocked), executor.ErrShutdown)
		s.finish(1)
		assert.NoError(t, outcome(t, removed))
	})
	bubble(t, "ends loops, and flushes batches", func(t *testing.T) {
		r, tenant, _ := withTenant(t, executor.Fixed(2))
		var flushed []int
		b, err := batch.New(tenant, "events", batch.Config{Size: 10, Wait: time.Hour}, func(_ context.Context, items []int) error {
			flushed = items
			return nil
		})
		require.NoError(t, err)
		require.NoError(t, b.Add(bg, 7))
		require.NoError(t, tenant.Execute(bg, func(ctx context.Context) error {
			stopping, cancel := executor.UntilDrain(ctx)
			defer cancel()
			<-stopping.Done()
			return nil
		}))
		require.NoError(t, outcome(t, removeTenant(r)))
		assert.Equal(t, []int{7}, flushed)
	})
	bubble(t, "does nothing for an unknown name", func(t *testing.T) {
		r, _, _ := withTenant(t, executor.Single())
		assert.NoError(t, r.Remove(bg, "nobody"))
		assert.ErrorContains(t, r.Remove(nil, "tenant"), "the context is nil") //nolint:staticcheck // that is the mistake under test
		assert.Len(t, r.Pools(), 2)
	})
	bubble(t, "is refused to the pool's own task, but not to another's", func(t *testing.T) {
		r, tenant, other := withTenant(t, executor.Single())
		remove := func(ctx context.Context) error { return r.Remove(ctx, "tenant") }
		own := submit(t, tenant, remove)
		synctest.Wait()
		assert.ErrorContains(t, errOf(t, own), "cannot wait for its own pool")
		assert.NoError(t, tenant.Execute(bg, noop))

		foreign := submit(t, other, remove)
		synctest.Wait()
		assert.NoError(t, errOf(t, foreign))
		assert.Len(t, r.Pools(), 1)
	})
	bubble(t, "stops the pool when its context ends, and still frees the name", func(t *testing.T) {
		r, tenant, _ := withTenant(t, executor.Single())
		newStage(t).execute(tenant, 1, 2, 3)
		ctx, cancel := context.WithTimeout(bg, time.Second)
		defer cancel()
		err := r.Remove(ctx, "tenant")
		var left *executor.DrainError
		require.ErrorAs(t, err, &left)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.Equal(t, []executor.Undrained{{Pool: "tenant", Dropped: 2, Running: []string{"tenant-0"}}}, left.Pools)

		_, err = r.New("tenant", executor.Single())
		assert.NoError(t, err)
		assert.NoError(t, r.Close(bg), "the task that is still running has been reported")
	})
	bubble(t, "stops the pool's jobs, and frees their names", func(t *testing.T) {
		r, _, _ := withTenant(t, executor.Single())
		job, err := schedule.New(r, "sweep", schedule.Config{FixedRate: time.Second, Pool: "tenant"}, noop)
		require.NoError(t, err)
		job.Start()
		require.NoError(t, r.Remove(bg, "tenant"))
		assert.ErrorIs(t, job.RunNow(bg), executor.ErrShutdown)
		_, err = schedule.New(r, "sweep", schedule.Config{FixedRate: time.Second, Pool: "other"}, noop)
		require.NoError(t, err)

		job.Stop()
		_, err = schedule.New(r, "sweep", schedule.Config{FixedRate: time.Second, Pool: "other"}, noop)
		assert.ErrorContains(t, err, "duplicate name")
	})
	bubble(t, "lets no new command take the pool meanwhile", func(t *testing.T) {
		r, tenant, _ := withTenant(t, executor.Single())
		s := newStage(t)
		s.execute(tenant, 1)
		removed := removeTenant(r)
		requireWaiting(t, removed)
		_, err := command.New(r, "pay", command.Config{Pool: "tenant"})
		assert.ErrorIs(t, err, executor.ErrShutdown)
		s.finish(1)
		require.NoError(t, outcome(t, removed))
		_, err = command.New(r, "pay", command.Config{Pool: "tenant"})
		assert.NoError(t, err)
	})
}

func TestRemoveLosesNothingWhileItsNamesAreFoughtOver(t *testing.T) {
	t.Parallel()
	r := executor.NewRegistry()
	var accepted, ran atomic.Int64
	var wg sync.WaitGroup
	for g := range 6 {
		wg.Go(func() {
			for i := range 300 {
				name := fmt.Sprint("tenant-", (g+i)%2)
				_, _ = r.New(name, executor.Fixed(2)) // another goroutine may have the name
				if p, ok := r.Get(name); ok && p.Execute(bg, func(context.Context) error { ran.Add(1); return nil }) == nil {
					accepted.Add(1)
				}
				assert.NoError(t, r.Remove(bg, name))
				if g == 0 && i == 250 {
					assert.NoError(t, r.Close(bg))
				}
			}
		})
	}
	wg.Wait()
	assert.Positive(t, accepted.Load())
	assert.Equal(t, accepted.Load(), ran.Load())
	assert.Empty(t, r.Pools())
}
