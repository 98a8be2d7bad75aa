package schedule_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
)

func TestTheLocksContextEndsWithTheRun(t *testing.T) {
	cfg := schedule.Config{FixedRate: time.Minute, OncePerFleet: true, Timeout: 5 * s}
	// watching returns a lock, and a function that says how long its context lasted.
	watching := func(won bool) (schedule.Option, func() time.Duration) {
		var lasted atomic.Int64
		lasted.Store(-1)
		return schedule.WithLock(func(ctx context.Context, _ string, due time.Time) (bool, error) {
			context.AfterFunc(ctx, func() { lasted.Store(int64(time.Since(due))) })
			return won, nil
		}), func() time.Duration { return time.Duration(lasted.Load()) }
	}
	for name, meanwhile := range map[string]func(*rig, *schedule.Job){
		"past its timeout": func(*rig, *schedule.Job) {},
		"through a pause": func(r *rig, j *schedule.Job) {
			require.NoError(r, j.Reconfigure(func(c *schedule.Config) { c.Paused = true }))
		},
		"through the job's stop": func(_ *rig, j *schedule.Job) { j.Stop() },
		"through the drain":      func(r *rig, _ *schedule.Job) { require.NoError(r, r.pools.Close(bg)) },
	} {
		withRig(t, name, func(r *rig) {
			lock, lasted := watching(true)
			j := r.start(cfg, func(context.Context) error { time.Sleep(10 * s); return nil }, lock)
			sleep(time.Minute + s)
			meanwhile(r, j)
			sleep(20 * s)
			assert.Equal(r, 10*s, lasted())
			assert.Nil(r, j.Stats().Fleet, "this lock keeps no record")
		})
	}
	withRig(t, "at a panic", func(r *rig) {
		lock, lasted := watching(true)
		r.start(cfg, func(context.Context) error { time.Sleep(s); panic(errDown) }, lock)
		sleep(time.Minute + 2*s)
		assert.Equal(r, s, lasted())
	})
	withRig(t, "at once if the time is lost", func(r *rig) {
		lock, lasted := watching(false)
		r.start(cfg, nothing, lock)
		sleep(time.Minute)
		assert.Zero(r, lasted())
	})
	withRig(t, "at the timeout if the lock has not answered", func(r *rig) {
		j := r.start(cfg, nothing, schedule.WithLock(func(ctx context.Context, _ string, _ time.Time) (bool, error) {
			<-ctx.Done()
			return false, context.Cause(ctx)
		}))
		sleep(time.Minute + 5*s)
		assert.Equal(r, [3]uint64{0, 0, 1}, counts(j))
		assert.ErrorIs(r, r.log()[0].Err, executor.ErrTimeout)
	})
	withRig(t, "so a user's lock can keep runs from overlapping", func(r *rig) {
		var held atomic.Bool
		lock := schedule.WithLock(func(ctx context.Context, _ string, _ time.Time) (bool, error) {
			if !held.CompareAndSwap(false, true) {
				return false, nil
			}
			context.AfterFunc(ctx, func() { held.Store(false) })
			return true, nil
		})
		for range 3 {
			r.replica(schedule.Config{FixedRate: 3 * s, OncePerFleet: true}, r.taking(10*s), lock)
		}
		sleep(30 * s)
		r.requireStarts(3, 15, 27)
	})
}
