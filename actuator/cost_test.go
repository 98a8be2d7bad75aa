package actuator_test

import (
	"fmt"
	"runtime/metrics"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
)

// These tests read figures of the whole process, so none is parallel.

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
