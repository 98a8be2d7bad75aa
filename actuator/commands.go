package actuator

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/setting"
)

func sortCommands(commands []*command.Command) error {
	if slices.Contains(commands, nil) {
		return errors.New("actuator: WithCommands got a nil command")
	}
	slices.SortFunc(commands, func(a, b *command.Command) int { return strings.Compare(a.Name(), b.Name()) })
	for i := 1; i < len(commands); i++ {
		if name := commands[i].Name(); name == commands[i-1].Name() {
			return fmt.Errorf("actuator: WithCommands got two commands named %q", name)
		}
	}
	return nil
}

// An outcome is one way for a call to end. The label is the same in JSON and
// in metrics.
type outcome struct {
	label   string
	isError bool // to the breaker
	read    func(*command.Stats) uint64
}

var outcomes = []outcome{
	{"success", false, func(s *command.Stats) uint64 { return s.Succeeded }},
	{"failure", true, func(s *command.Stats) uint64 { return s.Failed }},
	{"panic", true, func(s *command.Stats) uint64 { return s.Panicked }},
	{"timeout", true, func(s *command.Stats) uint64 { return s.TimedOut }},
	{"rejected", true, func(s *command.Stats) uint64 { return s.Rejected }},
	{"short_circuited", false, func(s *command.Stats) uint64 { return s.ShortCircuited }},
	{"bad_request", false, func(s *command.Stats) uint64 { return s.BadRequests }},
	{"canceled", false, func(s *command.Stats) uint64 { return s.Canceled }},
	{"stopped", false, func(s *command.Stats) uint64 { return s.Stopped }},
}

var fallbackOutcomes = []outcome{
	{label: "success", read: func(s *command.Stats) uint64 { return s.FallbackSucceeded }},
	{label: "failure", read: func(s *command.Stats) uint64 { return s.FallbackFailed }},
	{label: "rejected", read: func(s *command.Stats) uint64 { return s.FallbackRejected }},
}

type commandView struct {
	Name     string          `json:"name"`
	State    string          `json:"state"`
	Settings commandSettings `json:"settings"`
	Active   int             `json:"active"`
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
	tally := func(kinds []outcome) map[string]uint64 {
		counts := make(map[string]uint64, len(kinds))
		for _, o := range kinds {
			counts[o.label] = o.read(now) - o.read(then)
		}
		return counts
	}
	return calls{tally(outcomes), tally(fallbackOutcomes), latencyOf(new(histogramOf(&now.Latency).Since(histogramOf(&then.Latency))))}
}

type commandSettings struct {
	Group                 string          `json:"group" key:"group"`
	Pool                  string          `json:"pool" key:"pool"`
	Isolation             string          `json:"isolation" key:"isolation"`
	MaxConcurrent         int             `json:"maxConcurrent" key:"max-concurrent"`
	Timeout               duration        `json:"timeout" key:"timeout"`
	FallbackMaxConcurrent int             `json:"fallbackMaxConcurrent" key:"fallback-max-concurrent"`
	Breaker               breakerSettings `json:"breaker"`
}

type breakerSettings struct {
	MinRequests  int      `json:"minRequests" key:"breaker.min-requests"`
	ErrorPercent int      `json:"errorPercent" key:"breaker.error-percent"`
	Window       duration `json:"window" key:"breaker.window"`
	SleepWindow  duration `json:"sleepWindow" key:"breaker.sleep-window"`
	ForceOpen    bool     `json:"forceOpen" key:"breaker.force-open"`
	ForceClosed  bool     `json:"forceClosed" key:"breaker.force-closed"`
}

func commandSettingsOf(c command.Config) commandSettings {
	b := c.Breaker
	return commandSettings{
		c.Group, c.Pool, c.Isolation.String(), c.MaxConcurrent, duration(c.Timeout), c.FallbackMaxConcurrent,
		breakerSettings{b.MinRequests, b.ErrorPercent, duration(b.Window), duration(b.SleepWindow), b.ForceOpen, b.ForceClosed},
	}
}

func (h *Handler) commandView(c *command.Command) commandView {
	then, now := h.monitor.readCalls(c)
	window := max(now.at.Sub(then.at), time.Second)
	v := commandView{
		Name: c.Name(), State: now.State.String(), Settings: commandSettingsOf(c.Config()), Active: now.InFlight,
		calls: callsBetween(new(command.Stats), &now.Stats),
	}
	v.LatencySeconds = lifetimeLatencyOf(&now.Latency)
	v.Recent.WindowSeconds, v.Recent.calls = window.Seconds(), callsBetween(&then.Stats, &now.Stats)
	v.Diagnosis = commandFindings(now.State, v.Settings.Breaker, v.Recent.Outcomes, window.Round(time.Second))
	v.Origins = h.origins(setting.Commands, c.Name(), flatten(v.Settings))
	return v
}

