package telemetry

import (
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	dto "github.com/prometheus/client_model/go"
)

// A Registerer is where this module's collectors go. poolfx.Module provides one.
type Registerer struct {
	// Gatherer yields what was registered and the app's own metrics, and is what the
	// actuator serves.
	Gatherer prometheus.Gatherer

	app prometheus.Registerer // nil if the app has none
	own *prometheus.Registry  // nil if app can be read back

	mu    sync.Mutex
	onApp []prometheus.Collector
}

// NewRegisterer picks from what the app has. Any argument may be nil; with none, the
// result is a new registry with the Go and process collectors.
func NewRegisterer(app prometheus.Registerer, registry *prometheus.Registry, gatherer prometheus.Gatherer) *Registerer {
	if app == nil && registry != nil {
		app = registry
	}
	r := &Registerer{app: app}
	ours, readable := app.(prometheus.Gatherer)
	if !readable { // such as a wrapper that adds labels or a prefix
		r.own = prometheus.NewRegistry()
		r.own.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		ours = r.own
		if gatherer == nil && registry != nil {
			gatherer = registry
		}
	}
	r.Gatherer = ours
	if gatherer != nil {
		r.Gatherer = completed{gatherer, ours}
	}
	return r
}

// Register implements [prometheus.Registerer].
func (r *Registerer) Register(c prometheus.Collector) error {
	if r.app != nil {
		if err := r.app.Register(c); err != nil {
			return err
		}
		r.mu.Lock()
		r.onApp = append(r.onApp, c)
		r.mu.Unlock()
	}
	if r.own != nil {
		return r.own.Register(c)
	}
	return nil
}

// MustRegister implements [prometheus.Registerer].
func (r *Registerer) MustRegister(cs ...prometheus.Collector) {
	for _, c := range cs {
		if err := r.Register(c); err != nil {
			panic(err)
		}
	}
}

// Unregister takes c off the app's registry, which may outlive the app. It does so only
// once: a registry knows collectors by their metrics' names, so a second time would
// remove those of the next app.
func (r *Registerer) Unregister(c prometheus.Collector) bool {
	r.mu.Lock()
	i := slices.Index(r.onApp, c)
	if i >= 0 {
		r.onApp = slices.Delete(r.onApp, i, i+1)
	}
	r.mu.Unlock()
	return i >= 0 && r.app.Unregister(c)
}

// UnregisterAll is Unregister for every collector.
func (r *Registerer) UnregisterAll() {
	r.mu.Lock()
	all := r.onApp
	r.onApp = nil
	r.mu.Unlock()
	for _, c := range all {
		r.app.Unregister(c)
	}
}

// completed is the app's gatherer, with our metrics added if it turns out not to cover
// the registry that they went on. Only its output can tell.
type completed struct{ app, ours prometheus.Gatherer }

func (c completed) Gather() ([]*dto.MetricFamily, error) {
	families, err := c.app.Gather()
	has := make(map[string]bool, len(families))
	for _, f := range families {
		if strings.HasSuffix(f.GetName(), "executor_pool_core_threads") { // every pool has it, perhaps after a prefix
			return families, err
		}
		has[f.GetName()] = true
	}
	more, moreErr := c.ours.Gather()
	more = slices.DeleteFunc(more, func(f *dto.MetricFamily) bool { return has[f.GetName()] })
	return slices.Concat(families, more), errors.Join(err, moreErr)
}
