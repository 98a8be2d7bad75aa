package command_test

import (
	"encoding/json"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

func TestZeroConfigHasHystrixsDefaults(t *testing.T) {
	pools := newRegistry(t)
	c, err := command.New(pools, "orders", command.Config{}, nil, command.WithStateListener(nil))
	require.NoError(t, err)
	assert.Equal(t, "orders", c.Name())
	assert.Equal(t, command.Config{
		Group: "orders", Pool: "orders", MaxConcurrent: 10, Timeout: time.Second, FallbackMaxConcurrent: 10,
		Breaker: command.BreakerConfig{MinRequests: 20, ErrorPercent: 50, Window: 10 * time.Second, SleepWindow: 5 * time.Second},
	}, c.Config())

	pool, ok := pools.Get("orders")
	require.True(t, ok)
	assert.Equal(t, executor.Config{CorePoolSize: 10, MaxPoolSize: 10, KeepAlive: time.Minute, AllowCoreTimeout: true, ThreadNameFormat: "orders-%d"}, pool.Config())
}

func TestCommandsWithOneKeyShareAPool(t *testing.T) {
	pools := newRegistry(t)
	var builders sync.WaitGroup
	for name, cfg := range map[string]command.Config{
		"shop":     {},
		"get":      {Group: "shop"},
		"put":      {Group: "other", Pool: "shop"},
		"poolless": {Isolation: command.Semaphore},
	} {
		builders.Go(func() {
			c, err := command.New(pools, name, cfg)
			if assert.NoError(t, err) {
				_, err = command.Execute(bg, c, healthy, nil)
				assert.NoError(t, err)
			}
		})
	}
	builders.Wait()
	require.Len(t, pools.Pools(), 1)
	assert.Equal(t, "shop", pools.Pools()[0].Name())
	assert.EqualValues(t, 3, pools.Pools()[0].Stats().Completed)
}

func TestInvalidSettingsNameTheCommandAndTheSetting(t *testing.T) {
	type breaker = command.BreakerConfig
	for want, cfg := range map[string]command.Config{
		`Group is " "`:                {Group: " "},
		`Pool is "\xff"`:              {Pool: "\xff"},
		"Isolation is 2":              {Isolation: 2},
		"MaxConcurrent is -1":         {MaxConcurrent: -1},
		"Timeout is -1s":              {Timeout: -time.Second},
		"FallbackMaxConcurrent is -1": {FallbackMaxConcurrent: -1},
		"Breaker.MinRequests is -1":   {Breaker: breaker{MinRequests: -1}},
		"Breaker.ErrorPercent is -1":  {Breaker: breaker{ErrorPercent: -1}},
		"Breaker.ErrorPercent is 101": {Breaker: breaker{ErrorPercent: 101}},
		"Breaker.Window is -1ns":      {Breaker: breaker{Window: -1}},
		"Breaker.SleepWindow is -1ns": {Breaker: breaker{SleepWindow: -1}},
	} {
		pools := newRegistry(t)
		_, err := command.New(pools, "orders", cfg)
		assert.ErrorContains(t, err, `command "orders": `+want)
		assert.Empty(t, pools.Pools(), "an invalid command creates no pool")

		f := modes[0].buildOn(t, pools, command.Config{})
		before := f.Config()
		assert.ErrorContains(t, f.Reconfigure(func(c *command.Config) { *c = cfg }), `command "orders": `+want)
		assert.Equal(t, before, f.Config())
	}
}

func TestBadArgumentsAreErrors(t *testing.T) {
	pools := executor.NewRegistry()
	_, err := command.New(pools, " ", command.Config{})
	assert.ErrorContains(t, err, "the name must be")
	_, err = command.New(nil, "orders", command.Config{})
	assert.ErrorContains(t, err, "the registry is nil")
	require.NoError(t, pools.Close(bg))
	_, err = command.New(pools, "orders", command.Config{})
	assert.ErrorIs(t, err, executor.ErrShutdown)

	for _, m := range modes {
		f := m.build(t, command.Config{})
		assert.ErrorContains(t, f.try(nil), `command "orders": run is nil`)
		_, err = f.call(nil, healthy, cached) //nolint:staticcheck // the mistake under test
		assert.ErrorContains(t, err, "the context is nil")
		assert.ErrorContains(t, fixture{mode: m}.try(healthy), "the command is nil")
		assert.ErrorContains(t, f.Reconfigure(nil), "edit is nil")
		assert.Equal(t, command.Stats{}, f.counts())
	}
}

func TestExtremeDurationsDoNotOverflow(t *testing.T) {
	for _, d := range []time.Duration{1, forever} {
		inModes(t, modes, func(t *testing.T, m mode) {
			f := m.build(t, command.Config{Timeout: forever, Breaker: command.BreakerConfig{MinRequests: 1, Window: d, SleepWindow: forever}})
			time.Sleep(time.Hour)
			require.NoError(t, f.try(watchful))
			f.play(t, "f")
			time.Sleep(time.Hour)
			assert.ErrorIs(t, f.try(healthy), command.ErrOpen)
		})
	}
}

func TestIsolationAsText(t *testing.T) {
	var got []command.Isolation
	require.NoError(t, json.Unmarshal([]byte(`["SEMAPHORE", "Thread"]`), &got))
	text, err := json.Marshal(got)
	require.NoError(t, err)
	assert.JSONEq(t, `["semaphore", "thread"]`, string(text))
	assert.EqualError(t, got[0].UnmarshalText([]byte("process")), `unknown isolation "process": use thread or semaphore`)
	assert.Equal(t, "Isolation(7) State(7)", command.Isolation(7).String()+" "+command.State(7).String())
}

func TestReconfigureSeesDeclaredValuesAndRefusesWhatIsFixed(t *testing.T) {
	f := modes[0].build(t, command.Config{})
	for want, edit := range map[string]func(*command.Config){
		`Group cannot change from "orders" to "x"`:             func(c *command.Config) { c.Group = "x" },
		`Pool cannot change from "orders" to "x"`:              func(c *command.Config) { c.Pool = "x" },
		`Isolation cannot change from "thread" to "semaphore"`: func(c *command.Config) { c.Isolation = command.Semaphore },
	} {
		assert.ErrorContains(t, f.Reconfigure(func(c *command.Config) {
			c.Timeout = time.Hour
			edit(c)
		}), want)
	}
	assert.Panics(t, func() { _ = f.Reconfigure(func(*command.Config) { panic("boom") }) })
	assert.NoError(t, f.Reconfigure(func(c *command.Config) {
		assert.Equal(t, command.Config{}, *c)
		*c = f.Config() // spelling out a default changes nothing
	}))
}

func TestNewTimeoutAppliesToNewCallsOnly(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		f := m.build(t, command.Config{})
		start := time.Now()
		for _, timeout := range []time.Duration{3 * time.Second, time.Second, 4 * time.Second, 2 * time.Second} {
			require.NoError(t, f.Reconfigure(func(c *command.Config) { c.Timeout = timeout }))
			f.begin(bg, deaf(time.Minute), nil)
		}
		for n := range 4 {
			time.Sleep(time.Until(start.Add(time.Duration(n+1)*time.Second + 1)))
			assert.EqualValues(t, n+1, f.Stats().TimedOut)
		}
		time.Sleep(time.Minute)
	})
}

