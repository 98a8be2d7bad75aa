package browser

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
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

func TestNumbersMoveAndTheFormResizesThePool(t *testing.T) {
	t.Run("Chromium", func(t *testing.T) {
		var dashboard string
		p := watchAndResize(t, func(url string) *page { dashboard = url; return openPage(t, url) })
		requested := append(p.chromium().requested(http.MethodGet), p.chromium().requested(http.MethodPost)...)
		require.NotEmpty(t, requested)
		for _, url := range requested {
			assert.Regexp(t, `^(data:|`+strings.TrimSuffix(dashboard, "dashboard")+`)`, url)
			assert.NotContains(t, url, token)
		}
	})
	t.Run("Firefox", func(t *testing.T) {
		testproc.Slow(t)
		watchAndResize(t, func(url string) *page { return openInFirefox(t, url) })
	})
}

func watchAndResize(t *testing.T, open func(url string) *page) *page {
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Config{CorePoolSize: 2, MaxPoolSize: 2, QueueCapacity: 3, KeepAlive: time.Hour}))
	orders := a.pool("orders")
	p := open(a.dashboard)
	p.awaitText("#headline", "All clear")
	p.awaitText("[data-part=workers]", "^0 busy of 2$")

	hold(t, orders, 9)
	p.awaitText("[data-part=workers]", "^2 busy of 2$")
	p.awaitText("[data-part=queue]", "^3 of 3$")
	p.awaitText("#problems", `orders\s+rejecting\s+4 of 9 tasks \(44%\) rejected`)
	p.await("a line in the chart of rejections", func() bool {
		return eval[bool](p, `document.querySelector(".line[data-tone=bad]")?.getBBox().height > 0`)
	})

	p.enter("[name=corePoolSize]", "5"+kb.Enter)
	p.awaitText(".result", "Enter the token")
	p.press(token) // the page has moved the focus there
	p.awaitText("#token-state", "Token accepted")

	p.click("#pools .primary")
	p.awaitText(".result", "Not applied: .*Max size is 2, below Core size 5")
	assert.Equal(t, 2, orders.Config().CorePoolSize)

	p.enter("[name=maxPoolSize]", "6")
	require.NoError(t, orders.Reconfigure(func(c *executor.Config) { c.QueueCapacity = 4 }))
	p.awaitText("[data-part=queue]", "^3 of 4$")
	p.press(kb.Enter) // the poll has kept both the edit and the focus
	p.awaitText(".result", "^Applied")
	p.awaitText("[data-part=workers]", "^5 busy of 6$")
	p.awaitText("[data-part=settings]", `core pool size\s+5\s+actuator.*\smax pool size\s+6\s+actuator.*\squeue capacity\s+4\s+code`)
	cfg := orders.Config()
	assert.Equal(t, []int{5, 6, 4}, []int{cfg.CorePoolSize, cfg.MaxPoolSize, cfg.QueueCapacity})
	assert.Equal(t, time.Hour, cfg.KeepAlive)

	p.focus(".chart svg")
	p.press(kb.ArrowLeft)
	p.awaitText(".chart .when", `^at \d`)
	assert.False(t, p.scrollsSideways())
	return p
}

func TestTheFormsHaveEveryLiveSetting(t *testing.T) {
	var pay *command.Command
	a := startApp(t, withToken, poolfx.Command("pay", command.Config{}), fx.Populate(fx.Annotate(&pay, fx.ParamTags(`name:"pay"`))))
	p := openPage(t, a.dashboard)
	p.awaitText("#pools .more", "More settings")
	p.unlock()

	p.click("#pools .more summary")
	p.focus("[name=allowCoreTimeout]")
	p.press(kb.ArrowDown)
	p.enter("[name=stuckAfter]", "5 min"+kb.Enter)
	p.awaitText("#pools .result", "^Applied")
	assert.True(t, a.pool("pay").Config().AllowCoreTimeout)
	assert.Equal(t, 5*time.Minute, a.pool("pay").Config().StuckAfter)

	p.focus("#commands summary")
	p.press(kb.Enter)
	p.awaitText("#commands .more", "More settings")
	p.click("#commands .more summary")
	p.focus("[name=breaker]")
	p.press(kb.ArrowDown)
	p.enter(`[name="breaker.minRequests"]`, "7"+kb.Enter)
	p.awaitText("#commands .result", "^Applied")
	assert.Equal(t, 7, pay.Config().Breaker.MinRequests)
	assert.True(t, pay.Config().Breaker.ForceOpen)

	p.do(chromedp.EmulateViewport(360, 700))
	assert.False(t, p.scrollsSideways())
}

func TestTheSuggestedSizeFillsTheForm(t *testing.T) {
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Fixed(50)))
	for range 40 {
		require.NoError(t, a.pool("orders").Execute(t.Context(), func(context.Context) error { return nil }))
	}
	p := openPage(t, a.dashboard)
	p.awaitText(".advice", "Suggested: 1 worker") // the field is hidden until the first data
	p.unlock()
	p.click(".advice button")
	assert.Equal(t, 50, a.pool("orders").Config().CorePoolSize, "it only proposes")
	p.press(kb.Enter)
	p.awaitText("[data-part=workers]", "^0 busy of 1$")
}

func TestThePageDoesNotOfferToShrinkAPoolWithALongQueue(t *testing.T) {
	a := startApp(t, withToken, poolfx.Pool("import", executor.Fixed(50)))
	pool := a.pool("import")
	for range 40 {
		require.NoError(t, pool.Execute(t.Context(), func(context.Context) error { return nil }))
	}
	hold(t, pool, 150)
	p := openPage(t, a.dashboard)
	p.awaitText(".advice", "Suggested: 50 workers")
	assert.Empty(t, p.text(".advice button"))
}

