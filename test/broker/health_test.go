package broker_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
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

func TestNothingThatWatchesAFeedWaitsForABrokerThatDoesNotRead(t *testing.T) {
	r := newRig(t)
	link := r.throttle(100 * mbit)
	var conn *nats.Conn
	a := r.start(executor.Single(), config(), succeed, fx.Populate(&conn))
	var calls sync.WaitGroup
	defer calls.Wait()
	mend := link.cut()
	defer mend()
	calls.Go(func() {
		for range 64 { // more than the system's buffers hold
			assert.NoError(t, conn.Publish("noise", make([]byte, 1_000_000)))
		}
	})

	// The client would give up on its write only after a minute.
	down := make(chan struct{})
	calls.Go(func() { r.until(a.isDown); close(down) })
	select {
	case <-down:
	case <-time.After(patience / 2):
		require.FailNow(t, "the scrape hangs")
	}
	feed := a.feed()
	assert.ErrorContains(t, feed.Stats().Down, "the broker does not read")
	var requests sync.WaitGroup
	for _, request := range []func() error{
		func() error { return feed.Refresh(bg) },
		func() error { return feed.Pause(bg, true) },
		func() error { return feed.Replay(bg) },
		func() error { _, err := feed.DeadLetters(bg, 1); return err },
	} {
		requests.Go(func() { assert.ErrorIs(t, request(), context.DeadlineExceeded) })
	}
	requests.Wait()
	mend()
	r.until(a.isUp)
}
