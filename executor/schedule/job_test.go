package schedule_test

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
)

const s = time.Second

func TestTimes(t *testing.T) {
	for name, c := range map[string]struct {
		cfg    schedule.Config
		starts []float64
		next   time.Duration
	}{
		"a rate begins at once, and does not drift": {schedule.Config{FixedRate: 10 * s}, []float64{0, 10, 20}, 30 * s},
		"a rate after its initial delay":            {schedule.Config{FixedRate: 10 * s, InitialDelay: 4 * s}, []float64{4, 14, 24}, 34 * s},
		"a delay counts from the end":               {schedule.Config{FixedDelay: 10 * s}, []float64{0, 13, 26}, 39 * s},
		"a delay after its initial delay":           {schedule.Config{FixedDelay: 10 * s, InitialDelay: 7 * s}, []float64{7, 20}, 33 * s},
		"cron":                                      {schedule.Config{Cron: "*/10 * * * * *"}, []float64{10, 20}, 30 * s},
		"cron after its initial delay":              {schedule.Config{Cron: "*/10 * * * * *", InitialDelay: 20 * s}, []float64{20}, 30 * s},
	} {
		withRig(t, name, func(r *rig) {
			j := r.start(c.cfg, r.taking(3*s))
			sleep(s)
			j.Start() // does nothing
			sleep(28*s + s/2)
			r.requireStarts(c.starts...)
			assert.Equal(r, [3]uint64{uint64(len(c.starts)), 0, 0}, counts(j))
			assert.Equal(r, c.starts[len(c.starts)-1], j.Stats().Last.Sub(r.began).Seconds())
			assert.Equal(r, c.next, j.Stats().Next.Sub(r.began))
		})
	}
	withRig(t, "a daily job across both changes of the clocks", func(r *rig) {
		var runs atomic.Int32
		count := func(context.Context) error { runs.Add(1); return nil }
		for day, cron := range map[int]string{91: "0 30 2 * * *", 301: "0 30 1 * * *"} { // 2 April and 29 October follow
			j := r.job(cron, schedule.Config{Cron: cron, Zone: "America/New_York"}, count)
			time.AfterFunc(time.Duration(day)*24*time.Hour, j.Start)
			time.AfterFunc(time.Duration(day+3)*24*time.Hour, j.Stop)
		}
		sleep(100 * 24 * time.Hour)
		assert.EqualValues(r, 3, runs.Load())
		sleep(300 * 24 * time.Hour)
		assert.EqualValues(r, 6, runs.Load())
	})
}

func TestSkips(t *testing.T) {
	withRig(t, "a time during a run", func(r *rig) {
		j := r.start(schedule.Config{FixedRate: 2 * s}, r.taking(5*s))
		sleep(11*s + s/2)
		r.requireStarts(0, 6)
		assert.Equal(r, [3]uint64{2, 0, 4}, counts(j))
	})
	for _, policy := range []executor.Policy{executor.Abort, executor.CallerRuns, executor.Discard, executor.DiscardOldest, executor.Block} {
		for kind, cfg := range map[string]schedule.Config{"rate": {FixedRate: 2 * s, Pool: "p"}, "delay": {FixedDelay: 2 * s, Pool: "p"}} {
			withRig(t, fmt.Sprintf("a %s on a full pool under %v", kind, policy), func(r *rig) {
				p := r.pool(executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: policy})
				r.occupy(p, 3*s)
				r.occupy(p, 0)
				j := r.start(cfg, r.taking(0))
				sleep(5 * s)
				r.requireStarts(4)
				assert.Equal(r, [3]uint64{1, 0, 2}, counts(j))
				assert.Zero(r, p.Stats().Dropped)
			})
		}
	}
	withRig(t, "a run that is evicted", func(r *rig) {
		p := r.pool(executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: executor.DiscardOldest})
		r.occupy(p, 3*s)
		j := r.start(schedule.Config{FixedDelay: 4 * s, Pool: "p"}, r.taking(0))
		sleep(s)
		r.occupy(p, 0)
		sleep(5 * s)
		r.requireStarts(5)
		assert.Equal(r, [3]uint64{1, 0, 1}, counts(j))
	})
}

type brokenError struct{}

func (brokenError) Error() string { panic("no text") }

