package actuator_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"runtime"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

// A test that reads figures of the whole process is not parallel.

// worldStops counts the times that anything but the garbage collector has stopped the world.
func worldStops() (n uint64) {
	pauses := []metrics.Sample{{Name: "/sched/pauses/total/other:seconds"}}
	metrics.Read(pauses)
	for _, count := range pauses[0].Value.Float64Histogram().Counts {
		n += count
	}
	return n
}

func TestOnlyARequestForStacksStopsTheWorld(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("reports", executor.Single())
		require.NoError(t, p.Execute(t.Context(), waitForLock(t)))
		before := worldStops()
		for range 10 {
			time.Sleep(20 * time.Second)
			for _, path := range []string{"/executors", "/dashboard/data?open=reports", "/prometheus", "/health"} {
				r.get(path, bearer...)
			}
			r.get("/executors/reports")
			r.post("/executors/reports", `{"queueCapacity":5}`)
		}
		require.NotEmpty(t, r.logged("pool has a stuck task"))
		require.Equal(t, before, worldStops())

		stack := func() string { return r.get("/executors/reports", bearer...).text("diagnosis/0/tasks/0/stack") }
		assert.Contains(t, stack(), "waitForLock")
		once := worldStops()
		assert.Greater(t, once, before)
		time.Sleep(time.Hour)
		assert.Contains(t, stack(), "waitForLock")
		assert.Equal(t, once, worldStops(), "a script that polls the pool does not stop it again")

		assert.Contains(t, r.get(fmt.Sprint("/dashboard/stack?goroutine=", p.Workers()[0].GoroutineID), bearer...).text("stack"), "waitForLock")
		assert.Greater(t, worldStops(), once)
	})
}

func allocated() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.TotalAlloc
}

func TestWhatIsIdleIsNotSampled(t *testing.T) {
	const members = 500
	for kind, add := range map[string]func(r *rig, name string) (use func()){
		"pools": func(r *rig, name string) func() {
			p := r.pool(name, executor.Config{MaxPoolSize: 1, KeepAlive: time.Second})
			return func() { require.NoError(r.t, p.Execute(r.t.Context(), sleeper(r.t, 0))) }
		},
		"commands": func(r *rig, name string) func() {
			c, err := command.New(r.pools, name, command.Config{Isolation: command.Semaphore})
			require.NoError(r.t, err)
			return func() { require.NoError(r.t, call(c, nil)) }
		},
	} {
		bubble(t, kind, func(t *testing.T) {
			r := newRig(t, everything).start()
			var uses []func()
			for i := range members {
				uses = append(uses, add(r, fmt.Sprint(i)))
			}
			useAll := func(seconds int) {
				for range seconds {
					for _, use := range uses {
						use()
					}
					time.Sleep(time.Second)
				}
			}
			useAll(1)
			time.Sleep(2 * time.Second)
			young := heapInUse()
			useAll(15)
			time.Sleep(3 * time.Minute)
			grown := (heapInUse() - young) / members
			assert.Less(t, grown, int64(1000), "bytes that each has grown by")

			before := allocated()
			time.Sleep(100 * time.Second)
			garbage := (allocated() - before) / members / 100
			assert.Less(t, garbage, uint64(400), "bytes of garbage a second for each")
			t.Log(grown, garbage)
			runtime.KeepAlive(uses)
		})
	}
}

func TestAPoolThatWasIdleHasAWholePast(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("orders", executor.Config{CorePoolSize: 1})
		time.Sleep(time.Hour + time.Millisecond)
		feed(t, p, 20, time.Second, sleeper(t, 70*time.Millisecond))
		time.Sleep(3 * time.Second)
		assert.Equal(t, "10 of 20 tasks (50%) rejected in the last 10s.", r.diagnosis("orders")["rejecting"])
		assert.Len(t, r.logged("pool is rejecting tasks"), 1)

		time.Sleep(56 * time.Second)
		chart := decoded[[]struct{ Arrived float64 }](t, []byte(r.get("/dashboard/data?open=orders").at("executors/0/chart")))
		want := make([]struct{ Arrived float64 }, 120)
		want[60].Arrived = 20
		assert.Equal(t, want, chart)
		assert.Empty(t, r.diagnosis("orders"))
	})
}

// A pausedClient reads nothing until it is resumed.
type pausedClient struct {
	*httptest.ResponseRecorder
	paused  func()
	resumed chan struct{}
}

