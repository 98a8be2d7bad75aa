package actuator

import (
	"fmt"
	"math"
	"time"

	"github.com/threadpool/threadpool/executor"
)

// sizing applies Little's law: on average, busy workers = arrival rate × run time.
type sizing struct {
	Message  string `json:"message"`
	*figures        // nil without enough data
}

type figures struct {
	SuggestedPoolSize int     `json:"suggestedPoolSize"`
	ArrivalsPerSecond float64 `json:"arrivalsPerSecond"`
	MeanRunSeconds    float64 `json:"meanRunSeconds"`
	MeanBusyWorkers   float64 `json:"meanBusyWorkers"`
	LongLivedWorkers  int     `json:"longLivedWorkers"`
	TargetUtilization float64 `json:"targetUtilization"`
	WindowSeconds     float64 `json:"windowSeconds"`
	Tasks             uint64  `json:"tasks"`
}

const (
	tasksToSize       = 30
	timeToSize        = 2 * time.Second
	targetUtilization = 0.8 // waits grow steeply beyond it
)

// sizing looks at the recent window, and further back only for want of tasks.
func (r *reading) sizing() sizing {
	if r.cfg.DisableTiming {
		return sizing{Message: "not enough data: timing is off for this pool"}
	}
	now, from := r.now.pointAfter(r.now), r.points[0]
	for _, p := range r.points {
		if now.at.Sub(p.at) >= recentWindow && now.timed-p.timed >= tasksToSize {
			from = p
		}
	}
	window, tasks := now.at.Sub(from.at), now.timed-from.timed
	if tasks < tasksToSize || window < timeToSize {
		return sizing{Message: fmt.Sprintf("not enough data: %s finished in the last %v, and it takes %d over at least %v",
			count(tasks, "task", "tasks"), window.Round(time.Second), tasksToSize, timeToSize)}
	}

	s := sizing{figures: &figures{
		ArrivalsPerSecond: float64(now.arrived-from.arrived) / window.Seconds(),
		MeanRunSeconds:    (now.runSeconds - from.runSeconds) / float64(tasks),
		LongLivedWorkers:  r.longLived(),
		TargetUtilization: targetUtilization,
		WindowSeconds:     window.Seconds(),
		Tasks:             tasks,
	}}
	s.MeanBusyWorkers = s.ArrivalsPerSecond * s.MeanRunSeconds
	s.SuggestedPoolSize = max(1, int(math.Ceil(s.MeanBusyWorkers/targetUtilization-1e-6))) + s.LongLivedWorkers
	s.Message = fmt.Sprintf("%s: %.1f tasks a second × %v each = %.1f busy on average, sized for %.0f%% use",
		count(s.SuggestedPoolSize, "worker", "workers"), s.ArrivalsPerSecond,
		roundedSeconds(s.MeanRunSeconds), s.MeanBusyWorkers, 100*targetUtilization)
	if s.LongLivedWorkers > 0 {
		s.Message += fmt.Sprintf(", plus %d held by long-lived tasks", s.LongLivedWorkers)
	}
	s.Message += r.caveat(s.SuggestedPoolSize)
	return s
}

// caveat says what an average of finished tasks hides, lest someone shrink a
// pool that is in trouble.
func (r *reading) caveat(suggested int) string {
	rejects := r.rejecting() != ""
	switch {
	case len(stuckWorkers(r.cfg, r.busy)) > 0:
		return "; stuck tasks are not counted"
	case r.now.Blocked > 0 || rejects && r.cfg.Rejection == executor.CallerRuns:
		return "; submitters are being slowed down, so demand may be higher"
	case rejects && suggested <= r.cfg.MaxPoolSize:
		return "; the pool may already have that many, so if it keeps rejecting, the load comes in bursts and needs a longer queue"
	case suggested < r.now.PoolSize && r.now.Queued > r.now.PoolSize:
		return fmt.Sprintf("; the %d queued tasks are not counted, and fewer workers would take longer to clear them", r.now.Queued)
	}
	return ""
}
