package actuator

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/access"
)

var commandSettings = access.KindOf(new(command.Command)).Settings()

func (h *Handler) commandKind() *kind {
	return &kind{
		endpoint: "commands",
		noun:     commandSettings.Noun,
		keys:     commandSettings.Keys(),
		meters:   []*meter{callCounter, fallbackCounter, inFlightGauge, breakerGauge, callTimer},
		counters: object{{"outcomes", outcomes}, {"fallbacks", fallbackOutcomes}},
		members:  track(h.allCommands, h.watchCommand),
		list:     func(views []any) object { return object{{"commands", views}} },
	}
}

// checkCommands refuses what WithCommands must not be given.
func checkCommands(commands []*command.Command) error {
	taken := make(map[string]bool)
	for _, c := range commands {
		switch {
		case c == nil:
			return errors.New("actuator: WithCommands got a nil command")
		case taken[c.Name()]:
			return fmt.Errorf("actuator: WithCommands got two commands named %q", c.Name())
		}
		taken[c.Name()] = true
	}
	return nil
}

// allCommands returns the registry's commands. A shared name goes to one that was given
// to WithCommands, or else to a declared one, or else to the latest.
func (h *Handler) allCommands() []*command.Command {
	catalog := access.RegistryOf(h.pools).Catalog()
	byName := access.WeakShelfOf[command.Command](catalog).All()
	maps.Copy(byName, access.ShelfOf[*command.Command](catalog).All())
	for _, c := range h.commands {
		byName[c.Name()] = c
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b *command.Command) int { return strings.Compare(a.Name(), b.Name()) })
}

// An outcome is one way for a call to end, and its counter.
type outcome struct {
	Name    string `json:"name"`    // in JSON, and as a metric's label
	Words   string `json:"words"`   // on the dashboard
	Tone    string `json:"tone"`    // its colour there
	IsError bool   `json:"isError"` // to the breaker
	read    func(*command.Stats) uint64
}

var outcomes = []outcome{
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

var fallbackOutcomes = []outcome{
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
	h       *Handler
	samples []*callSample // over recentWindow
}

type callSample struct {
	at time.Time
	command.Stats
}

func (s *callSample) taken() time.Time { return s.at }

func (h *Handler) watchCommand(c *command.Command, b baseline) member {
	first := &callSample{at: b.at}
	if !b.fromZero || access.KindOf(c).Born(c).Before(b.at) { // a later one of its name may have hidden it
		first.Stats = c.Stats()
	}
	declared := func() command.Config { return access.KindOf(c).Declared(c) }
	return &watchedCommand{c, tunable[command.Config]{commandSettings, c.Config, declared, c.Reconfigure}, h, []*callSample{first}}
}

func (c *watchedCommand) sample(now time.Time) {
	c.samples = recent(append(c.samples, &callSample{now, c.Stats()}), now)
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
	Diagnosis []finding         `json:"diagnosis"`
	Origins   map[string]origin `json:"origins"`
}

type calls struct {
	Outcomes       map[string]uint64 `json:"outcomes"`
	Fallbacks      map[string]uint64 `json:"fallbacks"`
	LatencySeconds *latency          `json:"latencySeconds"`
}

func callsBetween(then, now *command.Stats) calls {
	tally := func(all []outcome) map[string]uint64 {
		counts := make(map[string]uint64, len(all))
		for _, o := range all {
			counts[o.Name] = o.read(now) - o.read(then)
		}
		return counts
	}
	return calls{tally(outcomes), tally(fallbackOutcomes), latencyOf(timesBetween(&then.Latency, &now.Latency))}
}

func (c *watchedCommand) view(*http.Request) any { return c.read() }

func (c *watchedCommand) read() commandView {
	samples := past(c.h.monitor, &c.samples)
	now := &callSample{time.Now(), c.Stats()} // after the samples, so that no count goes down
	then := recent(samples, now.at)[0]
	window := max(now.at.Sub(then.at), time.Second)
	v := commandView{
		Name: c.Name(), State: now.State.String(), Settings: settingsJSON(c.values()), Active: now.InFlight,
		calls: callsBetween(new(command.Stats), &now.Stats), Origins: originsOf(c.h, commandSettings, c.Name(), c.declared()),
	}
	v.LatencySeconds = lifetimeLatencyOf(&now.Latency)
	v.Recent.WindowSeconds, v.Recent.calls = window.Seconds(), callsBetween(&then.Stats, &now.Stats)
	v.Diagnosis = recentCalls{v.Recent.calls, window.Round(time.Second)}.findings(now.State, c.Config())
	return v
}

func (c *watchedCommand) card(r *http.Request, _ bool) any { return c.view(r) }
