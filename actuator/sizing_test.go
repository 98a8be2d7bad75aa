package actuator_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
)

func TestSizing(t *testing.T) {
	t.Parallel()
	bubble(t, "follows Little's law, and leaves room for consumer loops", func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("orders", executor.Config{CorePoolSize: 4})
		require.NoError(t, p.Execute(t.Context(), consumerLoop))
		assert.Contains(t, r.get("/executors/orders").text("sizing/message"), "not enough data")
		assert.Empty(t, r.get("/executors/orders").at("sizing/suggestedPoolSize"))

		feed(t, p, 10, time.Minute, sleeper(t, 10*time.Millisecond))
		feed(t, p, 50, 15*time.Second, sleeper(t, 250*time.Millisecond))
		sized := r.get("/executors/orders")
		assert.InDelta(t, 50, sized.number("sizing/arrivalsPerSecond"), 0.2, "rejected tasks are demand too")
		assert.InDelta(t, 0.25, sized.number("sizing/meanRunSeconds"), 1e-6)
		assert.EqualValues(t, 16+1, sized.number("sizing/suggestedPoolSize"))
		assert.Regexp(t, `^17 workers: (50|49)\.\d tasks a second × 250ms each = 12\.5 busy on average, sized for 80% use, plus 1 held`, sized.text("sizing/message"))

		time.Sleep(3 * time.Minute)
		assert.Contains(t, r.get("/executors/orders").text("sizing/message"), "not enough data")
	})

	bubble(t, "looks further back for slow tasks", func(t *testing.T) {
		r := newRig(t, everything).start()
		time.Sleep(time.Millisecond) // so that no task ties with a sample
		feed(t, r.pool("exports", executor.Fixed(30)), 1, time.Minute, sleeper(t, 14500*time.Millisecond))
		sized := r.get("/executors/exports")
		assert.EqualValues(t, 19, sized.number("sizing/suggestedPoolSize"))
		assert.EqualValues(t, 30.001, sized.number("sizing/windowSeconds"))
	})

	bubble(t, "warns of what the average hides", func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("bursty", executor.Config{CorePoolSize: 10, StuckAfter: time.Second})
		for range 5 {
			feed(t, p, 1000, 20*time.Millisecond, sleeper(t, 50*time.Millisecond))
			time.Sleep(time.Second)
		}
		assert.Regexp(t, "^2 workers: .* bursts", r.get("/executors/bursty").text("sizing/message"))
		hold(t, p, 1)
		time.Sleep(2 * time.Second)
		assert.Contains(t, r.get("/executors/bursty").text("sizing/message"), "stuck tasks are not counted")
	})

	for name, cfg := range map[string]executor.Config{
		"that rejects":  {CorePoolSize: 4, QueueCapacity: 100},
		"with no limit": executor.Fixed(4),
		"that may grow": {CorePoolSize: 4, MaxPoolSize: 50, QueueCapacity: 10_000},
	} {
		bubble(t, "keeps up from the start of an overload, in a pool "+name, func(t *testing.T) {
			r := newRig(t, everything).start()
			p, task := r.pool("orders", cfg), sleeper(t, 100*time.Millisecond)
			feed(t, p, 10, time.Minute+300*time.Millisecond, task)
			feed(t, p, 100, 1500*time.Millisecond, task)
			for range 24 {
				feed(t, p, 100, 500*time.Millisecond, task)
				sized := r.get("/executors/orders")
				require.EqualValues(t, 13, sized.number("sizing/suggestedPoolSize"), sized.text("sizing/message"))
			}
			assert.Regexp(t, `^13 workers: .* sized for 80% use$`, r.get("/executors/orders").text("sizing/message"))
		})
	}

	bubble(t, "keeps up when the tasks have just become slower", func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("orders", executor.Config{CorePoolSize: 4, QueueCapacity: 100})
		feed(t, p, 100, time.Minute, sleeper(t, 10*time.Millisecond))
		feed(t, p, 100, 3500*time.Millisecond, sleeper(t, 100*time.Millisecond))
		assert.EqualValues(t, 13, r.get("/executors/orders").number("sizing/suggestedPoolSize"))
	})

	bubble(t, "does not take a burst for the new load", func(t *testing.T) {
		r := newRig(t, everything).start()
		p, task := r.pool("orders", executor.Fixed(4)), sleeper(t, 100*time.Millisecond)
		feed(t, p, 10, time.Minute+500*time.Millisecond, task)
		submit(t, p, 1000, task)
		for range 10 {
			feed(t, p, 10, 300*time.Millisecond, task)
			assert.InDelta(t, 14, r.get("/executors/orders").number("sizing/suggestedPoolSize"), 1, "1,100 tasks in ten seconds")
		}
	})

	bubble(t, "counts the tasks in a long queue", func(t *testing.T) {
		r := newRig(t, everything).start()
		few, many := r.pool("few", executor.Fixed(4)), r.pool("many", executor.Fixed(10))
		submit(t, few, 2600, sleeper(t, 200*time.Millisecond))
		submit(t, many, 3050, sleeper(t, 200*time.Millisecond))
		time.Sleep(15100 * time.Millisecond)
		assert.Equal(t, "8 workers: 0.0 tasks a second × 200ms each = 0.0 busy on average, and the rest to clear the 2296 queued tasks within 1m0s",
			r.get("/executors/few").text("sizing/message"))
		assert.Regexp(t, "^10 workers: .*; fewer than it has would take longer to clear the 2290 queued tasks$", r.get("/executors/many").text("sizing/message"))
		assert.Regexp(t, `^2290 tasks are queued: .* waits about 4[56]`, r.diagnosis("many")["backlog"])
	})

	timesOut := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
	for name, c := range map[string]struct {
		oneIn   int
		failure executor.Task
		advised bool
	}{
		"gives no advice when every task times out":        {1, timesOut, false},
		"nor when every task fails at once":                {1, func(context.Context) error { return errors.New("refused") }, false},
		"nor when a few timeouts are most of the time":     {10, timesOut, false},
		"but does when a few failures take the usual time": {10, func(context.Context) error { time.Sleep(50 * time.Millisecond); return errors.New("no") }, true},
	} {
		bubble(t, name, func(t *testing.T) {
			r := newRig(t, everything).start()
			p := r.pool("orders", executor.Config{CorePoolSize: 50, QueueCapacity: 10, TaskTimeout: 2 * time.Second})
			for i := range 2000 {
				task := sleeper(t, 50*time.Millisecond)
				if i%c.oneIn == 0 {
					task = c.failure
				}
				feed(t, p, 100, time.Millisecond, task)
			}
			sized := r.get("/executors/orders")
			assert.Equal(t, c.advised, sized.at("sizing/suggestedPoolSize") != "", sized.text("sizing/message"))
			if !c.advised {
				assert.Regexp(t, `^no advice: \d+ of the last \d+ attempts failed`, sized.text("sizing/message"))
			}
		})
	}

	bubble(t, "has no advice for a pool that is being removed", func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("tenant", executor.Config{CorePoolSize: 2, MaxPoolSize: 9, QueueCapacity: 5000})
		feed(t, p, 100, 10*time.Second, sleeper(t, 100*time.Millisecond))
		go func() { assert.NoError(t, r.pools.Remove(context.Background(), "tenant")) }()
		for range 3 {
			feed(t, p, 100, 2*time.Second, sleeper(t, 0))
			assert.JSONEq(t, `{"message":"no advice: the pool is stopping"}`, r.get("/executors/tenant").at("sizing"))
			found := r.diagnosis("tenant")
			assert.Regexp(t, `^The pool is being removed: \d+ tasks refused`, found["closed"])
			assert.Regexp(t, `^The pool is stopping, and has \d+ queued tasks to finish\.$`, found["backlog"])
		}
		time.Sleep(time.Minute)
	})

	bubble(t, "says when it cannot know", func(t *testing.T) {
		r := newRig(t, everything).start()
		feed(t, r.pool("untimed", executor.Config{CorePoolSize: 9, DisableTiming: true}), 50, 5*time.Second, sleeper(t, time.Millisecond))
		assert.Equal(t, "not enough data: timing is off for this pool", r.get("/executors/untimed").text("sizing/message"))
		feed(t, r.pool("slowed", executor.Config{CorePoolSize: 1, Rejection: executor.CallerRuns}), 100, 10*time.Second, sleeper(t, 50*time.Millisecond))
		assert.Contains(t, r.get("/executors/slowed").text("sizing/message"), "demand may be higher")
	})
}