func (c pausedClient) Write(data []byte) (int, error) {
	c.paused()
	<-c.resumed
	return c.ResponseRecorder.Write(data)
}

// pause returns once a request has its first bytes waiting. resume returns the reply.
func (r *rig) pause(path string) (resume func() *httptest.ResponseRecorder) {
	paused, ended := make(chan struct{}), make(chan struct{})
	client := pausedClient{httptest.NewRecorder(), sync.OnceFunc(func() { close(paused) }), make(chan struct{})}
	go func() {
		defer close(ended)
		r.ServeHTTP(client, httptest.NewRequest(http.MethodGet, "/actuator"+path, nil))
	}()
	<-paused
	resume = sync.OnceValue(func() *httptest.ResponseRecorder { close(client.resumed); <-ended; return client.ResponseRecorder })
	r.t.Cleanup(func() { resume() })
	return resume
}

func TestStalledClientsHoldBoundedMemory(t *testing.T) {
	for _, path := range []string{"/prometheus", "/executors", "/dashboard/data", "/metrics/executor.active"} {
		t.Run(path, func(t *testing.T) {
			r := newRig(t, everything)
			for i := range 20 { // long names make replies large, and still quick to build
				r.pool(fmt.Sprint(i, strings.Repeat("x", map[bool]int{true: 2_000, false: 100_000}[path == "/prometheus"])), executor.Single())
			}
			whole := r.get(path).Body.Len()
			before := heapInUse()
			var clients []func() *httptest.ResponseRecorder
			for i := range 30 {
				clients = append(clients, r.pause(fmt.Sprint(path, "?client=", i)))
			}
			assert.Less(t, heapInUse()-before, int64(24<<20))

			r.pool("newcomer", executor.Single())
			assert.True(t, strings.Contains(r.get(path).String(), "newcomer"), "others get a fresh reply")
			first, last := clients[0](), clients[29]()
			assert.Equal(t, fmt.Sprint(last.Body.Len()), last.Header().Get("Content-Length"))
			assert.InEpsilon(t, whole, last.Body.Len(), 0.01)
			promised, _ := strconv.Atoi(first.Header().Get("Content-Length"))
			assert.Less(t, first.Body.Len(), promised, "whoever is cut off can tell")
		})
	}
}

// A slowCollector takes a second, and counts its calls.
type slowCollector struct{ calls, running, mostAtOnce atomic.Int32 }

func (*slowCollector) Describe(chan<- *prometheus.Desc) {}
func (c *slowCollector) Collect(chan<- prometheus.Metric) {
	c.calls.Add(1)
	c.mostAtOnce.Store(max(c.mostAtOnce.Load(), c.running.Add(1)))
	time.Sleep(time.Second)
	c.running.Add(-1)
}

func TestGathering(t *testing.T) {
	t.Parallel()
	setUp := func(t *testing.T) (*rig, *slowCollector) {
		registry, slow := prometheus.NewRegistry(), new(slowCollector)
		registry.MustRegister(slow)
		r := newRig(t, everything, actuator.WithPrometheus(registry, registry))
		r.pool("orders", executor.Single())
		return r, slow
	}
	bubble(t, "is shared by the scrapes that wait, and holds up nothing else", func(t *testing.T) {
		r, slow := setUp(t)
		var clients sync.WaitGroup
		for i := range 50 {
			clients.Go(func() { assert.Contains(t, r.get(fmt.Sprint("/prometheus?v=", i%2)).String(), `name="orders"`) })
		}
		synctest.Wait()
		start := time.Now()
		for _, path := range []string{"/health", "/executors", "/dashboard/data"} {
			assert.Equal(t, http.StatusOK, r.get(path).Code)
		}
		assert.Zero(t, time.Since(start))
		clients.Wait()
		assert.EqualValues(t, 1, slow.mostAtOnce.Load())
		assert.LessOrEqual(t, slow.calls.Load(), int32(3))
	})
	bubble(t, "is not needed for one of our meters", func(t *testing.T) {
		r, slow := setUp(t)
		assert.EqualValues(t, 1, r.get("/metrics/executor.pool.core?tag=name:orders").number("measurements/0/value"))
		assert.Equal(t, "MAX", r.get("/metrics/executor.idle").text("measurements/2/statistic"))
		assert.Zero(t, slow.calls.Load())
	})
}
