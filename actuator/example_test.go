package actuator_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"time"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
)

// Without fx, on a port of its own.
func Example() {
	ctx := context.Background()

	pools := executor.NewRegistry()
	h, err := actuator.New(pools, actuator.Config{Addr: "127.0.0.1:0", Token: "change-me"})
	if err != nil {
		log.Fatal(err)
	}
	if err := h.Start(ctx); err != nil {
		log.Fatal(err)
	}
	defer func() { _ = h.Stop(ctx) }() // last, so that probes and scrapes see the drain
	defer pools.Close(ctx)

	orders, _ := pools.New("orders", executor.Fixed(4))
	resize, _ := http.NewRequest(http.MethodPost, "http://"+h.Addr()+"/actuator/executors/orders", strings.NewReader(`{"corePoolSize": 16}`))
	resize.Header.Set("Authorization", "Bearer change-me")
	response, err := http.DefaultClient.Do(resize)
	if err != nil {
		log.Fatal(err)
	}
	defer response.Body.Close()
	fmt.Println(response.Status, orders.Config().CorePoolSize)
	// Output: 200 OK 16
}

// On any router, under any path.
func ExampleHandler_ServeHTTP() {
	h, err := actuator.New(executor.NewRegistry(), actuator.Config{Expose: []string{"health", "prometheus"}})
	if err != nil {
		log.Fatal(err)
	}
	router := http.NewServeMux()
	router.Handle("/manage/", http.StripPrefix("/manage", h))

	w := httptest.NewRecorder()
	router.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/manage/health/readiness", nil))
	fmt.Print(w.Body)
	// Output: {"status":"UP"}
}

// A pool keeps its latest distinct errors, for callers that have the token.
func Example_recentErrors() {
	ctx := context.Background()
	pools := executor.NewRegistry()
	defer pools.Close(ctx)
	h, err := actuator.New(pools, actuator.Config{Expose: []string{"executors"}, Token: "change-me"})
	if err != nil {
		log.Fatal(err)
	}
	mail, _ := pools.New("mail", executor.Single())
	opts := executor.TaskOptions{Key: "ada", Retry: executor.Retry{Attempts: 3, Backoff: time.Millisecond}}
	sent, _ := executor.SubmitWith(ctx, mail, opts, func(context.Context) (bool, error) { return false, errors.New("mailbox is full") })
	<-sent.Done()

	r, w := httptest.NewRequest(http.MethodGet, "/actuator/executors/mail", nil), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer change-me")
	h.ServeHTTP(w, r)
	var pool struct {
		RecentErrors []struct {
			Message, Key string
			Count        int
		}
	}
	if err := json.NewDecoder(w.Body).Decode(&pool); err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%+v\n", pool.RecentErrors)
	// Output: [{Message:mailbox is full Key:ada Count:3}]
}
