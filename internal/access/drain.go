package access

import (
	"context"
	"time"
)

// Cutoff returns when the app's drain must be over. Call it from a stop hook,
// with that hook's context: the first call starts the clock, unless an earlier
// hook has. poolfx.Module provides it.
type Cutoff func(context.Context) time.Time
