package poolfx

import (
	"sync"

	"go.uber.org/fx"
	"go.uber.org/zap"
)

// An earlyMux notices when Module has changed the order in which the app stops.
//
// To mount the actuator, Module has fx build the app's *http.ServeMux before the
// app's own Invokes. If the mux's constructor also starts the server, the server
// then stops after all that those Invokes build. Decorating the mux instead would
// leave the order alone, but fx allows one decorator, and apps have their own.
type earlyMux struct {
	mu       sync.Mutex
	building bool   // Module's Invokes are asking for the mux
	hook     string // a stop hook that the mux's own constructor appended
	followed bool   // a stop hook was appended later, and so stops sooner
}

// watchMux goes around the options that ask for the mux.
func watchMux(asking fx.Option) fx.Option {
	setBuilding := func(building bool) fx.Option {
		return fx.Invoke(func(d *drain) {
			m := &d.lifecycle.mux
			m.mu.Lock()
			defer m.mu.Unlock()
			m.building = building
		})
	}
	return fx.Options(setBuilding(true), asking, setBuilding(false))
}

func (m *earlyMux) stopHookAppended(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch {
	case !m.building:
		m.followed = m.hook != ""
	case constructorDepth() == 1: // deeper ones build what the mux injects
		m.hook = name
	}
}

func (m *earlyMux) warn(log *zap.Logger) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.followed {
		log.Warn("poolfx.Module built the app's *http.ServeMux early to mount the actuator, so the stop hook of its constructor "+
			"now runs after hooks that it may have preceded: if that hook stops a server, have the constructor take poolfx.Intake "+
			"in place of fx.Lifecycle", zap.String("hook", m.hook))
	}
}
