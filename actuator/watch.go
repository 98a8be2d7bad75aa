package actuator

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/throttle"
)

const repeatFindingAfter = time.Minute

// watch samples and logs until ctx ends.
func (h *Handler) watch(ctx context.Context) {
	reporter := reporter{monitor: h.monitor}
	reporter.gate.LeftOut = func(n int) { h.log.Warn("more findings than are logged in a second", zap.Int("suppressed", n)) }
	defer reporter.gate.Flush()
	ticker := time.NewTicker(sampleEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			h.monitor.sweep(sampleEvery / 2)
			if !h.stopping() { // the drain logs its own progress
				reporter.report()
			}
		}
	}
}

// A reporter has each member log each sort of finding once a minute.
type reporter struct {
	monitor *monitor
	gate    throttle.Gate // for when hundreds of pools go wrong at once
}

func (r *reporter) report() {
	for _, subject := range r.monitor.toJudge() {
		subject.troubled = false
		subject.member.logFindings(func(f finding) bool {
			subject.troubled = true
			return r.due(subject, f)
		})
	}
}

// due leaves a finding that the gate holds back for a later second.
func (r *reporter) due(subject *record, f finding) bool {
	if last, logged := subject.logged[f.Kind]; logged {
		if time.Since(last.at) < repeatFindingAfter || f.occurrence != nil && f.occurrence == last.value {
			return false
		}
	}
	suppressed, ok := r.gate.Pass()
	if suppressed > 0 { // this second began just before the gate's timer fired
		r.gate.LeftOut(suppressed)
	}
	if ok {
		if subject.logged == nil {
			subject.logged = make(map[string]moment[any])
		}
		subject.logged[f.Kind] = moment[any]{time.Now(), f.occurrence}
	}
	return ok
}
