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
	clearQueueIn      = time.Minute
)

// sizing suggests the size that would keep up, and clear a long queue.
func (r *reading) sizing() sizing {
	switch {
	case r.isEnding():
		return sizing{Message: "no advice: the pool is stopping"}
	case r.cfg.Paused:
		return sizing{Message: "no advice: the pool is paused"}
	case r.heldByRate():
		return sizing{Message: fmt.Sprintf("no advice: the pool keeps to its rate of %.4g a second, and more workers would start nothing sooner", r.cfg.Rate)}
	case r.cfg.Adaptive && !r.atCeiling():
		return r.adaptiveSizing()
	case r.cfg.DisableTiming:
		return sizing{Message: "not enough data: timing is off for this pool"}
	}
	points := r.sizingWindow()
	if obstacle := r.obstacleToSizing(points[0], points[len(points)-1]); obstacle != "" {
		return sizing{Message: obstacle}
	}
	f := r.figuresOf(points, 0)
	if r.hasLongQueue() || r.rejecting() != "" {
		f = r.sinceLoadRose(points, f)
	}
	return sizing{r.suggest(&f), &f}
}

// sizingWindow returns the points of the recent window, the present included. It goes
// further back only for want of tasks. If there are too few anyway, it has only its two ends.
func (r *reading) sizingWindow() (points []point) {
	now := r.now.pointAfter(r.now)
	for p := range r.points {
		if points != nil && now.timed-points[0].timed < tasksToSize {
			break // the pool is all but idle, and there may be thousands like it
		}
		if now.at.Sub(p.at) >= recentWindow && now.timed-p.timed >= tasksToSize {
			points = points[:0]
		}
		points = append(points, p)
	}
	return append(points, now)
}

// obstacleToSizing returns a message if the attempts between two points say nothing of the size.
func (r *reading) obstacleToSizing(from, now point) string {
	window, attempts := now.at.Sub(from.at), now.timed-from.timed
	if attempts < tasksToSize || window < timeToSize {
		finished := count(attempts, "task", "tasks")
		if now.retried > from.retried {
			finished = count(attempts, "attempt", "attempts")
		}
		return fmt.Sprintf("not enough data: %s finished in the last %v, and it takes %d over at least %v",
			finished, window.Round(time.Second), tasksToSize, timeToSize)
	}
	if failed := failedBetween(from, now); mostly(failed, attempts) || r.failuresMayTakeMostTime() {
		return fmt.Sprintf("no advice: %d of the last %d attempts failed, and how long a failure takes says nothing of the size that is needed", failed, attempts)
	}
	return ""
}

// failedBetween counts the attempts that failed: each was its task's last, or led to a backoff.
func failedBetween(from, to point) uint64 {
	return uint64(max(0, int(to.failed-from.failed+to.retried-from.retried)+to.inBackoff-from.inBackoff))
}

// failuresMayTakeMostTime catches a few timeouts among many quick tasks. A pool does not time
// failures apart, so it takes them to be the slowest attempts.
func (r *reading) failuresMayTakeMostTime() bool {
	failed := failedBetween(r.then().pointAfter(r.then()), r.now.pointAfter(r.now))
	if failed < fewestToJudge {
		return false
	}
	_, runs := r.now.since(r.then())
	typical := runs.Quantile(1 - float64(failed)/float64(max(runs.Count(), 1))/2) // the median of the slowest
	return 2*float64(failed)*typical.Seconds() > runs.SumSeconds()
}

// figuresOf measures the load from the first point to the last. usualRun stands
// in for the mean run time if too few attempts ended.
func (r *reading) figuresOf(points []point, usualRun float64) figures {
	from, to := points[0], points[len(points)-1]
	seconds, retries := max(to.at.Sub(from.at), time.Millisecond).Seconds(), float64(to.retried-from.retried)
	f := figures{
		ArrivalsPerSecond: max(0, r.demand(points)-retries) / seconds,
		RetriesPerSecond:  retries / seconds,
		MeanRunSeconds:    usualRun,
		TargetUtilization: targetUtilization,
		WindowSeconds:     seconds,
		Tasks:             to.timed - from.timed,
	}
	if f.Tasks >= fewestToJudge {
		f.MeanRunSeconds = (to.runSeconds - from.runSeconds) / float64(f.Tasks)
	}
	f.MeanBusyWorkers = (f.ArrivalsPerSecond + f.RetriesPerSecond) * f.MeanRunSeconds
	return f
}