func TestFailuresAreLoggedAndTheScheduleGoesOn(t *testing.T) {
	for name, c := range map[string]struct {
		task    executor.Task
		message string
		lines   int
	}{
		"error":        {func(context.Context) error { return errDown }, "job failed", 3},
		"broken error": {func(context.Context) error { return brokenError{} }, "job failed", 3},
		"panic":        {func(context.Context) error { panic("boom") }, "job panicked", 3},
		"Goexit":       {func(context.Context) error { runtime.Goexit(); return nil }, "job panicked", 6}, // the pool logs it too
	} {
		withRig(t, name, func(r *rig) {
			j := r.start(schedule.Config{FixedDelay: s}, c.task)
			sleep(2 * s)
			assert.Equal(r, [3]uint64{3, 3, 0}, counts(j))
			require.Len(r, r.log(), c.lines)
			f := r.log()[0]
			assert.Equal(r, []string{c.message, "sweep", "taskScheduler", "scheduling-0"}, []string{f.Message, f.Job, f.Pool, f.Worker})
			assert.Equal(r, c.message == "job panicked", f.Stack != nil)
		})
	}
	withRig(t, "a noisy job hides no other", func(r *rig) {
		fail := func(context.Context) error { return errDown }
		r.start(schedule.Config{FixedRate: time.Millisecond}, fail)
		r.job("nightly", schedule.Config{FixedRate: time.Hour, InitialDelay: s / 2}, fail).Start()
		sleep(s / 2)
		require.Len(r, r.log(), 11)
		assert.Equal(r, "nightly", r.log()[10].Job)
	})
	t.Run("with log/slog", func(t *testing.T) {
		assert.Contains(t, slogOf(func() {
			pools := executor.NewRegistry()
			j, err := schedule.New(pools, "sweep", schedule.Config{Cron: "@daily"}, func(context.Context) error { return errDown })
			require.NoError(t, err)
			require.NoError(t, j.RunNow(bg))
			require.NoError(t, pools.Close(bg))
		}), `error="the database is down" job=sweep`)
	})
}

func TestTimeout(t *testing.T) {
	withRig(t, "cancels each run", func(r *rig) {
		j := r.start(schedule.Config{FixedDelay: s, Timeout: 2 * s}, func(ctx context.Context) error {
			assert.Equal(r, executor.ErrTimeout, r.taking(time.Hour)(ctx))
			return ctx.Err()
		})
		sleep(5 * s)
		r.requireStarts(0, 3)
		assert.Equal(r, [3]uint64{2, 2, 0}, counts(j))
		assert.ErrorIs(r, r.log()[0].Err, executor.ErrTimeout)
	})
	withRig(t, "the pool's limits do not apply", func(r *rig) {
		r.occupy(r.pool(executor.Config{CorePoolSize: 1, QueueCapacity: 1, MaxQueueWait: s, TaskTimeout: s}), 5*s)
		j := r.start(schedule.Config{FixedRate: time.Hour, Pool: "p"}, r.taking(5*s))
		sleep(time.Minute)
		r.requireStarts(5)
		assert.Equal(r, [3]uint64{1, 0, 0}, counts(j))
	})
}

