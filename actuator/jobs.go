package actuator

import (
	"context"
	"net/http"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/catalog"
)

func (h *Handler) jobKind() *kind {
	return &kind{
		endpoint: "scheduledtasks",
		noun:     schedule.Kind.Settings.Noun,
		keys:     schedule.Kind.Settings.Keys(),
		meters: []*meter{
			runCounter, skipCounter, lastSuccessGauge, nextRunGauge, lastDurationGauge, overdueGauge, runningGauge, pausedGauge, failingGauge,
		},
		members: track(listed[*schedule.Job](h, catalog.Jobs), h.watchJob),
		list:    listByTiming,
	}
}

var (
	runCounter        = counter("executor.job.runs", "runs", "executor_job_runs_total", "Runs of the job that have ended, by how.", "outcome")
	skipCounter       = counter("executor.job.skipped", "runs", "executor_job_skipped_total", "Times that came during a run, found the pool full, or got an error from the lock.")
	lastSuccessGauge  = gauge("executor.job.last.success", "seconds", "executor_job_last_success_timestamp_seconds", "When a run last succeeded in this process, in Unix time.")
	nextRunGauge      = gauge("executor.job.next.run", "seconds", "executor_job_next_run_timestamp_seconds", "The job's next time, in Unix time.")
	lastDurationGauge = gauge("executor.job.last.duration", "seconds", "executor_job_last_duration_seconds", "How long the latest run took.")
	overdueGauge      = gauge("executor.job.overdue", "seconds", "executor_job_overdue_seconds", "How long a time has gone without a run.")
	runningGauge      = gauge("executor.job.running", "", "executor_job_running", "1 during a run.")
	pausedGauge       = gauge("executor.job.paused", "", "executor_job_paused", "1 if the job is paused.")
	failingGauge      = gauge("executor.job.failing", "", "executor_job_failing", "1 if the latest run failed.")
)

// A watchedJob is a job as a [member].
type watchedJob struct {
	*schedule.Job
	tunable[schedule.Config]
	h *Handler
}

func (h *Handler) watchJob(j *schedule.Job, _ baseline) member {
	return &watchedJob{Job: j, tunable: tunableOf(schedule.Kind.Kind, j), h: h}
}

// sample has nothing to do: a job remembers its own last run and skip.
func (j *watchedJob) sample(time.Time) {}

// A jobState is a job at one moment.
type jobState struct {
	schedule.Stats
	cfg      schedule.Config
	failures failures
}

func (j *watchedJob) read() jobState {
	return jobState{j.Stats(), j.Config(), failures{schedule.Kind.Outcomes(j.Job)}}
}

func (j *watchedJob) collect(out series) {
	s := j.read()
	out.value(runCounter, float64(s.Runs-s.Failed), "success")
	out.value(runCounter, float64(s.Failed), "failure")
	out.value(skipCounter, float64(s.Skipped))
	out.value(overdueGauge, s.Overdue.Seconds())
	if s.Runs > 0 {
		out.value(lastDurationGauge, s.LastDuration.Seconds())
	}
	for m, at := range map[*meter]time.Time{lastSuccessGauge: s.LastSuccess, nextRunGauge: s.Next} {
		if !at.IsZero() {
			out.value(m, float64(at.UnixMilli())/1000)
		}
	}
	for m, is := range map[*meter]bool{runningGauge: s.Running, pausedGauge: s.cfg.Paused, failingGauge: s.Failing} {
		value := 0.0
		if is {
			value = 1
		}
		out.value(m, value)
	}
}

// A jobView has the fields of a scheduled task in Spring Boot 3.4, and then our own.
type jobView struct {
	Runnable struct {
		Target string `json:"target"`
	} `json:"runnable"`
	Expression    string     `json:"expression,omitempty"`
	InitialDelay  *int64     `json:"initialDelay,omitempty"` // in milliseconds, like Interval; nil for a cron job
	Interval      *int64     `json:"interval,omitempty"`
	NextExecution *execution `json:"nextExecution,omitempty"`
	LastExecution *execution `json:"lastExecution,omitempty"`

	Name   string `json:"name"`
	Timing string `json:"timing"` // the list that it is in
	State  string `json:"state"`
	Counts struct {
		Runs    uint64 `json:"runs"`
		Failed  uint64 `json:"failed"`
		Skipped uint64 `json:"skipped"`
	} `json:"counts"`
	LastSuccess time.Time `json:"lastSuccess,omitzero"`
	Diagnosis   findings  `json:"diagnosis"`
	errorsView
	Fleet    *fleetView        `json:"fleet,omitempty"`
	Settings object            `json:"settings"`
	Origins  map[string]origin `json:"origins,omitempty"`
	Warnings []notice          `json:"warnings,omitempty"`
}

