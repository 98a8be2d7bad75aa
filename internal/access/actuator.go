package access

import (
	"time"

	"github.com/threadpool/threadpool/internal/setting"
)

// App is the hidden side of an actuator.Handler: what poolfx tells it about the
// application. Set it before the first request.
type App struct {
	// Ledger says where settings came from.
	Ledger *setting.Ledger

	// AwaitTermination returns the drain's budget as it is now, or 0 if it is
	// left to fx's stop timeout. It is nil outside poolfx.
	AwaitTermination func() time.Duration

	// Started reports whether the app has finished starting.
	Started func() bool
}
