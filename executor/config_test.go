package executor_test

import (
	"context"
	"math"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/executortest"
)

func TestInvalidConfigNamesPoolSettingAndValue(t *testing.T) {
	t.Parallel()
	for want, cfg := range map[string]executor.Config{
		"CorePoolSize is -1":                      {CorePoolSize: -1},
		"MaxPoolSize is -2":                       {CorePoolSize: 1, MaxPoolSize: -2},
		"CorePoolSize and MaxPoolSize are both 0": {},
		"MaxPoolSize is 2, below CorePoolSize 3":  {CorePoolSize: 3, MaxPoolSize: 2},
		"MaxPoolSize 4 can never be reached":      {CorePoolSize: 2, MaxPoolSize: 4, QueueCapacity: executor.Unbounded},
		"QueueCapacity is -2":                     {CorePoolSize: 1, QueueCapacity: -2},
		"KeepAlive is -1s":                        {CorePoolSize: 1, KeepAlive: -time.Second},
		"AllowCoreTimeout is set but KeepAlive":   {CorePoolSize: 1, AllowCoreTimeout: true},
		"Rejection is 9":                          {CorePoolSize: 1, Rejection: 9},
		"DiscardOldest but QueueCapacity is 0":    {CorePoolSize: 1, Rejection: executor.DiscardOldest},
		`ThreadNameFormat: name format "w-%s"`:    {CorePoolSize: 1, ThreadNameFormat: "w-%s"},
		"StuckAfter is -1ns":                      {CorePoolSize: 1, StuckAfter: -1},
	} {
		_, err := executor.New("orders", cfg)
		assert.ErrorContains(t, err, `executor "orders"`)
		assert.ErrorContains(t, err, want)
	}
}

func TestAllMistakesAreReportedAtOnce(t *testing.T) {
	t.Parallel()
	_, err := executor.New("orders", executor.Config{CorePoolSize: -1, KeepAlive: -1})
	assert.ErrorContains(t, err, "CorePoolSize")
	assert.ErrorContains(t, err, "KeepAlive")
}

func TestBadNamesAreRefused(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"": "empty", " ": "empty", "a\xff": "UTF-8"} {
		_, err := executor.New(name, executor.Single())
		assert.ErrorContains(t, err, want)
	}
}

func TestNilArgumentsAreErrors(t *testing.T) {
	t.Parallel()
	p := executortest.New(t, executor.Single(), nil)
	var noContext context.Context
	var noPool *executor.Pool

	assert.ErrorContains(t, p.Execute(bg, nil), `executor "test": the task is nil`)
	assert.ErrorContains(t, p.Execute(noContext, noop), "the context is nil")
	assert.ErrorContains(t, noPool.Execute(bg, noop), "the pool is nil")
	assert.ErrorContains(t, p.Reconfigure(nil), "the edit is nil")
	_, err := executor.Submit[int](bg, p, nil)
	assert.ErrorContains(t, err, "the task is nil")
	_, err = executor.InvokeAll(bg, p, func(context.Context) (int, error) { return 0, nil }, nil)
	assert.ErrorContains(t, err, "the task is nil")
	assert.Zero(t, countsOf(p))
}

func TestConfigGivesEffectiveValues(t *testing.T) {
	t.Parallel()
	p, err := executor.New("50%", executor.Config{CorePoolSize: 3})
	require.NoError(t, err)
	assert.Equal(t, executor.Config{CorePoolSize: 3, MaxPoolSize: 3, ThreadNameFormat: "50%%-%d"}, p.Config())
	assert.Equal(t, "50%", p.Name())
}

func TestPresets(t *testing.T) {
	procs := runtime.GOMAXPROCS(0)
	for _, c := range []struct {
		preset           executor.Config
		core, max, queue int
	}{
		{executor.Fixed(3), 3, 3, executor.Unbounded},
		{executor.Single(), 1, 1, executor.Unbounded},
		{executor.Cached(), 0, math.MaxInt32, 0},
		{executor.CPUBound(), procs, procs, 1024},
		{executor.IOBound(), 2 * procs, 2 * procs, 1024},
	} {
		got := executortest.New(t, c.preset).Config()
		assert.Equal(t, []int{c.core, c.max, c.queue}, []int{got.CorePoolSize, got.MaxPoolSize, got.QueueCapacity})
	}
	assert.Equal(t, time.Minute, executor.Cached().KeepAlive)
}

func TestPolicyText(t *testing.T) {
	t.Parallel()
	for _, text := range []string{"caller-runs", "CALLER_RUNS", "CallerRuns", "CallerRunsPolicy"} {
		var p executor.Policy
		require.NoError(t, p.UnmarshalText([]byte(text)))
		assert.Equal(t, executor.CallerRuns, p)
	}
	text, err := executor.DiscardOldest.MarshalText()
	require.NoError(t, err)
	assert.Equal(t, "discard-oldest", string(text))
	assert.ErrorContains(t, new(executor.Policy).UnmarshalText([]byte("drop")), `"drop": use one of abort`)
}
