package actuator

import (
	"context"
	"maps"
	"time"

	"github.com/threadpool/threadpool/internal/throttle"
)

const repeatFindingAfter = time.Minute

// watch samples and logs until ctx ends.
func (h *Handler) watch(ctx context.Context) {
	reporter := reporter{monitor: h.monitor, logged: make(map[subject]time.Time)}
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
	logged  map[subject]time.Time // within the last minute
	gate    throttle.Gate         // for when hundreds of pools go wrong at once
}

type subject struct {
	kind            *kind
	member, finding string
}

func (r *reporter) report() {
	maps.DeleteFunc(r.logged, func(_ subject, at time.Time) bool { return time.Since(at) >= repeatFindingAfter })
	for _, k := range r.monitor.kinds {
		for _, m := range r.monitor.members(k) {
			m.logFindings(func(finding string) bool { return r.due(subject{k, m.Name(), finding}) })
		}
	}
}

// due leaves a finding that the gate holds back for a later second.
func (r *reporter) due(s subject) bool {
	if _, logged := r.logged[s]; logged {
		return false
	}
	_, ok := r.gate.Pass()
	if ok {
		r.logged[s] = time.Now()
	}
	return ok
}
