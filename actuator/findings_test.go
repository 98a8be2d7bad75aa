package actuator_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

// logged returns the diagnosis in each line of the log that has the headline.
func (r *rig) logged(headline string) (messages []string) {
	for _, line := range r.logs.FilterMessage(headline).All() {
		messages = append(messages, line.ContextMap()["diagnosis"].(string))
	}
	return messages
}

func submit(t *testing.T, p *executor.Pool, n int, task executor.Task) {
	for range n {
		require.NoError(t, p.Execute(t.Context(), task))
	}
}

func TestALongWaitIsABacklog(t *testing.T) {
	t.Parallel()
	for name, cfg := range map[string]executor.Config{
		"with no limit":       executor.Fixed(4),
		"far below the limit": {CorePoolSize: 4, QueueCapacity: 100_000},
		"with timing off":     {CorePoolSize: 4, QueueCapacity: executor.Unbounded, DisableTiming: true},
	} {
		bubble(t, "in a steady queue "+name, func(t *testing.T) {
			r := newRig(t, everything).start()
			p, task := r.pool("orders", cfg), sleeper(t, 200*time.Millisecond)
			submit(t, p, 2400, task)
			feed(t, p, 20, 90*time.Second, task)
			const want = `^2(39|40)\d tasks are queued: at (20\.\d|19\.\d) a second, a new one waits about (1m5[7-9]s|2m[0-3]s)\.$`
			assert.Regexp(t, want, r.diagnosis("orders")["backlog"])
			require.Len(t, r.logged("pool has a backlog"), 2)
			assert.Regexp(t, want, r.logged("pool has a backlog")[1])
		})
	}

	bubble(t, "in a queue that drains, until the wait is short", func(t *testing.T) {
		r := newRig(t, everything).start()
		submit(t, r.pool("import", executor.Fixed(4)), 2400, sleeper(t, 200*time.Millisecond))
		time.Sleep(30 * time.Second)
		assert.Contains(t, r.diagnosis("import")["backlog"], "waits about 1m")
		time.Sleep(70 * time.Second)
		assert.Regexp(t, `waits about (19|20)`, r.diagnosis("import")["backlog"])
		time.Sleep(11 * time.Second)
		assert.Empty(t, r.diagnosis("import"))
	})

	bubble(t, "behind tasks that take longer than the window", func(t *testing.T) {
		r := newRig(t, everything).start()
		submit(t, r.pool("exports", executor.Fixed(2)), 42, sleeper(t, 25*time.Second))
		time.Sleep(20 * time.Second)
		assert.Equal(t, "40 tasks are queued, and none has finished in the last 19s.", r.diagnosis("exports")["backlog"])
		for range 100 {
			time.Sleep(time.Second)
			require.Contains(t, r.diagnosis("exports"), "backlog")
		}
	})

	bubble(t, "but a long queue of quick tasks is not, nor one task for each worker", func(t *testing.T) {
		r := newRig(t, everything).start()
		quick, task := r.pool("quick", executor.Fixed(4)), sleeper(t, 20*time.Millisecond)
		submit(t, quick, 500, task)
		submit(t, r.pool("slow", executor.Fixed(4)), 8, sleeper(t, 50*time.Second))
		feed(t, quick, 200, 20*time.Second, task)
		assert.Empty(t, r.diagnosis("quick"))
		assert.Empty(t, r.diagnosis("slow"))
	})
}

func TestAClosedPoolInARunningApp(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*executor.Pool){
		"Close":       func(p *executor.Pool) { _ = p.Close(context.Background()) },
		"Shutdown":    (*executor.Pool).Shutdown,
		"ShutdownNow": func(p *executor.Pool) { p.ShutdownNow() },
	} {
		bubble(t, "is a finding while it refuses work after "+name, func(t *testing.T) {
			r := newRig(t, everything).start()
			p := r.pool("orders", executor.Config{CorePoolSize: 1, Rejection: executor.CallerRuns})
			end(p)
			assert.Empty(t, r.diagnosis("orders"), "nobody uses it")
			feed(t, p, 50, 5*time.Second, sleeper(t, 0))
			assert.Equal(t, map[string]string{"closed": "The pool is shut down, though the app is not stopping: 250 tasks refused in the last 5s."}, r.diagnosis("orders"))
			assert.Len(t, r.logged("pool is shut down, and still gets tasks"), 1)

			require.NoError(t, r.pools.Close(t.Context()))
			assert.Empty(t, r.diagnosis("orders"), "now the app is stopping")
		})
	}
}

