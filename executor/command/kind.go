package command

import (
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/setting"
)

// Kind is not for applications: see [executor.Pool.Seam].
var Kind = seam.Layer[*Command, Config, executor.Config]{
	Kind: seam.Kind[*Command, Config]{Settings: settingsTable, Declared: func(c *Command) Config { return c.settings.Load().declared }},

	Outcomes: (*Command).failureReport,

	// This ignores the isolation, so that a file that switches to Semaphore can keep that pool's keys.
	Pool: func(name string, cfg Config) (string, executor.Config) {
		return cfg.withDefaults(name).Pool, defaultPool()
	},
}

// settingsTable has a row for each field of Config. The aliases are the names
// that Hystrix uses.
var settingsTable = &setting.Table[Config]{
	Section: "commands",
	Noun:    "command",
	Resolve: resolve,
	Warn:    warn,
	Hints:   hints,

	IgnoredOfPool: []string{"Rejection", "MaxQueueWait", "TaskTimeout", "KeyQueueCapacity"},

	Rows: []setting.Row[Config]{
		setting.Static("Group", setting.Text, func(c *Config) *string { return &c.Group },
			"group", "group-key"),
		setting.Static("Pool", setting.Text, func(c *Config) *string { return &c.Pool },
			"pool", "pool-key", "thread-pool-key"),
		setting.Static("Isolation", setting.Choice[Isolation](isolationNames[:]), func(c *Config) *Isolation { return &c.Isolation },
			"isolation", "isolation-strategy"),
		setting.Live("MaxConcurrent", setting.Positive(setting.Count), func(c *Config) *int { return &c.MaxConcurrent },
			"max-concurrent", "max-concurrent-requests"),
		setting.Live("Timeout", setting.Positive(setting.Duration), func(c *Config) *time.Duration { return &c.Timeout },
			"timeout"),
		setting.Live("FallbackMaxConcurrent", setting.Positive(setting.Count), func(c *Config) *int { return &c.FallbackMaxConcurrent },
			"fallback-max-concurrent", "fallback-max-concurrent-requests"),
		setting.Live("Breaker.MinRequests", setting.Positive(setting.Count), func(c *Config) *int { return &c.Breaker.MinRequests },
			"breaker.min-requests", "breaker.request-volume-threshold", "circuit-breaker.min-requests", "circuit-breaker.request-volume-threshold"),
		setting.Live("Breaker.ErrorPercent", setting.Percent, func(c *Config) *int { return &c.Breaker.ErrorPercent },
			"breaker.error-percent", "breaker.error-threshold-percentage", "circuit-breaker.error-percent", "circuit-breaker.error-threshold-percentage"),
		setting.Live("Breaker.Window", setting.Positive(setting.Duration), func(c *Config) *time.Duration { return &c.Breaker.Window },
			"breaker.window", "circuit-breaker.window"),
		setting.Live("Breaker.SleepWindow", setting.Positive(setting.Duration), func(c *Config) *time.Duration { return &c.Breaker.SleepWindow },
			"breaker.sleep-window", "circuit-breaker.sleep-window"),
		setting.Live("Breaker.ForceOpen", setting.Boolean, func(c *Config) *bool { return &c.Breaker.ForceOpen },
			"breaker.force-open", "circuit-breaker.force-open"),
		setting.Live("Breaker.ForceClosed", setting.Boolean, func(c *Config) *bool { return &c.Breaker.ForceClosed },
			"breaker.force-closed", "circuit-breaker.force-closed"),
	},
}
