package command_test

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	bg      = context.Background()
	errDown = errors.New("dependency is down")
)

const forever = time.Duration(math.MaxInt64)

type (
	runFunc      = func(context.Context) (string, error)
	fallbackFunc = func(context.Context, error) (string, error)
)

func healthy(context.Context) (string, error)       { return "fresh", nil }
func broken(context.Context) (string, error)        { return "partial", errDown }
func cached(context.Context, error) (string, error) { return "cached", nil }

// patient waits for its context to end.
func patient(ctx context.Context) (string, error) {
	<-ctx.Done()
	return "", ctx.Err()
}

// deaf takes d whatever its context says.
func deaf(d time.Duration) runFunc {
	return func(context.Context) (string, error) {
		time.Sleep(d)
		return "late", nil
	}
}

// A mode is one of the four ways to make a call.
type mode struct {
	name      string
	isolation command.Isolation
	queued    bool
}

var modes = []mode{
	{"thread/execute", command.Thread, false},
	{"thread/queue", command.Thread, true},
	{"semaphore/execute", command.Semaphore, false},
	{"semaphore/queue", command.Semaphore, true},
}

// inline reports whether run has the caller's goroutine.
func (m mode) inline() bool { return m.isolation == command.Semaphore && !m.queued }

// A fixture is a command named "orders", called in one mode.
type fixture struct {
	*command.Command
	mode
	pools *executor.Registry
}

func newRegistry(t testing.TB, opts ...executor.Option) *executor.Registry {
	pools := executor.NewRegistry(opts...)
	t.Cleanup(func() { assert.NoError(t, pools.Close(bg)) })
	return pools
}

// build gives the command cfg.MaxConcurrent slots under either isolation.
func (m mode) build(t testing.TB, cfg command.Config, opts ...command.Option) fixture {
	pools := newRegistry(t)
	if cfg.MaxConcurrent > 0 {
		_, err := pools.New("orders", executor.Config{CorePoolSize: cfg.MaxConcurrent})
		require.NoError(t, err)
	}
	return m.buildOn(t, pools, cfg, opts...)
}

func (m mode) buildOn(t testing.TB, pools *executor.Registry, cfg command.Config, opts ...command.Option) fixture {
	cfg.Isolation = m.isolation
	c, err := command.New(pools, "orders", cfg, opts...)
	require.NoError(t, err)
	return fixture{c, m, pools}
}

// inModes runs a test in each mode, on a fake clock.
func inModes(t *testing.T, modes []mode, test func(*testing.T, mode)) {
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, m) }) })
	}
}

func (f fixture) call(ctx context.Context, run runFunc, fallback fallbackFunc) (string, error) {
	if f.queued {
		return command.Queue(ctx, f.Command, run, fallback).Get(bg)
	}
	return command.Execute(ctx, f.Command, run, fallback)
}

// try makes a call with no fallback.
func (f fixture) try(run runFunc) error {
	_, err := f.call(bg, run, nil)
	return err
}

// begin makes a call in the background, lets it get as far as it can, and
// returns a function that waits for its error.
func (f fixture) begin(ctx context.Context, run runFunc, fallback fallbackFunc) (wait func() error) {
	done := make(chan error, 1)
	go func() {
		_, err := f.call(ctx, run, fallback)
		done <- err
	}()
	synctest.Wait()
	return func() error { return <-done }
}

// counts returns the stats without the latency.
func (f fixture) counts() command.Stats {
	s := f.Stats()
	s.Latency = executor.Histogram{}
	return s
}
