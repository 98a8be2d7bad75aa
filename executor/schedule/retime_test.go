package schedule_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
)

// A change is something that is done to a job.
type change func(*schedule.Job) error

func editing(edit func(*schedule.Config)) change {
	return func(j *schedule.Job) error { return j.Reconfigure(edit) }
}

func timing(cron string, rate, delay time.Duration) change {
	return editing(func(c *schedule.Config) { c.Cron, c.FixedRate, c.FixedDelay = cron, rate, delay })
}

func toRate(d time.Duration) change  { return timing("", d, 0) }
func toDelay(d time.Duration) change { return timing("", 0, d) }
func toCron(cron string) change      { return timing(cron, 0, 0) }

func toInitialDelay(d time.Duration) change {
	return editing(func(c *schedule.Config) { c.InitialDelay = d })
}

var (
	pause         = editing(func(c *schedule.Config) { c.Paused = true })
	resume        = editing(func(c *schedule.Config) { c.Paused = false })
	runNow change = func(j *schedule.Job) error { return j.RunNow(bg) }
)

func TestTheNextRunIsAnIntervalAfterTheLast(t *testing.T) {
	type at map[int]change // by the second
	const eachHalfMinute = "*/30 * * * * *"
	rate, delay := schedule.Config{FixedRate: 30 * s}, schedule.Config{FixedDelay: 30 * s}
	late := schedule.Config{FixedRate: 30 * s, InitialDelay: 20 * s}
	lateCron := schedule.Config{Cron: eachHalfMinute, InitialDelay: 40 * s}
	fleet := schedule.Config{FixedRate: 30 * s, OncePerFleet: true}
	for name, c := range map[string]struct {
		cfg     schedule.Config
		changes at
		starts  []float64 // in 100 s, of runs that take 4
	}{
		"a longer rate":                       {rate, at{10: toRate(60 * s)}, []float64{0, 60}},
		"a shorter rate":                      {rate, at{35: toRate(25 * s)}, []float64{0, 30, 55, 80}},
		"a rate that has passed":              {schedule.Config{FixedRate: time.Hour}, at{50: toRate(40 * s)}, []float64{0, 50, 90}},
		"a rate, during a run":                {rate, at{2: toRate(45 * s)}, []float64{0, 45, 90}},
		"a rate, there and back":              {rate, at{10: toRate(time.Hour), 20: toRate(30 * s)}, []float64{0, 30, 60, 90}},
		"a rate, while paused":                {rate, at{10: pause, 20: toRate(70 * s), 40: resume}, []float64{0, 70}},
		"a short pause of a rate":             {rate, at{10: pause, 20: resume}, []float64{0, 30, 60, 90}},
		"a long pause of a rate":              {rate, at{10: pause, 55: resume}, []float64{0, 55, 85}},
		"a pause within a rate's run":         {rate, at{1: pause, 2: resume}, []float64{0, 30, 60, 90}},
		"a longer delay":                      {delay, at{10: toDelay(60 * s)}, []float64{0, 64}},
		"a delay that has passed":             {schedule.Config{FixedDelay: time.Hour}, at{50: toDelay(40 * s)}, []float64{0, 50, 94}},
		"a delay, during a run":               {delay, at{2: toDelay(40 * s)}, []float64{0, 44, 88}},
		"a run that ends in a pause":          {delay, at{2: pause, 20: resume}, []float64{0, 34, 68}},
		"a pause within a delay's run":        {delay, at{1: pause, 2: resume}, []float64{0, 34, 68}},
		"a rate becomes a delay":              {rate, at{10: toDelay(50 * s)}, []float64{0, 54}},
		"a delay becomes a rate, in a run":    {delay, at{2: toRate(60 * s)}, []float64{0, 60}},
		"a cron becomes a rate":               {schedule.Config{Cron: eachHalfMinute}, at{40: toRate(50 * s)}, []float64{30, 80}},
		"a cron becomes a delay, in a run":    {schedule.Config{Cron: eachHalfMinute}, at{32: toDelay(50 * s)}, []float64{30, 84}},
		"a new rate before the first run":     {late, at{10: toRate(50 * s)}, []float64{20, 70}},
		"a pause before the first run":        {late, at{5: pause, 15: resume}, []float64{20, 50, 80}},
		"a pause over the first time":         {late, at{5: pause, 45: resume}, []float64{45, 75}},
		"an initial delay, before it is over": {late, at{10: toInitialDelay(50 * s)}, []float64{50, 80}},
		"an initial delay, after it is over":  {late, at{30: toInitialDelay(time.Hour)}, []float64{20, 50, 80}},
		"a cron's initial delay comes once":   {lateCron, at{70: pause, 80: resume}, []float64{60, 90}},
		"a new cron in the initial delay":     {lateCron, at{30: toCron("*/50 * * * * *")}, []float64{50, 60}},
		"a cron's paused times are gone":      {schedule.Config{Cron: eachHalfMinute}, at{10: pause, 70: resume}, []float64{90}},
		"RunNow moves no time":                {rate, at{10: runNow, 16: pause, 20: resume}, []float64{0, 10, 30, 60, 90}},
		"RunNow stands for a paused time":     {rate, at{10: pause, 50: runNow, 60: resume}, []float64{0, 50, 80}},
		"and for a delay's, while it runs":    {delay, at{10: pause, 50: runNow, 52: resume}, []float64{0, 50, 84}},
		"a fleet's rate keeps to the epoch":   {fleet, at{35: toRate(40 * s)}, []float64{30, 80}},
		"a pause of a fleet's rate":           {fleet, at{35: pause, 40: resume}, []float64{30, 60, 90}},
	} {
		withRig(t, name, func(r *rig) {
			j := r.start(c.cfg, r.taking(4*s), firstAsker())
			for second := 1; second < 100; second++ {
				if sleep(s); c.changes[second] != nil {
					require.NoError(r, c.changes[second](j))
				}
			}
			r.requireStarts(c.starts...)
			assert.Zero(r, j.Stats().Skipped)
		})
	}

	withRig(t, "a job that sets its own delay", func(r *rig) {
		var j *schedule.Job
		j = r.job("poll", schedule.Config{FixedDelay: s}, func(ctx context.Context) error {
			assert.NoError(r, j.Reconfigure(func(c *schedule.Config) { c.FixedDelay = min(2*c.FixedDelay, time.Hour) }))
			return r.taking(0)(ctx)
		})
		j.Start()
		sleep(20 * s)
		r.requireStarts(0, 2, 6, 14)
		assert.Zero(r, j.Stats().Skipped)
	})
	withRig(t, "a replica that lost the last time waits as its winner does", func(r *rig) {
		lock := firstAsker()
		jobs := []*schedule.Job{r.replica(fleet, r.taking(0), lock), r.replica(fleet, r.taking(0), lock)}
		sleep(35 * s)
		for _, j := range jobs {
			require.NoError(r, toRate(40*s)(j))
		}
		sleep(60 * s)
		r.requireStarts(30, 80)
	})
	withRig(t, "a change at the very time loses no run, and repeats none", func(r *rig) {
		j := r.start(schedule.Config{Cron: eachHalfMinute}, r.taking(s))
		for i := range 20 {
			time.Sleep(30 * s) // races with the job's timer
			require.NoError(r, toCron([]string{"0,30 * * * * *", eachHalfMinute}[i%2])(j))
		}
		sleep(2 * s)
		assert.Equal(r, [3]uint64{20, 0, 0}, counts(j))
	})
	withRig(t, "a run that waits for a worker counts as the last", func(r *rig) {
		r.occupy(r.pool(executor.Single()), 10*s)
		j := r.start(schedule.Config{FixedRate: 30 * s, Pool: "p"}, r.taking(0))
		sleep(5 * s)
		require.NoError(r, toRate(40*s)(j))
		sleep(40 * s)
		r.requireStarts(10, 40)
		assert.Zero(r, j.Stats().Skipped)
	})
}

