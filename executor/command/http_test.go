package command_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

// serve starts a loopback server, and returns a run that fetches from it.
func serve(t *testing.T, body string, hung *atomic.Bool) runFunc {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if hung.Load() {
			<-r.Context().Done()
			return
		}
		_, _ = io.WriteString(w, body)
	}))
	t.Cleanup(server.Close)
	return func(ctx context.Context) (string, error) {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
		if err != nil {
			return "", err
		}
		response, err := server.Client().Do(request)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		return string(text), err
	}
}

func TestHungOrderServerLeavesUsersAloneAndOrdersRecover(t *testing.T) {
	const flooders, workers = 40, 10
	var hung atomic.Bool
	getOrder, getUser := serve(t, "order", &hung), serve(t, "user", new(atomic.Bool))

	pools := newRegistry(t)
	declare := func(name string, cfg command.Config) *command.Command {
		_, err := pools.New(name, executor.Config{CorePoolSize: workers, QueueCapacity: 10})
		require.NoError(t, err)
		c, err := command.New(pools, name, cfg)
		require.NoError(t, err)
		return c
	}
	users := declare("users", command.Config{Timeout: time.Minute})
	orders := declare("orders", command.Config{
		Timeout: 250 * time.Millisecond, FallbackMaxConcurrent: 1000,
		Breaker: command.BreakerConfig{SleepWindow: 50 * time.Millisecond},
	})

	hung.Store(true)
	idle := runtime.NumGoroutine()
	flooding, stop := context.WithCancel(bg)
	var flood sync.WaitGroup
	defer flood.Wait()
	defer stop()
	for i := range flooders {
		flood.Go(func() {
			for ; flooding.Err() == nil; time.Sleep(2 * time.Millisecond) {
				if i%2 == 0 {
					command.Queue(bg, orders, getOrder, cached) // and nobody waits
					continue
				}
				_, err := command.Execute(bg, orders, getOrder, cached)
				assert.NoError(t, err, "an order gets its answer or the fallback's")
			}
		})
	}

	peak := 0
	callUsersUntil := func(what string, done func(command.Stats) bool) {
		for limit := time.Now().Add(time.Minute); !done(orders.Stats()); {
			require.True(t, time.Now().Before(limit), "never saw that %s: %+v", what, fixture{Command: orders}.counts())
			user, err := command.Execute(bg, users, getUser, nil)
			require.NoError(t, err)
			require.Equal(t, "user", user)
			peak = max(peak, runtime.NumGoroutine()-idle)
		}
	}
	callUsersUntil("the pool filled, the breaker opened and probes timed out", func(s command.Stats) bool {
		return s.Rejected > 0 && s.TimedOut >= 22 && s.ShortCircuited >= 2000 && s.State == command.Open
	})
	assert.Zero(t, orders.Stats().Succeeded)

	hung.Store(false)
	callUsersUntil("orders recovered", func(s command.Stats) bool { return s.State == command.Closed && s.Succeeded > 0 })

	// A request in flight has its worker, two goroutines in the client and two in the server.
	t.Logf("%d user calls, %d order calls, a peak of %d goroutines", users.Stats().Succeeded, outcomes(orders.Stats()), peak)
	assert.Less(t, peak, flooders+2*workers*5+100)
	assert.Equal(t, outcomes(users.Stats()), users.Stats().Succeeded)
}
