package poolfx_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/poolfx"
)

// printOnceStarted starts an app, and prints its mux's answer to a GET.
func printOnceStarted(path string, opts ...fx.Option) {
	mux := http.NewServeMux()
	app := fx.New(fx.NopLogger, poolfx.Module, fx.Supply(mux, new(DB)), fx.Options(opts...))
	fmt.Println("start:", app.Start(context.Background()))
	defer app.Stop(context.Background()) //nolint:errcheck // nothing is running
	w := httptest.NewRecorder()
	mux.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
	fmt.Print(w.Body)
}

func (*DB) Ping(context.Context) error { return nil }

func ExampleActuator() {
	printOnceStarted("/actuator/health/readiness",
		poolfx.Actuator(actuator.Config{
			Token:  os.Getenv("ACTUATOR_TOKEN"),
			Expose: []string{"health", "prometheus"},
		}),
	)
	// Output:
	// start: <nil>
	// {"status":"UP"}
}

func ExampleHealthIndicator() {
	printOnceStarted("/actuator/health/db",
		poolfx.Actuator(actuator.Config{Expose: []string{"health", "info"}}),
		poolfx.HealthIndicator(func(db *DB) actuator.HealthIndicator {
			return actuator.HealthIndicator{Name: "db", Check: db.Ping, Readiness: true}
		}),
	)
	// Output:
	// start: <nil>
	// {"status":"UP"}
}

func ExampleEndpoint() {
	printOnceStarted("/actuator/schema",
		poolfx.Actuator(actuator.Config{Expose: []string{"schema"}}),
		poolfx.Endpoint(func() actuator.Endpoint {
			read := func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "version 42") }
			return actuator.Endpoint{Name: "schema", Read: http.HandlerFunc(read)}
		}),
	)
	// Output:
	// start: <nil>
	// version 42
}
