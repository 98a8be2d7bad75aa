package actuator

import (
	"fmt"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor/command"
)

// recentCalls are how a command's calls ended within a window.
type recentCalls struct {
	calls
	window   time.Duration
	failures failures
}

// findings returns what is wrong with the command, the most telling first.
func (r recentCalls) findings(state command.State, cfg command.Config) findings {
	found := findings{}
	refused := fmt.Sprintf("%s short-circuited in the last %v.", count(r.Outcomes["short_circuited"], "call", "calls"), r.window)
	switch {
	case cfg.Breaker.ForceOpen:
		found.add("open", "The breaker is forced open: "+refused)
	case cfg.Breaker.ForceClosed:
		found.add("forced", "The breaker is forced closed, so it will not open whatever fails.")
	case state != command.Closed:
		open := finding{Kind: "open", Message: "The breaker has tripped: " + refused}
		if r.total() == 0 {
			open.Message = fmt.Sprintf("The breaker has tripped, and no call has come in the last %v.", r.window)
		}
		found.put(open.because(r.failures.cause(r.failures.Streak.Since)))
	}
	found.put(r.failures.failing(r.failing(), r.window, "call", "calls"))
	found.add("rejecting", r.rejecting())
	found.add("canceled", r.canceled(cfg.Timeout))
	return found
}

func (c calls) total() (n uint64) {
	for _, calls := range c.Outcomes {
		n += calls
	}
	return n
}

func (r recentCalls) failing() string {
	var errs uint64
	var causes []string
	for _, o := range outcomes {
		if n := r.Outcomes[o.Name]; o.IsError && n > 0 {
			errs += n
			causes = append(causes, fmt.Sprintf("%s: %d", o.Name, n))
		}
	}
	judged := errs + r.Outcomes["success"]
	if !mostly(errs, judged) {
		return ""
	}
	return fmt.Sprintf("%d of %d calls (%s) were errors in the last %v (%s).", errs, judged, percent(errs, judged), r.window, strings.Join(causes, ", "))
}

func (r recentCalls) rejecting() string {
	var refused []string
	if n := r.Outcomes["rejected"]; n > 0 {
		refused = append(refused, count(n, "call", "calls"))
	}
	if n := r.Fallbacks["rejected"]; n > 0 {
		refused = append(refused, count(n, "fallback", "fallbacks"))
	}
	if refused == nil {
		return ""
	}
	return fmt.Sprintf("%s rejected for want of room in the last %v.", strings.Join(refused, " and "), r.window)
}

// canceled finds callers that mostly give up before the command's timeout. They get no fallback, and
// the breaker counts their deadlines only once no call succeeds.
func (r recentCalls) canceled(timeout time.Duration) string {
	canceled, admitted := r.Outcomes["canceled"], r.total()-r.Outcomes["short_circuited"]-r.Outcomes["rejected"]
	if !mostly(canceled, admitted) {
		return ""
	}
	return fmt.Sprintf("%d of %d calls (%s) were canceled by their callers in the last %v. "+
		"If the dependency is slow, set the timeout of %v below the callers' deadlines, so that they get the fallback.",
		canceled, admitted, percent(canceled, admitted), r.window, timeout)
}

func (c *watchedCommand) logFindings(due func(finding) bool) {
	v := c.read()
	// Only a call can close a tripped breaker, so an idle one would be logged for ever.
	idle := v.Recent.total() == 0 && !c.Config().Breaker.ForceOpen
	for _, f := range v.Diagnosis {
		if (f.Kind != "open" || !idle) && due(f) {
			c.h.log.Warn(commandHeadlines[f.Kind], zap.String("command", c.Name()), zap.String("diagnosis", f.withCause()))
		}
	}
}

var commandHeadlines = map[string]string{
	"open":      "command's breaker is open",
	"forced":    "command's breaker is forced closed",
	"failing":   "command's calls are failing",
	"rejecting": "command is rejecting calls",
	"canceled":  "command's calls are mostly canceled",
}