// commandRig has one command, named pay.
func commandRig(t *testing.T, cfg command.Config) (*rig, *command.Command) {
	pools := newRegistry(t)
	c, err := command.New(pools, "pay", cfg)
	require.NoError(t, err)
	return rigOn(t, pools, everything).start(), c
}

// callHung calls a dependency that never answers, and gives up after a while.
func callHung(t *testing.T, c *command.Command, patience time.Duration) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	_, _ = command.Execute(ctx, c, func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() }, nil)
}

func TestCommandFindings(t *testing.T) {
	t.Parallel()
	findings := func(r *rig) map[string]string { return r.findingsAt("/commands/pay") }

	bubble(t, "calls that are mostly canceled", func(t *testing.T) {
		r, c := commandRig(t, command.Config{Timeout: 5 * time.Second})
		for range 13 {
			require.NoError(t, call(c, nil))
		}
		for range 12 {
			callHung(t, c, 100*time.Millisecond)
		}
		assert.NotContains(t, findings(r), "canceled", "fewer than half")
		for range 14 {
			callHung(t, c, 100*time.Millisecond)
		}
		assert.Equal(t, map[string]string{"failing": "The last 26 calls have failed, the first of them 3s ago.", "canceled": "26 of 39 calls (67%) were canceled by their callers in the last 3s. " +
			"If the dependency is slow, set the timeout of 5s below the callers' deadlines, so that they get the fallback."}, findings(r))
		require.Len(t, r.logged("command's calls are mostly canceled"), 1)
		assert.Equal(t, "pay", r.logs.FilterMessage("command's calls are mostly canceled").All()[0].ContextMap()["command"])
	})

	for field, want := range map[string]struct{ kind, headline string }{
		"forceOpen":   {"open", "command's breaker is open"},
		"forceClosed": {"forced", "command's breaker is forced closed"},
	} {
		bubble(t, "a breaker left with "+field, func(t *testing.T) {
			r, _ := commandRig(t, command.Config{})
			r.post("/commands/pay", `{"breaker":{"`+field+`":true}}`)
			time.Sleep(90 * time.Second)
			assert.Contains(t, findings(r)[want.kind], "The breaker is forced")
			assert.Len(t, r.logged(want.headline), 2)
			r.post("/commands/pay", `{"breaker":{"`+field+`":false}}`)
			assert.Empty(t, findings(r))
		})
	}

	bubble(t, "a tripped breaker is logged only while calls come", func(t *testing.T) {
		r, c := commandRig(t, command.Config{})
		for range 25 {
			require.Error(t, call(c, errors.New("declined")))
		}
		time.Sleep(time.Hour)
		assert.Equal(t, map[string]string{
			"open":    "The breaker has tripped, and no call has come in the last 10s.",
			"failing": "The last 20 calls have failed, the first of them 1h0m0s ago.",
		}, findings(r))
		assert.Equal(t, []string{"The breaker has tripped: 5 calls short-circuited in the last 1s. The commonest error is “declined”."}, r.logged("command's breaker is open"))
		assert.Len(t, r.logged("command's calls are failing"), 1)
	})

	bubble(t, "calls that find no room", func(t *testing.T) {
		r, c := commandRig(t, command.Config{Isolation: command.Semaphore, MaxConcurrent: 1, Timeout: time.Minute})
		go callHung(t, c, 2*time.Second)
		synctest.Wait()
		require.Error(t, call(c, nil))
		time.Sleep(3 * time.Second)
		assert.Equal(t, map[string]string{"rejecting": "1 call rejected for want of room in the last 3s."}, findings(r))
		assert.Len(t, r.logged("command is rejecting calls"), 1)
	})
}
