package actuator_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
)

// secret is in every error, key and stack of a troubled app, and in its own endpoint.
const secret = "hunter2"

func hunter2Hangs(ctx context.Context) { <-ctx.Done() }

type brokenCollector struct{ error }

func (brokenCollector) Describe(chan<- *prometheus.Desc) {}
func (c brokenCollector) Collect(out chan<- prometheus.Metric) {
	out <- prometheus.NewInvalidMetric(prometheus.NewDesc("db_rows", "Rows.", nil, nil), c.error)
}

// troubledApp has a member of each kind, named "it", that fails in every way that it can. It needs a fake clock.
func troubledApp(t *testing.T, cfg actuator.Config) *rig {
	failure := func(of string) error { return errors.New(secret + " of " + of) }
	metrics := prometheus.NewRegistry()
	metrics.MustRegister(brokenCollector{failure("collector")})
	r := newRig(t, cfg,
		actuator.WithPrometheus(metrics, metrics),
		actuator.WithHealthIndicators(actuator.HealthIndicator{Name: "it", Check: func(context.Context) error { return failure("health") }}),
		actuator.WithEndpoints(actuator.Endpoint{Name: "own", Read: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, failure("endpoint"))
		})}))

	p := r.pool("it", executor.Config{CorePoolSize: 4, QueueCapacity: 1000, StuckAfter: time.Second})
	for range 20 {
		require.NoError(t, p.ExecuteWith(t.Context(), executor.TaskOptions{Key: secret + " of key"},
			func(context.Context) error { hunter2Hangs(t.Context()); return nil }))
		require.NoError(t, p.ExecuteWith(t.Context(), executor.TaskOptions{Retry: executor.Retry{Attempts: 2}},
			func(context.Context) error { return failure("task") }))
	}
	c, err := command.New(r.pools, "it", command.Config{Isolation: command.Semaphore})
	require.NoError(t, err)
	for range 30 {
		require.Error(t, call(c, failure("call")))
	}
	b, err := batch.New(p, "it", batch.Config{Size: 1, Wait: 1}, func(context.Context, []string) error { return failure("flush") })
	require.NoError(t, err)
	require.NoError(t, b.Add(t.Context(), secret+" of item"))
	r.job("it", schedule.Config{FixedRate: time.Second}, func(context.Context) error { return failure("job") })
	time.Sleep(6500 * time.Millisecond)
	return r
}

// crawl returns all that the actuator serves, by path. It follows the index, so it covers any endpoint that is added.
func (r *rig) crawl(headers ...string) map[string]string {
	paths := []string{"/dashboard/data?open=it", "/dashboard/health", "/prometheus?includedNames=none", "/metrics/db_rows"}
	for name := range decoded[map[string]struct{}](r.t, []byte(r.get("").at("_links"))) {
		paths = append(paths, "/"+name, "/"+name+"/it")
	}
	it, _ := r.pools.Get("it")
	for _, w := range it.Workers() {
		paths = append(paths, fmt.Sprint("/dashboard/stack?goroutine=", w.GoroutineID))
	}
	bodies := make(map[string]string)
	for _, path := range paths {
		bodies[path] = r.get(path, headers...).String()
	}
	return bodies
}

func basic(user, password string) []string {
	return []string{"Authorization", "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))}
}

func TestUsersDataNeedsTheToken(t *testing.T) {
	for name, cfg := range map[string]actuator.Config{
		"on loopback":             {Addr: "127.0.0.1:1"},
		"with everything exposed": {Expose: []string{"*"}},
		"with endpoints named":    {Expose: []string{"threaddump", "health", "executors", "scheduledtasks", "dashboard", "prometheus"}},
		"when there is one":       everything,
	} {
		bubble(t, name, func(t *testing.T) {
			r := troubledApp(t, cfg)
			r.crawl(bearer...) // what one client was shown must not stay shown
			for _, headers := range [][]string{nil, {"Authorization", "Bearer wrong"}, basic("", ""), basic(token, "wrong")} {
				for path, body := range r.crawl(headers...) {
					assert.False(t, strings.Contains(body, secret), "%s with %q", path, headers)
				}
			}
		})
	}

	for name, headers := range map[string][]string{"as a bearer token": bearer, "as a password": basic("anyone", token)} {
		bubble(t, "which shows it "+name, func(t *testing.T) {
			bodies := troubledApp(t, everything).crawl(headers...)
			for path, want := range map[string]string{
				"/threaddump": "hunter2Hangs", "/executors/it": "hunter2Hangs", "/executors": "hunter2 of key",
				"/dashboard/data?open=it": "hunter2 of key", "/health": "hunter2 of health", "/dashboard/health": "hunter2 of health",
				"/scheduledtasks": "hunter2 of job", "/own": "hunter2 of endpoint",
				"/commands": "hunter2 of call", "/batchers": "hunter2 of flush",
			} {
				assert.Contains(t, bodies[path], want, path)
			}
		})
	}
}

func TestTheAppsEndpointIsOpenIfExposeNamesIt(t *testing.T) {
	t.Parallel()
	own := actuator.WithEndpoints(actuator.Endpoint{Name: "own", Read: http.RedirectHandler("/", http.StatusFound), Write: http.NotFoundHandler()})
	assert.Equal(t, http.StatusUnauthorized, newRig(t, everything, own).get("/own").Code)
	refused := newRig(t, actuator.Config{Addr: "127.0.0.1:1"}, own).get("/own")
	assert.Equal(t, http.StatusForbidden, refused.Code)
	assert.Contains(t, refused.text("message"), "set the actuator's Token")

	named := newRig(t, actuator.Config{Token: token, Expose: []string{"*", "own", "threaddump"}}, own)
	assert.Equal(t, http.StatusFound, named.get("/own").Code)
	assert.Equal(t, http.StatusUnauthorized, send(t, named, http.MethodPost, "/actuator/own", "").Code)
	assert.Equal(t, http.StatusUnauthorized, named.get("/threaddump").Code)
}

func TestBasicAuthentication(t *testing.T) {
	t.Parallel()
	r := newRig(t, everything)
	p := r.pool("orders", executor.Single())
	resize := func(headers ...string) int {
		return send(t, r, http.MethodPost, "/actuator/executors/orders", `{"corePoolSize":3}`, headers...).Code
	}
	assert.Equal(t, []string{`Bearer realm="actuator"`, `Basic realm="actuator"`}, r.get("/threaddump").Header().Values("WWW-Authenticate"))
	assert.Len(t, r.get("/threaddump", "X-Requested-With", "fetch").Header().Values("WWW-Authenticate"), 1, "the page asks for the token itself")

	assert.Equal(t, http.StatusForbidden, resize(append(basic("", token), "Sec-Fetch-Site", "cross-site")...), "a browser adds the password to any site's form")
	assert.Equal(t, http.StatusForbidden, resize(append(basic("", token), "Origin", "http://other.example")...))
	assert.Equal(t, 1, p.Config().CorePoolSize)
	assert.Equal(t, http.StatusOK, resize(basic("", token)...))
	assert.Equal(t, http.StatusOK, resize(append(bearer, "Origin", "http://proxy.example")...))
}

func TestTheDashboardHasHealthThatIsNotExposed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := troubledApp(t, actuator.Config{Expose: []string{"dashboard"}})
		assert.Equal(t, http.StatusNotFound, r.get("/health").Code)
		health := r.get("/dashboard/health")
		require.Equal(t, http.StatusOK, health.Code, "a proxy may put its own page in place of a 503")
		assert.JSONEq(t, `{"status":"DOWN","components":{"it":{"status":"DOWN"}}}`, health.String())
	})
}
