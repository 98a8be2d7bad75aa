package actuator_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/testproc"
)

func TestThreadDump(t *testing.T) {
	r := newRig(t, everything)
	var lock sync.Mutex
	lock.Lock()
	defer lock.Unlock()
	p := r.pool("orders", executor.Config{CorePoolSize: 1, ThreadNameFormat: "order\n\"%d\""})
	require.NoError(t, p.Execute(t.Context(), func(context.Context) error { lock.Lock(); defer lock.Unlock(); return nil }))
	assert.Equal(t, http.StatusUnauthorized, r.get("/threaddump").Code)

	var dump reply
	require.Eventually(t, func() bool {
		dump = r.get("/threaddump", bearer...)
		return dump.text("threads/0/threadState") == "BLOCKED"
	}, time.Minute, time.Millisecond)
	assert.Equal(t, "order\n\"0\"", dump.text("threads/0/threadName"))
	assert.EqualValues(t, p.Workers()[0].GoroutineID, dump.number("threads/0/threadId"))
	assert.Regexp(t, `"className":"github.com/[\w/-]+/actuator_test","methodName":"TestThreadDump.func1","fileName":"[^"]*threaddump_test.go","lineNumber":\d+`,
		dump.at("threads/0/stackTrace"))
	assert.Regexp(t, `^goroutine-\d+$`, dump.text("threads/1/threadName"))

	assert.Regexp(t, `^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\nFull thread dump .*:\n\n"order\\n\\"0\\"" - Thread t@\d+\n   java.lang.Thread.State: BLOCKED\n`+
		`(\tat .*\n)*\tat sync\.\(\*Mutex\)\.Lock\(.*mutex.go:\d+\)\n`, r.get("/threaddump", append(bearer, "Accept", "text/plain")...).String())
}

//go:noinline
func descend(depth int, then func()) {
	if depth == 0 {
		then()
		return
	}
	descend(depth-1, then)
}

// crowd starts goroutines with deep stacks, which last until the test ends.
func crowd(t *testing.T, n int) {
	var started, ended sync.WaitGroup
	started.Add(n)
	for range n {
		ended.Go(func() { descend(90, func() { started.Done(); <-t.Context().Done() }) })
	}
	started.Wait()
	t.Cleanup(ended.Wait)
}

func TestADumpThatIsCutSaysSo(t *testing.T) {
	testproc.Slow(t)
	const goroutines = 7000
	crowd(t, goroutines)
	r := newRig(t, everything)

	var dump struct {
		Truncated      bool
		OmittedThreads int
		Message        string
		Threads        []json.RawMessage
	}
	require.NoError(t, json.Unmarshal(r.get("/threaddump", bearer...).Body.Bytes(), &dump))
	assert.True(t, dump.Truncated)
	assert.Less(t, len(dump.Threads), goroutines)
	assert.InDelta(t, runtime.NumGoroutine(), len(dump.Threads)+dump.OmittedThreads, 10)
	assert.Regexp(t, `cut at 64 MiB: about \d+ goroutines are left out`, dump.Message)
	assert.Contains(t, r.get("/threaddump", append(bearer, "Accept", "text/plain")...).String()[:300], "cut at 64 MiB")
}

// A stalledClient takes no reply until the test ends.
type stalledClient struct {
	httptest.ResponseRecorder
	t        *testing.T
	stalled  func()
	deadline time.Time
}

func (c *stalledClient) Write([]byte) (int, error) {
	c.stalled()
	<-c.t.Context().Done()
	return 0, c.t.Context().Err()
}

func (c *stalledClient) SetWriteDeadline(at time.Time) error {
	c.deadline = at
	return nil
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // a sync.Pool outlasts one
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestStalledClientsShareTheirDumps(t *testing.T) {
	crowd(t, 100)
	r := newRig(t, everything)
	var requests sync.WaitGroup
	t.Cleanup(requests.Wait)
	stall := func(clients int) (held int64) {
		before := heapInUse()
		for i := range clients {
			stalled := make(chan struct{})
			client := &stalledClient{t: t, stalled: sync.OnceFunc(func() { close(stalled) })}
			req := httptest.NewRequest(http.MethodGet, "/actuator/threaddump", nil)
			req.Header.Set(bearer[0], bearer[1])
			req.Header.Set("Accept", []string{"application/json", "text/plain"}[i%2])
			requests.Go(func() { r.ServeHTTP(client, req) })
			<-stalled
			require.NotZero(t, client.deadline, "the app's own server may have no write timeout")
		}
		return heapInUse() - before
	}
	first := stall(2)
	assert.Less(t, stall(20), first, "twenty more clients hold less than the first two")
	assert.GreaterOrEqual(t, strings.Count(r.get("/threaddump", bearer...).String(), "threadName"), 100, "and others are still served")
}
