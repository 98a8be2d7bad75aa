package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
)

func TestNothingIsLostOrReorderedInTenRestarts(t *testing.T) {
	testproc.Slow(t)
	restartUnderLoad(t, 10, receiveFlakily)
}

func TestNothingIsLostOrReorderedInTwoRestarts(t *testing.T) {
	// The stops meet the receiver as it is. The last run need not wait out its pauses.
	restartUnderLoad(t, 2, func(http.ResponseWriter, *http.Request) {})
}

// restartUnderLoad sends SIGTERM while 20 customers post as fast as they are let. The
// receiver is flaky, and in each round tells one customer to pause for longer than the
// process will live, so that every stop has something to save.
func restartUnderLoad(t *testing.T, restarts int, atTheEnd http.HandlerFunc) {
	t.Parallel()
	var paused atomic.Pointer[string] // nil at the end
	d := deploy(t, func(w http.ResponseWriter, r *http.Request) {
		var e event
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&e))
		switch customer := paused.Load(); {
		case customer == nil:
			atTheEnd(w, r)
		case *customer == e.Customer:
			w.Header().Set("Retry-After", "600")
			w.WriteHeader(http.StatusTooManyRequests)
		default:
			receiveFlakily(w, r)
		}
	})
	for round := range restarts {
		paused.Store(new(fmt.Sprint("customer-", round)))
		p, api := d.start()
		before := d.count(d.accepted)
		var clients sync.WaitGroup
		for customer := range 20 {
			clients.Go(func() {
				for order, status := 0, -1; status != 0; order++ { // until the server has gone
					if status = d.post(api, fmt.Sprint("customer-", customer), order); status != http.StatusAccepted {
						assert.Contains(t, []int{0, http.StatusTooManyRequests}, status)
						time.Sleep(10 * time.Millisecond)
					}
				}
			})
		}
		require.Eventually(t, func() bool { return d.count(d.accepted) >= before+1000 }, 30*time.Second, time.Millisecond)
		signalled := time.Now()
		output := p.Terminate()
		took := time.Since(signalled).Round(time.Millisecond)
		clients.Wait()

		assert.NotRegexp(t, `ERROR|Intake`, output)
		d.requireAllStored()
		saved := len(d.ids("saved"))
		t.Logf("stop %d took %v: %d accepted so far, %d delivered, %d saved", round+1,
			took, d.count(d.accepted), d.count(d.delivered), saved)
		d.requireAllDeliveredOrSaved()
		require.NotZero(t, saved, "the stop had nothing to save, so the next start proves nothing")
	}
	paused.Store(nil)
	d.finish()
	d.requireAllDeliveredInOrder()
	assert.Empty(t, d.ids("dead_letters"))
}

// The receiver is so slow that the stop reaches its cutoff, and cancels the requests in progress.
func TestAStopThatRunsOutOfTimeSavesTheRest(t *testing.T) {
	testproc.Slow(t)
	t.Parallel()
	var fast atomic.Bool
	d := deploy(t, func(http.ResponseWriter, *http.Request) {
		if !fast.Load() {
			time.Sleep(500 * time.Millisecond)
		}
	})
	p, api := d.start()
	for order := range 100 {
		for customer := range 5 {
			require.Equal(t, http.StatusAccepted, d.post(api, fmt.Sprint("customer-", customer), order))
		}
	}
	p.Signal(syscall.SIGTERM)
	status, output := p.Wait()
	assert.Equal(t, 1, status, output)

	fast.Store(true)
	time.Sleep(time.Second) // for the receiver to finish the cancelled requests
	d.requireAllDeliveredOrSaved()
	d.finish()
	d.requireAllStored()
	d.requireAllDeliveredInOrder()
}

func TestRestartWithAFullQueueWhileTheReceiverIsDown(t *testing.T) {
	testproc.Slow(t)
	t.Parallel()
	var up atomic.Bool
	d := deploy(t, func(w http.ResponseWriter, _ *http.Request) {
		if !up.Load() {
			w.WriteHeader(http.StatusBadGateway)
		}
	})
	p, api := d.start()
	for customer := range 12 { // together they have more room than the pool
		for order := 0; d.post(api, fmt.Sprint("customer-", customer), order) == http.StatusAccepted; order++ {
		}
	}
	require.GreaterOrEqual(t, d.count(d.accepted), 2000)
	p.Terminate()

	p, api = d.start()
	assert.Equal(t, http.StatusTooManyRequests, d.post(api, "customer-0", 0), "the limits are back in force")
	p.Terminate()
	require.Len(t, d.ids("saved"), d.count(d.accepted))

	up.Store(true)
	d.finish()
	d.requireAllStored()
	d.requireAllDeliveredInOrder()
}