func TestThePageSurvivesAProxy(t *testing.T) {
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Fixed(2)))
	var refused atomic.Int32
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasSuffix(r.URL.Path, "/health") {
			refused.Add(1)
			http.Error(w, `{"status":502,"error":"Bad Gateway"}`, http.StatusBadGateway)
			return
		}
		a.handler.ServeHTTP(w, r)
	}))
	t.Cleanup(proxy.Close)

	p := openPage(t, proxy.URL+"/actuator/dashboard")
	p.await("a request for health", func() bool { return refused.Load() > 0 })
	for _, want := range []string{"^1 busy", "^2 busy"} {
		hold(t, a.pool("orders"), 1)
		p.awaitText("[data-part=workers]", want)
	}
	assert.Empty(t, p.text("#health"))
	p.awaitText("#headline", "health is not known")
}

func TestThePageWorksAtAPathThatBeginsWithTwoSlashes(t *testing.T) {
	a := startApp(t, withToken)
	// As a relative URL, such a path names a host: here, one with no actuator.
	other := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(other.Close)
	p := openPage(t, "http://"+a.handler.Addr()+"//"+other.Listener.Addr().String()+"/actuator/dashboard")
	p.awaitText("#link", "Live|Offline")
	assert.Equal(t, "Live", p.text("#link"))
}

func TestNamesStayTextAndStacksNeedTheToken(t *testing.T) {
	const name = `<img src=x onerror="document.title='x'">/ü &amp;?#`
	var in struct {
		fx.In
		*command.Command `name:"<b>pay</b>"`
	}
	a := startApp(t, withToken,
		poolfx.Command("<b>pay</b>", command.Config{Isolation: command.Semaphore}), fx.Populate(&in),
		poolfx.HealthIndicator(func() actuator.HealthIndicator {
			return actuator.HealthIndicator{Name: "<b>db</b>", Check: func(context.Context) error { return errors.New("refused") }}
		}),
	)
	pool, err := a.pools.New(name, executor.Config{CorePoolSize: 2, StuckAfter: time.Millisecond})
	require.NoError(t, err)
	hold(t, pool, 1)

	p := openPage(t, a.dashboard)
	p.awaitText("#problems", `(?s)<b>db</b>\s+down.*stuck`)
	assert.Equal(t, name, p.text("#pools [data-part=name]"))
	p.click(".task summary")
	p.awaitText(".task", "Enter the token")
	p.enter("#token", token)
	p.awaitText(".task pre", `browser\.hold`)

	p.enter("[name=maxPoolSize]", "3")
	p.enter("[name=corePoolSize]", "3"+kb.Enter)
	p.awaitText("#pools .result", "^Applied")
	assert.Equal(t, 3, pool.Config().CorePoolSize)

	p.focus("#commands summary")
	p.press(kb.Enter)
	p.focus("[name=breaker]")
	p.press(kb.ArrowDown)
	p.click("#commands .primary")
	p.awaitText("#commands summary", `<b>pay</b>\s+breaker forced open`)
	_, err = command.Execute(t.Context(), in.Command, func(context.Context) (int, error) { return 1, nil }, nil)
	require.ErrorIs(t, err, command.ErrOpen)
	p.awaitText("#commands summary", "1 short-circuited")

	assert.Zero(t, eval[int](p, `document.querySelectorAll("img, b:not(.key b)").length`))
	p.do(chromedp.EmulateViewport(360, 700))
	assert.False(t, p.scrollsSideways())
}

func TestTwoHundredPoolsUnderAPrefixAndALostConnection(t *testing.T) {
	file := filepath.Join(t.TempDir(), "pools.yaml")
	require.NoError(t, os.WriteFile(file, []byte("poolfx:\n  executors:\n    pool-150:\n      core-size: 2\n"), 0o600))
	opts := []fx.Option{poolfx.Actuator(actuator.Config{Expose: []string{"dashboard"}}), poolfx.ConfigFile(file)}
	for i := range 200 {
		opts = append(opts, poolfx.Pool(fmt.Sprintf("pool-%03d", i), executor.Config{CorePoolSize: 1}))
	}
	a := startApp(t, opts...)
	hold(t, a.pool("pool-150"), 2)

	var offline atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if offline.Load() {
			panic(http.ErrAbortHandler)
		}
		http.StripPrefix("/ops", a.handler).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)

	p := openPage(t, server.URL+"/ops/dashboard")
	p.awaitText("#pool-count", "^200$")
	p.awaitText("#pools > :first-child", `(?s)^pool-150\s+saturated.*Read-only.*core pool size\s+2\s+pools\.yaml:4`)
	assert.Equal(t, 1, eval[int](p, `document.querySelectorAll(".body").length`), "only the troubled pool is unfolded")

	p.press("/")
	assert.Equal(t, "filter", eval[string](p, `document.activeElement.id`))
	p.enter("#filter", "l-04")
	p.awaitText("#pool-count", "^10 of 200$")
	assert.Equal(t, 10, strings.Count(p.text("#pools"), "pool-04"))
	p.click("#problems .link")
	p.awaitText("#pool-count", "^200$")

	require.NoError(t, os.WriteFile(file, []byte("poolfx:\n  executors:\n    pool-150:\n      core-size: many\n"), 0o600))
	p.awaitText("#problems", `(?s)Configuration file\s+not applied.*It takes a token to see the error`)
	assert.NotContains(t, p.text("#problems"), "many")

	offline.Store(true)
	p.awaitText("#lost", "Connection lost. These figures are from")
	offline.Store(false)
	p.awaitText("#link", "Live")
	assert.Empty(t, p.text("#lost"))
}
