package poolfx_test

import (
	"context"
	"net/http"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

func TestACommandMadeAtRunTimeIsLoggedMeasuredAndShown(t *testing.T) {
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

func TestOfCommandsWithOneNameTheDeclaredOrTheLatestIsShown(t *testing.T) {
	a := startTenantApp(t, poolfx.Command("declared", command.Config{Timeout: time.Second}))
	shows := func(name, timeout string) bool {
		return strings.Contains(a.get("commands/"+name), `"timeout":"`+timeout+`"`)
	}
	hidden := a.newCommand("declared", command.Config{Timeout: 2 * time.Second})
	assert.True(t, shows("declared", "1s"))

	earlier := a.newCommand("pay", command.Config{Timeout: 3 * time.Second})
	later := a.newCommand("pay", command.Config{Timeout: 4 * time.Second})
	assert.True(t, shows("pay", "4s"))
	assert.Equal(t, 1, strings.Count(a.get("prometheus"), `command_active_calls{name="pay"}`))
	runtime.KeepAlive(later)

	collectUntil(t, func() bool { return shows("pay", "3s") })
	assert.True(t, shows("declared", "1s"), "nothing but the app holds it")
	runtime.KeepAlive([]any{hidden, earlier})
	require.NoError(t, a.Stop(bg))
}

func TestACommandThatShowsAgainHasNoRecentPast(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		a := startTenantApp(t)
		earlier := a.newCommand("pay", command.Config{})
		for range 10 {
			require.Error(t, callOnce(earlier, failing))
		}
		later := a.newCommand("pay", command.Config{Pool: "tenant"})
		time.Sleep(time.Minute)
		require.NoError(t, a.pools.Remove(bg, later.Config().Pool))
		assert.Contains(t, a.get("commands/pay"), `"failure":10`)
		assert.Contains(t, a.get("commands/pay"), `"diagnosis":[]`)
		runtime.KeepAlive([]any{earlier, later})
		a.requireStopWithin(t, 0)
	})
}

func TestACommandIsShownUntilItIsGarbageCollected(t *testing.T) {
	for _, isolation := range []command.Isolation{command.Thread, command.Semaphore} {
		t.Run(isolation.String(), func(t *testing.T) {
			a := startTenantApp(t)
			gone := func() bool { return ask(a.handler, "commands/pay").Code == http.StatusNotFound }
			release := make(chan struct{})
			func() {
				var own atomic.Pointer[command.Command] // its listener leads back to it
				own.Store(a.newCommand("pay", command.Config{Isolation: isolation, Timeout: time.Hour},
					command.WithStateListener(func(string, command.State, command.State) { own.Load().Stats() })))
				require.NoError(t, callOnce(own.Load(), succeeding))
				a.post("commands/pay", `{"timeout":"1h"}`)
				command.Queue(bg, own.Load(), func(context.Context) (int, error) { <-release; return 0, nil }, nil)
			}()
			for range 3 {
				runtime.GC()
			}
			assert.False(t, gone(), "it has a call in flight")

			stopScraping := a.scrapeUntil()
			close(release)
			collectUntil(t, gone)
			stopScraping()

			again := a.newCommand("pay", command.Config{Isolation: isolation, Timeout: time.Hour})
			assert.NotContains(t, a.get("commands/pay"), `"source":"actuator"`)
			runtime.KeepAlive(again)
			require.NoError(t, a.Stop(bg))
		})
	}
}

func TestCommandsDoNotKeepAStoppedAppAlive(t *testing.T) {
	a := startTenantApp(t, poolfx.Command("declared", command.Config{}))
	require.NoError(t, a.Stop(bg))
	registry := weak.Make(a.pools)
	collectUntil(t, func() bool { return registry.Value() == nil })
}
