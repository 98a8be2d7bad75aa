package executor

import "github.com/threadpool/threadpool/internal/setting"

// hugeQueue is a capacity that stands for no limit, as Java's 2147483647 does.
const hugeQueue = 1_000_000

// warn lists the settings of a valid Config that do nothing, or not what they say.
func warn(pool string, declared Config) (found setting.Problems) {
	c, _ := resolve(pool, declared)
	if c.QueueCapacity >= hugeQueue && c.MaxPoolSize > max(c.CorePoolSize, 1) && !c.growsFirst() {
		found.Add("{MaxPoolSize} %d is out of reach: a pool grows past {CorePoolSize} only when its queue is full, "+
			"and {QueueCapacity} is %d; raise {CorePoolSize}, shorten the queue or set {GrowFirst}", c.MaxPoolSize, c.QueueCapacity)
	}
	if c.KeepAlive > 0 && c.MaxPoolSize == c.CorePoolSize && !c.AllowCoreTimeout {
		found.Add("{KeepAlive} has no effect: it is for workers beyond {CorePoolSize}, and {MaxPoolSize} allows none; " +
			"set {AllowCoreTimeout} to let idle workers go")
	}
	if c.Rejection != Abort && c.QueueCapacity == Unbounded && c.KeyQueueCapacity == 0 {
		found.Add("{Rejection} has no effect: {QueueCapacity} is {Unbounded}, so the pool is never full")
	}
	if c.GrowFirst && c.MaxPoolSize == c.CorePoolSize {
		found.Add("{GrowFirst} has no effect: {MaxPoolSize} is no more than {CorePoolSize}, so the pool cannot grow")
	}
	if c.Adaptive && c.MaxPoolSize == max(c.CorePoolSize, 1) {
		found.Add("{Adaptive} has no effect: the limit stays between {CorePoolSize} and {MaxPoolSize}, and both are %d; "+
			"raise {MaxPoolSize} or lower {CorePoolSize}", c.MaxPoolSize)
	}
	if c.MaxQueueWait > 0 && c.QueueCapacity == 0 {
		found.Add("{MaxQueueWait} has no effect: {QueueCapacity} is 0, so no task waits to start")
	}
	if c.KeyQueueCapacity > 0 && c.QueueCapacity != Unbounded && c.KeyQueueCapacity >= c.QueueCapacity {
		found.Add("{KeyQueueCapacity} has no effect: {QueueCapacity} is %d, and lets no more tasks than that wait for their keys", c.QueueCapacity)
	}
	if c.StuckAfter > 0 && c.DisableTiming {
		found.Add("{StuckAfter} has no effect: {DisableTiming} is set, so no task is reported as stuck")
	}
	return found
}

// hints answer the names of the JDK, Spring, Tomcat, Hystrix and resilience4j.
var hints = []setting.Hint{
	setting.Instead(`use "core-size"`,
		"core-thread-pool-size", "core-threads", "pool-size", "min-size", "min-pool-size", "minimum-size", "min-threads", "min-spare-threads"),
	setting.Instead(`use "max-size"`, "max-thread-pool-size", "max-threads"),
	setting.Instead(`use "queue-capacity", and write Hystrix's -1 as 0`, "max-queue-size", "queue-size-rejection-threshold"),
	setting.Instead(`use "keep-alive"`, "keep-alive-duration"),
	setting.Instead(`use "keep-alive", with a unit, as in 60s or 1m`,
		"keep-alive-seconds", "keep-alive-time-seconds", "keep-alive-minutes", "keep-alive-time-minutes", "keep-alive-millis"),
	setting.Instead(`use "rejection"`, "rejected-execution-handler", "rejected-handler", "rejected-policy", "reject-policy"),
	setting.Instead(`use "thread-name-prefix"`, "name-prefix", "thread-prefix"),
	setting.Instead(`remove it: "max-size" always applies`, "allow-maximum-size-to-diverge-from-core-size"),
	setting.Instead("all pools are drained together, within poolfx.shutdown.await-termination",
		"await-termination", "await-termination-period", "await-termination-seconds", "await-termination-millis",
		"wait-for-tasks-to-complete-on-shutdown", "accept-tasks-after-context-close"),
	setting.Instead("remove it: a pool's statistics have no settings",
		"rolling-stats.time-in-milliseconds", "rolling-stats.num-buckets"),
}
