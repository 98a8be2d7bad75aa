package actuator_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
)

// diagnosis returns a pool's findings by kind.
func (r *rig) diagnosis(pool string) map[string]string { return r.findingsAt("/executors/" + pool) }

func (r *rig) findingsAt(path string) map[string]string {
	byKind := make(map[string]string)
	for _, f := range decoded[[]struct{ Kind, Message string }](r.t, []byte(r.get(path).at("diagnosis"))) {
		byKind[f.Kind] = f.Message
	}
	return byKind
}

func consumerLoop(ctx context.Context) error {
	ctx, cancel := executor.UntilDrain(ctx)
	defer cancel()
	<-ctx.Done()
	return nil
}

func TestDiagnosis(t *testing.T) {
	t.Parallel()
	bubble(t, "finds overload, logs it once a minute, and clears after a resize", func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("orders", executor.Config{CorePoolSize: 2, QueueCapacity: 10})
		task := sleeper(t, 200*time.Millisecond)
		feed(t, p, 5, 30*time.Second, task)
		assert.Empty(t, r.diagnosis("orders"))
		assert.Zero(t, r.logs.Len())

		feed(t, p, 40, 90*time.Second, task)
		found := r.diagnosis("orders")
		assert.Regexp(t, `^(299|30[01]) of (399|40[01]) tasks \(75%\) rejected in the last 10s\.$`, found["rejecting"])
		assert.Regexp(t, `^2 of 2 workers busy, and the queue holds (9|10) of 10\.$`, found["saturated"])
		assert.Equal(t, 2, r.logs.FilterMessage("pool is saturated").Len())
		logged := r.logs.FilterMessage("pool is rejecting tasks").All()
		require.Len(t, logged, 2)
		assert.Contains(t, logged[1].ContextMap()["diagnosis"], "(75%) rejected in the last 10s.")
		assert.Regexp(t, `^1[01] workers: `, logged[1].ContextMap()["suggestedSize"])

		size := r.get("/executors/orders").number("sizing/suggestedPoolSize")
		r.post("/executors/orders", fmt.Sprintf(`{"corePoolSize":%v}`, size))
		feed(t, p, 40, 12*time.Second, task)
		assert.Empty(t, r.diagnosis("orders"))
	})

	bubble(t, "words each policy", func(t *testing.T) {
		r := newRig(t, everything)
		for policy, want := range map[executor.Policy]string{
			executor.Discard:       "1 of 3 tasks (33%) rejected and discarded in the last 1s.",
			executor.DiscardOldest: "1 of 3 tasks (33%) dropped to make room in the last 1s.",
			executor.CallerRuns:    "1 of 3 tasks (33%) rejected and run by the submitter in the last 1s.",
		} {
			p := r.pool(policy.String(), executor.Config{CorePoolSize: 1, QueueCapacity: 1, Rejection: policy})
			hold(t, p, 2)
			require.NoError(t, p.Execute(t.Context(), sleeper(t, 0)))
			assert.Equal(t, want, r.diagnosis(p.Name())["rejecting"])
		}
		go hold(t, r.pool("block", executor.Config{CorePoolSize: 1, Rejection: executor.Block}), 2)
		synctest.Wait()
		assert.Equal(t, map[string]string{"saturated": "1 of 1 worker busy, and there is no queue. 1 submitter is blocked."}, r.diagnosis("block"))
	})

	bubble(t, "finds a queue that grows, but not a short one that drains", func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("mail", executor.Config{CorePoolSize: 1, MaxPoolSize: 50, QueueCapacity: 10_000})
		feed(t, p, 20, 3*time.Second, sleeper(t, 100*time.Millisecond))
		assert.Empty(t, r.diagnosis("mail"), "a burst")
		feed(t, p, 20, 17*time.Second, sleeper(t, 100*time.Millisecond))
		assert.Regexp(t, `^The queue grew from \d+ to \d+ in the last 10s\. The pool grows past its core size of 1 only once`, r.diagnosis("mail")["backlog"])
		time.Sleep(11 * time.Second)
		assert.Empty(t, r.diagnosis("mail"))
	})

	bubble(t, "leaves consumer loops alone until they starve other work", func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("consumers", executor.Config{CorePoolSize: 1})
		require.NoError(t, p.Execute(t.Context(), consumerLoop))
		time.Sleep(5 * time.Minute)
		assert.Empty(t, r.diagnosis("consumers"))
		assert.Zero(t, r.logs.Len())

		r.post("/executors/consumers", `{"queueCapacity":5}`)
		hold(t, p, 1)
		time.Sleep(6 * time.Second)
		assert.Equal(t, map[string]string{"backlog": "1 task is queued, but every worker is held by a long-lived task."}, r.diagnosis("consumers"))
	})

	bubble(t, "finds failing tasks", func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("sync", executor.Single())
		twoOfThreeFail := func() {
			submit(t, p, 2, refuse)
			submit(t, p, 1, sleeper(t, 0))
			after(time.Second)
		}
		for range 4 {
			twoOfThreeFail()
		}
		assert.Empty(t, r.diagnosis("sync"), "too few to judge")
		twoOfThreeFail()
		assert.Equal(t, "10 of 15 tasks (67%) failed in the last 5s.", r.diagnosis("sync")["failing"])
	})

	bubble(t, "logs 200 troubled pools at ten a second", func(t *testing.T) {
		r := newRig(t, everything).start()
		for i := range 200 {
			hold(t, r.pool(fmt.Sprint("pool-", i), executor.Config{CorePoolSize: 1}), 1)
		}
		time.Sleep(1500 * time.Millisecond)
		assert.Equal(t, 10, r.logs.Len())
		time.Sleep(time.Second)
		assert.EqualValues(t, 190, r.logs.FilterMessage("more findings than are logged in a second").All()[0].ContextMap()["suppressed"])
		time.Sleep(24 * time.Second)
		assert.Len(t, r.logged("pool is saturated"), 200)
	})
}

