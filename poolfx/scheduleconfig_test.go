package poolfx_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
)

// configuredJob is an app whose job "sweep" is daily in the code, and has the given keys in the file.
func configuredJob(t *testing.T, keys string) (*configured, *sweepParams) {
	return jobInFile(t, schedule.Config{Cron: "@daily", Zone: "UTC"}, sweepKeys(keys))
}

// jobInFile is an app with the job "sweep" and a configuration file.
func jobInFile(t *testing.T, code schedule.Config, content string) (*configured, *sweepParams) {
	job := new(sweepParams)
	return newConfigured(t, content, served, newSweeper(0).provide(), sweepJob(code), fx.Populate(job)), job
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

func TestNeitherAnEditNorAPostRunsAJobEarly(t *testing.T) {
	t.Parallel()
	bubble(t, "a daily job", func(t *testing.T) {
		c, job := configuredJob(t, "fixed-rate: 24h")
		began := time.Now()
		c.run().edit(sweepKeys("fixed-rate: 48h"))
		c.edit(sweepKeys("fixed-rate: 48h, paused: true"))
		c.edit(sweepKeys("fixed-rate: 48h"))
		assert.Equal(t, 48*time.Hour, job.Stats().Next.Sub(began))
		for _, body := range []string{`{"paused": true}`, `{"paused": false}`, `{"fixedDelay": "36h"}`} {
			c.post("scheduledtasks/sweep", body)
			time.Sleep(time.Second)
		}
		assert.Equal(t, 36*time.Hour, job.Stats().Next.Sub(began))
		assert.EqualValues(t, 1, job.Stats().Runs)
	})
}

func TestJobZones(t *testing.T) {
	bubble(t, "an offset needs no quotes", func(t *testing.T) {
		c, job := configuredJob(t, "zone: +02:00")
		c.run()
		assert.Equal(t, 22, job.Stats().Next.UTC().Hour())
		assert.Empty(t, c.status().Warnings)

		c.edit(sweepKeys("zone: Etc/GMT+7"))
		assert.Regexp(t, `zone Etc/GMT\+7 is UTC-7, .*write UTC\+7`, c.status().Warnings)
	})
	_ = time.Local.String() // reads TZ before it changes
	t.Setenv("TZ", "Europe/Pariss")
	assert.ErrorContains(t, newApp(poolfx.Module, newSweeper(0).provide(), sweepJob(schedule.Config{Cron: "@daily"})).Err(), `TZ is "Europe/Pariss"`)
}
