package actuator

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/internal/throttle"
)

const repeatFindingAfter = time.Minute

// watch samples and logs until ctx ends.
func (h *Handler) watch(ctx context.Context) {
	reporter := reporter{monitor: h.monitor}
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
		subject.member.logFindings(func(finding string) bool {
			subject.troubled = true
			return r.due(subject, finding)
		})
	}
}

// due leaves a finding that the gate holds back for a later second.
func (r *reporter) due(subject *record, finding string) bool {
	if at, logged := subject.logged[finding]; logged && time.Since(at) < repeatFindingAfter {
		return false
	}
	_, ok := r.gate.Pass()
	if ok {
		if subject.logged == nil {
			subject.logged = make(map[string]time.Time)
		}
		subject.logged[finding] = time.Now()
	}
	return ok
}
