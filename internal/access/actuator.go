package access

import "github.com/threadpool/threadpool/internal/setting"

// App is the hidden side of an actuator.Handler: what poolfx tells it about the
// application. Set it before the first request.
type App struct {
	// Ledger says where settings came from.
	Ledger *setting.Ledger

	// Shutdown returns the drain's settings as they are now.
	Shutdown func() setting.Shutdown

	// Started reports whether the app has finished starting.
	Started func() bool
}

// Installed is in an app's graph if poolfx.Module is. Asking for it builds nothing else.
type Installed struct{}