func waitForLock(t *testing.T) executor.Task {
	return func(context.Context) error { <-t.Context().Done(); return nil }
}

func TestStuckTasks(t *testing.T) {
	bubble(t, "are reported with their own stacks", func(t *testing.T) {
		r := newRig(t, everything).start()
		p := r.pool("reports", executor.Config{CorePoolSize: 1, QueueCapacity: 10, StuckAfter: 2 * time.Second})
		require.NoError(t, p.Execute(t.Context(), sleeper(t, 4*time.Second)))
		require.NoError(t, p.Execute(t.Context(), waitForLock(t)))
		time.Sleep(2 * time.Second)
		assert.Empty(t, r.diagnosis("reports"))

		time.Sleep(1500 * time.Millisecond)
		pool := r.get("/executors/reports", bearer...)
		assert.Equal(t, "1 task has run for over 2s: the oldest, on reports-0, for 3.5s.", pool.text("diagnosis/0/message"))
		assert.Contains(t, pool.text("diagnosis/0/tasks/0/stack"), "sleeper")
		assert.Equal(t, "true", pool.at("busyWorkers/0/stuck"))
		assert.EqualValues(t, 1, r.get("/metrics/executor.stuck").number("measurements/0/value"))
		assert.EqualValues(t, pool.number("diagnosis/0/tasks/0/goroutine"), r.logs.FilterMessage("pool has a stuck task").All()[0].ContextMap()["goroutine"])

		time.Sleep(3 * time.Second) // the same worker, and another task
		assert.Contains(t, r.get("/executors/reports", bearer...).text("diagnosis/0/tasks/0/stack"), "waitForLock")
	})

	bubble(t, "are listed up to fifty, and the rest counted", func(t *testing.T) {
		r := newRig(t, everything)
		submit(t, r.pool("reports", executor.Fixed(53)), 53, waitForLock(t))
		time.Sleep(2 * time.Minute)
		pool := r.get("/executors/reports", bearer...)
		assert.Contains(t, pool.text("diagnosis/0/tasks/49/stack"), "waitForLock")
		assert.Empty(t, pool.at("diagnosis/0/tasks/50"))
		assert.Equal(t, "3", pool.at("diagnosis/0/moreTasks"))
	})
}

func TestDashboardChartsOnlyOpenPoolsOverTwoMinutes(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, everything).start()
		r.pool("folded", executor.Single())
		time.Sleep(time.Millisecond) // so that no task ties with a sample
		feed(t, r.pool("open", executor.Config{CorePoolSize: 1}), 10, 3*time.Minute, sleeper(t, 150*time.Millisecond))
		data := r.get("/dashboard/data?open=open")
		assert.Empty(t, data.at("executors/0/chart"))
		assert.Empty(t, data.at("executors/1/chart/120"))
		assert.JSONEq(t, `{"age":0.001,"arrived":10,"completed":5,"refused":5,"wait":0,"run":0.14975}`, data.at("executors/1/chart/119"))
	})
}
