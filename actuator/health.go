package actuator

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
)

const (
	up           = "UP"
	down         = "DOWN"
	outOfService = "OUT_OF_SERVICE"
)

type health struct {
	Status     string                     `json:"status"`
	Components map[string]health          `json:"components,omitempty"`
	Details    private[map[string]string] `json:"details,omitzero"`
	Groups     []string                   `json:"groups,omitempty"`
}

// healthV2 has the name that version 2 of Spring's format gives the components.
type healthV2 struct {
	Status     string            `json:"status"`
	Components map[string]health `json:"details"`
	Groups     []string          `json:"groups,omitempty"`
}

func (h *Handler) healthItems() []string {
	items := []string{"liveness", "readiness"}
	for _, c := range h.checks {
		items = append(items, url.PathEscape(c.Name))
	}
	return items
}

// showsComponents is false for a stranger where only health is exposed, which
// is usually the app's public port.
func (h *Handler) showsComponents(r *http.Request) bool {
	return len(h.routes) > 1 || hasToken(r)
}

func (h *Handler) health(w http.ResponseWriter, r *http.Request) {
	result := h.aggregate(h.checks)
	result.Groups = []string{"liveness", "readiness"}
	if !h.showsComponents(r) {
		result.Components = nil
	}
	replyHealth(w, r, result)
}

func (h *Handler) healthOf(w http.ResponseWriter, r *http.Request, name string) {
	i := slices.IndexFunc(h.checks, func(c *check) bool { return c.Name == name })
	switch {
	case name == "liveness":
		replyHealth(w, r, health{Status: up})
	case name == "readiness" && !h.inService():
		replyHealth(w, r, health{Status: outOfService})
	case name == "readiness":
		needed := slices.DeleteFunc(slices.Clone(h.checks), func(c *check) bool { return !c.Readiness })
		replyHealth(w, r, health{Status: h.aggregate(needed).Status})
	case i >= 0 && h.showsComponents(r):
		replyHealth(w, r, h.aggregate(h.checks[i : i+1]).Components[name])
	default:
		fail(w, r, http.StatusNotFound, fmt.Sprintf("no health component or group is named %q", name))
	}
}

func (h *Handler) inService() bool { return h.app.Started() && !h.stopping() }

// aggregate runs the checks side by side. As in Spring, DOWN outranks OUT_OF_SERVICE.
func (h *Handler) aggregate(checks []*check) health {
	all := health{Status: up, Components: make(map[string]health)}
	if !h.app.Started() {
		all.Status = outOfService
		for _, c := range checks {
			all.Components[c.Name] = health{Status: outOfService} // what it checks may not be open yet
		}
		return all
	}
	calls := make([]*call, len(checks))
	for i, c := range checks {
		calls[i] = c.begin()
	}
	abandoned := false
	for i, c := range checks {
		component := health{Status: up}
		switch err := calls[i].wait(); err {
		case nil:
		case errAbandoned:
			component.Status, abandoned = outOfService, true
		default:
			all.Status, component.Status = down, down
			component.Details = hidden(map[string]string{"error": err.Error()})
		}
		all.Components[c.Name] = component
	}
	if all.Status == up && (abandoned || h.stopping()) { // which may have begun during the checks
		all.Status = outOfService
	}
	return all
}

func replyHealth(w http.ResponseWriter, r *http.Request, result health) {
	status := http.StatusServiceUnavailable
	if result.Status == up {
		status = http.StatusOK
	}
	if negotiate(r) == springV2 && len(result.Components) > 0 {
		reply(w, r, status, healthV2{result.Status, result.Components, result.Groups})
		return
	}
	reply(w, r, status, result)
}
