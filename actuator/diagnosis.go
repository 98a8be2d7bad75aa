package actuator

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/threadpool/threadpool/executor"
)

type stuckTask struct {
	Worker         string          `json:"worker"`
	Goroutine      uint64          `json:"goroutine"` // its threadId in a thread dump
	RunningSeconds float64         `json:"runningSeconds"`
	Stack          private[string] `json:"stack,omitzero"`

	runningFor time.Duration
}

// findings returns what is wrong with the pool, the most telling first.
func (r *reading) findings() findings {
	found := findings{}
	if stuck := stuckWorkers(r.cfg, r.busy); len(stuck) > 0 {
		found = append(found, r.stuck(stuck))
	}
	found.put(r.failingKeys())
	if !r.stopping { // or else the pools are meant to close, and the drain reports on them
		r.addOverload(&found)
	}
	found.add("expiring", r.expiring())
	if message := r.failing(); message != "" || !r.streakIsExplained(found) {
		found.put(r.failures.failing(message, r.window(), "attempt", "attempts"))
	}
	return found
}

// streakIsExplained reports whether other findings tell of the attempts that have failed in a row.
func (r *reading) streakIsExplained(found findings) bool {
	ofKeys := 0
	for _, k := range r.failures.Keys {
		ofKeys += k.Failures
	}
	retrying := slices.ContainsFunc(found, func(f finding) bool { return f.Kind == "retrying" })
	return ofKeys >= r.failures.Streak.Failures || retrying && !r.failures.Streak.Lost
}

func (r *reading) addOverload(found *findings) {
	retrying := r.failures.explain("retrying", r.retrying(), r.window())
	switch { // in these cases, the other findings would give the wrong advice
	case r.isEnding():
		found.add("closed", r.closed())
		if r.backlog() != "" {
			found.add("backlog", fmt.Sprintf("The pool is stopping, and has %s to finish.", count(r.now.inQueue(), "queued task", "queued tasks")))
		}
		found.put(retrying)
		return
	case r.cfg.Paused:
		found.add("paused", fmt.Sprintf("The pool is paused, and starts no task. It has %d queued.", r.now.Queued)+r.blocked())
		found.add("rejecting", r.rejecting())
		return
	}
	found.add("ceiling", r.ceiling())
	found.add("rejecting", r.rejecting())
	before := len(*found)
	found.add("hot-key", r.hotKey())
	found.put(retrying)
	found.add("deferred", r.fullOfDeferred())
	if len(*found) > before && r.now.ready == 0 { // no task waits for a worker
		(*found)[before].Message += r.blocked()
	} else if !found.add("saturated", r.saturated()) {
		found.add("backlog", r.backlog())
	}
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
	for _, w := range workers {
		f.Tasks = append(f.Tasks, stuckTask{Worker: w.Name, Goroutine: w.GoroutineID, RunningSeconds: w.RunningFor.Seconds(), runningFor: w.RunningFor})
	}
	return f
}

// closed finds a pool that its app has shut down, but goes on using.
func (r *reading) closed() string {
	refused := r.now.Rejected - r.then().Rejected
	if refused == 0 {
		return ""
	}
	state := "shut down, though the app is not stopping"
	if r.leaving {
		state = "being removed"
	}
	return fmt.Sprintf("The pool is %s: %s refused in the last %v.",
		state, count(refused, "task", "tasks"), r.window().Round(time.Second))
}

func (r *reading) rejecting() string {
	refused := r.now.Rejected - r.then().Rejected
	arrived := r.now.Accepted - r.then().Accepted + refused
	fate := "rejected"
	switch r.cfg.Rejection {
	case executor.CallerRuns:
		// A task with a key, a delay or retries is refused instead.
		if ran := r.now.CallerRan - r.then().CallerRan; nearly(int(ran), int(refused)) {
			fate = "rejected and run by the submitter"
		} else {
			fate = fmt.Sprintf("rejected, and %d of those run by the submitter,", ran)
		}
	case executor.Discard:
		fate = "rejected and discarded"
	case executor.DiscardOldest:
		if fate = "dropped to make room"; refused > 0 { // as when all that wait have a higher priority
			fate = "rejected or dropped to make room"
		}
		refused += r.now.Evicted - r.then().Evicted
	}
	if refused == 0 {
		return ""
	}
	return fmt.Sprintf("%d of %s (%s) %s in the last %v.",
		refused, count(max(arrived, refused), "task", "tasks"), percent(refused, arrived), fate, r.window().Round(time.Second))
}

func (r *reading) saturated() string {
	now, capacity := r.now, r.cfg.QueueCapacity
	full := capacity != executor.Unbounded && nearly(now.inQueue(), capacity)
	onlyLoops := now.inQueue() == 0 && r.longLived() >= now.Active // sized to its consumers
	if now.Blocked == 0 && (now.Active < now.Limit || !full || onlyLoops) {
		return ""
	}
	workers := count(max(now.Limit, now.Active), "worker", "workers") // a limit may have fallen below what still runs
	message := fmt.Sprintf("%d of %s busy, and the queue holds %d of %d.", now.Active, workers, now.inQueue(), capacity)
	if capacity == 0 {
		message = fmt.Sprintf("%d of %s busy, and there is no queue.", now.Active, workers)
	}
	return message + r.blocked() + r.ownLimit()
}

// blocked returns a sentence to append, or "".
func (r *reading) blocked() string {
	if r.now.Blocked == 0 {
		return ""
	}
	return fmt.Sprintf(" %s blocked.", count(r.now.Blocked, "submitter is", "submitters are"))
}

func (r *reading) failing() string {
	failed, completed := r.now.Failed-r.then().Failed, r.now.Completed-r.then().Completed
	if !mostly(failed, completed) {
		return ""
	}
	return fmt.Sprintf("%d of %d tasks (%s) failed in the last %v.", failed, completed, percent(failed, completed), r.window().Round(time.Second))
}
