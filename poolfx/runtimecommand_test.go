package poolfx_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

func TestACommandMadeAtRunTimeIsLoggedMeasuredAndShown(t *testing.T) {
	t.Parallel()
	bubble(t, "", func(t *testing.T) {
		a := startTenantApp(t, poolfx.Command("declared", command.Config{Breaker: command.BreakerConfig{MinRequests: 1}}))
		var heard []command.State
		c := a.newCommand("pay", command.Config{Breaker: command.BreakerConfig{MinRequests: 1}},
			command.WithStateListener(func(_ string, _, to command.State) { heard = append(heard, to) }))
		require.Error(t, callOnce(c, failing))
		time.Sleep(2 * time.Second)

		moves := a.logs.FilterMessage("circuit breaker changed state").All()
		require.Len(t, moves, 1)
		assert.Equal(t, map[string]any{"command": "pay", "from": "CLOSED", "to": "OPEN"}, moves[0].ContextMap())
		assert.Equal(t, 1, a.logs.FilterMessage("command's breaker is open").Len())
		assert.Contains(t, a.get("prometheus"), `command_calls_total{name="pay",outcome="failure"} 1`)
		assert.Contains(t, a.get("dashboard/data"), `"name":"pay","state":"OPEN"`)

		a.post("commands/pay", `{"breaker":{"forceClosed":true}}`)
		assert.NoError(t, callOnce(c, succeeding))
		assert.Equal(t, []command.State{command.Open, command.Closed}, heard)
		a.requireStopWithin(t, 0)
	})
}

func TestAnAppHasOneCommandOfEachName(t *testing.T) {
	t.Parallel()
	a := startTenantApp(t, poolfx.Command("pay", command.Config{Timeout: 3 * time.Second}))
	declared := a.newCommand("pay", command.Config{Timeout: 3 * time.Second})
	require.NoError(t, callOnce(declared, succeeding))
	assert.Contains(t, a.get("prometheus"), `command_calls_total{name="pay",outcome="success"} 1`)

	_, err := command.New(a.pools, "pay", command.Config{Timeout: 4 * time.Second})
	require.ErrorContains(t, err, `command "pay": duplicate name: the registry has this command with a timeout of "3s", not "4s"`)

	a.post("commands/pay", `{"timeout":"5s"}`)
	assert.Same(t, declared, a.newCommand("pay", command.Config{Timeout: 3 * time.Second}), "an operator's change does not break the code")
	assert.Equal(t, 5*time.Second, declared.Config().Timeout)
	require.NoError(t, a.Stop(bg))
}

func TestACommandWhosePoolIsBeingRemovedIsNotReturnedAgain(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		a := startTenantApp(t)
		first := a.newCommand("pay", command.Config{})
		pool, _ := a.pools.Get("pay")
		a.submit(pool, 1, takingASecond)
		removed := request(func() error { return a.pools.Remove(bg, "pay") })
		_, err := command.New(a.pools, "pay", command.Config{})
		require.ErrorIs(t, err, executor.ErrShutdown)
		require.NoError(t, <-removed)
		assert.NotSame(t, first, a.newCommand("pay", command.Config{}))
		a.requireStopWithin(t, 0)
	})
}

func TestACommandIsShownUntilItIsClosed(t *testing.T) {
	t.Parallel()
	for _, isolation := range []command.Isolation{command.Thread, command.Semaphore} {
		bubble(t, isolation.String(), func(t *testing.T) {
			a := startTenantApp(t)
			cfg := command.Config{Isolation: isolation, Timeout: time.Hour}
			c := a.newCommand("pay", cfg)
			for range 10 {
				require.Error(t, callOnce(c, failing))
			}
			a.post("commands/pay", `{"timeout":"2h"}`)
			inFlight := command.Queue(bg, c, func(context.Context) (int, error) { time.Sleep(time.Minute); return 7, nil }, nil)

			c.Close()
			assert.Equal(t, http.StatusNotFound, ask(a.handler, "commands/pay").Code)
			require.ErrorIs(t, callOnce(c, succeeding), executor.ErrShutdown)
			got, err := inFlight.Get(bg)
			require.NoError(t, err)
			assert.Equal(t, 7, got)

			assert.NotSame(t, c, a.newCommand("pay", cfg))
			c.Close() // which leaves the new one its name
			assert.NotContains(t, a.get("commands/pay"), `"source":"actuator"`)
			assert.Contains(t, a.get("commands/pay"), `"failure":0`)
			assert.Contains(t, a.get("commands/pay"), `"diagnosis":[]`)
			a.requireStopWithin(t, 0)
		})
	}
}

func TestAClosedCommandIsGarbageCollected(t *testing.T) {
	a := startTenantApp(t)
	c := a.newCommand("pay", command.Config{Timeout: time.Hour})
	require.NoError(t, callOnce(c, succeeding))
	a.post("commands/pay", `{"timeout":"2h"}`)
	c.Close()
	closed := weak.Make(c)
	collectUntil(t, func() bool { return closed.Value() == nil })
	require.NoError(t, a.Stop(bg))
}

func TestCommandsDoNotKeepAStoppedAppAlive(t *testing.T) {
	a := startTenantApp(t, poolfx.Command("declared", command.Config{}))
	require.NoError(t, a.Stop(bg))
	registry := weak.Make(a.pools)
	collectUntil(t, func() bool { return registry.Value() == nil })
}
