package actuator_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/seam"
)

// job starts a job, and waits for any run that is due at once to begin.
func (r *rig) job(name string, cfg schedule.Config, task executor.Task, opts ...schedule.Option) *schedule.Job {
	j, err := schedule.New(r.pools, name, cfg, task, opts...)
	require.NoError(r.t, err)
	j.Start()
	synctest.Wait()
	return j
}

func jobRig(t *testing.T) *rig {
	pools := newRegistry(t)
	pools.Seam().SetApp(seam.App{Report: func(seam.Failure) {}}) // keeps failures out of the output
	return rigOn(t, pools, everything)
}

func after(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func leaking(context.Context) error { return errors.New("password hunter2 refused") }

func (r *rig) jobFindings(name string) (kinds []string) {
	for _, f := range decoded[[]struct{ Kind string }](r.t, []byte(r.get("/scheduledtasks/"+name).at("diagnosis"))) {
		kinds = append(kinds, f.Kind)
	}
	return kinds
}

func TestScheduledTasksHaveSpringsShape(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := jobRig(t)
		assert.JSONEq(t, `{"cron": [], "fixedDelay": [], "fixedRate": [], "custom": []}`, r.get("/scheduledtasks").String())
		r.job("report", schedule.Config{Cron: "0 0 9 * * *", Zone: "Asia/Tokyo"}, leaking)
		r.job("poll", schedule.Config{FixedDelay: time.Minute}, leaking)
		sweep := r.job("sweep", schedule.Config{FixedRate: time.Hour, InitialDelay: 1500 * time.Millisecond}, sleeper(t, time.Second))
		after(2 * time.Second)

		list := r.get("/scheduledtasks", bearer...)
		for path, want := range map[string]string{
			"cron/0/runnable":            `{"target": "report"}`,
			"cron/0/expression":          `"0 0 9 * * *"`,
			"cron/0/nextExecution":       `{"time": "2000-01-02T00:00:00Z"}`,
			"fixedRate/0/initialDelay":   `1500`,
			"fixedRate/0/interval":       `3600000`,
			"fixedRate/0/lastExecution":  `{"time": "2000-01-01T00:00:01.5Z", "status": "STARTED"}`,
			"fixedDelay/0/initialDelay":  `0`,
			"fixedDelay/0/interval":      `60000`,
			"fixedDelay/0/counts":        `{"runs": 1, "failed": 1, "skipped": 0}`,
			"fixedDelay/0/settings/pool": `"taskScheduler"`,
			"fixedDelay/0/lastExecution": `{"time": "2000-01-01T00:00:00Z", "status": "ERROR", "seconds": 0,
				"exception": {"type": "*errors.errorString", "message": "password hunter2 refused"}}`,
		} {
			assert.JSONEq(t, want, list.at(path), path)
		}
		assert.Empty(t, list.at("cron/0/lastExecution")+list.at("cron/0/interval")+list.at("fixedRate/0/expression"))
		for _, path := range []string{"/scheduledtasks", "/scheduledtasks/poll", "/dashboard/data"} {
			assert.Contains(t, r.get(path).String(), `"ERROR"`)
			assert.NotContains(t, r.get(path).String(), "hunter2", "without the token")
		}

		after(time.Second)
		assert.Equal(t, "SUCCESS", r.get("/scheduledtasks/sweep").text("lastExecution/status"))
		sweep.Stop()
		assert.Equal(t, "[]", r.get("/scheduledtasks").at("fixedRate"))
		assert.NotContains(t, r.get("/prometheus").String(), `name="sweep"`)
	})
}

