package natsfx

import (
	"slices"
	"time"

	"github.com/threadpool/threadpool/internal/outcome"
)

// recordResult puts d's latest attempt among the feed's outcomes.
func (p *pump) recordResult(d *delivery) {
	a := d.attempt
	if a.err == nil {
		p.outcomes.Succeeded("")
		return
	}
	givesUp := d.concluded && (d.result == poisoned || d.result == exhausted)
	if a.blameless() && !givesUp {
		return
	}
	lost := givesUp && p.cfg.NoDeadLetters
	// Poison is the fault of its publisher, and its dead letter asks for attention by itself.
	p.outcomes.Failed(outcome.Failure{Err: a.err, Key: d.message.Subject, Retried: !givesUp, Lost: lost, Excused: a.poison && !lost})
	p.failures.latest = time.Now()
}

// endStreakIfSettled ends the streak once the fleet has finished with every message that was part of it.
// A message that has failed here may well succeed in another process.
func (p *pump) endStreakIfSettled() {
	since := p.failures.latest
	unsettled := func(c *consumer) bool {
		return c.info.NumAckPending > 0 || c.checks.err != nil || c.checks.endedFrom.Before(since)
	}
	if since.IsZero() || slices.ContainsFunc(p.consumers, unsettled) {
		return
	}
	if p.failures.latest = (time.Time{}); !p.outcomes.Report().Streak.Lost {
		p.outcomes.Succeeded("")
	}
}

// outcomeReport leaves out the subjects' own streaks, which only one process's successes would end.
func (f *feed) outcomeReport() outcome.Report {
	all := f.outcomes.Report()
	return outcome.Report{Errors: all.Errors, Streak: all.Streak}
}
