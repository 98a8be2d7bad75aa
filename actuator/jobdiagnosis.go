package actuator

import (
	"cmp"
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
	schedule.SkippedLockError: "the fleet's lock failed",
}

// findings each have an occurrence, since one about a nightly job holds all day.
func (j *watchedJob) findings(s jobState) findings {
	found := findings{}
	if s.Stopped && !j.h.stopping() {
		found.put(finding{Kind: "stopped", occurrence: true,
			Message: fmt.Sprintf("The job will not run again, because its pool %s has been shut down.", s.cfg.Pool)})
	}
	if s.Failing {
		found.put(s.failing())
	}
	s.addFleetFindings(&found)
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
		found.put(finding{Kind: "overdue", occurrence: s.Skipped + s.Runs,
			Message: fmt.Sprintf("A run was due %v ago, and none has begun since: %s.", s.Overdue.Round(time.Second), why)})
	}
	if since := time.Since(s.LastSkip); since < skipShownFor && !s.Next.IsZero() {
		skipping := finding{Kind: "skipping", occurrence: s.Skipped, Message: fmt.Sprintf(
			"A time was skipped %v ago, because %s. That makes %d in all.", since.Round(time.Second), skipReasons[s.SkipReason], s.Skipped)}
		if s.SkipReason == schedule.SkippedLockError {
			skipping = skipping.because(s.failures.cause(s.LastSkip))
		}
		found.put(skipping)
	}
	return found
}

func (s jobState) failing() finding {
	if f := s.Fleet; f != nil && f.Last != nil && f.Last.Error != nil && f.Last.Began.After(s.Last) {
		return finding{Kind: "failing", occurrence: f.Last.Began.UnixNano(), Message: fmt.Sprintf("The latest run failed, in %s.", f.Last.Process)}.
			because("Its error was " + quoted(f.Last.Error.Message) + ".")
	}
	return finding{Kind: "failing", occurrence: s.Failed, Message: fmt.Sprintf("The latest run failed. That makes %d of %s.", s.Failed, count(s.Runs, "run", "runs"))}.
		because(s.failures.cause(s.failures.Streak.Since))
}

func (j *watchedJob) logFindings(due func(finding) bool) {
	for _, f := range j.findings(j.read()) {
		if due(f) {
			j.h.log.Warn(cmp.Or(jobHeadlines[f.Kind], "job is "+f.Kind), zap.String("job", j.Name()), zap.String("diagnosis", f.withCause()))
		}
	}
}

var jobHeadlines = map[string]string{"unfinished": "job has an unfinished run", "missed": "job has missed a time"}