func TestSemaphoreIsResizedLive(t *testing.T) {
	inModes(t, modes[2:], func(t *testing.T, m mode) {
		f := m.build(t, command.Config{MaxConcurrent: 1})
		resize := func(n int) { require.NoError(t, f.Reconfigure(func(c *command.Config) { c.MaxConcurrent = n })) }
		short := f.begin(bg, deaf(time.Millisecond), nil)
		resize(2)
		long := f.begin(bg, deaf(2*time.Millisecond), nil)
		resize(1)
		require.NoError(t, short())
		assert.EqualError(t, f.try(healthy), `command "orders": semaphore is full (MaxConcurrent 1)`)
		require.NoError(t, long())
		assert.NoError(t, f.try(healthy))
	})
}

func TestRetuningKeepsTheBreakersState(t *testing.T) {
	inModes(t, modes, func(t *testing.T, m mode) {
		var j journal
		f := m.build(t, command.Config{}, j.option())
		f.play(t, "ff")
		require.NoError(t, f.Reconfigure(func(c *command.Config) { c.Breaker.MinRequests = 3 }))
		f.play(t, "f")
		require.NoError(t, f.Reconfigure(func(c *command.Config) { c.Breaker.SleepWindow = time.Minute }))
		time.Sleep(time.Minute)
		assert.ErrorIs(t, f.try(healthy), command.ErrOpen)
		assert.Equal(t, []string{"orders CLOSED>OPEN"}, j.read())

		time.Sleep(time.Nanosecond)
		probe := f.begin(bg, deaf(time.Millisecond), nil)
		require.NoError(t, f.Reconfigure(func(c *command.Config) { c.Breaker.SleepWindow = time.Second }))
		require.NoError(t, probe())
		time.Sleep(time.Second)
		f.play(t, "ss")
		assert.Equal(t, command.Closed, f.Stats().State)
	})
}
