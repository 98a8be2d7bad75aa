package actuator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
)

const checkTimeout = 3 * time.Second

const (
	up           = "UP"
	down         = "DOWN"
	outOfService = "OUT_OF_SERVICE"
)

type health struct {
	Status     string            `json:"status"`
	Components map[string]health `json:"components,omitempty"`
	Details    map[string]string `json:"details,omitempty"`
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
	return len(h.routes) > 1 || h.policy.trusts(r)
}

func (h *Handler) health(w http.ResponseWriter, r *http.Request) {
	result := h.aggregate(r, h.checks)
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
		replyHealth(w, r, health{Status: h.aggregate(r, needed).Status})
	case i >= 0 && h.showsComponents(r):
		replyHealth(w, r, h.aggregate(r, h.checks[i:i+1]).Components[name])
	default:
		fail(w, r, http.StatusNotFound, fmt.Sprintf("no health component or group is named %q", name))
	}
}

func (h *Handler) inService() bool { return h.app().Started() && !h.stopping() }

// aggregate runs the checks side by side. As in Spring, DOWN outranks OUT_OF_SERVICE.
func (h *Handler) aggregate(r *http.Request, checks []*check) health {
	all := health{Status: up, Components: make(map[string]health)}
	if !h.app().Started() {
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
			if h.policy.trusts(r) {
				component.Details = map[string]string{"error": err.Error()}
			}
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
	reply(w, r, status, result)
}

// A check runs an indicator once for all the requests that overlap, so one that
// hangs costs one goroutine rather than one for each probe.
type check struct {
	HealthIndicator
	log *zap.Logger

	mu      sync.Mutex
	current *call
	down    bool // the last result, so that only changes are logged
}

// A call is one run of an indicator. Its result is the cause of its context.
type call struct {
	ctx    context.Context
	finish context.CancelCauseFunc
}

var (
	errHealthy   = errors.New("healthy")
	errAbandoned = errors.New("the actuator has stopped")
	errNoReply   = fmt.Errorf("the check gave no answer within %v", checkTimeout)
)

func newChecks(indicators []HealthIndicator, log *zap.Logger) (checks []*check, _ error) {
	taken := map[string]bool{"liveness": true, "readiness": true}
	for _, in := range indicators {
		switch {
		case strings.Trim(in.Name, ". ") == "":
			return nil, fmt.Errorf("actuator: health indicator %q: give it a name, such as \"db\"", in.Name)
		case taken[in.Name]:
			return nil, fmt.Errorf("actuator: health indicator %q: the name is taken", in.Name)
		case in.Check == nil:
			return nil, fmt.Errorf("actuator: health indicator %q: Check is nil", in.Name)
		}
		taken[in.Name] = true
		checks = append(checks, &check{HealthIndicator: in, log: log})
	}
	return checks, nil
}

func (c *check) begin() *call {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil {
		return c.current
	}
	limited, release := context.WithTimeoutCause(context.Background(), checkTimeout, errNoReply)
	ctx, finish := context.WithCancelCause(limited)
	stopAlarm := context.AfterFunc(limited, func() { c.note(errNoReply) })
	c.current = &call{ctx, finish}
	go func() {
		result := errors.New("the check called runtime.Goexit")
		defer func() {
			if v := recover(); v != nil {
				result = fmt.Errorf("the check panicked: %v", v)
			}
			if stopAlarm() && context.Cause(ctx) != errAbandoned {
				c.note(result)
			}
			c.mu.Lock()
			c.current = nil
			c.mu.Unlock()
			finish(result)
			release()
		}()
		if err := c.Check(ctx); err != nil {
			result = errors.New(err.Error()) // Error is user code too
		} else {
			result = errHealthy
		}
	}()
	return c.current
}

// abandon ends the context of the call in progress, and frees those who wait for it.
func (c *check) abandon() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil {
		c.current.finish(errAbandoned)
	}
}

// note logs a change, because a probe's reply does not say why it failed.
func (c *check) note(result error) {
	c.mu.Lock()
	was := c.down
	c.down = result != errHealthy
	c.mu.Unlock()
	switch {
	case !was && result != errHealthy:
		c.log.Warn("health indicator is down", zap.String("indicator", c.Name), zap.Error(result))
	case was && result == errHealthy:
		c.log.Info("health indicator is up again", zap.String("indicator", c.Name))
	}
}

func (c *call) wait() error {
	<-c.ctx.Done()
	if err := context.Cause(c.ctx); err != errHealthy {
		return err
	}
	return nil
}
