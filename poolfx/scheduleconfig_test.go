package poolfx_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor/schedule"
)

// configuredJob is an app whose job "sweep" is daily in the code, and has the given keys in the file.
func configuredJob(t *testing.T, keys string) (*configured, *sweepParams) {
	job := new(sweepParams)
	daily := sweepJob(schedule.Config{Cron: "@daily", Zone: "UTC"})
	return newConfigured(t, sweepKeys(keys), served, newSweeper(0).provide(), daily, fx.Populate(job)), job
}

func sweepKeys(keys string) string { return "poolfx.schedules.sweep: {" + keys + "}\n" }

// timing returns the job's cron, rate and delay.
func (p *sweepParams) timing() []string {
	c := p.Config()
	return []string{c.Cron, c.FixedRate.String(), c.FixedDelay.String()}
}

func TestJobKeys(t *testing.T) {
	bubble(t, "the file reaches each", func(t *testing.T) {
		c, job := configuredJob(t, `cron: "*/5 * * * *", zone: Asia/Tokyo, initial-delay: PT1M, timeout: 5s, paused: yes, pool: orderPool`)
		require.NoError(t, c.Err())
		assert.Equal(t, schedule.Config{
			Cron: "*/5 * * * *", Zone: "Asia/Tokyo", InitialDelay: time.Minute, Timeout: 5 * time.Second, Paused: true, Pool: "orderPool",
		}, job.Config())
	})
	bubble(t, "each source's timing clears those below it", func(t *testing.T) {
		t.Setenv("POOLFX_SCHEDULES_SWEEP_FIXEDDELAY", "3s")
		c, job := configuredJob(t, "fixed-rate: 10s")
		c.run()
		assert.Equal(t, []string{"", "0s", "3s"}, job.timing())
		c.edit(sweepKeys(`cron: "@hourly"`))
		assert.Equal(t, []string{"", "0s", "3s"}, job.timing())
		assert.Empty(t, c.status())
	})
	bubble(t, "taskScheduler can be configured", func(t *testing.T) {
		c, _ := configuredJob(t, "}\npoolfx.executors.taskScheduler: {max-size: 3")
		assert.Equal(t, 3, c.pool("taskScheduler").Config().MaxPoolSize)
	})
	for keys, want := range map[string]string{
		`cron: "0 0 25 * * *"`:            `app.yaml:1: poolfx.schedules.sweep.cron = "0 0 25 * * *": cron is "0 0 25 * * *": the hour is "25"`,
		"zone: Mars/Hills":                "poolfx.schedules.sweep.zone",
		"fixed-rate: 1s, fixed-delay: 1s": "set only one of cron, fixed-rate and fixed-delay",
		"pool: missing":                   `job "sweep": there is no pool "missing"`,
		"once-per-fleet: true":            "there is no Lock",
		"enabled: false":                  `use "paused"`,
	} {
		c, _ := configuredJob(t, keys)
		assert.ErrorContains(t, c.Err(), want)
	}
}

func TestAJobThatIsNotDeclaredIsAMistake(t *testing.T) {
	assert.ErrorContains(t, newConfigured(t, sweepKeys("paused: true")).Err(), `no job named "sweep"`)
	for _, name := range []string{"POOLFX_SCHEDULES_ENABLED", "POOLFX_SCHEDULE", "POOLFX_BACKUP_CRON", "POOLFX_ZONE"} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, "1")
			assert.ErrorContains(t, newConfigured(t, orderPool("core-size: 3")).Err(), name)
		})
	}
}

func TestJobReload(t *testing.T) {
	t.Parallel()
	bubble(t, "a new timing applies, a bad one does not, and the code's returns", func(t *testing.T) {
		c, job := configuredJob(t, "timeout: 1s")
		c.run().edit(sweepKeys("fixed-rate: 1s"))
		assert.Equal(t, []string{"", "1s", "0s"}, job.timing())
		assert.Equal(t, map[string]string{"cron": "app.yaml:1", "fixedRate": "app.yaml:1", "fixedDelay": "app.yaml:1"}, c.origins("scheduledtasks/sweep"))
		assert.Empty(t, c.status())

		before := job.Stats().Runs
		c.edit(sweepKeys(`cron: "0 0 0 30 2 *", paused: true`))
		assert.Contains(t, c.status().Problem, "never fires")
		assert.Equal(t, before+5, job.Stats().Runs)

		c.edit("poolfx: {}")
		assert.Equal(t, []string{"@daily", "0s", "0s"}, job.timing())
		assert.Empty(t, c.origins("scheduledtasks/sweep"))
	})
	bubble(t, "the later of a POST and an edit wins", func(t *testing.T) {
		c, job := configuredJob(t, "fixed-rate: 1m")
		c.run().post("scheduledtasks/sweep", `{"fixedDelay": "2m"}`)
		c.edit(sweepKeys("fixed-rate: 1m, paused: true"))
		assert.Equal(t, []string{"", "0s", "2m0s"}, job.timing())
		assert.Zero(t, job.Stats().Next)
		c.edit(sweepKeys("fixed-rate: 3m"))
		assert.Equal(t, []string{"", "3m0s", "0s"}, job.timing())
	})
	bubble(t, "the pool needs a restart, and a zone needs a cron", func(t *testing.T) {
		c, job := configuredJob(t, "timeout: 1s")
		c.run().edit(sweepKeys("pool: orderPool, fixed-rate: 1m, zone: Asia/Tokyo"))
		assert.Equal(t, "taskScheduler", job.Config().Pool)
		assert.Equal(t, []string{"poolfx.schedules.sweep.pool"}, c.status().NeedsRestart)
		assert.Equal(t, []string{"app.yaml:1: poolfx.schedules.sweep.zone has no effect: the job has no cron expression"}, c.status().Warnings)
	})
}
