package actuator_test

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
)

// batcher makes one on a pool of its name.
func (r *rig) batcher(name string, cfg batch.Config, flush func(context.Context, []int) error, opts ...batch.Option[int]) *batch.Batcher[int] {
	b, err := batch.New(r.pool(name, executor.Single()), name, cfg, flush, opts...)
	require.NoError(r.t, err)
	return b
}

func addItems(t *testing.T, b *batch.Batcher[int], items ...int) {
	for _, item := range items {
		assert.NoError(t, b.Add(t.Context(), item))
	}
	synctest.Wait()
}

// refuseNegative fails a batch that begins with a negative item, and panics at -2.
func refuseNegative(ctx context.Context, items []int) error {
	switch {
	case items[0] == -2:
		panic("boom")
	case items[0] < 0:
		return leaking(ctx)
	}
	return nil
}

func (r *rig) batcherFindings(name string) map[string]string {
	messages := map[string]string{}
	for _, f := range decoded[[]struct{ Kind, Message string }](r.t, []byte(r.get("/batchers/"+name).at("diagnosis"))) {
		messages[f.Kind] = f.Message
	}
	return messages
}

func TestBatchersShowTheirItemsSizesAndFailures(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := jobRig(t).start()
		saveOnlyMinusOne := batch.OnAbandon(func(_ context.Context, items []int, reason error) error {
			if items[0] == -1 {
				return nil
			}
			return reason
		})
		b := r.batcher("events", batch.Config{Size: 3, Wait: time.Second, Retry: executor.Retry{Attempts: 2}}, refuseNegative, saveOnlyMinusOne)
		addItems(t, b, 1, 2, 3, -1, 0, 0, -2, 0)
		after(time.Minute)
		addItems(t, b, 1)
		after(time.Second)
		addItems(t, b, 1, 2)

		assert.JSONEq(t, `[{
			"name": "events", "pending": 2, "blocked": 0,
			"settings": {"pool": "events", "size": 3, "wait": "1s", "capacity": 30, "concurrency": 1, "attempts": 2},
			"items": {"flushed": 7, "failed": 2, "saved": 1, "waited": 0},
			"batches": {"flushed": 2, "failed": 2, "retries": 6, "full": 2, "meanSize": 2.25},
			"recent": {
				"windowSeconds": 10,
				"items": {"flushed": 1, "failed": 0, "saved": 0, "waited": 0},
				"batches": {"flushed": 1, "failed": 0, "retries": 0, "full": 0, "meanSize": 1}
			},
			"diagnosis": [], "recentErrorCount": 3,
			"origins": {
				"pool": {"source": "code"}, "size": {"source": "code"}, "wait": {"source": "code"},
				"capacity": {"source": "code"}, "concurrency": {"source": "code"}, "attempts": {"source": "code"}
			}
		}]`, r.get("/batchers").at("batchers"))
		assert.Subset(t, strings.Split(r.get("/prometheus").String(), "\n"), []string{
			`executor_batcher_pending_items{name="events"} 2`,
			`executor_batcher_capacity_items{name="events"} 30`,
			`executor_batcher_batches_total{name="events",outcome="success"} 2`,
			`executor_batcher_batches_total{name="events",outcome="failure"} 2`,
			`executor_batcher_items_total{name="events",outcome="success"} 7`,
			`executor_batcher_items_total{name="events",outcome="failure"} 2`,
			`executor_batcher_saved_items_total{name="events"} 1`,
			`executor_batcher_retries_total{name="events"} 6`,
			`executor_batcher_batch_size_bucket{name="events",le="1"} 1`,
			`executor_batcher_batch_size_bucket{name="events",le="2"} 2`,
			`executor_batcher_batch_size_bucket{name="events",le="5"} 4`,
			`executor_batcher_batch_size_sum{name="events"} 9`,
		})
		assert.JSONEq(t, `[{"statistic": "COUNT", "value": 4}, {"statistic": "TOTAL", "value": 9}]`,
			r.get("/metrics/executor.batcher.size").at("measurements"))
		assert.Equal(t, http.StatusMethodNotAllowed, r.post("/batchers/events", `{"size": 1}`).Code)
		assert.Equal(t, `no batcher is named "orders"`, r.get("/batchers/orders").text("message"))
	})
}

