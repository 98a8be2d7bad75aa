package command

import (
	"fmt"
	"sync"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/mark"
)

// A refusal asks for a wait of a whole number of steps, so that its error can be made in advance
// and an open breaker allocates nothing.
const (
	stepsPerSleep = 200
	longestWait   = stepsPerSleep + stepsPerSleep/2
)

// openErrors are a command's ErrOpen with each wait that it may ask for.
type openErrors struct {
	why     string
	step    time.Duration
	bySteps func() []error
}

// prepareRefusalsLocked is called as the breaker opens, before it refuses a call.
func (c *Command) prepareRefusalsLocked() {
	why, step := c.whyOpenLocked(), min((c.breaker.cfg.SleepWindow-1)/stepsPerSleep+1, never/(longestWait+1))
	if old := c.errOpen.Load(); old != nil && old.why == why && old.step == step {
		return
	}
	c.errOpen.Store(&openErrors{why, step, sync.OnceValue(func() []error {
		open := ErrOpen
		if why != "" { // as text only: the cause's marks, and what it matches, are another call's
			open = fmt.Errorf("%w: %s", ErrOpen, why)
		}
		open, all := mark.Refusal(commandError(c.name, open)), make([]error, longestWait+1)
		for steps := range all {
			all[steps] = executor.RetryAfter(open, time.Duration(steps)*step+1) // a probe comes strictly after the sleep
		}
		return all
	})})
}

// shortCircuit counts a call that the breaker has refused, and returns its error. It needs no lock.
//
// The error asks for a wait until the sleep is over or the probe has timed out, but no more than a sleep
// window. Callers that all came back at that moment would meet the one probe, and then overfill the
// pool. So each is asked to wait a little longer than the one before, by up to half a sleep window in all.
func (c *Command) shortCircuit(now time.Duration) error {
	c.outcomes[shortCircuited].Add(1)
	b, errs := &c.breaker, c.errOpen.Load()
	rest := time.Duration(b.nextChange.Load()) - now
	steps := min(max(int64((rest-2)/errs.step)+1, 1), stepsPerSleep) // rounded up, but for the last nanosecond
	stagger := (b.refused.Add(1) - 1) % stepsPerSleep / 2
	return errs.bySteps()[steps+stagger]
}
