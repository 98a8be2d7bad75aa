package command

import "github.com/threadpool/threadpool/internal/setting"

// warn lists the settings of a valid Config that do nothing.
func warn(_ string, c Config) (found setting.Problems) {
	if c.Isolation == Thread && c.MaxConcurrent > 0 {
		found.Add("{MaxConcurrent} has no effect: {Isolation} is {Thread}, so the size of the command's pool limits its calls")
	}
	if c.Isolation == Semaphore && c.Pool != "" {
		found.Add("{Pool} has no effect: {Isolation} is {Semaphore}, so calls run on their callers' goroutines")
	}
	b := c.Breaker
	if b.ForceOpen && b.ForceClosed {
		found.Add("{Breaker.ForceClosed} has no effect: {Breaker.ForceOpen} is set too, and wins")
	}
	tuning := func(field string, set bool) {
		if set && b.ForceClosed && !b.ForceOpen {
			found.Add("{Breaker." + field + "} has no effect: {Breaker.ForceClosed} is set, so the breaker never opens")
		}
	}
	tuning("MinRequests", b.MinRequests > 0)
	tuning("ErrorPercent", b.ErrorPercent > 0)
	tuning("Window", b.Window > 0)
	tuning("SleepWindow", b.SleepWindow > 0)
	return found
}

// hints answer the names of Hystrix and resilience4j.
var hints = []setting.Hint{
	setting.Instead(`use "isolation"`, "execution.isolation.strategy"),
	setting.Instead(`use "pool"`, "thread-pool-key-override"),
	setting.Instead(`use "timeout"`, "timeout-duration"),
	setting.Instead(`use "timeout", with a unit, as in 1000ms`, "timeout-in-milliseconds", "timeout-millis", "timeout-ms"),
	setting.Instead(`use "max-concurrent", with "isolation: semaphore"`, "semaphore.max-concurrent-requests", "max-concurrent-calls"),
	setting.Instead(`use "fallback-max-concurrent"`, "fallback.isolation.semaphore.max-concurrent-requests"),
	setting.Instead(`use "breaker.min-requests"`, "minimum-number-of-calls", "request-volume-threshold", "min-requests"),
	setting.Instead(`use "breaker.error-percent"`, "failure-rate-threshold", "error-threshold-percentage", "error-percent"),
	setting.Instead(`use "breaker.window", with a unit, as in 10000ms`, "rolling-stats.time-in-milliseconds"),
	setting.Instead(`use "breaker.window", which is a duration and never a number of calls`, "sliding-window-size", "sliding-window-type"),
	setting.Instead(`use "breaker.sleep-window"`, "wait-duration-in-open-state", "sleep-window"),
	setting.Instead(`use "breaker.sleep-window", with a unit, as in 5000ms`, "sleep-window-in-milliseconds"),
	setting.Instead(`use "breaker.force-open"`, "force-open"),
	setting.Instead(`use "breaker.force-closed"`, "force-closed"),
	setting.Instead(`the breaker is always on: to keep it from opening, set "breaker.force-closed" to true`, "breaker.enabled", "circuit-breaker.enabled"),
	setting.Instead(`the timeout is always on: remove this, and set a long "timeout" if need be`, "timeout.enabled"),
	setting.Instead("it is a setting of the command's pool, under poolfx.executors",
		"core-size", "max-size", "maximum-size", "queue-capacity", "max-queue-size", "core-thread-pool-size", "max-thread-pool-size"),
	setting.Instead("remove it: a command has no such setting",
		"fallback.enabled", "interrupt-on-timeout", "interrupt-on-future-cancel", "cancel-running-future", "max-wait-duration",
		"num-buckets", "rolling-percentile.enabled", "rolling-percentile.time-in-milliseconds", "rolling-percentile.bucket-size",
		"health-snapshot.interval-in-milliseconds", "request-cache.enabled", "request-log.enabled",
		"slow-call-rate-threshold", "slow-call-duration-threshold", "permitted-number-of-calls-in-half-open-state",
		"automatic-transition-from-open-to-half-open-enabled", "register-health-indicator"),
}
