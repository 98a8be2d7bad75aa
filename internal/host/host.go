// Package host is what poolfx tells the actuator and users cannot.
package host

import (
	"time"

	"github.com/threadpool/threadpool/internal/provenance"
)

// App is the hidden side of an actuator.Handler. Set it before the first request.
type App struct {
	// Ledger says where settings came from.
	Ledger *provenance.Ledger

	// AwaitTermination returns the drain's budget as it is now, or 0 if it is
	// left to fx's stop timeout. It is nil outside poolfx.
	AwaitTermination func() time.Duration

	// Started reports whether the app has finished starting.
	Started func() bool
}
