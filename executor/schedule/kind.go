package schedule

import (
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/outcome"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/setting"
)

// Kind is not for applications: see [executor.Pool.Seam].
var Kind = seam.Layer[*Job, Config, executor.Config]{
	Kind: seam.Kind[*Job, Config]{Settings: settingsTable, Declared: (*Job).declared},
	Pool: poolToCreate,

	Outcomes: func(j *Job) outcome.Report { return j.outcomes.Report() },
}

func poolToCreate(_ string, cfg Config) (string, executor.Config) {
	if cfg.withDefaults().Pool != defaultPoolName {
		return "", executor.Config{}
	}
	return defaultPoolName, defaultPool()
}

// settingsTable has a row for each field of Config.
var settingsTable = &setting.Table[Config]{
	Section: "schedules",
	Noun:    "job",
	Resolve: resolve,
	Warn:    warn,
	Hints:   hints,

	Alternatives:  []string{"Cron", "FixedRate", "FixedDelay"},
	IgnoredOfPool: []string{"Rejection", "MaxQueueWait", "TaskTimeout", "KeyQueueCapacity"},

	Rows: []setting.Row[Config]{
		setting.Live("Cron", setting.Text, func(c *Config) *string { return &c.Cron },
			"cron"),
		setting.Live("Zone", setting.Text, func(c *Config) *string { return &c.Zone },
			"zone", "time-zone"),
		setting.Live("FixedRate", setting.Duration, func(c *Config) *time.Duration { return &c.FixedRate },
			"fixed-rate"),
		setting.Live("FixedDelay", setting.Duration, func(c *Config) *time.Duration { return &c.FixedDelay },
			"fixed-delay"),
		setting.Live("InitialDelay", setting.Duration, func(c *Config) *time.Duration { return &c.InitialDelay },
			"initial-delay"),
		setting.Live("Timeout", setting.Duration, func(c *Config) *time.Duration { return &c.Timeout },
			"timeout"),
		setting.Live("Paused", setting.Boolean, func(c *Config) *bool { return &c.Paused },
			"paused"),
		setting.Static("Pool", setting.Text, func(c *Config) *string { return &c.Pool },
			"pool"),
		setting.Static("OncePerFleet", setting.Boolean, func(c *Config) *bool { return &c.OncePerFleet },
			"once-per-fleet"),
	},
}
