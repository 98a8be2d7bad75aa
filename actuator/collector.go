package actuator

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

// A meter is one measure under both its names. All have the label "name".
type meter struct {
	name       string // Micrometer's
	unit       string
	prometheus string
	help       string
	labels     []string // beyond "name"
}

func (m meter) desc() *prometheus.Desc {
	return prometheus.NewDesc(m.prometheus, m.help, append([]string{"name"}, m.labels...), nil)
}

// maxOf is the gauge that Micrometer publishes beside a timer.
func maxOf(timer meter) meter {
	return meter{prometheus: timer.prometheus + "_max", help: "The longest in " + timer.prometheus + " over the last two to three minutes."}
}

// A scalar is a gauge or counter, and how to read it from a T.
type scalar[T any] struct {
	meter
	kind prometheus.ValueType
	read func(*T) float64
}

func gauge[T any](name, unit, promName, help string, read func(*T) int) scalar[T] {
	return scalar[T]{meter{name: name, unit: unit, prometheus: promName, help: help}, prometheus.GaugeValue,
		func(s *T) float64 { return float64(read(s)) }}
}

func taskCounter(what, help string, read func(*poolState) uint64) scalar[poolState] {
	return scalar[poolState]{meter{name: "executor." + what, unit: "tasks", prometheus: "executor_" + what + "_tasks_total", help: help},
		prometheus.CounterValue, func(s *poolState) float64 { return float64(read(s)) }}
}

type poolState struct {
	executor.Stats
	executor.Config
	stuck int
}

// remaining is what Micrometer reports, which for an unbounded queue is Java's
// largest int less the queue's length.
func (s *poolState) remaining() int {
	if s.QueueCapacity == executor.Unbounded {
		return math.MaxInt32 - s.Queued
	}
	return max(0, s.QueueCapacity-s.Queued)
}

var poolScalars = []scalar[poolState]{
	taskCounter("accepted", "Tasks that the pool accepted.", func(s *poolState) uint64 { return s.Accepted }),
	taskCounter("completed", "Accepted tasks that ran, whatever their result.", func(s *poolState) uint64 { return s.Completed }),
	taskCounter("failed", "Completed tasks that returned an error or panicked.", func(s *poolState) uint64 { return s.Failed }),
	taskCounter("dropped", "Accepted tasks that were evicted, cancelled or stopped before they ran.", func(s *poolState) uint64 { return s.Dropped }),
	taskCounter("rejected", "Submissions that were refused, discarded or run by the submitter.", func(s *poolState) uint64 { return s.Rejected }),
	gauge("executor.active", "threads", "executor_active_threads", "Workers that have a task.", func(s *poolState) int { return s.Active }),
	gauge("executor.queued", "tasks", "executor_queued_tasks", "Tasks that wait for a worker.", func(s *poolState) int { return s.Queued }),
	gauge("executor.queue.remaining", "tasks", "executor_queue_remaining_tasks", "Free places in the queue.", (*poolState).remaining),
	gauge("executor.pool.size", "threads", "executor_pool_size_threads", "Workers, busy or idle.", func(s *poolState) int { return s.PoolSize }),
	gauge("executor.pool.core", "threads", "executor_pool_core_threads", "The core pool size.", func(s *poolState) int { return s.CorePoolSize }),
	gauge("executor.pool.max", "threads", "executor_pool_max_threads", "The maximum pool size.", func(s *poolState) int { return s.MaxPoolSize }),
	gauge("executor.blocked", "submitters", "executor_blocked_submitters", "Submitters that wait for room.", func(s *poolState) int { return s.Blocked }),
	gauge("executor.stuck", "tasks", "executor_stuck_tasks", "Tasks that have run past the pool's threshold, apart from long-lived ones.", func(s *poolState) int { return s.stuck }),
}

var (
	runTimer  = meter{name: "executor", unit: "seconds", prometheus: "executor_seconds", help: "How long tasks ran."}
	waitTimer = meter{name: "executor.idle", unit: "seconds", prometheus: "executor_idle_seconds", help: "How long tasks waited for a worker."}
)