func TestReconfigure(t *testing.T) {
	withRig(t, "paused times are not skips, and the first resuming acts as Start", func(r *rig) {
		j := r.start(schedule.Config{FixedRate: 10 * s, InitialDelay: s, Paused: true}, r.taking(0))
		sleep(25 * s)
		assert.Zero(r, j.Stats().Next)
		require.NoError(r, j.Reconfigure(func(c *schedule.Config) { c.Paused = false }))
		sleep(12 * s)
		require.NoError(r, j.Reconfigure(func(c *schedule.Config) { c.Paused = true }))
		sleep(time.Minute)
		r.requireStarts(26, 36)
		assert.Equal(r, [3]uint64{2, 0, 0}, counts(j))
	})
	withRig(t, "only a new timing moves the times", func(r *rig) {
		j := r.start(schedule.Config{FixedRate: 10 * s}, r.taking(0))
		sleep(3 * s)
		require.NoError(r, j.Reconfigure(func(c *schedule.Config) { c.Timeout, c.Zone, c.Pool = s, "UTC", "taskScheduler" }))
		sleep(9 * s)
		require.NoError(r, j.Reconfigure(func(c *schedule.Config) { c.FixedRate = 5 * s }))
		sleep(6 * s)
		require.NoError(r, j.Reconfigure(func(c *schedule.Config) { c.FixedRate, c.Cron = 0, "30 * * * * *" }))
		sleep(20 * s)
		r.requireStarts(0, 10, 15, 30)
	})
	withRig(t, "it does not start a job", func(r *rig) {
		j := r.job("sweep", schedule.Config{FixedRate: s}, r.taking(0))
		require.NoError(r, j.Reconfigure(func(c *schedule.Config) { c.FixedRate = 2 * s }))
		sleep(time.Minute)
		r.requireStarts()
	})
	withRig(t, "a bad edit changes nothing", func(r *rig) {
		j := r.start(schedule.Config{FixedRate: 10 * s}, r.taking(0))
		for want, edit := range map[string]func(*schedule.Config){
			"more than one timing":       func(c *schedule.Config) { c.Paused, c.Cron = true, "@daily" },
			"not a known time zone":      func(c *schedule.Config) { c.Paused, c.Zone = true, "Mars/Olympus" },
			"Pool cannot change":         func(c *schedule.Config) { c.Paused, c.Pool = true, "p" },
			"OncePerFleet cannot change": func(c *schedule.Config) { c.Paused, c.OncePerFleet = true, true },
			"the edit is nil":            nil,
		} {
			assert.ErrorContains(r, j.Reconfigure(edit), want)
		}
		sleep(10 * s)
		r.requireStarts(0, 10)
		assert.Equal(r, schedule.Config{FixedRate: 10 * s, Pool: "taskScheduler"}, j.Config())
	})
}

func TestRunNow(t *testing.T) {
	withRig(t, "ignores Paused and the lock, and passes values", func(r *rig) {
		type key struct{}
		lock := func(context.Context, string, time.Time) (bool, error) { return false, errDown }
		j := r.start(schedule.Config{Cron: "@daily", Zone: "UTC", Paused: true, OncePerFleet: true}, func(ctx context.Context) error {
			assert.Equal(r, "mine", ctx.Value(key{}))
			return r.taking(s)(ctx)
		}, schedule.WithLock(lock))
		ctx, cancel := context.WithCancel(context.WithValue(bg, key{}, "mine"))
		require.NoError(r, j.RunNow(ctx))
		cancel()
		assert.ErrorIs(r, j.RunNow(bg), executor.ErrSaturated)
		sleep(s)
		assert.Equal(r, [3]uint64{1, 0, 0}, counts(j))
	})
	withRig(t, "a full pool is no skip", func(r *rig) {
		r.occupy(r.pool(executor.Config{MaxPoolSize: 1}), s)
		j := r.job("sweep", schedule.Config{Cron: "@daily", Pool: "p"}, nothing)
		assert.ErrorIs(r, j.RunNow(bg), executor.ErrSaturated)
		sleep(s)
		require.NoError(r, j.RunNow(bg))
		sleep(0)
		assert.Equal(r, [3]uint64{1, 0, 0}, counts(j))
	})
	withRig(t, "a fixed delay goes on after it", func(r *rig) {
		j := r.start(schedule.Config{FixedDelay: 10 * s}, r.taking(2*s))
		sleep(4 * s)
		require.NoError(r, j.RunNow(bg))
		sleep(19 * s)
		require.NoError(r, j.RunNow(bg)) // the time at 24 comes during this run
		sleep(s + s/2)
		assert.Equal(r, time.Now().Add(10*s), j.Stats().Next)
		sleep(14 * s)
		r.requireStarts(0, 4, 12, 23, 35)
		assert.Equal(r, [3]uint64{5, 0, 1}, counts(j))
	})
}

