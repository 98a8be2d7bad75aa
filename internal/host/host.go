// Package host is what poolfx tells the actuator and users cannot.
package host

import "github.com/threadpool/threadpool/internal/provenance"

// App is the hidden side of an actuator.Handler. Set it before the first request.
type App struct {
	// Ledger says where settings came from.
	Ledger *provenance.Ledger

	// Started reports whether the app has finished starting.
	Started func() bool
}
