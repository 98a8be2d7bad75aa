package actuator_test

import (
	"context"
	"errors"
	"net/http"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
)

func (r *rig) probes() (codes []int) {
	for _, path := range []string{"/health", "/health/liveness", "/health/readiness"} {
		codes = append(codes, r.get(path).Code)
	}
	return codes
}

func sleepOrCancel(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func TestHealth(t *testing.T) {
	t.Parallel()
	bubble(t, "follows the indicators", func(t *testing.T) {
		var dbErr, cacheErr error
		r := newRig(t, everything, actuator.WithHealthIndicators(
			actuator.HealthIndicator{Name: "db", Readiness: true, Check: func(context.Context) error { return dbErr }},
			actuator.HealthIndicator{Name: "cache", Check: func(context.Context) error { return cacheErr }},
		))
		assert.JSONEq(t, `{"status":"UP","components":{"db":{"status":"UP"},"cache":{"status":"UP"}},"groups":["liveness","readiness"]}`, r.get("/health").String())

		cacheErr = errors.New("no route")
		assert.Equal(t, []int{503, 200, 200}, r.probes())
		assert.JSONEq(t, `{"status":"DOWN"}`, r.get("/health/cache").String())
		assert.JSONEq(t, `{"status":"DOWN","details":{"error":"no route"}}`, r.get("/health/cache", bearer...).String())
		assert.Equal(t, 1, r.logs.FilterMessage("health indicator is down").Len())

		dbErr, cacheErr = cacheErr, nil
		assert.Equal(t, []int{503, 200, 503}, r.probes())
		assert.JSONEq(t, `{"status":"DOWN"}`, r.get("/health/readiness", bearer...).String())
		assert.Equal(t, 1, r.logs.FilterMessage("health indicator is up again").Len())
		assert.Equal(t, http.StatusNotFound, r.get("/health/disk").Code)
	})

	bubble(t, "tells a stranger only the status by default", func(t *testing.T) {
		r := newRig(t, actuator.Config{Token: token}, actuator.WithHealthIndicators(
			actuator.HealthIndicator{Name: "db", Check: func(context.Context) error { return errors.New("password rejected") }}))
		assert.JSONEq(t, `{"status":"DOWN","groups":["liveness","readiness"]}`, r.get("/health").String())
		assert.Equal(t, http.StatusNotFound, r.get("/health/db").Code)
		assert.Equal(t, "password rejected", r.get("/health", bearer...).text("components/db/details/error"))
	})

	bubble(t, "survives checks that hang, panic or exit", func(t *testing.T) {
		var calls atomic.Int32
		release := make(chan struct{})
		r := newRig(t, everything, actuator.WithHealthIndicators(
			actuator.HealthIndicator{Name: "hangs", Check: func(context.Context) error { calls.Add(1); <-release; return nil }},
			actuator.HealthIndicator{Name: "slow", Check: func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }},
			actuator.HealthIndicator{Name: "panics", Check: func(context.Context) error { panic("boom") }},
			actuator.HealthIndicator{Name: "exits", Check: func(context.Context) error { runtime.Goexit(); return nil }},
		))
		start := time.Now()
		health := r.get("/health", bearer...)
		assert.Equal(t, 3*time.Second, time.Since(start))
		for name, want := range map[string]string{"hangs": "no answer within 3s", "slow": "no answer within 3s", "panics": "boom", "exits": "Goexit"} {
			assert.Contains(t, health.text("components/"+name+"/details/error"), want)
		}
		assert.Equal(t, []int{503, 200, 200}, r.probes())
		assert.Equal(t, []int{503, 200, 200}, r.probes())
		assert.EqualValues(t, 2, calls.Load(), "a check that hangs is not started again for every probe")

		close(release)
		synctest.Wait()
		assert.Equal(t, "UP", r.get("/health/hangs").text("status"))
	})

	bubble(t, "is not ready if stopping began during a check", func(t *testing.T) {
		r := newRig(t, everything, actuator.WithHealthIndicators(
			actuator.HealthIndicator{Name: "db", Readiness: true, Check: sleeper(t, 2*time.Second)}))
		time.AfterFunc(time.Second, func() { assert.NoError(t, r.pools.Close(context.Background())) })
		assert.JSONEq(t, `{"status":"OUT_OF_SERVICE"}`, r.get("/health/readiness").String())
	})

	bubble(t, "ends a check in progress at Stop", func(t *testing.T) {
		var running atomic.Int32
		r := newRig(t, everything, actuator.WithHealthIndicators(actuator.HealthIndicator{Name: "db", Check: func(ctx context.Context) error {
			running.Add(1)
			defer running.Add(-1)
			return sleepOrCancel(ctx, 2*time.Second)
		}})).start()
		answer := make(chan reply, 1)
		go func() { answer <- r.get("/health") }()
		synctest.Wait()
		require.EqualValues(t, 1, running.Load())

		require.NoError(t, r.Stop(t.Context()))
		synctest.Wait()
		assert.Zero(t, running.Load())
		assert.Len(t, answer, 1, "the request has ended too")
		assert.Equal(t, "OUT_OF_SERVICE", (<-answer).text("status"))
		assert.Zero(t, r.logs.Len(), "the database is not to blame")
		assert.Equal(t, "UP", r.get("/health/db").text("status"), "a mounted handler still answers")
	})

	bubble(t, "ignores saturation, and leaves service when stopping begins", func(t *testing.T) {
		r := newRig(t, everything)
		feed(t, r.pool("orders", executor.Config{CorePoolSize: 1}), 10, time.Second, sleeper(t, time.Minute))
		assert.Equal(t, []int{200, 200, 200}, r.probes())

		go func() { require.NoError(t, r.pools.Close(context.Background())) }()
		synctest.Wait()
		assert.Equal(t, []int{503, 200, 503}, r.probes())
		assert.JSONEq(t, `{"status":"OUT_OF_SERVICE"}`, r.get("/health/readiness").String())
		assert.Equal(t, "SHUTDOWN", r.get("/executors/orders").text("state"))
		assert.Equal(t, "[]", r.get("/executors/orders").at("diagnosis"))
	})
}

