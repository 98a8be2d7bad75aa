package schedule_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
)

// firstAsker returns a lock that gives each time to whoever asks first.
func firstAsker() schedule.Option {
	var taken sync.Map
	return schedule.WithLock(func(_ context.Context, _ string, due time.Time) (bool, error) {
		_, lost := taken.LoadOrStore(due.UnixNano(), true)
		return !lost, nil
	})
}

// replica starts a job in a registry of its own, as another process would.
func (r *rig) replica(cfg schedule.Config, task executor.Task, lock schedule.Option) *schedule.Job {
	pools := executor.NewRegistry()
	r.Cleanup(func() { assert.NoError(r, pools.Close(bg)) })
	j, err := schedule.New(pools, "sweep", cfg, task, lock)
	require.NoError(r, err)
	j.Start()
	return j
}

func TestOncePerFleet(t *testing.T) {
	withRig(t, "rates align to the Unix epoch, and losing is not counted", func(r *rig) {
		lock, cfg := firstAsker(), schedule.Config{FixedRate: 7 * s, OncePerFleet: true}
		var jobs []*schedule.Job
		for range 3 {
			jobs = append(jobs, r.replica(cfg, r.taking(0), lock))
			sleep(s / 3)
		}
		sleep(20 * s)
		require.EqualValues(r, 0, (r.began.Unix()+2)%7)
		r.requireStarts(2, 9, 16)
		var runs uint64
		for _, j := range jobs {
			runs += j.Stats().Runs
			assert.Zero(r, j.Stats().Skipped)
		}
		assert.EqualValues(r, 3, runs)
	})
	withRig(t, "a busy process leaves the time to others", func(r *rig) {
		lock, cfg := firstAsker(), schedule.Config{Cron: "10 * * * * *", Zone: "UTC", OncePerFleet: true}
		other := r.replica(cfg, r.taking(0), lock)
		r.occupy(r.pool(executor.Single()), 30*s)
		cfg.Pool = "p"
		busy := r.start(cfg, r.taking(0), lock)
		sleep(time.Minute)
		r.requireStarts(10)
		assert.Equal(r, [3]uint64{1, 0, 0}, counts(other))
		assert.Zero(r, counts(busy))
		assert.Zero(r, busy.Stats().Last)
	})

	everySecond := schedule.Config{FixedRate: s, OncePerFleet: true}
	for name, lock := range map[string]schedule.Lock{
		"error": func(context.Context, string, time.Time) (bool, error) { return true, errDown },
		"panic": func(context.Context, string, time.Time) (bool, error) { panic(errDown) },
	} {
		withRig(t, "a lock's "+name+" is a skip, and is logged", func(r *rig) {
			j := r.start(everySecond, r.taking(0), schedule.WithLock(lock))
			sleep(2 * s)
			r.requireStarts()
			assert.Equal(r, [3]uint64{0, 0, 2}, counts(j))
			require.Len(r, r.log(), 2)
			assert.Equal(r, "sweep", r.log()[0].Job)
			assert.ErrorIs(r, r.log()[0].Err, errDown)
		})
	}
	for name, won := range map[string]bool{"a lock that hangs does not delay the stop": false, "a time that is won as the stop begins is run": true} {
		withRig(t, name, func(r *rig) {
			j := r.start(everySecond, nothing, schedule.WithLock(func(ctx context.Context, job string, due time.Time) (bool, error) {
				assert.Equal(r, "sweep", job)
				assert.Equal(r, s, due.Sub(r.began))
				assert.Equal(r, "scheduling-0", executor.WorkerName(ctx))
				if <-ctx.Done(); won {
					return true, nil
				}
				return false, ctx.Err()
			}))
			sleep(s)
			require.NoError(r, r.pools.Close(bg))
			assert.Equal(r, won, j.Stats().Runs == 1)
			assert.Zero(r, j.Stats().Skipped)
			assert.Empty(r, r.log())
		})
	}
	withRig(t, "other jobs do not ask", func(r *rig) {
		never := func(context.Context, string, time.Time) (bool, error) { return false, nil }
		r.start(schedule.Config{FixedRate: s}, r.taking(0), schedule.WithLock(never))
		sleep(s)
		r.requireStarts(0, 1)
	})
}
