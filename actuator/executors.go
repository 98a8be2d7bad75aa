package actuator

import (
	"fmt"
	"net/http"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/histogram"
	"github.com/threadpool/threadpool/internal/setting"
)

type poolView struct {
	Name      string       `json:"name"`
	State     string       `json:"state"`
	Settings  poolSettings `json:"settings"`
	Counts    poolCounts   `json:"counts"`
	Recent    poolRecent   `json:"recent"`
	Diagnosis []finding    `json:"diagnosis"`
	Sizing    sizing       `json:"sizing"`

	// Left out for a pool that is folded on the dashboard.
	WaitSeconds *latency          `json:"waitSeconds,omitempty"`
	RunSeconds  *latency          `json:"runSeconds,omitempty"`
	BusyWorkers []workerView      `json:"busyWorkers,omitzero"`
	Origins     map[string]origin `json:"origins,omitempty"`
}

type poolSettings struct {
	CorePoolSize     int             `json:"corePoolSize" key:"core-size"`
	MaxPoolSize      int             `json:"maxPoolSize" key:"max-size"`
	QueueCapacity    int             `json:"queueCapacity" key:"queue-capacity"`
	KeepAlive        duration        `json:"keepAlive" key:"keep-alive"`
	AllowCoreTimeout bool            `json:"allowCoreTimeout" key:"allow-core-timeout"`
	Rejection        executor.Policy `json:"rejection" key:"rejection"`
	ThreadNameFormat string          `json:"threadNameFormat" key:"thread-name-format"`
	StuckAfter       duration        `json:"stuckAfter" key:"stuck-after"`
	DisableTiming    bool            `json:"disableTiming" key:"disable-timing"`
}

func poolSettingsOf(c executor.Config) poolSettings {
	return poolSettings{
		CorePoolSize: c.CorePoolSize, MaxPoolSize: c.MaxPoolSize, QueueCapacity: c.QueueCapacity,
		KeepAlive: duration(c.KeepAlive), AllowCoreTimeout: c.AllowCoreTimeout, Rejection: c.Rejection,
		ThreadNameFormat: c.ThreadNameFormat, StuckAfter: duration(stuckAfter(c)), DisableTiming: c.DisableTiming,
	}
}

type poolCounts struct {
	PoolSize        int    `json:"poolSize"`
	LargestPoolSize int    `json:"largestPoolSize"`
	Active          int    `json:"active"`
	LongLived       int    `json:"longLived"`
	Queued          int    `json:"queued"`
	Blocked         int    `json:"blocked"`
	Accepted        uint64 `json:"accepted"`
	Completed       uint64 `json:"completed"`
	Failed          uint64 `json:"failed"`
	Dropped         uint64 `json:"dropped"`
	Rejected        uint64 `json:"rejected"`
}

type poolRecent struct {
	WindowSeconds      float64  `json:"windowSeconds"`
	CompletedPerSecond float64  `json:"completedPerSecond"`
	FailedPerSecond    float64  `json:"failedPerSecond"`
	DroppedPerSecond   float64  `json:"droppedPerSecond"`
	RejectedPerSecond  float64  `json:"rejectedPerSecond"`
	WaitSeconds        *latency `json:"waitSeconds"`
	RunSeconds         *latency `json:"runSeconds"`
}

type latency struct {
	Count uint64   `json:"count"`
	Mean  float64  `json:"mean"`
	P50   float64  `json:"p50"`
	P90   float64  `json:"p90"`
	P99   float64  `json:"p99"`
	Max   *float64 `json:"max,omitempty"` // not known for a window
}

func latencyOf(h *histogram.Histogram) *latency {
	at := func(q float64) float64 { return h.Quantile(q).Seconds() }
	return &latency{Count: h.Count(), Mean: h.Mean().Seconds(), P50: at(0.5), P90: at(0.9), P99: at(0.99)}
}

func lifetimeLatencyOf(h *executor.Histogram) *latency {
	l := latencyOf(histogramOf(h))
	l.Max = new(h.Max().Seconds())
	return l
}

type workerView struct {
	Name           string  `json:"name"`
	RunningSeconds float64 `json:"runningSeconds"`
	LongLived      bool    `json:"longLived"`
	Stuck          bool    `json:"stuck"`
}

