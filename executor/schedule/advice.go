package schedule

import "github.com/threadpool/threadpool/internal/setting"

// warn lists the settings of a valid Config that do nothing.
func warn(_ string, c Config) (found setting.Problems) {
	if c.Zone != "" && c.Cron == "" {
		found.Add("{Zone} has no effect: the job has no cron expression")
	}
	return found
}

// hints answer the names of Spring, Kubernetes and the actuator's own JSON.
var hints = []setting.Hint{
	setting.Instead(`use "cron"`, "expression", "schedule", "cron-expression"),
	setting.Instead(`use "fixed-rate" or "fixed-delay"`, "interval", "period", "every", "rate", "delay"),
	setting.Instead(`use "paused"`, "suspend", "disabled"),
	setting.Instead(`use "paused", which means the opposite`, "enabled"),
	setting.Instead(`use "pool"`, "scheduler"),
	setting.Instead("remove it: write each duration with its unit, as in 30s", "time-unit"),
}
