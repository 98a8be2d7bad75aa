package actuator_test

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

func TestExposure(t *testing.T) {
	all := []string{"commands", "dashboard", "executors", "health", "info", "metrics", "prometheus", "threaddump"}
	for name, c := range map[string]struct {
		cfg  actuator.Config
		want []string
	}{
		"by default":             {actuator.Config{}, []string{"health"}},
		"with only a token":      {actuator.Config{Token: token}, []string{"health"}},
		"as listed":              {actuator.Config{Expose: []string{"info", "loggers", "threaddump"}}, []string{"info", "threaddump"}},
		"all":                    {actuator.Config{Expose: []string{"*"}}, all},
		"on loopback":            {actuator.Config{Addr: "127.0.0.1:1"}, all},
		"in public":              {actuator.Config{Addr: ":1"}, all},
		"in public with a token": {actuator.Config{Addr: ":1", Token: token}, all},
		"narrowed on loopback":   {actuator.Config{Addr: "127.0.0.1:1", Expose: []string{"info"}}, []string{"info"}},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, c.cfg) // never started, so nothing listens
			links := decoded[map[string]struct{ Href string }](t, []byte(r.get("").at("_links")))
			for _, endpoint := range append(all, "loggers") {
				if slices.Contains(c.want, endpoint) {
					want := http.StatusOK
					if endpoint == "threaddump" && c.cfg.Token == "" {
						want = http.StatusForbidden
					}
					assert.Equal(t, want, r.get("/"+endpoint, bearer...).Code, endpoint)
					assert.Equal(t, "http://example.com/actuator/"+endpoint, links[endpoint].Href)
				} else {
					assert.Equal(t, http.StatusNotFound, r.get("/"+endpoint, bearer...).Code, endpoint)
					assert.NotContains(t, links, endpoint)
				}
			}
		})
	}
}

func TestIndexHasSpringsTemplates(t *testing.T) {
	t.Parallel()
	r := newRig(t, everything, actuator.WithLevel(zap.NewAtomicLevel()))
	index := r.get("/")
	assert.JSONEq(t, `{"href":"http://example.com/actuator","templated":false}`, index.at("_links/self"))
	assert.JSONEq(t, `{"href":"http://example.com/actuator/health/{*path}","templated":true}`, index.at("_links/health-path"))
	assert.Equal(t, "http://example.com/actuator/metrics/{requiredMetricName}", index.text("_links/metrics-requiredMetricName/href"))
	assert.Equal(t, "http://example.com/actuator/loggers/{name}", index.text("_links/loggers-name/href"))
	assert.Equal(t, runtime.Version(), r.get("/info").text("go/version"))
}

func TestWorksUnderAPrefix(t *testing.T) {
	t.Parallel()
	r := newRig(t, everything)
	r.pool("actuator", executor.Single())
	for base, h := range map[string]http.Handler{
		"/admin/actuator": r,
		"/ops/actuator":   http.StripPrefix("/ops", r),
		"/manage":         http.StripPrefix("/manage", r),
		"/actuator":       http.StripPrefix("/actuator", r),
	} {
		assert.Equal(t, "http://example.com"+base+"/health", send(t, h, http.MethodGet, base, "").text("_links/health/href"))
		assert.Equal(t, "actuator", send(t, h, http.MethodGet, base+"/executors/actuator", "").text("name"), base)
	}
	for _, path := range []string{"/", "/health", "/actuator/nothing", "/actuator/info/more", "/actuator/executors/actuator/more", "/actuator/dashboard/more"} {
		assert.Equal(t, http.StatusNotFound, send(t, r, http.MethodGet, path, "").Code, path)
	}
	wrong := send(t, r, http.MethodDelete, "/actuator/executors/actuator", "", bearer...)
	assert.Equal(t, http.StatusMethodNotAllowed, wrong.Code)
	assert.Equal(t, []string{"GET, HEAD", "POST"}, wrong.Header().Values("Allow"))
}

