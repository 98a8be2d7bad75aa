package browser

import (
	"context"
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
)

var databaseIsDown = poolfx.HealthIndicator(func() actuator.HealthIndicator {
	return actuator.HealthIndicator{Name: "db", Check: func(context.Context) error { return errors.New("postgres://shop:hunter2@db refused") }}
})

func stuckApp(t *testing.T, opts ...fx.Option) *app {
	a := startApp(t, fx.Options(opts...), databaseIsDown, poolfx.Pool("orders", executor.Config{CorePoolSize: 2, MaxPoolSize: 4, StuckAfter: time.Millisecond}))
	hold(t, a.pool("orders"), 1)
	return a
}

// behindProxy serves the app's path `to` under the path `prefix` of a real reverse proxy, and returns that URL.
func (a *app) behindProxy(t *testing.T, prefix, to string, edit func(*http.Request)) string {
	transport := new(http.Transport)
	t.Cleanup(transport.CloseIdleConnections)
	front := startProxy(t, http.StripPrefix(prefix, &httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(&url.URL{Scheme: "http", Host: a.handler.Addr(), Path: to})
		r.SetXForwarded()
		edit(r.Out)
	}}))
	return strings.TrimSuffix(front.dashboard, "/actuator/dashboard") + prefix
}

func TestThePageBehindAReverseProxy(t *testing.T) {
	const odd = "a+b/c=d&e%f" // as base64 has, and worse
	for name, c := range map[string]struct{ prefix, to, entry string }{
		"at the root":                {"", "", "/"},
		"under a prefix":             {"/ops/shop", "", "/"},
		"with the base path renamed": {"/manage", "/actuator", "/dashboard"},
	} {
		t.Run(name, func(t *testing.T) {
			a := stuckApp(t, poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:0", Token: odd}))
			root := a.behindProxy(t, c.prefix, c.to, func(*http.Request) {})
			p := openPage(t, root+c.entry+"#token="+strings.NewReplacer("%", "%25", "&", "%26").Replace(odd))
			p.awaitText("#problems", "hunter2")
			assert.Regexp(t, "^"+root+"(/actuator)?/dashboard$", eval[string](p, `location.href`), "the token has left the address bar")
			p.click(".task summary")
			p.awaitText(".task pre", `browser\.hold`)
			p.enter(coreField, "3"+kb.Enter)
			p.awaitText(result, "^Applied")
			assert.Equal(t, [2]int{3, 4}, sizes(a.pool("orders")))
			assert.Regexp(t, "^"+root, eval[string](p, `document.querySelector("a[href$=prometheus]").href`))
		})
	}

	t.Run("shows no secret when the app has no token", func(t *testing.T) {
		a := stuckApp(t, poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:0"}))
		p := openPage(t, a.behindProxy(t, "", "", func(*http.Request) {}))
		p.awaitText("#problems", `(?s)db\s+down.*It takes a token to see the error, and the app has none`)
		p.click(".task summary")
		p.awaitText(".task", "It takes a token to see the stack")
		assert.NotRegexp(t, `hunter2|browser\.hold`, eval[string](p, `document.body.textContent`))
	})

	t.Run("whose login is the token", func(t *testing.T) {
		a := stuckApp(t, withToken)
		p := openPage(t, a.behindProxy(t, "", "", func(r *http.Request) { r.SetBasicAuth("ops", token) }))
		p.awaitText("#token-state", "Token accepted")
		p.awaitText("#problems", "hunter2")
		p.enter(coreField, "3"+kb.Enter)
		p.awaitText(result, "^Applied")
	})
}

func TestHealthThatIsNotExposedIsStillAProblem(t *testing.T) {
	a := startApp(t, databaseIsDown, poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:0", Token: token, Expose: []string{"dashboard"}}))
	p := openPage(t, a.dashboard)
	p.awaitText("#problems", `(?s)db\s+down.*Enter the token at the top of the page to see the error`)
	eval[bool](p, `location.hash = "token=%s", true`, token)
	p.awaitText("#problems", "hunter2")
	assert.Empty(t, eval[string](p, `location.hash`))
}

func TestTheExamplesLinkShowsStacksWithNoSetUp(t *testing.T) {
	testproc.Slow(t)
	t.Chdir("../..")
	example := testproc.Start(t, "./examples/consumer")
	p := openPage(t, "about:blank")
	p.do(chromedp.Navigate(example.Await(`dashboard: (\S+)`)[1]))
	p.awaitText("#token-state", "Token accepted")
	// Not with the mouse, since the link moves as the app starts and its cards fill.
	eval[bool](p, `document.querySelector("a[href$=threaddump]").click(), true`)
	p.awaitText("#dump pre", "consumer-queue-thread-0")
}