var (
	callCounter     = meter{"command.calls", "calls", "command_calls_total", "Calls of the command, by how they ended.", []string{"outcome"}}
	fallbackCounter = meter{"command.fallbacks", "calls", "command_fallbacks_total", "Calls that needed their fallback, by how it ended.", []string{"outcome"}}
	inFlightGauge   = meter{"command.active", "calls", "command_active_calls", "Calls that are queued or running.", nil}
	breakerGauge    = meter{"command.breaker.state", "", "command_breaker_state", "1 for the state that the breaker is in, and 0 for the others.", []string{"state"}}
	callTimer       = meter{"command", "seconds", "command_seconds", "How long calls took, with their wait and without their fallback.", nil}
)

// allMeters lists the meters, without the timers' maxima.
func allMeters() (all []meter) {
	for _, s := range poolScalars {
		all = append(all, s.meter)
	}
	return append(all, runTimer, waitTimer, callCounter, fallbackCounter, inFlightGauge, breakerGauge, callTimer)
}

// A collector reads the stats at each scrape, so tasks pay nothing for it.
type collector struct {
	*Handler
	descs map[string]*prometheus.Desc
}

func newCollector(h *Handler) collector {
	c := collector{h, make(map[string]*prometheus.Desc)}
	for _, m := range allMeters() {
		c.descs[m.prometheus] = m.desc()
		if m.unit == "seconds" {
			c.descs[maxOf(m).prometheus] = maxOf(m).desc()
		}
	}
	return c
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range c.descs {
		out <- d
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, p := range c.pools.Pools() {
		s := &poolState{Stats: p.Stats(), Config: p.Config()}
		if s.Active > 0 {
			s.stuck = len(stuckWorkers(s.Config, p.Workers()))
		}
		for _, m := range poolScalars {
			out <- prometheus.MustNewConstMetric(c.descs[m.prometheus], m.kind, m.read(s), p.Name())
		}
		c.timer(out, runTimer, p.Name(), &s.RunTime)
		c.timer(out, waitTimer, p.Name(), &s.QueueWait)
	}
	for _, cmd := range c.commands {
		c.command(out, cmd.Name(), new(cmd.Stats()))
	}
}

func (c collector) command(out chan<- prometheus.Metric, name string, s *command.Stats) {
	for _, o := range outcomes {
		out <- prometheus.MustNewConstMetric(c.descs[callCounter.prometheus], prometheus.CounterValue, float64(o.read(s)), name, o.label)
	}
	for _, o := range fallbackOutcomes {
		out <- prometheus.MustNewConstMetric(c.descs[fallbackCounter.prometheus], prometheus.CounterValue, float64(o.read(s)), name, o.label)
	}
	for _, state := range []command.State{command.Closed, command.Open, command.HalfOpen} {
		value := 0.0
		if state == s.State {
			value = 1
		}
		out <- prometheus.MustNewConstMetric(c.descs[breakerGauge.prometheus], prometheus.GaugeValue, value, name, strings.ToLower(state.String()))
	}
	out <- prometheus.MustNewConstMetric(c.descs[inFlightGauge.prometheus], prometheus.GaugeValue, float64(s.InFlight), name)
	c.timer(out, callTimer, name, &s.Latency)
}

// bounds are three of each decade's ten, since each one is a series.
var bounds = func() (all []time.Duration) {
	for decade := 100 * time.Microsecond; decade < 100*time.Second; decade *= 10 {
		all = append(all, decade, decade*5/2, decade*5)
	}
	return append(all, 100*time.Second)
}()

func (c collector) timer(out chan<- prometheus.Metric, m meter, name string, h *executor.Histogram) {
	buckets := make(map[float64]uint64, len(bounds))
	for bound, n := range h.Buckets() {
		if _, published := slices.BinarySearch(bounds, bound); published {
			buckets[bound.Seconds()] = n
		}
	}
	out <- prometheus.MustNewConstHistogram(c.descs[m.prometheus], h.Count(), h.SumSeconds(), buckets, name)
	out <- prometheus.MustNewConstMetric(c.descs[m.prometheus+"_max"], prometheus.GaugeValue, histogramOf(h).RecentMax().Seconds(), name)
}
