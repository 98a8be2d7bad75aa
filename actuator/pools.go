package actuator

import (
	"net/http"
	"strconv"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
)

var poolSettings = executor.Kind.Settings

func (h *Handler) poolKind() *kind {
	meters, counters := []*meter{runTimer, waitTimer}, []string{}
	for _, f := range poolFigures {
		if f.meter != nil {
			meters = append(meters, f.meter)
		}
		if f.isCounter {
			counters = append(counters, f.name)
		}
	}
	return &kind{
		endpoint: "executors",
		noun:     poolSettings.Noun,
		keys:     poolSettings.Keys(),
		meters:   meters,
		counters: counters,
		members:  track(h.pools.Pools, h.watchPool),
		list:     func(views []any) object { return object{{"executors", views}, {"application", h.application()}} },
	}
}

// A watchedPool is a pool as a [member].
type watchedPool struct {
	*executor.Pool
	tunable[executor.Config]
	h         *Handler
	snapshots *recentStats[snapshot]
	points    timeline[point] // over chartWindow
}

func (h *Handler) watchPool(p *executor.Pool, b baseline) member {
	snapshots := newRecentStats(func() snapshot { return snapshotOf(p) }, sameSnapshot, b)
	first := &sample{b.at, snapshots.past.last().value}
	settings := tunableOf(executor.Kind, p)
	settings.config = func() executor.Config {
		cfg := p.Config()
		cfg.StuckAfter = stuckAfter(cfg) // only the actuator uses it, so the pool fills in no default
		return cfg
	}
	return &watchedPool{p, settings, h, snapshots, timeline[point]{{b.at, first.pointAfter(first)}}}
}

type poolView struct {
	Name      string   `json:"name"`
	State     string   `json:"state"`
	Settings  object   `json:"settings"`
	Counts    object   `json:"counts"`
	Recent    object   `json:"recent"`
	Diagnosis findings `json:"diagnosis"`
	Sizing    sizing   `json:"sizing"`
	errorsView

	LastLimitMove *limitMove `json:"lastLimitMove,omitempty"` // a small move does not replace a large one
	LastLimitFall *limitMove `json:"lastLimitFall,omitempty"`

	// Left out for a pool that is folded on the dashboard.
	WaitSeconds *latency           `json:"waitSeconds,omitempty"`
	RunSeconds  *latency           `json:"runSeconds,omitempty"`
	BusyWorkers []workerView       `json:"busyWorkers,omitzero"`
	Origins     map[string]origin  `json:"origins,omitempty"`
	Warnings    []notice           `json:"warnings,omitempty"`
	LongestKeys private[[]keyView] `json:"longestKeys,omitzero"`

	// Only on the dashboard.
	Chart          []chartPoint `json:"chart,omitzero"`
	BehindKeys     int          `json:"behindKeys,omitempty"`
	InBackoff      int          `json:"inBackoff,omitempty"`
	MaxFollowsCore bool         `json:"maxFollowsCore,omitempty"`
}

type workerView struct {
	Name           string  `json:"name"`
	RunningSeconds float64 `json:"runningSeconds"`
	LongLived      bool    `json:"longLived"`
	Stuck          bool    `json:"stuck"`
}

// stuckTasksShown keeps a reply small when thousands of workers are stuck.
const stuckTasksShown = 50

func (p *watchedPool) view(*http.Request) any { return p.details(p.read(), stuckTasksShown) }

// inspect adds the stacks of the stuck tasks.
func (p *watchedPool) inspect(*http.Request) any {
	r := p.read()
	v := p.details(r, stuckTasksShown)
	p.h.stacks.attach(v.Diagnosis, r.now.at, stuckAfter(r.cfg))
	return v
}

func (p *watchedPool) card(req *http.Request, open bool) any {
	r := p.read()
	if !open {
		v := p.summary(r, 0)
		v.RecentErrors.read = nil
		return v
	}
	asked, _ := strconv.Atoi(req.URL.Query().Get("tasks")) // 0 if it is not a number
	v := p.details(r, max(asked, stuckTasksShown))
	v.Chart, v.MaxFollowsCore = r.chart(), p.declared().MaxPoolSize == 0
	v.BehindKeys, v.InBackoff = r.now.behindKeys, r.now.inBackoff
	return v
}

func (p *watchedPool) summary(r *reading, stuckTasks int) poolView {
	counts, recent := r.figures()
	return poolView{
		Name: p.Name(), State: r.now.State.String(), Settings: settingsJSON(p.values()),
		Counts: counts, Recent: recent, Diagnosis: r.findings().listing(stuckTasks), Sizing: r.sizing(),
		errorsView:    r.failures.view(),
		LastLimitMove: r.now.describeMove(r.now.adapted.LastMove), LastLimitFall: r.now.describeMove(r.now.adapted.LastFall),
	}
}

func (p *watchedPool) details(r *reading, stuckTasks int) poolView {
	v := p.summary(r, stuckTasks)
	v.Origins, v.Warnings = originsOf(p.h, poolSettings, p.Name(), p.declared()), p.warnings(p.Name())
	v.WaitSeconds, v.RunSeconds = lifetimeLatencyOf(&r.now.QueueWait), lifetimeLatencyOf(&r.now.RunTime)
	v.BusyWorkers = make([]workerView, len(r.busy))
	for i, w := range r.busy {
		v.BusyWorkers[i] = workerView{w.Name, w.RunningFor.Seconds(), w.LongLived, isStuck(r.cfg, w)}
	}
	v.LongestKeys.read = p.longestKeys
	return v
}

func (p *watchedPool) logFindings(due func(finding) bool) {
	r := p.read()
	for _, f := range r.findings().listing(1) {
		if !due(f) {
			continue
		}
		fields := []zap.Field{zap.String("pool", p.Name()), zap.String("diagnosis", f.withCause())}
		switch f.Kind {
		case "stuck":
			fields = append(fields, zap.String("worker", f.Tasks[0].Worker), zap.Uint64("goroutine", f.Tasks[0].Goroutine))
		case "rejecting", "expiring", "saturated", "backlog", "ceiling":
			fields = append(fields, zap.String("suggestedSize", r.sizing().Message))
		}
		p.h.log.Warn(poolHeadlines[f.Kind], fields...)
	}
}

var poolHeadlines = map[string]string{
	"stuck":       "pool has a stuck task",
	"failing-key": "pool has a failing key",
	"paused":      "pool is paused",
	"closed":      "pool is shut down, and still gets tasks",
	"ceiling":     "pool is held back by its maximum size",
	"rejecting":   "pool is rejecting tasks",
	"expiring":    "pool's tasks are expiring",
	"hot-key":     "pool has a long line behind one key",
	"retrying":    "pool has a storm of retries",
	"deferred":    "pool is full of deferred tasks",
	"saturated":   "pool is saturated",
	"backlog":     "pool has a backlog",
	"failing":     "pool's tasks are failing",
}