func TestMount(t *testing.T) {
	t.Parallel()
	teapot := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
	mount := func(cfg actuator.Config, patterns ...string) (*http.ServeMux, error) {
		mux := http.NewServeMux()
		for _, pattern := range patterns {
			mux.Handle(pattern, teapot)
		}
		r := newRig(t, cfg, actuator.WithHealthIndicators(actuator.HealthIndicator{Name: "my {db}", Check: func(context.Context) error { return nil }}))
		r.pool("a/b c", executor.Single())
		return mux, r.Mount(mux)
	}

	mux, err := mount(actuator.Config{}, "GET /", "GET /{tenant}/health/history")
	require.NoError(t, err)
	assert.Equal(t, http.StatusOK, send(t, mux, http.MethodGet, "/actuator/health/readiness", "").Code)
	assert.Equal(t, http.StatusTeapot, send(t, mux, http.MethodGet, "/actuator/executors", "").Code)

	mux, err = mount(everything, "GET /", "POST /")
	require.NoError(t, err)
	assert.Equal(t, "UP", send(t, mux, http.MethodGet, "/actuator/health/my%20%7Bdb%7D", "").text("status"))
	assert.EqualValues(t, 3, send(t, mux, http.MethodPost, "/actuator/executors/a%2Fb%20c", `{"corePoolSize":3}`, bearer...).number("settings/corePoolSize"))
	assert.Equal(t, http.StatusOK, send(t, mux, http.MethodGet, "/actuator/dashboard/data", "").Code)

	for _, pattern := range []string{"GET /actuator/health", "/actuator/health", "GET /{tenant}/executors/all"} {
		_, err := mount(everything, pattern)
		assert.ErrorContains(t, err, "set Addr", pattern)
	}
}

func TestNewRefusesMistakes(t *testing.T) {
	t.Parallel()
	healthy := func(context.Context) error { return nil }
	used := prometheus.NewRegistry()
	newRig(t, actuator.Config{}, actuator.WithPrometheus(used, used))

	for want, opt := range map[string]actuator.Option{
		`indicator "": give it a name`:            actuator.WithHealthIndicators(actuator.HealthIndicator{Check: healthy}),
		`indicator "liveness": the name is taken`: actuator.WithHealthIndicators(actuator.HealthIndicator{Name: "liveness", Check: healthy}),
		`indicator "db": Check is nil`:            actuator.WithHealthIndicators(actuator.HealthIndicator{Name: "db"}),
		`endpoint "a/b": the name must be`:        actuator.WithEndpoints(actuator.Endpoint{Name: "a/b", Read: http.NotFoundHandler()}),
		`endpoint "info": the name is taken`:      actuator.WithEndpoints(actuator.Endpoint{Name: "info", Read: http.NotFoundHandler()}),
		`endpoint "flags": set Read`:              actuator.WithEndpoints(actuator.Endpoint{Name: "flags"}),
		"needs both":                              actuator.WithPrometheus(used, nil),
		"cannot share a Prometheus registry":      actuator.WithPrometheus(used, used),
	} {
		_, err := actuator.New(newRegistry(t), actuator.Config{}, opt)
		assert.ErrorContains(t, err, want)
	}
	for want, cfg := range map[string]actuator.Config{
		`Expose names "helth"`:         {Expose: []string{"helth"}},
		"Addr must be a host and port": {Addr: "8081"},
		"trim the newline":             {Token: token + "\n"},
	} {
		_, err := actuator.New(newRegistry(t), cfg)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), token)
	}
	_, err := actuator.New(nil, actuator.Config{})
	assert.ErrorContains(t, err, "the registry is nil")
}

