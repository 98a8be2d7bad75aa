package config

import (
	"time"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

func poolKeys() []binding[executor.Config] {
	type C = executor.Config
	return []binding[C]{
		bind("core-size core-pool-size pool.core-size", "CorePoolSize",
			live, count, func(c *C) *int { return &c.CorePoolSize }),
		bind("max-size max-pool-size maximum-size maximum-pool-size pool.max-size", "MaxPoolSize",
			live, count, func(c *C) *int { return &c.MaxPoolSize }),
		bind("queue-capacity queue-size pool.queue-capacity", "QueueCapacity",
			live, capacity, func(c *C) *int { return &c.QueueCapacity }),
		bind("keep-alive keep-alive-time pool.keep-alive", "KeepAlive",
			live, duration, func(c *C) *time.Duration { return &c.KeepAlive }),
		bind("allow-core-timeout allow-core-thread-timeout pool.allow-core-thread-timeout", "AllowCoreTimeout",
			live, boolean, func(c *C) *bool { return &c.AllowCoreTimeout }),
		bind("rejection rejection-policy", "Rejection",
			live, policy, func(c *C) *executor.Policy { return &c.Rejection }),
		bind("thread-name-format name-format", "ThreadNameFormat",
			live, text, func(c *C) *string { return &c.ThreadNameFormat }),
		bind("stuck-after", "StuckAfter",
			live, positive(duration), func(c *C) *time.Duration { return &c.StuckAfter }),
		bind("disable-timing", "DisableTiming",
			live, boolean, func(c *C) *bool { return &c.DisableTiming }),
	}
}

func commandKeys() []binding[command.Config] {
	type C = command.Config
	return []binding[C]{
		bind("group group-key", "Group",
			restart, text, func(c *C) *string { return &c.Group }),
		bind("pool pool-key thread-pool-key", "Pool",
			restart, text, func(c *C) *string { return &c.Pool }),
		bind("isolation isolation-strategy", "Isolation",
			restart, isolation, func(c *C) *command.Isolation { return &c.Isolation }),
		bind("max-concurrent max-concurrent-requests", "MaxConcurrent",
			live, positive(count), func(c *C) *int { return &c.MaxConcurrent }),
		bind("timeout", "Timeout",
			live, positive(duration), func(c *C) *time.Duration { return &c.Timeout }),
		bind("fallback-max-concurrent fallback-max-concurrent-requests", "FallbackMaxConcurrent",
			live, positive(count), func(c *C) *int { return &c.FallbackMaxConcurrent }),
		bind(breaker("min-requests", "request-volume-threshold"), "Breaker.MinRequests",
			live, positive(count), func(c *C) *int { return &c.Breaker.MinRequests }),
		bind(breaker("error-percent", "error-threshold-percentage"), "Breaker.ErrorPercent",
			live, percent, func(c *C) *int { return &c.Breaker.ErrorPercent }),
		bind(breaker("window"), "Breaker.Window",
			live, positive(duration), func(c *C) *time.Duration { return &c.Breaker.Window }),
		bind(breaker("sleep-window"), "Breaker.SleepWindow",
			live, positive(duration), func(c *C) *time.Duration { return &c.Breaker.SleepWindow }),
		bind(breaker("force-open"), "Breaker.ForceOpen",
			live, boolean, func(c *C) *bool { return &c.Breaker.ForceOpen }),
		bind(breaker("force-closed"), "Breaker.ForceClosed",
			live, boolean, func(c *C) *bool { return &c.Breaker.ForceClosed }),
	}
}

// breaker puts each name under our heading and under Hystrix's.
func breaker(names ...string) (all string) {
	for _, name := range names {
		all += "breaker." + name + " circuit-breaker." + name + " "
	}
	return all
}

func actuatorKeys() []binding[actuator.Config] {
	type C = actuator.Config
	return []binding[C]{
		bind("addr address", "Addr", restart, hostPort, func(c *C) *string { return &c.Addr }),
		bind("token", "Token", restart|secret, token, func(c *C) *string { return &c.Token }),
		bind("expose", "Expose", restart|many, list, func(c *C) *[]string { return &c.Expose }),
	}
}

// Shutdown holds the settings of the drain.
type Shutdown struct {
	AwaitTermination time.Duration // 0: no limit but fx's own
}

func shutdownKeys() []binding[Shutdown] {
	return []binding[Shutdown]{
		bind("await-termination await-termination-period", "AwaitTermination",
			live, positive(duration), func(s *Shutdown) *time.Duration { return &s.AwaitTermination }),
	}
}