// A deafPing ignores its context. While it is down, each call hangs until the test ends.
type deafPing struct {
	t     *testing.T
	down  atomic.Bool
	calls atomic.Int32
}

func (p *deafPing) check(context.Context) error {
	if p.calls.Add(1); p.down.Load() {
		<-p.t.Context().Done()
	}
	return nil
}

func TestAHungCheckIsNotFinal(t *testing.T) {
	t.Parallel()
	setUp := func(t *testing.T) (*rig, *deafPing) {
		ping := &deafPing{t: t}
		return newRig(t, everything, actuator.WithHealthIndicators(actuator.HealthIndicator{Name: "db", Readiness: true, Check: ping.check})), ping
	}
	// outage probes every ten seconds, and returns how long readiness then takes to come back.
	outage := func(r *rig, ping *deafPing, lasting time.Duration) time.Duration {
		ping.down.Store(true)
		for end := time.Now().Add(lasting); time.Now().Before(end); time.Sleep(10 * time.Second) {
			require.Equal(r.t, http.StatusServiceUnavailable, r.get("/health/readiness").Code)
		}
		ping.down.Store(false)
		ended := time.Now()
		for r.get("/health/readiness").Code != http.StatusOK && time.Since(ended) < time.Hour {
			time.Sleep(10 * time.Second)
		}
		return time.Since(ended)
	}

	bubble(t, "the next probe checks again, however often that happens", func(t *testing.T) {
		r, ping := setUp(t)
		for range 10 {
			assert.Zero(t, outage(r, ping, time.Second))
		}
		assert.Equal(t, 10, r.logs.FilterMessage("health indicator is up again").Len())
	})

	bubble(t, "an hour's outage leaves few checks hanging", func(t *testing.T) {
		r, ping := setUp(t)
		assert.LessOrEqual(t, outage(r, ping, time.Hour), 5*time.Minute)
		assert.Less(t, ping.calls.Load(), int32(20))
	})

	bubble(t, "until too many hang, which it says", func(t *testing.T) {
		r, ping := setUp(t)
		outage(r, ping, 24*time.Hour)
		assert.EqualValues(t, 32, ping.calls.Load())
		assert.Contains(t, r.get("/health/db", bearer...).text("details/error"), "32 checks have ignored their contexts")
		assert.Equal(t, 1, r.logs.FilterMessage("health indicator is no longer checked").Len())
	})
}
