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

func TestEveryRouteEndsAJob(t *testing.T) {
	for route, stop := range map[string]func(*rig, *executor.Pool, *schedule.Job){
		"Job.Stop":       func(_ *rig, _ *executor.Pool, j *schedule.Job) { j.Stop() },
		"Registry.Close": func(r *rig, _ *executor.Pool, _ *schedule.Job) { go func() { assert.NoError(r, r.pools.Close(bg)) }() },
		"Pool.Close":     func(r *rig, p *executor.Pool, _ *schedule.Job) { go func() { assert.NoError(r, p.Close(bg)) }() },
		"Shutdown":       func(_ *rig, p *executor.Pool, _ *schedule.Job) { p.Shutdown() },
		"an app's stop": func(r *rig, _ *executor.Pool, _ *schedule.Job) {
			r.pools.Seam().BeginStop(time.Now().Add(time.Hour))
		},
	} {
		cfg := schedule.Config{FixedRate: 2 * s, Pool: "p"}
		withRig(t, route+" lets a run finish", func(r *rig) {
			p := r.pool(executor.Fixed(2))
			j := r.start(cfg, r.taking(5*s))
			sleep(s)
			stop(r, p, j)
			sleep(0)
			assert.Zero(r, j.Stats().Next)
			assert.ErrorIs(r, j.RunNow(bg), executor.ErrShutdown)
			require.NoError(r, j.Reconfigure(func(c *schedule.Config) { c.FixedRate = s }))
			j.Start()
			sleep(time.Minute)
			r.requireStarts(0)
			assert.Equal(r, [3]uint64{1, 0, 0}, counts(j))
		})
		withRig(t, route+" begins no time that waits for a worker", func(r *rig) {
			p := r.pool(executor.Single())
			r.occupy(p, 5*s)
			j := r.start(cfg, r.taking(0))
			sleep(s)
			stop(r, p, j)
			sleep(0)
			assert.Zero(r, p.Stats().Queued)
			sleep(time.Minute)
			r.requireStarts()
			assert.Zero(r, counts(j))
		})
		withRig(t, route+" keeps the promise of RunNow", func(r *rig) {
			p := r.pool(executor.Single())
			r.occupy(p, 5*s)
			j := r.job("sweep", cfg, r.taking(0))
			require.NoError(r, j.RunNow(bg))
			stop(r, p, j)
			sleep(time.Minute)
			r.requireStarts(5)
		})
	}
}

func TestStopping(t *testing.T) {
	withRig(t, "an idle job does not delay Close", func(r *rig) {
		r.start(schedule.Config{Cron: "@daily"}, nothing)
		require.NoError(r, r.pools.Close(bg))
		assert.Zero(r, time.Since(r.began))
		_, err := schedule.New(r.pools, "late", schedule.Config{Cron: "@daily"}, nothing)
		assert.ErrorIs(r, err, executor.ErrShutdown)
	})
	withRig(t, "a hard stop cancels the run", func(r *rig) {
		p := r.pool(executor.Single())
		j := r.start(schedule.Config{FixedRate: s, Pool: "p"}, r.taking(time.Hour))
		sleep(0)
		p.ShutdownNow()
		sleep(time.Minute)
		assert.Equal(r, [3]uint64{1, 1, 0}, counts(j))
		assert.ErrorIs(r, r.log()[0].Err, executor.ErrStopped)
	})
	withRig(t, "a run may stop its own job", func(r *rig) {
		var j *schedule.Job
		j = r.job("once", schedule.Config{FixedDelay: s}, func(context.Context) error { j.Stop(); return nil })
		j.Start()
		sleep(time.Minute)
		assert.Equal(r, [3]uint64{1, 0, 0}, counts(j))
	})
	withRig(t, "the pool refuses a run that races with the stop", func(r *rig) {
		p := r.pool(executor.Single())
		r.pools.Seam().BeginStop(time.Now().Add(time.Hour))
		_, err := p.Seam().OfferRun(bg, nil, 0)
		assert.ErrorIs(r, err, executor.ErrShutdown)
	})
}