type execution struct {
	Time      time.Time  `json:"time"`
	Status    string     `json:"status,omitempty"`
	Seconds   *float64   `json:"seconds,omitempty"` // how long it took
	Exception *exception `json:"exception,omitempty"`
}

type exception struct {
	Type    string          `json:"type"`
	Message private[string] `json:"message,omitzero"`
}

func listByTiming(views []any) (lists object) {
	for _, timing := range []string{"cron", "fixedDelay", "fixedRate", "custom"} {
		lists.add(timing, slices.DeleteFunc(slices.Clone(views), func(v any) bool { return v.(jobView).Timing != timing }))
	}
	return lists
}

func (j *watchedJob) view(r *http.Request) any { return j.card(r, true) }

func (j *watchedJob) card(_ *http.Request, open bool) any {
	s := j.read()
	v := jobView{
		Name: j.Name(), State: s.state(), LastSuccess: s.LastSuccess.UTC(), LastExecution: s.lastExecution(),
		Diagnosis: j.findings(s), Settings: settingsJSON(j.table.Values(s.cfg)), errorsView: s.failures.view(), Fleet: fleetViewOf(s.Fleet),
	}
	v.Runnable.Target = j.Name()
	v.Counts.Runs, v.Counts.Failed, v.Counts.Skipped = s.Runs, s.Failed, s.Skipped
	switch cfg := s.cfg; {
	case cfg.Cron != "":
		v.Timing, v.Expression = "cron", cfg.Cron
	case cfg.FixedRate > 0:
		v.Timing, v.InitialDelay, v.Interval = "fixedRate", new(cfg.InitialDelay.Milliseconds()), new(cfg.FixedRate.Milliseconds())
	default:
		v.Timing, v.InitialDelay, v.Interval = "fixedDelay", new(cfg.InitialDelay.Milliseconds()), new(cfg.FixedDelay.Milliseconds())
	}
	if !s.Next.IsZero() {
		v.NextExecution = &execution{Time: s.Next.UTC()}
	}
	if open {
		v.Origins, v.Warnings = originsOf(j.h, j.table, j.Name(), j.declared()), j.warnings(j.Name())
	} else {
		v.RecentErrors.read = nil
	}
	return v
}

func (s jobState) state() string {
	switch {
	case s.Running:
		return "RUNNING"
	case s.Stopped:
		return "STOPPED"
	case s.cfg.Paused:
		return "PAUSED"
	case !s.Started:
		return "NOT_STARTED"
	}
	return "SCHEDULED"
}

func (s jobState) lastExecution() *execution {
	switch {
	case s.Last.IsZero():
		return nil
	case s.Running:
		return &execution{Time: s.Last.UTC(), Status: "STARTED"}
	}
	last := &execution{Time: s.Last.UTC(), Status: "SUCCESS", Seconds: new(s.LastDuration.Seconds())}
	if s.LastError != nil {
		last.Status, last.Exception = "ERROR", &exception{s.LastError.Type, hidden(s.LastError.Message)}
	}
	return last
}

// act answers a POST of {"runNow": true}, which is no setting, and reports whether r was one.
func (j *watchedJob) act(w http.ResponseWriter, r *http.Request) bool {
	value, alone := actionIn(r, "runNow")
	if value == "" {
		return false
	}
	if value != "true" || !alone {
		fail(w, r, http.StatusBadRequest, `to run the job, the body must be {"runNow": true} and nothing else`)
		return true
	}
	// Not the request's context: a router may reuse its values once the reply is sent.
	if err := j.RunNow(context.Background()); err != nil {
		fail(w, r, http.StatusConflict, err.Error())
		return true
	}
	j.h.log.Warn("job run through the actuator", zap.String("job", j.Name()), zap.String("client", r.RemoteAddr))
	reply(w, r, http.StatusOK, j.view(r))
	return true
}
