package schedule

import (
	"regexp"

	"github.com/threadpool/threadpool/internal/setting"
)

// reversedName matches IANA's names for offsets, whose signs are those of POSIX: plus is west.
var reversedName = regexp.MustCompile(`^Etc/GMT([+-])([1-9]\d?)$`)

// warn lists the settings of a valid Config that do nothing, or not what they say.
func warn(_ string, c Config) (found setting.Problems) {
	if c.Zone != "" && c.Cron == "" {
		found.Add("{Zone} has no effect: the job has no cron expression")
	} else if name := reversedName.FindStringSubmatch(c.Zone); name != nil {
		opposite := map[string]string{"+": "-", "-": "+"}[name[1]]
		found.Add("{Zone} %s is UTC%s%s, since such names have the opposite sign: write UTC%s%[3]s or UTC%[2]s%[3]s, whichever is meant",
			c.Zone, opposite, name[2], name[1])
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
