package browser

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
)

func TestQuietTroubleIsNotAllClear(t *testing.T) {
	testproc.Slow(t)
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Fixed(4)), poolfx.Pool("mail", executor.Single()),
		poolfx.Command("pay", command.Config{Breaker: command.BreakerConfig{ForceClosed: true}}))
	var resubmit executor.Task
	resubmit = func(ctx context.Context) error {
		if t.Context().Err() != nil {
			return nil
		}
		time.Sleep(24 * time.Millisecond)
		_ = a.pool("mail").Execute(t.Context(), resubmit) // refused
		return a.pool("orders").Execute(ctx, resubmit)
	}
	a.pool("mail").Shutdown()
	for range 20_004 {
		require.NoError(t, a.pool("orders").Execute(t.Context(), resubmit))
	}
	p := openPage(t, a.dashboard)
	p.awaitText("#problems", `orders\s+backlog\s+2000\d tasks are queued: at [\d.]+ a second, a new one waits about \d+m`)
	assert.Regexp(t, `mail\s+closed\s+The pool is shut down`, p.text("#problems"))
	assert.Regexp(t, `pay\s+forced\s+The breaker is forced closed`, p.text("#problems"))
	p.snap("quiet-trouble")
}

func TestThePageWaitsForHealthBeforeItSaysAllClear(t *testing.T) {
	testproc.Slow(t)
	a := startApp(t, withToken, poolfx.HealthIndicator(func() actuator.HealthIndicator {
		return actuator.HealthIndicator{Name: "db", Check: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }}
	}))
	p := openPage(t, a.dashboard)
	p.await("that the database is down", func() bool {
		require.NotEqual(t, "All clear", p.text("#headline"))
		return p.text("#problems") != ""
	})
}

func TestTheFilesWarningsShow(t *testing.T) {
	testproc.Slow(t)
	file := filepath.Join(t.TempDir(), "pools.yaml")
	write := func(setting string) {
		require.NoError(t, os.WriteFile(file, []byte("poolfx:\n  executors:\n    orders:\n      "+setting+"\n"), 0o600))
	}
	write("core-size: 1")
	p := openPage(t, startApp(t, withToken, poolfx.ConfigFile(file), poolfx.Pool("orders", executor.Single())).dashboard)
	p.awaitText("#headline", "All clear")
	p.click("footer summary")

	write("keep-alive: 5s")
	p.awaitText("#problems", `Configuration file\s+warning\s+.*pools\.yaml.*keep-alive has no effect`)
	assert.Regexp(t, `with 1 warning:\s+.*keep-alive`, p.text("#file"))
	write("core-size: 1")
	p.awaitText("#headline", "All clear")
}

func manyPools(t *testing.T, n int) *app {
	opts := []fx.Option{withToken}
	for i := range n {
		opts = append(opts, poolfx.Pool(fmt.Sprint("pool-", i), executor.Config{CorePoolSize: 1, MaxPoolSize: 1, QueueCapacity: 1}))
	}
	return startApp(t, opts...)
}

func TestAFilterStaysInSightWhileItHidesAnything(t *testing.T) {
	testproc.Slow(t)
	front := startProxy(t, manyPools(t, 10).handler)
	p := openPage(t, front.dashboard)
	p.enter("#filter", "9")
	p.awaitText("#pool-count", "^1 of 10$")

	front.switchTo(manyPools(t, 3).handler)
	p.awaitText("#pool-count", "^0 of 3$")
	assert.NotEmpty(t, p.text("#filters"))
	p.press(kb.Backspace)
	p.awaitText("#pool-count", "^3$")
	assert.Equal(t, 1, p.count("#filter:focus"), "nor does it vanish while someone types in it")
}

func TestFixingAPoolDoesNotLoseTheFocus(t *testing.T) {
	testproc.Slow(t)
	a := manyPools(t, 10)
	hold(t, a.pool("pool-3"), 2)
	hold(t, a.pool("pool-5"), 2)
	p := openPage(t, a.dashboard)
	p.unlock()
	p.click("#troubled")
	p.awaitText("#pool-count", "^2 of 10$")

	p.enter(queueField, "50"+kb.Enter)
	p.awaitText(result, "^Applied")
	require.NoError(t, a.pool("pool-3").Reconfigure(func(c *executor.Config) { c.CorePoolSize, c.MaxPoolSize = 2, 2 }))
	p.awaitText("#headline", "^1 problem")
	assert.Equal(t, 1, p.count(queueField+":focus"))
	assert.Contains(t, p.text("#pools"), "pool-3")

	p.focus("#problems .link")
	p.awaitText("#pool-count", "^1 of 10$")
	require.NoError(t, a.pool("pool-5").Reconfigure(func(c *executor.Config) { c.CorePoolSize, c.MaxPoolSize = 3, 3 }))
	p.awaitText("#headline", "All clear")
	assert.Equal(t, 1, p.count("#verdict:focus"), "the link has gone, and the focus is where it was")
}

func TestEveryProblemCanBeListed(t *testing.T) {
	opts := []fx.Option{withToken}
	for i := range 14 { // these are in no list below
		opts = append(opts, poolfx.HealthIndicator(func() actuator.HealthIndicator {
			return actuator.HealthIndicator{Name: fmt.Sprint("db-", i), Check: func(context.Context) error { return context.DeadlineExceeded }}
		}))
	}
	p := openPage(t, startApp(t, opts...).dashboard)
	p.awaitText("#headline", "^14 problems")
	require.NotContains(t, p.text("#verdict"), "below")
	assert.Equal(t, 8, p.count("#problems li"))
	assert.Equal(t, "Show the other 6", p.text("#more-problems"))
	p.click("#more-problems")
	assert.Equal(t, 14, p.count("#problems li"))
}

func TestAPoolThatIsBeingRemovedIsNotToldToGrow(t *testing.T) {
	testproc.Slow(t)
	a := startApp(t, withToken)
	tenant, err := a.pools.New("tenant", executor.Fixed(2))
	require.NoError(t, err)
	for range 3000 {
		require.NoError(t, tenant.Execute(t.Context(), func(context.Context) error { time.Sleep(50 * time.Millisecond); return nil }))
	}
	p := openPage(t, a.dashboard)
	p.awaitText("#problems", "This load needs about")

	removed := make(chan error)
	go func() { removed <- a.pools.Remove(context.Background(), "tenant") }()
	defer func() { tenant.ShutdownNow(); assert.Error(t, <-removed, "its tasks were dropped") }()
	p.awaitText("#problems", `The pool is stopping, and has \d+ queued tasks to finish\.\s*$`)
	assert.Regexp(t, `^No suggested size\.\s+The pool is stopping\.\s*$`, p.text(".advice"))
}
