package tracing_test

import (
	"context"
	"fmt"
	"net/http/httptest"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

func (a *app) command(cfg command.Config) *command.Command {
	c, err := command.New(a.pools, "pay", cfg)
	require.NoError(a.t, err)
	return c
}

func withResult(run executor.Task) func(context.Context) (int, error) {
	return func(ctx context.Context) (int, error) { return 0, run(ctx) }
}

func call(ctx context.Context, c *command.Command, run executor.Task) error {
	_, err := command.Execute(ctx, c, withResult(run), nil)
	return err
}

func hang(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }

// A caller makes a call and waits for it.
type caller func(ctx context.Context, run executor.Task, fallback func(context.Context, error) (int, error))

// inEachWay runs a test for both isolations, with Execute and with Queue. The command takes one call at a time.
func inEachWay(t *testing.T, test func(t *testing.T, a *app, c *command.Command, call caller)) {
	for _, cfg := range []command.Config{{Pool: "bank"}, {Isolation: command.Semaphore, MaxConcurrent: 1}} {
		for _, way := range []string{"Execute", "Queue"} {
			bubble(t, fmt.Sprint(cfg.Isolation, "/", way), func(t *testing.T) {
				a := start(t)
				_, err := a.pools.New("bank", executor.Config{CorePoolSize: 1})
				require.NoError(t, err)
				c := a.command(cfg)
				test(t, a, c, func(ctx context.Context, run executor.Task, fallback func(context.Context, error) (int, error)) {
					if way == "Execute" {
						_, _ = command.Execute(ctx, c, withResult(run), fallback)
					} else {
						<-command.Queue(ctx, c, withResult(run), fallback).Done()
					}
				})
			})
		}
	}
}

func TestACallHasOneSpanAroundItsRunAndItsFallback(t *testing.T) {
	inEachWay(t, func(t *testing.T, a *app, c *command.Command, call caller) {
		call(a.mark(bg, "request"),
			func(ctx context.Context) error { a.mark(ctx, "run"); return errDown },
			func(ctx context.Context, _ error) (int, error) { a.mark(ctx, "fallback"); return 0, nil })

		assert.Equal(t, []string{"request", "pay > run", "pay > fallback", "request > pay failure: the bank is down"}, a.tree())
		want := map[string]any{"poolfx.outcome": "failure", "error.type": "*errors.errorString"}
		if c.Config().Isolation == command.Thread {
			want = map[string]any{
				"poolfx.pool": "bank", "poolfx.worker": "bank-0", "poolfx.queue_wait": 0.0, "poolfx.attempt": int64(1), "poolfx.outcome": "failure",
				"error.type": "*errors.errorString",
			}
		}
		assert.Equal(t, want, attributes(a.spans("pay")[0]))
	})
}

func TestEveryOutcomeOfACallIsLabelledAsInTheMetrics(t *testing.T) {
	inEachWay(t, func(t *testing.T, a *app, c *command.Command, call caller) {
		call(bg, succeed, nil)
		call(bg, fail, nil)
		call(bg, func(context.Context) error { panic("boom") }, nil)
		call(bg, func(context.Context) error { return command.BadRequest(errDown) }, nil)
		gone, cancel := context.WithCancel(bg)
		cancel()
		call(gone, succeed, nil)
		go call(bg, hang, nil)
		synctest.Wait()
		call(bg, succeed, nil)
		time.Sleep(2 * time.Second)
		require.NoError(t, c.Reconfigure(func(cfg *command.Config) { cfg.Breaker.ForceOpen = true }))
		call(bg, succeed, nil)
		require.NoError(t, c.Reconfigure(func(cfg *command.Config) { cfg.Breaker.ForceOpen = false }))
		require.NoError(t, a.Stop(bg))
		<-command.Queue(bg, c, withResult(succeed), nil).Done()

		handler, err := actuator.New(a.pools, actuator.Config{Expose: []string{"prometheus"}})
		require.NoError(t, err)
		metrics := httptest.NewRecorder()
		handler.ServeHTTP(metrics, httptest.NewRequest("GET", "http://localhost/actuator/prometheus", nil))
		var outcomes []any
		for _, s := range a.exported.GetSpans() {
			outcome := attributes(s)["poolfx.outcome"]
			outcomes = append(outcomes, outcome)
			assert.Equal(t, outcome != "success", s.Status.Code == codes.Error, outcome)
			assert.Contains(t, metrics.Body.String(), fmt.Sprintf("command_calls_total{name=\"pay\",outcome=%q} 1\n", outcome))
		}
		assert.Equal(t, []any{"success", "failure", "panic", "bad_request", "canceled", "rejected", "timeout", "short_circuited", "stopped"}, outcomes)
		runtime.KeepAlive(c) // or its metrics would go with it
	})
}

func TestACallThatExitsItsGoroutineEndsItsSpan(t *testing.T) {
	inEachWay(t, func(t *testing.T, a *app, _ *command.Command, call caller) {
		go call(bg, func(context.Context) error { runtime.Goexit(); return nil }, nil)
		require.Len(t, a.tree(), 1)
		assert.Regexp(t, "^pay panic: .*Goexit", a.tree()[0])
	})
}
