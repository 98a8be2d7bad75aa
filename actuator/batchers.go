package actuator

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/threadpool/threadpool/internal/access"
)

// batcherKind has no keys, since a batcher's settings are fixed in code.
func (h *Handler) batcherKind() *kind {
	return &kind{
		endpoint: "batchers",
		optional: true,
		noun:     "batcher",
		meters: []*meter{
			pendingItemsGauge, capacityItemsGauge, blockedAddersGauge, batchCounter, itemCounter, savedItemCounter, batchRetryCounter, batchSizes,
		},
		members: track(h.allBatchers, h.watchBatcher),
		list:    func(views []any) object { return object{{"batchers", views}} },
	}
}

// allBatchers returns the registry's batchers. A shared name goes to the latest.
func (h *Handler) allBatchers() []*access.Batcher {
	byName := access.WeakShelfOf[access.Batcher](access.RegistryOf(h.pools).Catalog()).All()
	return slices.SortedFunc(maps.Values(byName), func(a, b *access.Batcher) int { return strings.Compare(a.Name, b.Name) })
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
	batcher *access.Batcher
	h       *Handler
	samples []*batcherSample // over recentWindow
}

type batcherSample struct {
	at time.Time
	access.BatcherStats
}

func (s *batcherSample) taken() time.Time { return s.at }

func (h *Handler) watchBatcher(b *access.Batcher, base baseline) member {
	first := &batcherSample{at: base.at}
	if !base.fromZero || b.Born.Before(base.at) { // a later one of its name may have hidden it
		first.BatcherStats = b.Stats()
	}
	return &watchedBatcher{b, h, []*batcherSample{first}}
}

func (b *watchedBatcher) Name() string { return b.batcher.Name }

func (b *watchedBatcher) sample(now time.Time) {
	b.samples = recent(append(b.samples, &batcherSample{now, b.batcher.Stats()}), now)
}

func (b *watchedBatcher) collect(out series) {
	s := b.batcher.Stats()
	out.value(pendingItemsGauge, float64(s.Pending))
	out.value(capacityItemsGauge, float64(b.batcher.Capacity))
	out.value(blockedAddersGauge, float64(s.Blocked))
	for outcome, ended := range map[string]access.Batches{"success": s.Flushed, "failure": s.Failed} {
		out.value(batchCounter, float64(ended.Batches), outcome)
		out.value(itemCounter, float64(ended.Items), outcome)
	}
	out.value(savedItemCounter, float64(s.SavedItems))
	out.value(batchRetryCounter, float64(s.Retries))

	buckets, atMost := make(map[float64]uint64), uint64(0)
	for i, bound := range access.BatchSizeBounds {
		atMost += s.Sizes[i]
		buckets[float64(bound)] = atMost
	}
	out.out <- prometheus.MustNewConstHistogram(batchSizes.desc,
		s.Flushed.Batches+s.Failed.Batches, float64(s.Flushed.Items+s.Failed.Items), buckets, out.member)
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
	Diagnosis findings          `json:"diagnosis"`
	Origins   map[string]origin `json:"origins"`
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

func batchesBetween(then, now *access.BatcherStats) (t batchTotals) {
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
	samples := past(b.h.monitor, &b.samples)
	now := &batcherSample{time.Now(), b.batcher.Stats()} // after the samples, so that no count goes down
	then, cfg := recent(samples, now.at)[0], b.batcher
	window := max(now.at.Sub(then.at), time.Second)
	v := batcherView{
		Name: cfg.Name, Pending: now.Pending, Blocked: now.Blocked, Origins: make(map[string]origin),
		batchTotals: batchesBetween(new(access.BatcherStats), &now.BatcherStats),
		Settings: object{
			{"pool", cfg.Pool}, {"size", cfg.Size}, {"wait", cfg.Wait.String()},
			{"capacity", cfg.Capacity}, {"concurrency", cfg.Concurrency}, {"attempts", cfg.Attempts},
		},
	}
	for _, setting := range v.Settings {
		v.Origins[setting.name] = origin{Source: "code"}
	}
	v.Recent.WindowSeconds, v.Recent.batchTotals = window.Seconds(), batchesBetween(&then.BatcherStats, &now.BatcherStats)
	v.Diagnosis = recentBatches{v.Recent.batchTotals, window.Round(time.Second), now, cfg.Capacity}.findings()
	return v
}
