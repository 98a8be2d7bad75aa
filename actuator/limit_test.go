package actuator_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
)

// query returns a task that holds one of so many connections for 50 ms.
func query(connections int) executor.Task {
	inUse := make(chan struct{}, connections)
	return func(context.Context) error {
		inUse <- struct{}{}
		time.Sleep(50*time.Millisecond + time.Microsecond) // or it could end at the instant of a tick, on either side
		<-inUse
		return nil
	}
}

func TestAnAdaptivePool(t *testing.T) {
	t.Parallel()
	bubble(t, "shows its limit, and why that last moved", func(t *testing.T) {
		r, p := deferringRig(t, executor.Adaptive(16))
		assert.NotContains(t, r.get("/executors/hooks").String(), "lastLimitMove")
		assert.Contains(t, r.get("/prometheus").String(), "\n"+`executor_pool_limit_threads{name="hooks"} 8`+"\n")

		feed(t, p, 223, 5*time.Second, query(100)) // at a round rate, tasks would arrive at the instant of a tick
		pool := r.get("/executors/hooks")
		assert.EqualValues(t, 16, pool.number("counts/limit"))
		assert.Equal(t, "The limit rose from 12 to 16 because tasks were waiting, and more workers had not slowed them down.", pool.text("lastLimitMove/message"))
		assert.InDelta(t, 4.5, pool.number("lastLimitMove/ageSeconds"), 0.5)
		assert.EqualValues(t, 16, r.get("/metrics/executor.pool.limit").number("measurements/0/value"))
	})
	bubble(t, "keeps the reason for a large fall", func(t *testing.T) {
		r, p := deferringRig(t, executor.Adaptive(200))
		feed(t, p, 1201, 20*time.Second, query(1000))
		before := p.Stats().Limit
		feed(t, p, 1201, time.Second/2, func(context.Context) error { time.Sleep(5 * time.Millisecond); return errors.New("too many") })
		fall := r.get("/executors/hooks")
		assert.Less(t, p.Stats().Limit, before/2)
		require.Equal(t, fmt.Sprintf("The limit fell from %d to %d because more tasks were failing.", before, p.Stats().Limit), fall.text("lastLimitMove/message"))

		limits, moves := make(map[int]bool), make(map[string]bool)
		for range 300 {
			feed(t, p, 1201, time.Second/10, query(1000))
			pool := r.get("/executors/hooks")
			limits[p.Stats().Limit], moves[pool.text("lastLimitMove/message")] = true, true
			require.Equal(t, fall.text("lastLimitMove/message"), pool.text("lastLimitFall/message"))
		}
		assert.Greater(t, len(limits), 2, "the limit has moved since")
		assert.LessOrEqual(t, len(moves), 2, "the fall, and the recovery")
	})
	bubble(t, "says when its maximum holds it back, for as long as it does", func(t *testing.T) {
		r, p := deferringRig(t, executor.Adaptive(20))
		task := query(100)
		feed(t, p, 600, 10*time.Second, task)
		for range 20 { // through the times when it tries fewer workers
			feed(t, p, 600, time.Second/2, task)
			require.Contains(t, r.diagnosis("hooks")["ceiling"], "would grow past its maximum of 20")
			require.Contains(t, r.get("/prometheus").String(), `executor_pool_at_ceiling{name="hooks"} 1`)
		}
		assert.InDelta(t, 38, r.suggested(), 1)
		assert.Equal(t, 1, r.logs.FilterMessage("pool is held back by its maximum size").Len())

		require.NoError(t, p.Reconfigure(func(c *executor.Config) { c.MaxPoolSize = 200 }))
		assert.NotContains(t, r.kinds(), "ceiling")
		feed(t, p, 600, 20*time.Second, task)
		assert.Empty(t, r.kinds())
		assert.Contains(t, r.get("/prometheus").String(), `executor_pool_at_ceiling{name="hooks"} 0`)
	})
	bubble(t, "is not held back by a maximum that is enough", func(t *testing.T) {
		r, p := deferringRig(t, executor.Adaptive(20))
		task := query(100)
		submitWith(t, p, 200, executor.TaskOptions{}, task)
		for range 20 {
			feed(t, p, 320, time.Second, task)
			require.NotContains(t, r.kinds(), "ceiling")
		}
	})
	bubble(t, "asks for no more workers when the downstream is what holds it back", func(t *testing.T) {
		r, p := deferringRig(t, executor.Adaptive(500))
		feed(t, p, 400, 20*time.Second, query(10))
		assert.Equal(t, []string{"rejecting", "saturated"}, r.kinds())
		assert.Regexp(t, `^\d+ of \d\d? workers busy, .* More workers would not help: past about (9|10|11) at once`, r.diagnosis("hooks")["saturated"])
		assert.NotContains(t, r.get("/executors/hooks").at("sizing"), "suggestedPoolSize")
	})
}

func TestAPoolThatGrowsFirstIsNotSaidToWaitForAFullQueue(t *testing.T) {
	t.Parallel()
	bubble(t, "", func(t *testing.T) {
		r, p := deferringRig(t, executor.Config{MaxPoolSize: 500, QueueCapacity: executor.Unbounded, Adaptive: true})
		feed(t, p, 400, 20*time.Second, query(10))
		assert.Regexp(t, `^The queue grew [^.]*\. More workers would not help[^.]*\.$`, r.diagnosis("hooks")["backlog"])
	})
}
