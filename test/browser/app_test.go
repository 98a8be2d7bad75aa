package browser

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

const token = "open-sesame"

var withToken = poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:0", Token: token})

type app struct {
	pools     *executor.Registry
	handler   *actuator.Handler
	dashboard string
}

func startApp(t *testing.T, opts ...fx.Option) *app {
	a := new(app)
	running := fxtest.New(t, fx.NopLogger, fx.Supply(zap.NewNop()), poolfx.Module, fx.Options(opts...), fx.Populate(&a.pools, &a.handler))
	t.Cleanup(running.RequireStart().RequireStop)
	a.dashboard = "http://" + a.handler.Addr() + "/actuator/dashboard"
	return a
}

func (a *app) pool(name string) *executor.Pool {
	p, _ := a.pools.Get(name)
	return p
}

// hold submits n tasks that last until the test ends, and ignores rejections.
func hold(t *testing.T, p *executor.Pool, n int) {
	for range n {
		_ = p.Execute(t.Context(), func(context.Context) error { <-t.Context().Done(); return nil })
	}
}

// A proxy keeps one address while the test changes what is behind it, as a restart does.
type proxy struct {
	dashboard string
	to        atomic.Pointer[http.Handler]
}

func startProxy(t *testing.T, to http.Handler) *proxy {
	p := new(proxy)
	p.switchTo(to)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { (*p.to.Load()).ServeHTTP(w, r) }))
	t.Cleanup(server.Close)
	p.dashboard = server.URL + "/actuator/dashboard"
	return p
}

func (p *proxy) switchTo(h http.Handler) { p.to.Store(&h) }

var unreachable = http.HandlerFunc(func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