func TestBatcherFindings(t *testing.T) {
	t.Parallel()
	bubble(t, "a database that is down, until the attempts run out", func(t *testing.T) {
		r := jobRig(t).start()
		var up atomic.Bool
		cfg := batch.Config{Size: 2, Wait: time.Second, Capacity: 4, Retry: executor.Retry{Attempts: 21}}
		b := r.batcher("events", cfg, func(ctx context.Context, _ []int) error {
			if up.Load() {
				return nil
			}
			return executor.RetryAfter(leaking(ctx), time.Second)
		})
		addItems(t, b, 1, 2, 3, 4)
		after(time.Second)
		assert.Empty(t, r.batcherFindings("events"), "two attempts are too few to judge")
		after(3 * time.Second)

		go func() { assert.NoError(t, b.Add(t.Context(), 5)) }()
		after(time.Second)
		assert.Equal(t, map[string]string{
			"retrying":  "The last 6 flushes have failed, the first of them 5s ago. 1 batch is being retried, and 4 items are pending.",
			"saturated": "The batcher has reached its capacity of 4 items: 1 caller is waiting to add one. In the last 5s, 1 began to wait and 0 items were flushed.",
		}, r.batcherFindings("events"))
		assert.Contains(t, r.get("/prometheus").String(), `executor_batcher_blocked_callers{name="events"} 1`)

		after(15 * time.Second)
		up.Store(true)
		after(2 * time.Second)
		assert.Equal(t, map[string]string{"failing": "1 of 3 batches failed for good in the last 10s, with 2 items."}, r.batcherFindings("events"))
		after(time.Minute)
		assert.Empty(t, r.batcherFindings("events"))
		for _, kind := range []string{"retrying", "saturated", "failing"} {
			assert.Equal(t, 1, r.logs.FilterMessage("batcher is "+kind).Len(), kind)
		}
	})
	bubble(t, "a batch that a stop drops has failed, and may be saved", func(t *testing.T) {
		r := jobRig(t)
		b := r.batcher("events", batch.Config{Size: 5, Wait: time.Hour}, refuseNegative,
			batch.OnAbandon(func(context.Context, []int, error) error { return nil }))
		addItems(t, b, 1, 2)
		pool, _ := r.pools.Get("events")
		pool.ShutdownNow()
		synctest.Wait()
		assert.Equal(t, map[string]string{"failing": "1 of 1 batch failed for good in the last 1s, with 2 items. OnAbandon dealt with 2 items."},
			r.batcherFindings("events"))
		assert.Zero(t, r.get("/batchers/events").number("pending"))
	})
}

func TestABatcherIsShownUntilItIsClosedOrItsPoolIsRemoved(t *testing.T) {
	t.Parallel()
	patient := batch.Config{Size: 2, Wait: time.Hour}
	for name, end := range map[string]func(*rig, *batch.Batcher[int]) error{
		"Close":  func(r *rig, b *batch.Batcher[int]) error { return b.Close(r.t.Context()) },
		"Remove": func(r *rig, b *batch.Batcher[int]) error { return r.pools.Remove(r.t.Context(), b.Pool().Name()) },
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, everything).start()
			var flushed []int
			b := r.batcher("events", patient, func(_ context.Context, items []int) error { flushed = items; return nil })
			addItems(t, b, 1)
			other := r.pool("other", executor.Single())
			_, err := batch.New(other, "events", patient, func(context.Context, []string) error { return nil })
			require.ErrorContains(t, err, `batcher "events": duplicate name`)
			assert.EqualValues(t, 1, r.get("/batchers/events").number("pending"))

			require.NoError(t, end(r, b))
			assert.Equal(t, []int{1}, flushed)
			require.ErrorIs(t, b.Add(t.Context(), 2), executor.ErrShutdown)
			assert.Equal(t, http.StatusNotFound, r.get("/batchers/events").Code)
			assert.NotContains(t, r.get("/prometheus").String(), "batcher")

			_, err = batch.New(other, "events", patient, refuseNegative)
			require.NoError(t, err)
			require.NoError(t, b.Close(t.Context()), "which leaves the new one its name")
			assert.Equal(t, "other", r.get("/batchers/events").text("settings/pool"))
		})
	}
}
