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
}
