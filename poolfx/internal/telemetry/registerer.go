package telemetry

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

// A Registerer is where this module's collectors go. poolfx.Module provides one.
type Registerer struct {
	prometheus.Registerer

	// Gatherer yields what was registered, and is what the actuator serves.
	Gatherer prometheus.Gatherer
}

// NewRegisterer picks from what the app has. Either argument may be nil; with
// neither, the result is a new registry with the Go and process collectors.
func NewRegisterer(registerer prometheus.Registerer, registry *prometheus.Registry) Registerer {
	if gatherer, ok := registerer.(prometheus.Gatherer); ok {
		return Registerer{registerer, gatherer}
	}
	switch {
	case registry != nil && registerer != nil:
		return Registerer{registerer, registry} // a wrapper that adds labels or a prefix
	case registry != nil:
		return Registerer{registry, registry}
	}
	own := prometheus.NewRegistry()
	own.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if registerer != nil {
		return Registerer{both{registerer, own}, own} // the app's cannot be read back
	}
	return Registerer{own, own}
}

// both registers each collector twice.
type both struct{ app, own prometheus.Registerer }

func (b both) Register(c prometheus.Collector) error {
	return errors.Join(b.app.Register(c), b.own.Register(c))
}

func (b both) MustRegister(cs ...prometheus.Collector) {
	b.app.MustRegister(cs...)
	b.own.MustRegister(cs...)
}

func (b both) Unregister(c prometheus.Collector) bool {
	b.own.Unregister(c)
	return b.app.Unregister(c)
}