func commandFindings(state command.State, breaker breakerSettings, recent map[string]uint64, window time.Duration) []finding {
	found := []finding{}
	refused := fmt.Sprintf("%s short-circuited in the last %v.", count(recent["short_circuited"], "call", "calls"), window)
	switch {
	case breaker.ForceOpen:
		found = append(found, finding{Kind: "open", Message: "The breaker is forced open: " + refused})
	case state != command.Closed:
		found = append(found, finding{Kind: "open", Message: "The breaker has tripped: " + refused})
	}

	var errs uint64
	var causes []string
	for _, o := range outcomes {
		if n := recent[o.label]; o.isError && n > 0 {
			errs += n
			causes = append(causes, fmt.Sprintf("%s: %d", o.label, n))
		}
	}
	if judged := errs + recent["success"]; errs >= failuresToJudge && errs*2 >= judged {
		found = append(found, finding{Kind: "failing", Message: fmt.Sprintf("%d of %d calls (%s) were errors in the last %v (%s).",
			errs, judged, percent(errs, judged), window, strings.Join(causes, ", "))})
	}
	return found
}

func (h *Handler) commandViews() []commandView {
	views := make([]commandView, len(h.commands))
	for i, c := range h.commands {
		views[i] = h.commandView(c)
	}
	return views
}

type commandList struct {
	Commands   []commandView `json:"commands"`
	ConfigFile *fileView     `json:"configFile,omitempty"`
}

func (h *Handler) listCommands(w http.ResponseWriter, r *http.Request) {
	reply(w, r, http.StatusOK, commandList{h.commandViews(), h.configFile()})
}

// findCommand answers 404 if it returns nil.
func (h *Handler) findCommand(w http.ResponseWriter, r *http.Request, name string) *command.Command {
	if i := slices.IndexFunc(h.commands, func(c *command.Command) bool { return c.Name() == name }); i >= 0 {
		return h.commands[i]
	}
	fail(w, r, http.StatusNotFound, fmt.Sprintf("no command is named %q", name))
	return nil
}

func (h *Handler) showCommand(w http.ResponseWriter, r *http.Request, name string) {
	if c := h.findCommand(w, r, name); c != nil {
		reply(w, r, http.StatusOK, h.commandView(c))
	}
}

type commandChange struct {
	Timeout               *duration `json:"timeout"`
	MaxConcurrent         *int      `json:"maxConcurrent"`
	FallbackMaxConcurrent *int      `json:"fallbackMaxConcurrent"`
	Breaker               struct {
		MinRequests  *int      `json:"minRequests"`
		ErrorPercent *int      `json:"errorPercent"`
		Window       *duration `json:"window"`
		SleepWindow  *duration `json:"sleepWindow"`
		ForceOpen    *bool     `json:"forceOpen"`
		ForceClosed  *bool     `json:"forceClosed"`
	} `json:"breaker"`
}

func (h *Handler) changeCommand(w http.ResponseWriter, r *http.Request, name string) {
	if c := h.findCommand(w, r, name); c != nil && apply(h, w, r, c, reconfigureCommand) {
		h.showCommand(w, r, name)
	}
}

func reconfigureCommand(c *command.Command, change commandChange) (write, error) {
	before := flatten(commandSettingsOf(c.Config()))
	err := c.Reconfigure(func(cfg *command.Config) {
		set((*duration)(&cfg.Timeout), change.Timeout)
		set(&cfg.MaxConcurrent, change.MaxConcurrent)
		set(&cfg.FallbackMaxConcurrent, change.FallbackMaxConcurrent)
		b := &cfg.Breaker
		set(&b.MinRequests, change.Breaker.MinRequests)
		set(&b.ErrorPercent, change.Breaker.ErrorPercent)
		set((*duration)(&b.Window), change.Breaker.Window)
		set((*duration)(&b.SleepWindow), change.Breaker.SleepWindow)
		set(&b.ForceOpen, change.Breaker.ForceOpen)
		set(&b.ForceClosed, change.Breaker.ForceClosed)
	})
	return write{setting.Commands, "command", c.Name(), before, flatten(commandSettingsOf(c.Config()))}, err
}