func TestNew(t *testing.T) {
	withRig(t, "mistakes name the job, and create nothing", func(r *rig) {
		for want, cfg := range map[string]schedule.Config{
			"no timing":                      {},
			"more than one timing":           {FixedRate: s, FixedDelay: s},
			"FixedRate is -1s":               {FixedRate: -s},
			"FixedDelay is -1s":              {FixedDelay: -s},
			"InitialDelay is -1s":            {FixedRate: s, InitialDelay: -s},
			"Timeout is -1s":                 {FixedRate: s, Timeout: -s},
			`Cron is "often"`:                {Cron: "often"},
			"import time/tzdata":             {Cron: "@daily", Zone: "Mars/Olympus"},
			`there is no pool "missing"`:     {FixedRate: s, Pool: "missing"},
			"there is no Lock":               {FixedRate: s, OncePerFleet: true},
			"cannot be used with FixedDelay": {FixedDelay: s, OncePerFleet: true},
		} {
			_, err := schedule.New(r.pools, "sweep", cfg, nothing, nil, schedule.WithLock(nil))
			assert.ErrorContains(r, err, `job "sweep": `)
			assert.ErrorContains(r, err, want)
		}
		valid := schedule.Config{FixedRate: s}
		_, err := schedule.New(r.pools, " ", valid, nothing)
		assert.ErrorContains(r, err, "name is empty")
		_, err = schedule.New(r.pools, "\xff", valid, nothing)
		assert.ErrorContains(r, err, "UTF-8")
		_, err = schedule.New(r.pools, "sweep", valid, nil)
		assert.ErrorContains(r, err, "task is nil")
		_, err = schedule.New(nil, "sweep", valid, nothing)
		assert.ErrorContains(r, err, "registry is nil")
		assert.Empty(r, r.pools.Pools())
	})
	withRig(t, "a name is unique until Stop", func(r *rig) {
		cfg := schedule.Config{FixedRate: s}
		first := r.job("sweep", cfg, nothing)
		assert.Equal(r, "sweep", first.Name())
		first.Stop()
		r.job("sweep", cfg, nothing)
		first.Stop() // the name is no longer its own
		_, err := schedule.New(r.pools, "sweep", cfg, nothing)
		assert.ErrorContains(r, err, "duplicate name")
	})
}

func TestTaskScheduler(t *testing.T) {
	withRig(t, "no job delays another", func(r *rig) {
		for i := range 200 {
			r.job(fmt.Sprint(i), schedule.Config{FixedRate: time.Hour}, r.taking(time.Minute)).Start()
		}
		sleep(0)
		r.requireStarts(make([]float64, 200)...)
	})
	withRig(t, "it is created only when needed", func(r *rig) {
		r.pool(executor.Single())
		r.start(schedule.Config{FixedRate: s, Pool: "p"}, nothing)
		assert.Len(r, r.pools.Pools(), 1)
	})
	withRig(t, "the app's own wins", func(r *rig) {
		own, err := r.pools.New("taskScheduler", executor.Single())
		require.NoError(r, err)
		r.start(schedule.Config{FixedRate: s}, nothing)
		sleep(0)
		assert.EqualValues(r, 1, own.Stats().Completed)
	})
	withRig(t, "idle jobs have no goroutines", func(r *rig) {
		before := runtime.NumGoroutine()
		for i := range 2000 {
			cfg := schedule.Config{Cron: "@yearly"}
			if i%10 == 0 {
				cfg = schedule.Config{FixedRate: time.Hour} // runs at once
			}
			r.job(fmt.Sprint(i), cfg, nothing).Start()
		}
		sleep(s)
		assert.Less(r, runtime.NumGoroutine(), before+100)
	})
}

func TestStressNeverOverlapsAndLosesNoRun(t *testing.T) {
	for range 50 {
		pools := executor.NewRegistry()
		var running, ran atomic.Int64
		j, err := schedule.New(pools, "sweep", schedule.Config{FixedRate: 20 * time.Microsecond}, func(context.Context) error {
			assert.EqualValues(t, 1, running.Add(1))
			runtime.Gosched()
			running.Add(-1)
			ran.Add(1)
			return nil
		})
		require.NoError(t, err)
		var wg sync.WaitGroup
		var accepted int64
		wg.Go(j.Start)
		wg.Go(func() {
			for range 100 {
				if j.RunNow(bg) == nil {
					accepted++
				}
				runtime.Gosched()
			}
		})
		wg.Go(func() {
			for i := range 50 {
				assert.NoError(t, j.Reconfigure(func(c *schedule.Config) { c.FixedRate, c.FixedDelay, c.Paused = c.FixedDelay, c.FixedRate, i%3 == 0 }))
			}
		})
		for ran.Load() == 0 {
			runtime.Gosched()
		}
		require.NoError(t, pools.Close(bg))
		atClose := ran.Load()
		wg.Wait()
		assert.EqualValues(t, atClose, j.Stats().Runs)
		assert.GreaterOrEqual(t, atClose, accepted)
	}
}
