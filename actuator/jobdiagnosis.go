package actuator

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor/schedule"
)

const (
	overdueAfter = time.Minute
	skipShownFor = 5 * time.Minute // jobs are too rare for the window of pools and commands
)

var skipReasons = map[schedule.SkipReason]string{
	schedule.SkippedBusy:      "the run before it had not ended",
	schedule.SkippedPoolFull:  "its pool was full",
	schedule.SkippedLockError: "the fleet's lock failed, for a reason that the log gives",
}

// findings never quotes the job's error, because anyone who can read the endpoint sees them.
func (j *watchedJob) findings(s jobState) findings {
	found := findings{}
	if s.Stopped && !j.h.stopping() {
		found.add("stopped", fmt.Sprintf("The job will not run again, because its pool %s has been shut down.", s.cfg.Pool))
	}
	if s.Failing {
		found.add("failing", fmt.Sprintf("The latest run failed. That makes %d of %s.", s.Failed, count(s.Runs, "run", "runs")))
	}
	if s.Overdue >= overdueAfter {
		why := skipReasons[s.SkipReason]
		switch {
		case s.Queued && s.cfg.OncePerFleet:
			why = "it is waiting for the fleet's lock, or for a worker of the pool " + s.cfg.Pool
		case s.Queued:
			why = "it is waiting for a worker of the pool " + s.cfg.Pool
		case s.Running || why == "":
			why = skipReasons[schedule.SkippedBusy]
		}
		found.add("overdue", fmt.Sprintf("A run was due %v ago, and none has begun since: %s.", s.Overdue.Round(time.Second), why))
	}
	if ago := time.Since(s.LastSkip); ago < skipShownFor && !s.Next.IsZero() {
		found.add("skipping", fmt.Sprintf("A time was skipped %v ago, because %s. That makes %d in all.",
			ago.Round(time.Second), skipReasons[s.SkipReason], s.Skipped))
	}
	return found
}

// logFindings logs a finding again only after the job has had another time. One about a
// nightly job holds all day. Only the handler's watcher calls it.
func (j *watchedJob) logFindings(due func(finding string) bool) {
	s := j.read()
	for _, f := range j.findings(s) {
		occurrence := s.Skipped
		if f.Kind == "failing" {
			occurrence = s.Failed
		} else if f.Kind != "skipping" {
			occurrence += s.Runs
		}
		if last, logged := j.logged[f.Kind]; logged && last == occurrence || !due(f.Kind) {
			continue
		}
		if j.logged == nil {
			j.logged = make(map[string]uint64)
		}
		j.logged[f.Kind] = occurrence
		j.h.log.Warn("job is "+f.Kind, zap.String("job", j.Name()), zap.String("diagnosis", f.Message))
	}
}
