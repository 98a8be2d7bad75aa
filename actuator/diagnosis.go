package actuator

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/threadpool/threadpool/executor"
)

// A finding is one thing that is wrong. JSON, the page and the log all show it.
type finding struct {
	Kind    string      `json:"kind"`
	Message string      `json:"message"`
	Tasks   []stuckTask `json:"tasks,omitempty"` // the oldest few
}

type stuckTask struct {
	Worker         string  `json:"worker"`
	RunningSeconds float64 `json:"runningSeconds"`
	Stack          string  `json:"stack,omitempty"`

	of executor.Worker
}

const (
	stuckTasksShown = 5
	backlogAfter    = 5 * time.Second
	failuresToJudge = 10
)

// findings returns what is wrong with the pool, the most telling first.
func (r *reading) findings() []finding {
	found := []finding{}
	add := func(kind, message string) {
		if message != "" {
			found = append(found, finding{Kind: kind, Message: message})
		}
	}
	if stuck := stuckWorkers(r.cfg, r.busy); len(stuck) > 0 {
		found = append(found, r.stuck(stuck))
	}
	if r.now.State == executor.Running { // a closing pool is meant to refuse work
		add("rejecting", r.rejecting())
		if saturated := r.saturated(); saturated != "" {
			add("saturated", saturated)
		} else {
			add("backlog", r.backlog())
		}
	}
	add("failing", r.failing())
	return found
}

func stuckAfter(cfg executor.Config) time.Duration { return cmp.Or(cfg.StuckAfter, time.Minute) }

func isStuck(cfg executor.Config, w executor.Worker) bool {
	return w.Busy && !w.LongLived && w.RunningFor > stuckAfter(cfg)
}

func stuckWorkers(cfg executor.Config, workers []executor.Worker) (stuck []executor.Worker) {
	for _, w := range workers {
		if isStuck(cfg, w) {
			stuck = append(stuck, w)
		}
	}
	return stuck
}

func (r *reading) stuck(workers []executor.Worker) finding {
	slices.SortStableFunc(workers, func(a, b executor.Worker) int { return cmp.Compare(b.RunningFor, a.RunningFor) })
	f := finding{Kind: "stuck", Message: fmt.Sprintf("%s run for over %v: the oldest, on %s, for %v.",
		count(len(workers), "task has", "tasks have"), stuckAfter(r.cfg), workers[0].Name, rounded(workers[0].RunningFor))}
	for _, w := range workers[:min(len(workers), stuckTasksShown)] {
		f.Tasks = append(f.Tasks, stuckTask{Worker: w.Name, RunningSeconds: w.RunningFor.Seconds(), of: w})
	}
	return f
}

func (r *reading) rejecting() string {
	refused := r.now.Rejected - r.then().Rejected
	arrived := r.now.Accepted - r.then().Accepted + refused
	fate := "rejected"
	switch r.cfg.Rejection {
	case executor.CallerRuns:
		fate = "rejected and run by the submitter"
	case executor.Discard:
		fate = "rejected and discarded"
	case executor.DiscardOldest:
		refused, fate = refused+r.now.Dropped-r.then().Dropped, "dropped to make room"
	}
	if refused == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %s (%s) %s in the last %v.",
		refused, count(max(arrived, refused), "task", "tasks"), percent(refused, arrived), fate, r.window().Round(time.Second))
}

// saturated counts nine tenths of a queue as full, since under overload it
// hovers just below its capacity.
func (r *reading) saturated() string {
	now, capacity := r.now, r.cfg.QueueCapacity
	full := capacity != executor.Unbounded && now.Queued >= capacity-capacity/10
	onlyLoops := now.Queued == 0 && r.longLived() >= now.Active // sized to its consumers
	if now.Blocked == 0 && (now.Active < r.cfg.MaxPoolSize || !full || onlyLoops) {
		return ""
	}
	message := fmt.Sprintf("%d of %s busy, and the queue holds %d of %d.", now.Active, count(r.cfg.MaxPoolSize, "worker", "workers"), now.Queued, capacity)
	if capacity == 0 {
		message = fmt.Sprintf("%d of %s busy, and there is no queue.", now.Active, count(r.cfg.MaxPoolSize, "worker", "workers"))
	}
	if now.Blocked > 0 {
		message += fmt.Sprintf(" %s blocked.", count(now.Blocked, "submitter is", "submitters are"))
	}
	return message
}

// backlog catches what saturated cannot: a queue that is long or has no limit.
func (r *reading) backlog() string {
	if r.now.Queued == 0 {
		return ""
	}
	// From the last time that the queue was empty.
	from := r.then()
	for _, s := range r.samples {
		if s.Queued == 0 {
			from = s
		}
	}
	lasted := r.now.at.Sub(from.at)
	switch {
	case lasted < backlogAfter:
		return ""
	case r.longLived() >= r.now.PoolSize:
		return fmt.Sprintf("%s queued, but every worker is held by a long-lived task.", count(r.now.Queued, "task is", "tasks are"))
	case r.now.Queued <= from.Queued+r.now.PoolSize || r.now.Queued < r.samples[len(r.samples)/2].Queued:
		return ""
	}
	message := fmt.Sprintf("The queue grew from %d to %d in the last %v.", from.Queued, r.now.Queued, lasted.Round(time.Second))
	if r.now.PoolSize < r.cfg.MaxPoolSize {
		message += fmt.Sprintf(" The pool grows past its core size of %d only once the queue is full.", r.cfg.CorePoolSize)
	}
	return message
}

func (r *reading) failing() string {
	failed, completed := r.now.Failed-r.then().Failed, r.now.Completed-r.then().Completed
	if failed < failuresToJudge || failed*2 < completed {
		return ""
	}
	return fmt.Sprintf("%d of %d tasks (%s) failed in the last %v.", failed, completed, percent(failed, completed), r.window().Round(time.Second))
}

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
		rounded(time.Duration(s.MeanRunSeconds*float64(time.Second))), s.MeanBusyWorkers, 100*targetUtilization)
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

func count[N int | uint64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}

func percent(part, whole uint64) string {
	if part*100 < whole {
		return "under 1%"
	}
	return fmt.Sprintf("%.0f%%", 100*float64(part)/float64(max(whole, part, 1)))
}

// rounded keeps three digits.
func rounded(d time.Duration) time.Duration {
	unit := time.Duration(1)
	for d >= 1000*unit && unit < time.Second {
		unit *= 10
	}
	return d.Round(unit)
}