func TestAPauseWithdrawsATimeThatHasNotBegun(t *testing.T) {
	for name, cfg := range map[string]schedule.Config{
		"rate": {FixedRate: time.Minute}, "delay": {FixedDelay: time.Minute}, "cron": {Cron: "1 * * * * *"},
		"fleet": {Cron: "1 * * * * *", Zone: "UTC", OncePerFleet: true},
	} {
		withRig(t, name, func(r *rig) {
			p := r.pool(executor.Single())
			r.occupy(p, time.Hour)
			cfg.Pool = "p"
			j := r.start(cfg, r.taking(0), firstAsker())
			sleep(2 * s)
			require.True(r, j.Stats().Queued)
			require.NoError(r, pause(j))
			assert.False(r, j.Stats().Queued)
			assert.Zero(r, p.Stats().Queued)
			sleep(2 * time.Hour)
			r.requireStarts()
			assert.Zero(r, counts(j))

			require.NoError(r, resume(j))
			sleep(59 * s)
			assert.Equal(r, [3]uint64{1, 0, 0}, counts(j))
		})
	}
	withRig(t, "a Dropped hook may resume the job", func(r *rig) {
		var j *schedule.Job
		p, err := r.pools.New("p", executor.Single(), executor.WithHooks(executor.Hooks{
			Dropped: func(context.Context, error) { assert.NoError(r, resume(j)) },
		}))
		require.NoError(r, err)
		r.occupy(p, 10*s)
		j = r.start(schedule.Config{FixedDelay: time.Hour, Pool: "p"}, r.taking(0))
		sleep(s)
		require.NoError(r, pause(j))
		sleep(time.Minute)
		r.requireStarts(10)
		assert.EqualValues(r, 1, p.Stats().Dropped)
	})
	withRig(t, "it ends a wait for the lock", func(r *rig) {
		j := r.start(schedule.Config{FixedRate: time.Minute, OncePerFleet: true}, r.taking(0),
			schedule.WithLock(func(ctx context.Context, _ string, _ time.Time) (bool, error) {
				select {
				case <-ctx.Done():
					return false, ctx.Err()
				case <-time.After(time.Hour):
					return true, nil
				}
			}))
		sleep(61 * s)
		require.NoError(r, pause(j))
		sleep(2 * time.Hour)
		r.requireStarts()
		assert.Zero(r, counts(j))
		assert.Empty(r, r.log())
	})
	withRig(t, "it keeps the promise of RunNow", func(r *rig) {
		r.occupy(r.pool(executor.Single()), 10*s)
		j := r.start(schedule.Config{Cron: "@daily", Pool: "p"}, r.taking(0))
		require.NoError(r, runNow(j))
		require.NoError(r, pause(j))
		sleep(time.Minute)
		r.requireStarts(10)
	})
}

func TestARunThatHangsMakesItsJobOverdue(t *testing.T) {
	for name, cfg := range map[string]schedule.Config{"rate": {FixedRate: 10 * time.Minute}, "delay": {FixedDelay: 10 * time.Minute}} {
		withRig(t, name, func(r *rig) {
			j := r.start(cfg, r.taking(time.Hour))
			sleep(10 * time.Minute)
			assert.Zero(r, j.Stats().Overdue)
			sleep(5 * time.Minute)
			assert.Equal(r, 5*time.Minute, j.Stats().Overdue)
			require.NoError(r, pause(j))
			assert.Zero(r, j.Stats().Overdue)
			require.NoError(r, resume(j))
			assert.Equal(r, 5*time.Minute, j.Stats().Overdue)
		})
	}
	withRig(t, "a delay allows for the time that a run is known to take", func(r *rig) {
		j := r.start(schedule.Config{FixedDelay: s}, r.taking(10*time.Minute))
		sleep(20 * time.Minute)
		require.True(r, j.Stats().Running)
		assert.Zero(r, j.Stats().Overdue)
	})
}
