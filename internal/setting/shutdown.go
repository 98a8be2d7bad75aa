package setting

import "time"

// Shutdown holds the settings of an app's drain. They are declared here because
// poolfx applies them, the actuator shows them, and no public Config has them.
type Shutdown struct {
	AwaitTermination time.Duration // 0: no limit but fx's own
}

// ShutdownTable describes a [Shutdown].
var ShutdownTable = &Table[Shutdown]{
	Section: "shutdown",
	Rows: []Row[Shutdown]{
		Live("AwaitTermination", Positive(Duration), func(s *Shutdown) *time.Duration { return &s.AwaitTermination },
			"await-termination", "await-termination-period"),
	},
	Hints: []Hint{
		Instead(`use "await-termination"`, "timeout", "timeout-per-shutdown-phase", "grace-period"),
		Instead(`use "await-termination", with a unit, as in 30s`, "await-termination-seconds", "await-termination-millis"),
		Instead("remove it: the drain always waits for accepted tasks", "wait-for-tasks-to-complete-on-shutdown"),
	},
}

// ShutdownTableWithin is [ShutdownTable] for an app with the given fx.StopTimeout.
func ShutdownTableWithin(stopTimeout time.Duration) *Table[Shutdown] {
	table := *ShutdownTable
	table.Warn = func(_ string, s Shutdown) (found Problems) {
		if most := LongestDrain(stopTimeout); s.AwaitTermination > most {
			found.Add("{AwaitTermination} is %v, but the drain ends after %v, which is 80%% of fx's stop timeout of %v: raise fx.StopTimeout in the code",
				s.AwaitTermination, most, stopTimeout)
		}
		return found
	}
	return &table
}

// LongestDrain returns the part of a stop timeout that the drain may take. The rest
// is for the other stop hooks.
func LongestDrain(stopTimeout time.Duration) time.Duration { return stopTimeout / 5 * 4 }
