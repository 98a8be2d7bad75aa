package actuator

import (
	"net/http"
	"strings"
	"time"

	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/catalog"
)

var commandSettings = command.Kind.Settings

func (h *Handler) commandKind() *kind {
	return &kind{
		endpoint: "commands",
		noun:     commandSettings.Noun,
		keys:     commandSettings.Keys(),
		meters:   []*meter{callCounter, fallbackCounter, inFlightGauge, breakerGauge, callTimer},
		counters: object{{"outcomes", outcomes}, {"fallbacks", fallbackOutcomes}},
		members:  track(listed[*command.Command](h, catalog.Commands), h.watchCommand),
		list:     func(views []any) object { return object{{"commands", views}} },
	}
}

// A callOutcome is one way for a call to end, and its counter.
type callOutcome struct {
	Name    string `json:"name"`    // in JSON, and as a metric's label
	Words   string `json:"words"`   // on the dashboard
	Tone    string `json:"tone"`    // its colour there
	IsError bool   `json:"isError"` // to the breaker
	read    func(*command.Stats) uint64
}

var outcomes = []callOutcome{
	{"success", "succeeded", "good", false, func(s *command.Stats) uint64 { return s.Succeeded }},
	{"failure", "failed", "bad", true, func(s *command.Stats) uint64 { return s.Failed }},
	{"panic", "panicked", "bad", true, func(s *command.Stats) uint64 { return s.Panicked }},
	{"timeout", "timed out", "warn", true, func(s *command.Stats) uint64 { return s.TimedOut }},
	{"rejected", "rejected", "warn", true, func(s *command.Stats) uint64 { return s.Rejected }},
	{"short_circuited", "short-circuited", "other", false, func(s *command.Stats) uint64 { return s.ShortCircuited }},
	{"bad_request", "bad requests", "quiet", false, func(s *command.Stats) uint64 { return s.BadRequests }},
	{"canceled", "canceled", "quiet", false, func(s *command.Stats) uint64 { return s.Canceled }},
	{"stopped", "stopped", "quiet", false, func(s *command.Stats) uint64 { return s.Stopped }},
}

var fallbackOutcomes = []callOutcome{
	{"success", "fallback succeeded", "good", false, func(s *command.Stats) uint64 { return s.FallbackSucceeded }},
	{"failure", "fallback failed", "bad", false, func(s *command.Stats) uint64 { return s.FallbackFailed }},
	{"rejected", "fallback rejected", "warn", false, func(s *command.Stats) uint64 { return s.FallbackRejected }},
}

var (
	callCounter     = counter("command.calls", "calls", "command_calls_total", "Calls of the command, by how they ended.", "outcome")
	fallbackCounter = counter("command.fallbacks", "calls", "command_fallbacks_total", "Calls that needed their fallback, by how it ended.", "outcome")
	inFlightGauge   = gauge("command.active", "calls", "command_active_calls", "Calls that are queued or running.")
	breakerGauge    = gauge("command.breaker.state", "", "command_breaker_state", "1 for the state that the breaker is in, and 0 for the others.", "state")
	callTimer       = timer("command", "command_seconds", "How long calls took, with their wait and without their fallback.")
)

// A watchedCommand is a command as a [member].
type watchedCommand struct {
	*command.Command
	tunable[command.Config]
	*recentStats[command.Stats]
	h      *Handler
	points timeline[callPoint] // over chartWindow
}

func (h *Handler) watchCommand(c *command.Command, b baseline) member {
	stats := newRecentStats(c.Stats, sameCalls, b)
	return &watchedCommand{c, tunableOf(command.Kind.Kind, c), stats, h, timeline[callPoint]{{at: b.at}}}
}

func sameCalls(a, b command.Stats) bool {
	return a.State == b.State && callsEnded(&a) == callsEnded(&b) &&
		a.FallbackSucceeded == b.FallbackSucceeded && a.FallbackFailed == b.FallbackFailed && a.FallbackRejected == b.FallbackRejected
}

func callsEnded(s *command.Stats) uint64 {
	return s.Succeeded + s.Failed + s.Panicked + s.TimedOut + s.Rejected + s.ShortCircuited + s.BadRequests + s.Canceled + s.Stopped
}

func (c *watchedCommand) idle(now time.Time) bool {
	breaker := c.Config().Breaker
	return c.settled(now) != nil && !breaker.ForceOpen && !breaker.ForceClosed
}

func (c *watchedCommand) collect(out series) {
	s := new(c.Stats())
	for _, o := range outcomes {
		out.value(callCounter, float64(o.read(s)), o.Name)
	}
	for _, o := range fallbackOutcomes {
		out.value(fallbackCounter, float64(o.read(s)), o.Name)
	}
	for _, state := range []command.State{command.Closed, command.Open, command.HalfOpen} {
		value := 0.0
		if state == s.State {
			value = 1
		}
		out.value(breakerGauge, value, strings.ToLower(state.String()))
	}
	out.value(inFlightGauge, float64(s.InFlight))
	out.times(callTimer, &s.Latency)
}

type commandView struct {
	Name     string `json:"name"`
	State    string `json:"state"`
	Settings object `json:"settings"`
	Active   int    `json:"active"`
	calls
	Recent struct {
		WindowSeconds float64 `json:"windowSeconds"`
		calls
	} `json:"recent"`
	Diagnosis findings `json:"diagnosis"`
	errorsView
	Origins  map[string]origin `json:"origins"`
	Warnings []notice          `json:"warnings,omitempty"`

	Chart []callChartPoint `json:"chart,omitzero"` // only on the dashboard
}

type calls struct {
	Outcomes       map[string]uint64 `json:"outcomes"`
	Fallbacks      map[string]uint64 `json:"fallbacks"`
	LatencySeconds *latency          `json:"latencySeconds"`
}

func callsBetween(then, now *command.Stats) calls {
	tally := func(all []callOutcome) map[string]uint64 {
		counts := make(map[string]uint64, len(all))
		for _, o := range all {
			counts[o.Name] = o.read(now) - o.read(then)
		}
		return counts
	}
	return calls{tally(outcomes), tally(fallbackOutcomes), latencyOf(timesBetween(&then.Latency, &now.Latency))}
}

func (c *watchedCommand) view(*http.Request) any { return c.details() }

func (c *watchedCommand) details() commandView {
	v := c.read()
	v.Origins, v.Warnings = originsOf(c.h, commandSettings, c.Name(), c.declared()), c.warnings(c.Name())
	return v
}

func (c *watchedCommand) read() commandView {
	then, now, window := c.recentStats.read(c.h.monitor)
	v := commandView{
		Name: c.Name(), State: now.State.String(), Settings: settingsJSON(c.values()), Active: now.InFlight,
		calls: callsBetween(new(command.Stats), now),
	}
	v.LatencySeconds = lifetimeLatencyOf(&now.Latency)
	v.Recent.WindowSeconds, v.Recent.calls = window.Seconds(), callsBetween(then, now)
	failed := failures{command.Kind.Outcomes(c.Command)}
	v.Diagnosis = recentCalls{v.Recent.calls, window.Round(time.Second), failed}.findings(now.State, c.Config())
	v.errorsView = failed.view()
	return v
}

func (c *watchedCommand) card(_ *http.Request, open bool) any {
	if !open {
		v := c.read()
		v.RecentErrors.read = nil
		return v
	}
	v := c.details()
	v.Chart = c.chart()
	return v
}
