package actuator_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
)

const (
	v2 = "application/vnd.spring-boot.actuator.v2+json"
	v3 = "application/vnd.spring-boot.actuator.v3+json"
)

func TestMediaTypes(t *testing.T) {
	r := newRig(t, everything, actuator.WithHealthIndicators(actuator.HealthIndicator{Name: "db", Check: func(context.Context) error { return nil }}))
	for accept, want := range map[string]string{
		"":                                  v3,
		"*/*":                               v3,
		"application/*":                     v3,
		"text/html":                         v3,
		"text/html, */*;q=0.8":              v3,
		"application/json, " + v3:           v3,
		v2 + ", " + v3:                      v3,
		v2:                                  v2,
		strings.ToUpper(v2):                 v2,
		v2 + ", application/json":           v2,
		v3 + ";q=0.5, " + v2:                v2,
		v3 + ";q=0, */*":                    v2,
		"application/json; charset=utf-8":   "application/json",
		"application/json, text/plain, */*": "application/json",
	} {
		for _, path := range []string{"", "/info", "/metrics", "/health"} {
			assert.Equal(t, want, r.get(path, "Accept", accept).Header().Get("Content-Type"), accept)
		}
	}
	assert.JSONEq(t, `{"status":"UP","details":{"db":{"status":"UP"}},"groups":["liveness","readiness"]}`, r.get("/health", "Accept", v2).String())

	for accept, want := range map[string]string{
		"text/*": "text/plain; charset=utf-8", "text/plain, application/json;q=0.1": "text/plain; charset=utf-8", "text/plain;q=0.1, */*": v3, v2: v2,
	} {
		assert.Equal(t, want, r.get("/threaddump", append(bearer, "Accept", accept)...).Header().Get("Content-Type"), accept)
	}
}

func TestListsInAQueryMayHaveCommas(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := busyRig(t)
		hold(t, r.pool("eu,zone:b", executor.Single()), 8)
		for query, want := range map[string]float64{
			"command.calls?tag=name:pay,outcome:failure":    1,
			"command.calls?tag=name:pay,%20outcome:failure": 1,
			"command.calls?tag=":                            2,
			"executor.queued?tag=name:eu,zone:b":            7,
		} {
			assert.Equal(t, want, r.get("/metrics/"+query).number("measurements/0/value"), query)
		}
		assert.Equal(t, http.StatusBadRequest, r.get("/metrics/command.calls?tag=name:pay,failure").Code)
		assert.Equal(t, http.StatusNotFound, r.get("/metrics/command.calls?tag=name:pay,outcome:none").Code)

		families := func(query string) int { return strings.Count(r.get("/prometheus"+query).String(), "# TYPE") }
		assert.Equal(t, families(""), families("?includedNames="))
		assert.Equal(t, 2, families("?includedNames=executor_queued_tasks,%20go_goroutines,"))
		assert.Equal(t, 2, families("?includedNames=executor_queued_tasks&includedNames=go_goroutines"))
	})
}

func TestANameThatNoPathCanHoldGoesInTheQuery(t *testing.T) {
	t.Parallel()
	r := newRig(t, everything)
	mux := http.NewServeMux()
	require.NoError(t, r.Mount(mux))
	server := httptest.NewServer(mux)
	defer server.Close()

	for _, name := range []string{"/", ".", "..", "a/../b", "//", `\`, "%2F", "a b+c&name=d"} {
		p := r.pool(name, executor.Config{CorePoolSize: 1})
		target := "/actuator/executors?name=" + url.QueryEscape(name)
		req, err := http.NewRequestWithContext(t.Context(), http.MethodPost, server.URL+target, strings.NewReader(`{"corePoolSize":3}`))
		require.NoError(t, err)
		req.Header.Set(bearer[0], bearer[1])
		response, err := server.Client().Do(req)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		assert.Equal(t, 3, p.Config().CorePoolSize, name)
		assert.Equal(t, name, send(t, mux, http.MethodGet, target, "").text("name"))
	}
	assert.Equal(t, http.StatusUnauthorized, send(t, mux, http.MethodPost, "/actuator/executors?name=.", `{"corePoolSize":4}`).Code)
	assert.Equal(t, http.StatusNotFound, r.post("/executors?name=...", `{"corePoolSize":4}`).Code)
	assert.Contains(t, r.post("/commands", `{"timeout":"1s"}`).text("message"), "name the command")
}