func TestPostToAJob(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := jobRig(t)
		j := r.job("sweep", schedule.Config{Cron: "@daily"}, sleeper(t, time.Second))
		const path, runNow = "/scheduledtasks/sweep", `{"runNow": true}`
		assert.Equal(t, http.StatusUnauthorized, send(t, r, http.MethodPost, "/actuator"+path, runNow).Code)

		paused := r.post(path, `{"paused": true}`)
		assert.Equal(t, "PAUSED", paused.text("state"))
		assert.Empty(t, paused.at("nextExecution"))
		assert.Equal(t, http.StatusOK, r.post(path, runNow).Code)
		assert.Equal(t, http.StatusConflict, r.post(path, runNow).Code)
		assert.Equal(t, 1, r.logs.FilterMessage("job run through the actuator").Len())
		after(time.Second)

		assert.Equal(t, "fixedRate", r.post(path, `{"fixedRate": "PT5M"}`).text("timing"), "one timing clears the others")
		for body, want := range map[string]string{
			`{"runNow": true, "paused": false}`:       "nothing else",
			`{"runNow": false}`:                       "nothing else",
			`{"cron": "0 0 0 30 2 *"}`:                "never fires",
			`{"cron": "@daily", "fixedDelay": "1s"}`:  "more than one timing",
			`{"fixedRate": "0s"}`:                     "no timing",
			`{"paused": false, "zone": "Mars/Hills"}`: "not a known time zone",
			`{"pool": "other"}`:                       "cannot change",
			`{"runNow": true`:                         "invalid JSON",
		} {
			refused := r.post(path, body)
			assert.Equal(t, http.StatusBadRequest, refused.Code, body)
			assert.Contains(t, refused.text("message"), want)
		}
		after(time.Second)
		assert.Equal(t, schedule.Config{FixedRate: 5 * time.Minute, Paused: true, Pool: "taskScheduler"}, j.Config())
		assert.EqualValues(t, 1, j.Stats().Runs)
	})
}

func TestJobFindings(t *testing.T) {
	t.Parallel()
	bubble(t, "failing lasts until a run succeeds, and is logged once for each failure", func(t *testing.T) {
		r, fails := jobRig(t).start(), make(chan error, 1)
		fails <- errors.New("no")
		close(fails)
		r.job("sweep", schedule.Config{FixedRate: time.Hour}, func(context.Context) error { return <-fails })
		after(30 * time.Minute)
		assert.Equal(t, []string{"failing"}, r.jobFindings("sweep"))
		assert.Contains(t, r.get("/prometheus").String(), `executor_job_failing{name="sweep"} 1`)
		assert.Equal(t, 1, r.logs.FilterMessage("job is failing").Len())
		after(30 * time.Minute)
		assert.Empty(t, r.jobFindings("sweep"))
	})
	bubble(t, "or until another process takes a time", func(t *testing.T) {
		r := jobRig(t)
		lock := func(_ context.Context, _ string, due time.Time) (bool, error) { return due.UTC().Hour() == 1, nil }
		r.job("sweep", schedule.Config{FixedRate: time.Hour, OncePerFleet: true}, leaking, schedule.WithLock(lock))
		after(time.Hour)
		assert.Equal(t, []string{"failing"}, r.jobFindings("sweep"))
		after(time.Hour + 10*time.Minute)
		assert.Empty(t, r.jobFindings("sweep"))
	})
	bubble(t, "a hung run makes skips, and then the job is overdue", func(t *testing.T) {
		r := jobRig(t)
		r.job("sweep", schedule.Config{FixedRate: 10 * time.Minute}, sleeper(t, 17*time.Minute))
		after(10*time.Minute - time.Second)
		assert.Empty(t, r.jobFindings("sweep"))
		after(time.Second)
		assert.Equal(t, []string{"skipping"}, r.jobFindings("sweep"))
		after(6 * time.Minute)
		assert.Equal(t, []string{"overdue"}, r.jobFindings("sweep"))
		assert.Equal(t, "A run was due 6m0s ago, and none has begun since: the run before it had not ended.",
			r.get("/scheduledtasks/sweep").text("diagnosis/0/message"))
		assert.Contains(t, r.get("/prometheus").String(), `executor_job_overdue_seconds{name="sweep"} 360`)
		after(4 * time.Minute)
		assert.Empty(t, r.jobFindings("sweep"))
	})
	bubble(t, "a hung run of a fixed delay is overdue too", func(t *testing.T) {
		r := jobRig(t)
		r.job("sweep", schedule.Config{FixedDelay: 10 * time.Second}, sleeper(t, 17*time.Minute))
		after(69 * time.Second)
		assert.Empty(t, r.jobFindings("sweep"))
		after(time.Second)
		assert.Equal(t, []string{"overdue"}, r.jobFindings("sweep"))
		assert.Equal(t, "A run was due 1m0s ago, and none has begun since: the run before it had not ended.",
			r.get("/scheduledtasks/sweep").text("diagnosis/0/message"))
	})
	bubble(t, "a run that waits for a worker is overdue, unless the job is paused", func(t *testing.T) {
		r := jobRig(t)
		p := r.pool("p", executor.Single())
		hold(t, p, 1)
		r.job("sweep", schedule.Config{FixedDelay: time.Second, Pool: "p"}, leaking)
		after(time.Minute)
		assert.Contains(t, r.get("/scheduledtasks/sweep").text("diagnosis/0/message"), "waiting for a worker of the pool p")
		r.post("/scheduledtasks/sweep", `{"paused": true}`)
		assert.Empty(t, r.jobFindings("sweep"))
		p.Shutdown()
		assert.Equal(t, []string{"stopped"}, r.jobFindings("sweep"))
	})
}

