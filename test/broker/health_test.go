package broker_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

func TestTheActuatorShowsAFeedThroughAnOutage(t *testing.T) {
	r := newRig(t)
	mux := http.NewServeMux()
	a := r.start(executor.Single(), config(), succeed, fx.Supply(mux), poolfx.Actuator(actuator.Config{Token: "secret", Expose: []string{"*"}}))
	get := func(path string) *httptest.ResponseRecorder {
		response := httptest.NewRecorder()
		request := httptest.NewRequest(http.MethodGet, "/actuator/"+path, nil)
		request.SetBasicAuth("", "secret")
		mux.ServeHTTP(response, request)
		return response
	}
	shows := func(path string, code int, text string) func() bool {
		return func() bool {
			response := get(path)
			return response.Code == code && strings.Contains(response.Body.String(), text)
		}
	}
	r.until(shows("health/nats.S.c", http.StatusOK, "UP"))

	r.stopBroker()
	r.until(shows("health", http.StatusServiceUnavailable, "cannot reach NATS"))
	assert.Equal(t, http.StatusOK, get("health/liveness").Code)
	assert.Equal(t, http.StatusOK, get("health/readiness").Code)

	r.startBroker()
	r.until(shows("health", http.StatusOK, "nats.S.c"))
	r.until(r.js.Conn().IsConnected)
	r.publish(1)
	r.until(shows("prometheus", http.StatusOK, `natsfx_messages_total{consumer="c",outcome="acked",pool="p",stream="S"} 1`))
	problems, err := testutil.GatherAndLint(a.metrics)
	require.NoError(t, err)
	for _, problem := range problems {
		assert.NotContains(t, problem.Metric, "natsfx", problem.Text)
	}

	a.pool().Shutdown()
	r.until(shows("health/nats.S.c", http.StatusServiceUnavailable, "DOWN"))
}
