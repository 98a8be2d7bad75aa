package actuator

import (
	"net/http"
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/internal/catalog"
	"github.com/threadpool/threadpool/internal/outcome"
)

// batcherKind has no keys, since a batcher's settings are fixed in code.
func (h *Handler) batcherKind() *kind {
	return &kind{
		endpoint: "batchers",
		noun:     "batcher",
		meters: []*meter{
			pendingItemsGauge, capacityItemsGauge, blockedAddersGauge, batchCounter, itemCounter, savedItemCounter, batchRetryCounter, batchSizes,
		},
		members: track(listed[batcher](h, catalog.Batchers), h.watchBatcher),
		list:    func(views []any) object { return object{{"batchers", views}} },
	}
}

// A batcher is the catalog's entry for a *batch.Batcher, whatever the type of its items.
type batcher interface {
	Name() string
	Pool() *executor.Pool
	Config() batch.Config
	Stats() batch.Stats
	Outcomes() outcome.Report
}

var (
	pendingItemsGauge  = gauge("executor.batcher.pending", "items", "executor_batcher_pending_items", "Items that were accepted and are not yet flushed.")
	capacityItemsGauge = gauge("executor.batcher.capacity", "items", "executor_batcher_capacity_items", "How many items may be pending.")
	blockedAddersGauge = gauge("executor.batcher.blocked", "", "executor_batcher_blocked_callers", "Callers of Add and Do that wait for capacity.")
	batchCounter       = counter("executor.batcher.batches", "batches", "executor_batcher_batches_total", "Batches that have ended, by how. A dropped one is a failure.", "outcome")
	itemCounter        = counter("executor.batcher.items", "items", "executor_batcher_items_total", "Items of the batches that have ended, by how.", "outcome")
	savedItemCounter   = counter("executor.batcher.saved", "items", "executor_batcher_saved_items_total", "Items of failed batches that OnAbandon dealt with.")
	batchRetryCounter  = counter("executor.batcher.retries", "attempts", "executor_batcher_retries_total", "Attempts to flush a batch after its first.")
	batchSizes         = gauge("executor.batcher.size", "items", "executor_batcher_batch_size", "How many items the batches that have ended had.") // a histogram
)

// A watchedBatcher is a batcher as a [member].
type watchedBatcher struct {
	batcher
	*recentStats[batch.Stats]
	h *Handler
}

func (h *Handler) watchBatcher(b batcher, base baseline) member {
	return &watchedBatcher{b, newRecentStats(b.Stats, sameBatches, base), h}
}

func sameBatches(a, b batch.Stats) bool {
	return a.Pending == b.Pending && a.Flushed == b.Flushed && a.Failed == b.Failed &&
		a.SavedItems == b.SavedItems && a.Retries == b.Retries && a.Waits == b.Waits && a.Full == b.Full
}

func (b *watchedBatcher) idle(now time.Time) bool {
	s := b.settled(now)
	return s != nil && s.Pending == 0
}

func (b *watchedBatcher) collect(out series) {
	s := b.Stats()
	out.value(pendingItemsGauge, float64(s.Pending))
	out.value(capacityItemsGauge, float64(b.Config().Capacity))
	out.value(blockedAddersGauge, float64(s.Blocked))
	for how, ended := range map[string]batch.Count{"success": s.Flushed, "failure": s.Failed} {
		out.value(batchCounter, float64(ended.Batches), how)
		out.value(itemCounter, float64(ended.Items), how)
	}
	out.value(savedItemCounter, float64(s.SavedItems))
	out.value(batchRetryCounter, float64(s.Retries))

	buckets := make(map[float64]uint64)
	for size, atMost := range s.Sizes() {
		buckets[float64(size)] = atMost
	}
	out.histogram(batchSizes, s.Flushed.Batches+s.Failed.Batches, float64(s.Flushed.Items+s.Failed.Items), buckets)
}

type batcherView struct {
	Name     string `json:"name"`
	Settings object `json:"settings"`
	Pending  int    `json:"pending"`
	Blocked  int    `json:"blocked"`
	batchTotals
	Recent struct {
		WindowSeconds float64 `json:"windowSeconds"`
		batchTotals
	} `json:"recent"`
	Diagnosis findings `json:"diagnosis"`
	errorsView
	Origins map[string]origin `json:"origins"`
}

type batchTotals struct {
	Items struct {
		Flushed uint64 `json:"flushed"`
		Failed  uint64 `json:"failed"`
		Saved   uint64 `json:"saved"`
		Waited  uint64 `json:"waited"`
	} `json:"items"`
	Batches struct {
		Flushed  uint64  `json:"flushed"`
		Failed   uint64  `json:"failed"`
		Retries  uint64  `json:"retries"`
		Full     uint64  `json:"full"`
		MeanSize float64 `json:"meanSize"` // 0 if none has ended
	} `json:"batches"`
}

func batchesBetween(then, now *batch.Stats) (t batchTotals) {
	items, batches := &t.Items, &t.Batches
	items.Flushed, items.Failed = now.Flushed.Items-then.Flushed.Items, now.Failed.Items-then.Failed.Items
	items.Saved, items.Waited = now.SavedItems-then.SavedItems, now.Waits-then.Waits
	batches.Flushed, batches.Failed = now.Flushed.Batches-then.Flushed.Batches, now.Failed.Batches-then.Failed.Batches
	batches.Retries, batches.Full = now.Retries-then.Retries, now.Full-then.Full
	batches.MeanSize = float64(items.Flushed+items.Failed) / float64(max(batches.Flushed+batches.Failed, 1))
	return t
}

func (b *watchedBatcher) view(*http.Request) any { return b.read() }

func (b *watchedBatcher) card(*http.Request, bool) any { return b.read() }

func (b *watchedBatcher) read() batcherView {
	then, now, window := b.recentStats.read(b.h.monitor)
	cfg := b.Config()
	v := batcherView{
		Name: b.Name(), Pending: now.Pending, Blocked: now.Blocked, Origins: make(map[string]origin),
		batchTotals: batchesBetween(new(batch.Stats), now),
		Settings: object{
			{"pool", b.Pool().Name()}, {"size", cfg.Size}, {"wait", cfg.Wait.String()},
			{"capacity", cfg.Capacity}, {"concurrency", cfg.Concurrency}, {"attempts", max(cfg.Retry.Attempts, 1)},
		},
	}
	for _, setting := range v.Settings {
		v.Origins[setting.name] = origin{Source: "code"}
	}
	v.Recent.WindowSeconds, v.Recent.batchTotals = window.Seconds(), batchesBetween(then, now)
	failed := failures{b.Outcomes()}
	v.Diagnosis = recentBatches{v.Recent.batchTotals, window.Round(time.Second), now, cfg.Capacity, failed}.findings()
	v.errorsView = failed.view()
	return v
}