func TestJobMetrics(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := jobRig(t)
		r.job("sweep", schedule.Config{FixedRate: 2 * time.Second}, sleeper(t, 3*time.Second))
		r.job("idle", schedule.Config{Cron: "@daily", Paused: true}, leaking)
		after(5 * time.Second)
		scrape := r.get("/prometheus").String()
		assert.Subset(t, strings.Split(scrape, "\n"), []string{
			`executor_job_runs_total{name="sweep",outcome="success"} 1`,
			`executor_job_runs_total{name="sweep",outcome="failure"} 0`,
			`executor_job_skipped_total{name="sweep"} 1`,
			`executor_job_last_success_timestamp_seconds{name="sweep"} 9.46684803e+08`,
			`executor_job_next_run_timestamp_seconds{name="sweep"} 9.46684806e+08`,
			`executor_job_last_duration_seconds{name="sweep"} 3`,
			`executor_job_running{name="sweep"} 1`,
			`executor_job_paused{name="idle"} 1`,
		})
		assert.NotContains(t, scrape, `timestamp_seconds{name="idle"}`)
		assert.EqualValues(t, 1, r.get("/metrics/executor.job.runs?tag=name:sweep").number("measurements/0/value"))
	})
}

func TestAConflictWithTheAppsOwnScheduledTasksIsAnError(t *testing.T) {
	t.Parallel()
	const path = "/actuator/scheduledtasks"
	own := http.NotFoundHandler()
	_, err := actuator.New(newRegistry(t), everything, actuator.WithEndpoints(actuator.Endpoint{Name: "scheduledtasks", Read: own}))
	require.ErrorContains(t, err, `endpoint "scheduledtasks": the name is taken`)

	for _, pattern := range []string{path, "GET " + path, path + "/", path + "/{id}", "GET " + path + "/{rest...}"} {
		mux := http.NewServeMux()
		mux.Handle(pattern, own)
		assert.ErrorContains(t, newRig(t, everything).Mount(mux), "cannot mount GET "+path, pattern)
	}
}

func TestAJobMadeAfterTheMountIsServed(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r, mux := newRig(t, everything), http.NewServeMux()
		mux.Handle("/", http.NotFoundHandler())
		require.NoError(t, r.Mount(mux))
		assert.Equal(t, "[]", send(t, mux, http.MethodGet, "/actuator/scheduledtasks", "").at("cron"))
		r.job("sweep", schedule.Config{Cron: "@daily"}, leaking)
		assert.Contains(t, send(t, mux, http.MethodGet, "/actuator/scheduledtasks", "").String(), `"target":"sweep"`)
	})
}
