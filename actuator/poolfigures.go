package actuator

import (
	"math"

	"github.com/threadpool/threadpool/executor"
)

// A poolFigure is one number about a pool, for JSON, the metrics and the dashboard.
type poolFigure struct {
	name      string // under counts in JSON; "" if it is not there
	isCounter bool   // it only grows
	read      func(*poolState) float64
	meter     *meter // nil if it has none
}

func poolGauge(name string, read func(*poolState) int, m *meter) poolFigure {
	return poolFigure{name, false, func(s *poolState) float64 { return float64(read(s)) }, m}
}

// taskCounter derives all a counter's names from one. For "failed" they are
// counts.failed and recent.failedPerSecond in JSON, executor.failed and
// executor_failed_tasks_total as a meter, and "failed" in the dashboard's totals.
func taskCounter(name, help string, read func(*sample) uint64) poolFigure {
	m := counter("executor."+name, "tasks", "executor_"+name+"_tasks_total", help)
	return poolFigure{name, true, func(s *poolState) float64 { return float64(read(s.now)) }, m}
}

var poolFigures = []poolFigure{
	poolGauge("poolSize", func(s *poolState) int { return s.now.PoolSize },
		gauge("executor.pool.size", "threads", "executor_pool_size_threads", "Workers, busy or idle.")),
	poolGauge("largestPoolSize", func(s *poolState) int { return s.now.LargestPoolSize }, nil),
	poolGauge("active", func(s *poolState) int { return s.now.Active },
		gauge("executor.active", "threads", "executor_active_threads", "Workers that have a task.")),
	poolGauge("longLived", (*poolState).longLived, nil),
	poolGauge("queued", func(s *poolState) int { return s.now.Queued },
		gauge("executor.queued", "tasks", "executor_queued_tasks", "Accepted tasks that do not have a worker, deferred ones included.")),
	poolGauge("deferred", func(s *poolState) int { return s.now.Deferred },
		gauge("executor.deferred", "tasks", "executor_deferred_tasks", "Queued tasks that wait for their key, a delay or a backoff.")),
	poolGauge("blocked", func(s *poolState) int { return s.now.Blocked },
		gauge("executor.blocked", "submitters", "executor_blocked_submitters", "Submitters that wait for room.")),
	poolGauge("", (*poolState).queueRemaining,
		gauge("executor.queue.remaining", "tasks", "executor_queue_remaining_tasks", "Free places in the queue.")),
	poolGauge("", func(s *poolState) int { return s.cfg.CorePoolSize },
		gauge("executor.pool.core", "threads", "executor_pool_core_threads", "The core pool size.")),
	poolGauge("", func(s *poolState) int { return s.cfg.MaxPoolSize },
		gauge("executor.pool.max", "threads", "executor_pool_max_threads", "The maximum pool size.")),
	poolGauge("limit", func(s *poolState) int { return s.now.Limit },
		gauge("executor.pool.limit", "threads", "executor_pool_limit_threads", "How many tasks may run now: the maximum pool size, unless the pool is adaptive.")),
	poolGauge("", (*poolState).wantsMore,
		gauge("executor.pool.at.ceiling", "", "executor_pool_at_ceiling", "1 while only its maximum size keeps an adaptive pool from growing.")),
	poolGauge("", (*poolState).paused,
		gauge("executor.pool.paused", "", "executor_pool_paused", "1 if the pool is paused.")),
	poolGauge("", func(s *poolState) int { return len(stuckWorkers(s.cfg, s.busy)) },
		gauge("executor.stuck", "tasks", "executor_stuck_tasks", "Tasks that have run past the pool's threshold, apart from long-lived ones.")),

	taskCounter("accepted", "Tasks that the pool accepted.", func(s *sample) uint64 { return s.Accepted }),
	taskCounter("completed", "Accepted tasks that ran, whatever their result.", func(s *sample) uint64 { return s.Completed }),
	taskCounter("failed", "Completed tasks that returned an error or panicked.", func(s *sample) uint64 { return s.Failed }),
	taskCounter("dropped", "Accepted tasks that were evicted, expired, cancelled or stopped while they waited.", func(s *sample) uint64 { return s.Dropped }),
	taskCounter("rejected", "Submissions that were refused, discarded or run by the submitter.", func(s *sample) uint64 { return s.Rejected }),
	taskCounter("retried", "Attempts after a task's first.", func(s *sample) uint64 { return s.Retried }),
	taskCounter("expired", "Dropped tasks that waited too long to start.", func(s *sample) uint64 { return s.Expired }),
}

var (
	runTimer  = timer("executor", "executor_seconds", "How long tasks ran.")
	waitTimer = timer("executor.idle", "executor_idle_seconds", "How long tasks waited for a worker.")
)

// queueRemaining is what Micrometer reports, which for an unbounded queue is
// Java's largest int less the queue's length.
func (s *poolState) queueRemaining() int {
	if s.cfg.QueueCapacity == executor.Unbounded {
		return math.MaxInt32 - s.now.Queued
	}
	return max(0, s.cfg.QueueCapacity-s.now.Queued)
}

func (s *poolState) paused() int {
	if s.cfg.Paused {
		return 1
	}
	return 0
}

func (p *watchedPool) collect(out series) {
	s := stateOf(p.Pool)
	for _, f := range poolFigures {
		if f.meter != nil {
			out.value(f.meter, f.read(&s))
		}
	}
	out.times(runTimer, &s.now.RunTime)
	out.times(waitTimer, &s.now.QueueWait)
}

// figures returns the JSON of the pool's counts, and of its recent window.
func (r *reading) figures() (counts, recent object) {
	seconds, then := r.window().Seconds(), &poolState{now: r.then()}
	recent.add("windowSeconds", seconds)
	for _, f := range poolFigures {
		if f.name != "" {
			counts.add(f.name, f.read(&r.poolState))
		}
		if f.isCounter && f.name != "accepted" { // the rates say how tasks ended
			recent.add(f.name+"PerSecond", (f.read(&r.poolState)-f.read(then))/seconds)
		}
	}
	recent.add("evictedPerSecond", float64(r.now.Evicted-r.then().Evicted)/seconds)
	waits, runs := r.now.since(r.then())
	recent.add("waitSeconds", latencyOf(waits))
	recent.add("runSeconds", latencyOf(runs))
	return counts, recent
}
