package browser

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
)

// submitWith submits n tasks that are cancelled when the test ends, and ignores rejections.
func submitWith(t *testing.T, p *executor.Pool, n int, opts executor.TaskOptions, task executor.Task) {
	for range n {
		if future, err := executor.SubmitWith(t.Context(), p, opts, func(ctx context.Context) (int, error) { return 0, task(ctx) }); err == nil {
			t.Cleanup(func() { future.Cancel() })
		}
	}
}

func untilCancelled(ctx context.Context) error { <-ctx.Done(); return nil }

func TestDeferredTasksShowAndKeysNeedTheToken(t *testing.T) {
	testproc.Slow(t)
	const key = `<img src=x onerror="document.title='x'">`
	a := startApp(t, withToken, poolfx.Pool("hooks", executor.Config{CorePoolSize: 4, QueueCapacity: 100, KeyQueueCapacity: 90}))
	hooks := a.pool("hooks")
	submitWith(t, hooks, 3, executor.TaskOptions{Delay: time.Hour, OnAbandon: func(context.Context, error) error { return nil }}, untilCancelled)
	submitWith(t, hooks, 2, executor.TaskOptions{Retry: executor.Retry{Attempts: 1000, MaxBackoff: 500 * time.Millisecond}},
		func(context.Context) error { return errors.New("503") })
	submitWith(t, hooks, 91, executor.TaskOptions{Key: key}, untilCancelled)

	p := openPage(t, a.dashboard)
	p.awaitText("#problems", `hooks\s+hot-key\s+90 tasks wait behind one key`)
	p.awaitText("[data-part=deferred]", "^95 deferred$")
	p.awaitText("[data-part=deferredPart]", `(?s)behind their keys\s+90\s+in backoff\s+2\s+delayed, or batches\s+3.*Enter the token`)
	p.awaitText(".chart .legend", `retries [\d.]+/s`)
	assert.NotContains(t, p.text("body"), key)
	p.unlock()
	p.awaitText("[data-part=keys]", `90$`)
	assert.Equal(t, key, p.text("[data-part=keys] th"))
	assert.Zero(t, p.count("img"))
	p.snap("deferred")

	assert.Regexp(t, `max queue wait\s+no limit`, p.text("[data-part=settings]"))
	p.click("#pools .more summary")
	p.enter("[name=taskTimeout]", "1h")
	p.enter("[name=keyQueueCapacity]", "20")
	p.enter("[name=maxQueueWait]", "50ms"+kb.Enter)
	p.awaitText(result, "^Applied")
	require.Equal(t, []any{time.Hour, 20}, []any{hooks.Config().TaskTimeout, hooks.Config().KeyQueueCapacity})
	p.awaitText("#problems", `90 tasks waited too long to start`)
	p.awaitText(".lifetime", `[1-9]\d*.retried · 90.expired`)
}
