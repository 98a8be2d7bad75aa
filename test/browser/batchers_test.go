package browser

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/poolfx"
)

// batcher makes one that fails the batches that begin with a negative item, and lives as long as the test.
func (a *app) batcher(t *testing.T, pool, name string, cfg batch.Config) *batch.Batcher[int] {
	b, err := batch.New(a.pool(pool), name, cfg, func(_ context.Context, items []int) error {
		if items[0] < 0 {
			return errors.New("no such table")
		}
		return nil
	})
	require.NoError(t, err)
	t.Cleanup(func() { runtime.KeepAlive(b) })
	return b
}

func TestABatcherHasACard(t *testing.T) {
	a := startApp(t, withToken, poolfx.Pool("writes", executor.Single()))
	p := openPage(t, a.dashboard, phone(360))
	p.awaitText("#headline", "All clear")
	assert.NotContains(t, p.text("main"), "Batchers")

	b := a.batcher(t, "writes", "<b>events</b>", batch.Config{Size: 4, Wait: time.Hour})
	add := func(items ...int) {
		for _, item := range items {
			require.NoError(t, b.Add(t.Context(), item))
		}
	}
	add(1, 2, 3)
	p.awaitText("#batchers summary", `(?s)<b>events</b>.*3 of 40.*no batches`)
	p.unfold("#batchers")
	p.awaitText("#batchers .settings", `(?s)writes.*1h0m0s`)
	assert.Empty(t, p.text("#batchers form"), "no setting can change")

	add(4, -1, 2, 3, 4, 5)
	p.awaitText("#problems", `(?s)<b>events</b>.*1 of 2 batches failed for good`)
	assert.Contains(t, p.text("#problems"), "Try the log, or what OnAbandon saved.")
	assert.Contains(t, p.text("#batchers .finding"), "Try the log, or what OnAbandon saved.")
	p.awaitText("#batchers summary", `(?s)failing.*1 of 40.*4 of 4`)
	p.awaitText("#batchers [data-part=items]", `^flushed\s+\d\s+4\s+failed\s+\d\s+4\s`)
	p.awaitText("#batchers [data-part=batches]", `were full\s+\d\s+2`)
	assert.Empty(t, p.illegible())
	assert.False(t, p.scrollsSideways())
	p.snap("batcher-phone")
	p.do(chromedp.EmulateViewport(1280, 900))
	p.snap("batcher-desktop")
}
