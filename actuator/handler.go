package actuator

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/setting"
)

// A Handler serves the endpoints. It answers under any path that ends in
// /actuator, and below whatever [http.StripPrefix] has removed. Its methods are
// safe for concurrent use. Make one with [New].
type Handler struct {
	options
	app     seam.App
	addr    string
	run     string // tells the page when the app has restarted
	policy  policy
	pools   *executor.Registry
	monitor *monitor
	stacks  stacks
	dumps   sharedDumps
	views   line             // for replies about members
	checks  []*check         // by name
	routes  map[string]route // the exposed endpoints
	running running

	unwatch    func() // the registry's catalog
	unregister func() // takes the collector off the app's registry, once

	writing sync.Mutex // keeps a write, its origin and its log line in one order
}

// A route is an endpoint. Any handler may be nil.
type route struct {
	read, write         http.HandlerFunc // /actuator/endpoint
	readItem, writeItem itemHandler      // /actuator/endpoint/{item}
	item                string           // what the index calls an item
	items               []string         // if they are a fixed set
}

type itemHandler func(w http.ResponseWriter, r *http.Request, item string)

// New returns the actuator for a registry's pools, including those added later.
// It opens no port and starts no goroutine: see [Handler.Start].
func New(pools *executor.Registry, cfg Config, opts ...Option) (*Handler, error) {
	if pools == nil {
		return nil, errors.New("actuator: the registry is nil: make one with executor.NewRegistry")
	}
	h := &Handler{addr: cfg.Addr, run: rand.Text(), pools: pools, stacks: stacks{pools: pools}}
	if h.app = pools.Seam().App(); h.app.Ledger == nil { // there is no fx app
		h.app.Ledger, h.app.Started = new(setting.Ledger), func() bool { return true }
		h.app.Shutdown = func() setting.Shutdown { return setting.Shutdown{} }
	}
	for _, opt := range opts {
		if opt != nil {
			opt(&h.options)
		}
	}
	h.log = cmp.Or(h.log, zap.NewNop())
	if (h.registerer == nil) != (h.gatherer == nil) {
		return nil, errors.New("actuator: WithPrometheus needs both a registerer and a gatherer: a *prometheus.Registry is both")
	}
	h.unregister = sync.OnceFunc(func() { h.registerer.Unregister(collector{monitor: h.monitor}) })
	if h.registerer == nil {
		h.unregister = func() {}
		own := prometheus.NewRegistry()
		own.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
		h.registerer, h.gatherer = own, own
	}

	var err error
	h.views = newOutbox().newLine()
	h.monitor = newMonitor(h.newKinds())
	if h.policy, err = newPolicy(cfg); err != nil {
		return nil, err
	}
	if h.checks, err = newChecks(h.indicators, h.log); err != nil {
		return nil, err
	}
	if h.routes, err = h.exposedRoutes(); err != nil {
		return nil, err
	}
	if err := h.registerer.Register(collector{monitor: h.monitor}); err != nil {
		return nil, fmt.Errorf("actuator: cannot register the metrics, and two apps cannot share a Prometheus registry: %w", err)
	}
	h.unwatch = pools.Seam().Catalog().Watch(h.monitor.drop)
	return h, nil
}

func (h *Handler) stopping() bool { return h.pools.Seam().Stopping().Err() != nil }

func (h *Handler) exposed() []string { return slices.Sorted(maps.Keys(h.routes)) }

var endpointName = regexp.MustCompile(`^[\w-]+$`)

func (h *Handler) exposedRoutes() (map[string]route, error) {
	gathering := h.views.newLine()
	routes := map[string]route{
		"health":     {read: h.health, readItem: h.healthOf, item: "path", items: h.healthItems()},
		"info":       {read: info},
		"metrics":    {read: gathering.wrap(h.meterNames), readItem: gathering.wrapItem(h.meter), item: "requiredMetricName"},
		"prometheus": {read: gathering.wrap(h.scrape)},
		"threaddump": {read: h.policy.guard(h.threadDump)},
		"loggers":    h.loggers(),
		"dashboard":  {read: dashboardPage(h.monitor.kinds), readItem: h.dashboardItem, items: []string{"data", "health", "letters", "stack"}},
	}
	for _, k := range h.monitor.kinds {
		routes[k.endpoint] = h.kindRoute(k)
	}
	for _, e := range h.endpoints {
		switch _, taken := routes[e.Name]; {
		case !endpointName.MatchString(e.Name) || e.Name == "self" || e.Name == base:
			return nil, fmt.Errorf("actuator: endpoint %q: the name must be letters, digits, - and _, and neither self nor actuator", e.Name)
		case taken:
			return nil, fmt.Errorf("actuator: endpoint %q: the name is taken", e.Name)
		case e.Read == nil && e.Write == nil:
			return nil, fmt.Errorf("actuator: endpoint %q: set Read, Write or both", e.Name)
		}
		read := funcOf(e.Read)
		if !h.policy.names(e.Name) {
			read = h.policy.guard(read)
		}
		routes[e.Name] = route{read: read, write: funcOf(e.Write)}
	}
	for _, name := range h.policy.expose {
		if _, known := routes[name]; !known && name != "*" {
			return nil, setting.NewProblem("actuator: {Expose} names %q, which is not an endpoint: use \"*\" or any of %s",
				name, strings.Join(slices.Sorted(maps.Keys(routes)), ", "))
		}
	}
	maps.DeleteFunc(routes, func(name string, r route) bool {
		return !h.policy.exposes(name) || r.read == nil && r.write == nil
	})
	return routes, nil
}

func funcOf(h http.Handler) http.HandlerFunc {
	if h == nil {
		return nil
	}
	return h.ServeHTTP
}