// sinceLoadRose returns the figures since the load stepped up, or whole if it has not. The first
// warning of an overload comes when most of the window is still from before it.
func (r *reading) sinceLoadRose(points []point, whole figures) figures {
	between := func(from, to int) figures { return r.figuresOf(points[from:to+1], whole.MeanRunSeconds) }
	now := len(points) - 1
	swept, lastSecond := now-1, now-2 // only whole seconds count: work may come in a lump each second
	if lastSecond < 1 {
		return whole
	}
	latest := between(lastSecond, swept).MeanBusyWorkers

	// A burst is within one second, and an overload is in the one before or after it too.
	if 3*max(between(lastSecond-1, lastSecond).MeanBusyWorkers, between(swept, now).MeanBusyWorkers) < latest {
		return whole
	}

	rose := lastSecond
	for rose > 0 && between(rose-1, rose).MeanBusyWorkers >= 0.8*latest {
		rose--
	}
	if rose == 0 || 3*between(0, rose).MeanBusyWorkers > 2*latest {
		return whole
	}
	return between(min(rose+1, lastSecond), swept) // the first second may have begun at the old load
}

// suggest fills in the size, and returns the message.
func (r *reading) suggest(f *figures) string {
	workersFor := func(busy float64) int { return max(1, int(math.Ceil(busy-1e-6))) }
	f.LongLivedWorkers = r.longLived()
	size, rule := workersFor(f.MeanBusyWorkers/targetUtilization), fmt.Sprintf(", sized for %.0f%% use", 100*targetUtilization)
	if queued := r.now.forWorkers(); r.hasLongQueue() {
		if n := workersFor(f.MeanBusyWorkers + float64(queued)*f.MeanRunSeconds/clearQueueIn.Seconds()); n > size {
			size, rule = n, fmt.Sprintf(", and the rest to clear the %d queued tasks within %v", queued, clearQueueIn)
		}
		if n := r.now.PoolSize - f.LongLivedWorkers; n > size {
			size, rule = n, fmt.Sprintf("; fewer than it has would take longer to clear the %d queued tasks", queued)
		}
	}
	if n := workersFor(r.cfg.Rate * f.MeanRunSeconds / targetUtilization); r.cfg.Rate > 0 && n < size {
		size, rule = n, fmt.Sprintf("; but its rate of %.4g a second has no use for more", r.cfg.Rate)
	}
	if f.LongLivedWorkers > 0 {
		rule += fmt.Sprintf(", plus %d held by long-lived tasks", f.LongLivedWorkers)
	}
	f.SuggestedPoolSize = size + f.LongLivedWorkers

	load := fmt.Sprintf("%.1f tasks", f.ArrivalsPerSecond)
	if f.RetriesPerSecond > 0 {
		load = fmt.Sprintf("(%s + %.1f retries)", load, f.RetriesPerSecond)
	}
	return fmt.Sprintf("%s: %s a second × %v each = %.1f busy on average%s%s", count(f.SuggestedPoolSize, "worker", "workers"),
		load, roundedSeconds(f.MeanRunSeconds), f.MeanBusyWorkers, rule, r.caveat(f.SuggestedPoolSize))
}

// hasLongQueue reports whether some task must wait for longer than one runs.
func (r *reading) hasLongQueue() bool { return r.now.forWorkers() > r.now.PoolSize }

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
func (r *reading) caveat(suggested int) string {
	rejects, deferred := r.rejecting() != "", r.now.deferred()
	switch {
	case len(stuckWorkers(r.cfg, r.busy)) > 0:
		return "; stuck tasks are not counted"
	case r.now.ready == 0 && (deferred > r.now.PoolSize || r.filledBy(deferred) || r.hotKey() != ""):
		return fmt.Sprintf("; %s not counted, and would start no sooner with more workers", count(deferred, "deferred task is", "deferred tasks are"))
	case r.now.Blocked > 0 || rejects && r.cfg.Rejection == executor.CallerRuns:
		return "; submitters are being slowed down, so demand may be higher"
	case rejects && suggested <= r.cfg.MaxPoolSize:
		return "; the pool may already have that many, so if it keeps rejecting, the load comes in bursts and needs a longer queue"
	}
	return ""
}