func TestWritesNeedTheToken(t *testing.T) {
	t.Parallel()
	level := zap.NewAtomicLevel()
	pools := newRegistry(t)
	c, err := command.New(pools, "pay", command.Config{})
	require.NoError(t, err)
	var echoed string
	opts := []actuator.Option{actuator.WithLevel(level), actuator.WithEndpoints(actuator.Endpoint{
		Name:  "echo",
		Write: http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { body, _ := io.ReadAll(r.Body); echoed = string(body) }),
	})}
	guarded, readOnly := rigOn(t, pools, everything, opts...), rigOn(t, pools, actuator.Config{Expose: []string{"*"}}, opts...)
	state := func() string {
		pool, _ := pools.Get("pay")
		return fmt.Sprint(pool.Config().CorePoolSize, c.Config().Timeout, level, echoed)
	}

	for path, body := range map[string]string{
		"/executors/pay": `{"corePoolSize":3}`, "/commands/pay": `{"timeout":"3s"}`, "/loggers/ROOT": `{"configuredLevel":"DEBUG"}`, "/echo": "hello",
	} {
		before := state()
		for _, header := range []string{"", "Bearer", "Bearer ", "Bearer wrong", "Bearer " + token + "x", "Basic " + token, token} {
			refused := send(t, guarded, http.MethodPost, "/actuator"+path, body, "Authorization", header)
			assert.Equal(t, http.StatusUnauthorized, refused.Code, header)
			assert.Contains(t, refused.Header().Get("WWW-Authenticate"), "Bearer")
			off := send(t, readOnly, http.MethodPost, "/actuator"+path, body, "Authorization", header)
			assert.Equal(t, http.StatusForbidden, off.Code, header)
			assert.Contains(t, off.text("message"), "writes are off")
		}
		assert.Equal(t, http.StatusRequestEntityTooLarge, guarded.post(path, body+strings.Repeat(" ", 64<<10)).Code)
		assert.Equal(t, before, state(), path)

		assert.Less(t, send(t, guarded, http.MethodPost, "/actuator"+path, body, "Authorization", "bearer "+token).Code, 300)
		assert.NotEqual(t, before, state(), path)
	}

	for name := range maps.Keys(decoded[map[string]struct{}](t, []byte(guarded.get("").at("_links")))) {
		assert.NotContains(t, guarded.get("/"+name, bearer...).String(), token)
	}
	assert.NotContains(t, guarded.get("/dashboard/data", bearer...).String(), token)
	assert.NotContains(t, fmt.Sprint(guarded.logs.All()), token)
}

func TestOwnServer(t *testing.T) {
	t.Parallel()
	r := newRig(t, actuator.Config{Addr: "127.0.0.1:0"})
	assert.Empty(t, r.Addr())
	r.start()
	assert.ErrorContains(t, r.Start(t.Context()), "only once")

	response, err := http.Get("http://" + r.Addr())
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	assert.Equal(t, "/actuator/dashboard", response.Request.URL.Path)
	assert.Contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'")

	err = newRig(t, actuator.Config{Addr: r.Addr()}).Start(t.Context())
	assert.ErrorContains(t, err, fmt.Sprintf("cannot listen on Addr %q", r.Addr()))

	silent, err := net.Dial("tcp", r.Addr()) // as a browser opens in advance
	require.NoError(t, err)
	defer silent.Close()
	require.NoError(t, r.Stop(t.Context()))
	_, err = silent.Read(make([]byte, 1))
	assert.Error(t, err, "Stop closes it")

	assert.Empty(t, newRig(t, actuator.Config{}).start().Addr())
}

func TestLoggers(t *testing.T) {
	t.Parallel()
	level := zap.NewAtomicLevelAt(zap.WarnLevel)
	r := newRig(t, everything, actuator.WithLevel(level))
	list := r.get("/loggers")
	assert.JSONEq(t, `{"configuredLevel":"WARN","effectiveLevel":"WARN"}`, list.at("loggers/ROOT"))
	for _, name := range decoded[[]string](t, []byte(list.at("levels"))) {
		assert.Equal(t, http.StatusNoContent, r.post("/loggers/ROOT", `{"configuredLevel":"`+strings.ToLower(name)+`"}`).Code)
		assert.Equal(t, name, r.get("/loggers/ROOT").text("effectiveLevel"))
	}
	for _, reset := range []string{`{}`, `{"configuredLevel":null}`} {
		r.post("/loggers/ROOT", `{"configuredLevel":"DEBUG"}`)
		assert.Equal(t, zap.DebugLevel, level.Level())
		r.post("/loggers/ROOT", reset)
		assert.Equal(t, zap.WarnLevel, level.Level())
	}
	assert.Contains(t, r.post("/loggers/ROOT", `{"configuredLevel":"LOUD"}`).text("message"), `unknown level "LOUD"`)
	assert.Equal(t, http.StatusBadRequest, r.post("/loggers/ROOT", `{"level":"INFO"}`).Code)
	assert.Equal(t, http.StatusNotFound, r.post("/loggers/com.example", `{}`).Code)
	assert.Equal(t, zap.WarnLevel, level.Level())
}
