package actuator_test

import (
	"fmt"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

func ExampleWithSlog() {
	level := new(slog.LevelVar)
	level.Set(slog.LevelWarn)
	logger := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level}))
	h, err := actuator.New(executor.NewRegistry(), actuator.Config{Expose: []string{"loggers"}}, actuator.WithSlog(logger, level))
	if err != nil {
		log.Fatal(err)
	}

	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/actuator/loggers/ROOT", nil))
	fmt.Print(w.Body)
	// Output: {"configuredLevel":"WARN","effectiveLevel":"WARN"}
}

// A command that is made at run time shows until it is closed.
func Example_runTimeCommand() {
	pools := executor.NewRegistry()
	h, err := actuator.New(pools, actuator.Config{Expose: []string{"commands"}})
	if err != nil {
		log.Fatal(err)
	}
	webhook, err := command.New(pools, "acme.webhook", command.Config{Isolation: command.Semaphore})
	if err != nil {
		log.Fatal(err)
	}

	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/actuator/commands/acme.webhook", nil))
	fmt.Println(webhook.Name(), w.Code)
	// Output: acme.webhook 200
}
