package poolfx_test

import (
	"context"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

func TestRateAndPauseCanBeSetEverywhere(t *testing.T) {
	for text, rate := range map[string]float64{"50": 50, "50/s": 50, "100/m": 100.0 / 60, "1800 / h": 0.5, "0.5": 0.5, "0": 0} {
		t.Run(text, func(t *testing.T) {
			assertSet := func(c *configured) {
				t.Helper()
				assert.Equal(t, []any{rate, true}, []any{c.orders().Rate, c.orders().Paused})
			}
			assertSet(newConfigured(t, orderPool("rate: "+text, "paused: true")))

			c := newConfigured(t, orderPool("rate: 7"), served)
			c.post("executors/orderPool", `{"rate": "`+text+`", "paused": true}`)
			assertSet(c)

			t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_RATE", text)
			t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_PAUSED", "true")
			assertSet(newConfigured(t, orderPool("rate: 7")))
		})
	}
	t.Run("as a number in JSON", func(t *testing.T) {
		c := newConfigured(t, "", served)
		for text, rate := range map[string]float64{"2.5": 2.5, "1e3": 1000, "1e-7": 1e-7} { // the last is how JavaScript prints it
			c.post("executors/orderPool", `{"rate": `+text+`}`)
			assert.Equal(t, rate, c.orders().Rate)
		}
	})
}

func TestAnInvalidRateNamesItsSetting(t *testing.T) {
	for _, text := range []string{"-1", "fast", "50/week", "50/", "/s", "NaN", "Inf", "1e999", "5/2s", "0x10"} {
		t.Run(text, func(t *testing.T) {
			assert.ErrorContains(t, newConfigured(t, orderPool("rate: "+text)).Err(), "orderPool.rate")

			c := newConfigured(t, orderPool("rate: 7"), served)
			w := c.request("POST", "executors/orderPool", `{"rate": "`+text+`"}`)
			assert.Equal(t, http.StatusBadRequest, w.Code)
			assert.Contains(t, w.Body.String(), "rate")
			assert.Equal(t, 7.0, c.orders().Rate)

			t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_RATE", text)
			assert.ErrorContains(t, newConfigured(t, "").Err(), "POOLFX_EXECUTORS_ORDERPOOL_RATE")
		})
	}
}

func TestAnAppsStopResumesAPausedPoolAtItsRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a poolA
		var closed atomic.Bool
		var ran, saved atomic.Int32
		count := func(n *atomic.Int32) error {
			assert.False(t, closed.Load(), "the database is closed")
			n.Add(1)
			return nil
		}
		app := startApp(t, poolfx.Module, fx.Populate(&a), hookOf(fx.StopHook(func() { closed.Store(true) })),
			poolfx.Pool("a", executor.Config{CorePoolSize: 4, QueueCapacity: 100, Rate: 10, Paused: true}))
		saving := executor.TaskOptions{OnAbandon: func(context.Context, error) error { return count(&saved) }}
		for range 21 {
			require.NoError(t, a.Execute(bg, func(context.Context) error { return count(&ran) }))
			require.NoError(t, a.ExecuteWith(bg, saving, func(context.Context) error { return count(&ran) }))
		}
		took, err := app.stop()
		require.NoError(t, err)
		assert.Equal(t, []any{int32(21), int32(21), 2 * time.Second}, []any{ran.Load(), saved.Load(), took})
	})
}

func TestAWaitForTheRateIsNoStall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a poolA
		var answer error
		app := startApp(t, poolfx.Module, fx.Populate(&a), poolfx.Pool("a", executor.Config{CorePoolSize: 1, QueueCapacity: 10, Rate: 1.0 / 8}),
			hookOf(fx.StopHook(func() { answer = <-request(func() error { return a.Execute(bg, taking(0, nil)) }) })))
		require.NoError(t, a.Execute(bg, taking(0, nil)))
		took, err := app.stop()
		assert.Equal(t, []any{nil, nil, 8 * time.Second}, []any{err, answer, took})
	})
}

func TestABacklogThatOutlastsTheStopIsSavedBeforeTheDatabaseCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var a poolA
		var ran, saved atomic.Int32
		app := startApp(t, poolfx.Module, fx.Populate(&a), poolfx.Pool("a", executor.Config{CorePoolSize: 4, QueueCapacity: 1000, Rate: 10}),
			hookOf(fx.StopHook(func() { assert.EqualValues(t, 1000, ran.Load()+saved.Load()) })))
		saving := executor.TaskOptions{OnAbandon: func(context.Context, error) error { time.Sleep(2 * time.Millisecond); saved.Add(1); return nil }}
		for range 1000 {
			require.NoError(t, a.ExecuteWith(bg, saving, func(context.Context) error { ran.Add(1); return nil }))
		}
		_, err := app.stop()
		require.NoError(t, err)
		assert.LessOrEqual(t, ran.Load(), int32(150))
	})
}
