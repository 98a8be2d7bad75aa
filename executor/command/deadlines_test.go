package command_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

func TestEachCallTimesOutOnTimeAfterTheTimeoutIsLowered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const calls = 500
		f := modes[3].build(t, command.Config{MaxConcurrent: calls, Breaker: command.BreakerConfig{ForceClosed: true}})
		var callers sync.WaitGroup
		for i := range calls {
			timeout, start := time.Duration(1+i*7919%calls)*time.Millisecond, time.Now()
			require.NoError(t, f.Reconfigure(func(c *command.Config) { c.Timeout = timeout }))
			takes := time.Duration(i)*time.Millisecond + 1
			future := command.Queue(bg, f.Command, taking(takes), nil)
			callers.Go(func() {
				_, err := future.Get(bg)
				assert.Equal(t, takes < timeout, err == nil)
				assert.Equal(t, min(takes, timeout), time.Since(start))
			})
		}
		callers.Wait()
	})
}

// Each new call expires before all of the 20,000 that are in flight.
func BenchmarkCallAfterTheTimeoutIsLowered(b *testing.B) {
	pools := newRegistry(b)
	_, err := pools.New("orders", executor.Single())
	require.NoError(b, err)
	f := modes[1].buildOn(b, pools, command.Config{Timeout: time.Hour})
	ctx, cancel := context.WithCancel(bg)
	defer cancel()
	for range 20_000 {
		command.Queue(ctx, f.Command, patient, nil)
	}
	require.NoError(b, f.Reconfigure(func(c *command.Config) { c.Timeout = time.Minute }))
	for b.Loop() {
		command.Queue(bg, f.Command, healthy, nil).Cancel()
	}
}
