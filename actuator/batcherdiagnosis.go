package actuator

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor/batch"
)

// recentBatches are a batcher's totals within a window, and its state at the end of that.
type recentBatches struct {
	batchTotals
	window   time.Duration
	now      *batch.Stats
	capacity int
	failures failures
}

func (r recentBatches) findings() findings {
	found := findings{}
	failing := r.failures.failing(r.failing(), r.window, "flush", "flushes")
	failing.Advice = "Try the log, or what OnAbandon saved."
	if failing.Message != "" && r.Batches.Failed == 0 && !r.failures.Streak.Lost && r.now.Retrying > 0 {
		failing.Kind, failing.Advice = "retrying", "Try what the flush calls."
		failing.Message += fmt.Sprintf(" %s being retried, and %s pending.",
			count(r.now.Retrying, "batch is", "batches are"), count(r.now.Pending, "item is", "items are"))
	}
	found.put(failing)
	found.put(finding{Kind: "saturated", Message: r.saturated(), Advice: "Try a larger Size or Concurrency."})
	return found
}

// failing needs only one batch, since its items had been accepted.
func (r recentBatches) failing() string {
	if r.Batches.Failed == 0 {
		return ""
	}
	message := fmt.Sprintf("%d of %s failed for good in the last %v, with %s.",
		r.Batches.Failed, count(r.Batches.Failed+r.Batches.Flushed, "batch", "batches"), r.window, count(r.Items.Failed, "item", "items"))
	if r.Items.Saved > 0 {
		message += fmt.Sprintf(" OnAbandon dealt with %s.", count(r.Items.Saved, "item", "items"))
	}
	return message
}

func (r recentBatches) saturated() string {
	if r.now.Blocked == 0 && r.Items.Waited == 0 {
		return ""
	}
	return fmt.Sprintf("The batcher has reached its capacity of %s: %s waiting to add one. In the last %v, %d began to wait and %s flushed.",
		count(r.capacity, "item", "items"), count(r.now.Blocked, "caller is", "callers are"), r.window, r.Items.Waited, count(r.Items.Flushed, "item was", "items were"))
}

func (b *watchedBatcher) logFindings(due func(finding) bool) {
	for _, f := range b.read().Diagnosis {
		if due(f) {
			b.h.log.Warn("batcher is "+f.Kind, zap.String("batcher", b.Name()), zap.String("diagnosis", f.withCause()))
		}
	}
}