func (r *reading) summary() poolView {
	now, then, seconds := r.now, r.then(), r.window().Seconds()
	waits, runs := now.since(then)
	return poolView{
		Name:     r.name,
		State:    now.State.String(),
		Settings: poolSettingsOf(r.cfg),
		Counts: poolCounts{
			PoolSize: now.PoolSize, LargestPoolSize: now.LargestPoolSize,
			Active: now.Active, LongLived: r.longLived(), Queued: now.Queued, Blocked: now.Blocked,
			Accepted: now.Accepted, Completed: now.Completed, Failed: now.Failed, Dropped: now.Dropped, Rejected: now.Rejected,
		},
		Recent: poolRecent{
			WindowSeconds:      seconds,
			CompletedPerSecond: float64(now.Completed-then.Completed) / seconds,
			FailedPerSecond:    float64(now.Failed-then.Failed) / seconds,
			DroppedPerSecond:   float64(now.Dropped-then.Dropped) / seconds,
			RejectedPerSecond:  float64(now.Rejected-then.Rejected) / seconds,
			WaitSeconds:        latencyOf(&waits),
			RunSeconds:         latencyOf(&runs),
		},
		Diagnosis: r.findings(),
		Sizing:    r.sizing(),
	}
}

func (h *Handler) poolView(req *http.Request, r *reading) poolView {
	v := r.summary()
	v.Origins = h.origins(setting.Executors, r.name, flatten(v.Settings))
	v.WaitSeconds, v.RunSeconds = lifetimeLatencyOf(&r.now.QueueWait), lifetimeLatencyOf(&r.now.RunTime)
	v.BusyWorkers = make([]workerView, len(r.busy))
	for i, w := range r.busy {
		v.BusyWorkers[i] = workerView{w.Name, w.RunningFor.Seconds(), w.LongLived, isStuck(r.cfg, w)}
	}
	if h.policy.trusts(req) {
		h.stacks.attach(h.pools, v.Diagnosis)
	}
	return v
}

type poolList struct {
	Executors   []poolView      `json:"executors"`
	Application applicationView `json:"application"`
	ConfigFile  *fileView       `json:"configFile,omitempty"`
}

func (h *Handler) listPools(w http.ResponseWriter, r *http.Request) {
	list := poolList{Executors: []poolView{}, Application: h.application(), ConfigFile: h.configFile()}
	for _, p := range h.pools.Pools() {
		list.Executors = append(list.Executors, h.poolView(r, h.monitor.read(p)))
	}
	reply(w, r, http.StatusOK, list)
}

// findPool answers 404 if it returns nil.
func (h *Handler) findPool(w http.ResponseWriter, r *http.Request, name string) *executor.Pool {
	p, ok := h.pools.Get(name)
	if !ok {
		fail(w, r, http.StatusNotFound, fmt.Sprintf("no executor is named %q", name))
	}
	return p
}

func (h *Handler) showPool(w http.ResponseWriter, r *http.Request, name string) {
	if p := h.findPool(w, r, name); p != nil {
		reply(w, r, http.StatusOK, h.poolView(r, h.monitor.read(p)))
	}
}

type poolChange struct {
	CorePoolSize  *int             `json:"corePoolSize"`
	MaxPoolSize   *int             `json:"maxPoolSize"`
	QueueCapacity *int             `json:"queueCapacity"`
	KeepAlive     *duration        `json:"keepAlive"`
	Rejection     *executor.Policy `json:"rejection"`
}

func (h *Handler) changePool(w http.ResponseWriter, r *http.Request, name string) {
	if p := h.findPool(w, r, name); p != nil && apply(h, w, r, p, reconfigurePool) {
		h.showPool(w, r, name)
	}
}

func reconfigurePool(p *executor.Pool, change poolChange) (write, error) {
	before := flatten(poolSettingsOf(p.Config()))
	err := p.Reconfigure(func(c *executor.Config) {
		set(&c.CorePoolSize, change.CorePoolSize)
		set(&c.MaxPoolSize, change.MaxPoolSize)
		set(&c.QueueCapacity, change.QueueCapacity)
		set((*duration)(&c.KeepAlive), change.KeepAlive)
		set(&c.Rejection, change.Rejection)
	})
	return write{setting.Executors, "pool", p.Name(), before, flatten(poolSettingsOf(p.Config()))}, err
}
