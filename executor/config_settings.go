package executor

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/threadpool/threadpool/internal/setting"
)

// declared returns the settings as they were given, without the defaults.
func (p *Pool) declared() Config {
	p.lock()
	defer p.unlock()
	return p.cfg.declared
}

// settingsTable has a row for each field of Config. The aliases are the names
// that Java and Spring use.
var settingsTable = &setting.Table[Config]{
	Section: "executors",
	Noun:    "pool",
	Resolve: resolve,
	Warn:    warn,
	Hints:   hints,
	Rows: []setting.Row[Config]{
		setting.Live("CorePoolSize", setting.Count, func(c *Config) *int { return &c.CorePoolSize },
			"core-size", "core-pool-size", "pool.core-size"),
		setting.Live("MaxPoolSize", setting.Count, func(c *Config) *int { return &c.MaxPoolSize },
			"max-size", "max-pool-size", "maximum-size", "maximum-pool-size", "pool.max-size"),
		setting.Live("QueueCapacity", capacitySyntax, func(c *Config) *int { return &c.QueueCapacity },
			"queue-capacity", "queue-size", "pool.queue-capacity"),
		setting.Live("KeepAlive", setting.Duration, func(c *Config) *time.Duration { return &c.KeepAlive },
			"keep-alive", "keep-alive-time", "pool.keep-alive"),
		setting.Live("AllowCoreTimeout", setting.Boolean, func(c *Config) *bool { return &c.AllowCoreTimeout },
			"allow-core-timeout", "allow-core-thread-timeout", "pool.allow-core-thread-timeout"),
		setting.Live("Rejection", setting.Choice[Policy](policyNames[:]), func(c *Config) *Policy { return &c.Rejection },
			"rejection", "rejection-policy"),
		setting.Live("MaxQueueWait", setting.Duration, func(c *Config) *time.Duration { return &c.MaxQueueWait },
			"max-queue-wait"),
		setting.Live("TaskTimeout", setting.Duration, func(c *Config) *time.Duration { return &c.TaskTimeout },
			"task-timeout"),
		setting.Live("KeyQueueCapacity", setting.Count, func(c *Config) *int { return &c.KeyQueueCapacity },
			"key-queue-capacity"),
		setting.Live("ThreadNameFormat", setting.Text, func(c *Config) *string { return &c.ThreadNameFormat },
			"thread-name-format", "name-format").WithAlias("thread-name-prefix", formatWithPrefix),
		setting.Live("StuckAfter", setting.Positive(setting.Duration), func(c *Config) *time.Duration { return &c.StuckAfter },
			"stuck-after"),
		setting.Live("DisableTiming", setting.Boolean, func(c *Config) *bool { return &c.DisableTiming },
			"disable-timing"),
		setting.Live("GrowFirst", setting.Boolean, func(c *Config) *bool { return &c.GrowFirst },
			"grow-first"),
		setting.Live("Adaptive", setting.Boolean, func(c *Config) *bool { return &c.Adaptive },
			"adaptive"),
		setting.Live("Rate", setting.Rate, func(c *Config) *float64 { return &c.Rate },
			"rate"),
		setting.Live("Paused", setting.Boolean, func(c *Config) *bool { return &c.Paused },
			"paused"),
	},
}

// formatWithPrefix returns the name format that puts a worker's number after prefix.
func formatWithPrefix(prefix string) string { return strings.ReplaceAll(prefix, "%", "%%") + "%d" }

// capacitySyntax is a count, or the word unbounded. It refuses the text -1,
// which is Unbounded here but direct hand-off in Hystrix's and Spring's files.
var capacitySyntax = setting.Syntax[int]{
	Form: setting.Form{Type: setting.TypeNumber, Words: []string{"unbounded"}},
	Parse: func(text string) (int, error) {
		if strings.EqualFold(text, "unbounded") {
			return Unbounded, nil
		}
		n, err := setting.Count.Parse(text)
		if err != nil {
			return 0, fmt.Errorf("%w (write 0 for direct hand-off, or unbounded for no limit)", err)
		}
		return n, nil
	},
	Format: func(n int) string {
		if n == Unbounded {
			return "unbounded"
		}
		return strconv.Itoa(n)
	},
}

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
	if c.Rate > 0 && c.Rejection == CallerRuns && c.QueueCapacity != Unbounded {
		found.Add("{Rate} keeps {CallerRuns} from running tasks, so a full pool refuses them; set {Rejection} to {Block} to slow submitters down")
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
	setting.Instead(`use "rate", as in 50/s or 100/m`, "rate-limit", "max-rate", "limit-for-period", "permits-per-second"),
	setting.Instead(`use "thread-name-prefix"`, "name-prefix", "thread-prefix"),
	setting.Instead(`remove it: "max-size" always applies`, "allow-maximum-size-to-diverge-from-core-size"),
	setting.Instead("all pools are drained together, within poolfx.shutdown.await-termination",
		"await-termination", "await-termination-period", "await-termination-seconds", "await-termination-millis",
		"wait-for-tasks-to-complete-on-shutdown", "accept-tasks-after-context-close"),
	setting.Instead("remove it: a pool's statistics have no settings",
		"rolling-stats.time-in-milliseconds", "rolling-stats.num-buckets"),
}
