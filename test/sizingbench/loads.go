package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/executor"
)

// A load is a kind of task, and whatever that calls.
type load struct {
	name  string
	sizes []int // among which the best fixed size is looked for, ascending
	start func(context.Context) (task executor.Task, stop func() error, err error)
}

var processors = runtime.GOMAXPROCS(0)

var loads = []load{
	{"PostgreSQL", []int{12, connections, 24, 32, 64}, startPostgres},
	{"HTTP server", []int{32, 40, serverLimit, 56, 96}, startServer},
	{"CPU-bound", []int{max(1, processors/2), processors, 2 * processors, 8 * processors}, startHashing},
}

const serverLimit = 48

// startServer returns a request to a server that takes 20 to 40 ms. Past its limit, twice
// the requests take 2.8 times as long each, so it serves fewer in all.
func startServer(context.Context) (executor.Task, func() error, error) {
	var inProgress atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		overload := max(1, float64(inProgress.Add(1))/serverLimit)
		defer inProgress.Add(-1)
		time.Sleep(time.Duration(math.Pow(overload, 1.5) * float64(20*time.Millisecond+rand.N(20*time.Millisecond))))
		_, _ = io.WriteString(w, "ok")
	}))
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: ceiling}}

	get := func(ctx context.Context) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, server.URL, nil)
		if err != nil {
			return err
		}
		resp, err := client.Do(req)
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }()
		if resp.StatusCode != http.StatusOK {
			return fmt.Errorf("the server answered %s", resp.Status)
		}
		_, err = io.Copy(io.Discard, resp.Body)
		return err
	}
	return get, func() error { client.CloseIdleConnections(); server.Close(); return nil }, nil
}

// startHashing returns a task that takes the SHA-256 of 4 MB.
func startHashing(context.Context) (executor.Task, func() error, error) {
	block := make([]byte, 4096)
	hash := func(context.Context) error {
		h := sha256.New()
		for range 1024 {
			h.Write(block)
		}
		h.Sum(nil)
		return nil
	}
	return hash, func() error { return nil }, nil
}
