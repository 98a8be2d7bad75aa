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
	reporter := reporter{Handler: h, logged: make(map[subject]time.Time)}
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

// A reporter logs each kind of finding once a minute for each pool.
type reporter struct {
	*Handler
	logged map[subject]time.Time
	gate   throttle.Gate // for when hundreds of pools go wrong at once
}

type subject struct{ pool, kind string }

func (r *reporter) report() {
	for _, p := range r.pools.Pools() {
		reading := r.monitor.read(p)
		for _, f := range reading.findings() {
			if !r.due(subject{p.Name(), f.Kind}) {
				continue
			}
			fields := []zap.Field{zap.String("pool", p.Name()), zap.String("diagnosis", f.Message)}
			switch f.Kind {
			case "stuck":
				f.Tasks = f.Tasks[:1]
				r.stacks.attach(r.pools, []finding{f})
				fields = append(fields, zap.String("worker", f.Tasks[0].Worker), zap.String("stack", f.Tasks[0].Stack))
			case "rejecting", "saturated", "backlog":
				fields = append(fields, zap.String("suggestedSize", reading.sizing().Message))
			}
			r.log.Warn(headlines[f.Kind], fields...)
		}
	}
}

var headlines = map[string]string{
	"stuck":     "pool has a stuck task",
	"rejecting": "pool is rejecting tasks",
	"saturated": "pool is saturated",
	"backlog":   "pool has a backlog",
	"failing":   "pool's tasks are failing",
}

// due leaves a finding that the gate holds back for a later second.
func (r *reporter) due(s subject) bool {
	if time.Since(r.logged[s]) < repeatFindingAfter {
		return false
	}
	_, ok := r.gate.Pass()
	if ok {
		r.logged[s] = time.Now()
	}
	return ok
}
