package schedule

import (
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/access"
	"github.com/threadpool/threadpool/internal/setting"
)

type kindDoor = access.KindDoor[kind]

var _ = Job{kindDoor: kindDoor{}} // only other packages open the door, and the linter does not see them

// kind describes jobs to the actuator and to poolfx.
type kind struct{}

// Settings returns the table of a job's settings.
func (kind) Settings() *setting.Table[Config] { return settingsTable }

// Declared returns j's settings as they were given, without the defaults.
func (kind) Declared(j *Job) Config { return j.declared() }

// Pool returns the name and the settings of the pool that is created for a job if there
// is none. The name is empty if the job is on another pool, which must exist.
func (kind) Pool(_ string, cfg Config) (string, executor.Config) {
	if cfg.withDefaults().Pool != defaultPoolName {
		return "", executor.Config{}
	}
	return defaultPoolName, defaultPool()
}

// Snapshot returns j's Stats, and what else the actuator shows, as of one moment.
func (kind) Snapshot(j *Job) (Stats, access.JobStatus) { return j.snapshot() }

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
