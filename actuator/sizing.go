package actuator

import (
	"fmt"
	"math"
	"slices"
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
	RetriesPerSecond  float64 `json:"retriesPerSecond"`
	MeanRunSeconds    float64 `json:"meanRunSeconds"` // of an attempt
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
	if r.cfg.Adaptive && !r.atCeiling() {
		return r.adaptiveSizing()
	}
	if r.cfg.DisableTiming {
		return sizing{Message: "not enough data: timing is off for this pool"}
	}
	now, points := r.now.pointAfter(r.now), []point(nil)
	for p := range r.points {
		if points != nil && now.timed-points[0].timed < tasksToSize {
			break // the pool is all but idle, and there may be thousands like it
		}
		if now.at.Sub(p.at) >= recentWindow && now.timed-p.timed >= tasksToSize {
			points = points[:0]
		}
		points = append(points, p)
	}
	from := points[0]
	window, tasks := now.at.Sub(from.at), now.timed-from.timed
	if tasks < tasksToSize || window < timeToSize {
		finished := count(tasks, "task", "tasks")
		if now.retried > from.retried {
			finished = count(tasks, "attempt", "attempts")
		}
		return sizing{Message: fmt.Sprintf("not enough data: %s finished in the last %v, and it takes %d over at least %v",
			finished, window.Round(time.Second), tasksToSize, timeToSize)}
	}

	attempts, retries := r.demand(slices.Concat(points, []point{now})), float64(now.retried-from.retried)
	s := sizing{figures: &figures{
		ArrivalsPerSecond: max(0, attempts-retries) / window.Seconds(),
		RetriesPerSecond:  retries / window.Seconds(),
		MeanRunSeconds:    (now.runSeconds - from.runSeconds) / float64(tasks),
		LongLivedWorkers:  r.longLived(),
		TargetUtilization: targetUtilization,
		WindowSeconds:     window.Seconds(),
		Tasks:             tasks,
	}}
	s.MeanBusyWorkers = (s.ArrivalsPerSecond + s.RetriesPerSecond) * s.MeanRunSeconds
	s.SuggestedPoolSize = s.workersFor(s.MeanBusyWorkers)
	load := fmt.Sprintf("%.1f tasks", s.ArrivalsPerSecond)
	if retries > 0 {
		load = fmt.Sprintf("(%s + %.1f retries)", load, s.RetriesPerSecond)
	}
	s.Message = fmt.Sprintf("%s: %s a second × %v each = %.1f busy on average, sized for %.0f%% use",
		count(s.SuggestedPoolSize, "worker", "workers"), load,
		roundedSeconds(s.MeanRunSeconds), s.MeanBusyWorkers, 100*targetUtilization)
	if s.LongLivedWorkers > 0 {
		s.Message += fmt.Sprintf(", plus %d held by long-lived tasks", s.LongLivedWorkers)
	}
	s.Message += r.caveat(s.figures)
	return s
}

// workersFor is the size to suggest when that many workers are busy on average.
func (f *figures) workersFor(busy float64) int {
	return max(1, int(math.Ceil(busy/targetUtilization-1e-6))) + f.LongLivedWorkers
}

// latestDemand is the attempts a second that wanted a worker over the last second or two.
func (r *reading) latestDemand() float64 {
	all := slices.Collect(r.points)
	points := slices.Concat(all[max(0, len(all)-2):], []point{r.now.pointAfter(r.now)})
	return r.demand(points) / max(r.now.at.Sub(points[0].at), time.Second).Seconds()
}

// demand counts the attempts that wanted a worker, from the first point to the last.
func (r *reading) demand(points []point) (attempts float64) {
	for i, to := range points[1:] {
		from := points[i]
		if to.deferred() > 0 && to.ready == 0 && r.cfg.QueueCapacity != 0 {
			// All that could start had a worker. What else arrived is deferred, or found the
			// queue full of such tasks. With no queue, no task is ready however short the pool is.
			attempts += float64(to.timed-from.timed) + float64(to.active-from.active-from.ready)
		} else {
			// A task with a delay wants a worker only when that ends, and one key can use only one.
			held := to.delayed + to.longestLine - from.delayed - from.longestLine
			attempts += float64(to.arrived-from.arrived+to.retried-from.retried) - float64(held)
		}
	}
	return attempts
}

// caveat says what an average of finished tasks hides, lest someone shrink a
// pool that is in trouble.
func (r *reading) caveat(f *figures) string {
	rejects, deferred := r.rejecting() != "", r.now.deferred()
	longQueue, demand := r.now.forWorkers() > r.now.PoolSize, r.latestDemand()
	suggested, latest := f.SuggestedPoolSize, f.workersFor(demand*f.MeanRunSeconds)
	switch {
	case len(stuckWorkers(r.cfg, r.busy)) > 0:
		return "; stuck tasks are not counted"
	case r.now.ready == 0 && (deferred > r.now.PoolSize || r.filledBy(deferred) || r.hotKey() != ""):
		return fmt.Sprintf("; %s not counted, and would start no sooner with more workers", count(deferred, "deferred task is", "deferred tasks are"))
	case r.now.Blocked > 0 || rejects && r.cfg.Rejection == executor.CallerRuns:
		return "; submitters are being slowed down, so demand may be higher"
	case (rejects || longQueue) && latest > r.cfg.MaxPoolSize && 2*latest > 3*suggested:
		// The first warning of an overload comes when most of the window is still from before it.
		return fmt.Sprintf("; but demand has just risen to %.1f a second, which takes %d workers if it lasts", demand, latest)
	case rejects && suggested <= r.cfg.MaxPoolSize:
		return "; the pool may already have that many, so if it keeps rejecting, the load comes in bursts and needs a longer queue"
	case suggested < r.now.PoolSize && longQueue:
		return fmt.Sprintf("; the %d queued tasks are not counted, and fewer workers would take longer to clear them", r.now.forWorkers())
	}
	return ""
}
