// Orders answers each request at once, and saves the order in the background.
package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"time"

	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

var addr = flag.String("addr", "127.0.0.1:8080", "where to take orders")

func main() {
	flag.Parse()
	poolfx.Run(fx.New(
		poolfx.Module,
		poolfx.Pool("orders", executor.Config{CorePoolSize: 4, QueueCapacity: 100}),
		fx.Provide(NewStore),
		fx.Invoke(Serve),

		fx.Supply(slog.Default()), poolfx.Slog, fx.WithLogger(onlyErrors),
	))
}

// Store stands for your database.
type Store struct{ file *os.File }

func NewStore(lc fx.Lifecycle) (*Store, error) {
	file, err := os.Create("orders.txt")
	if err != nil {
		return nil, err
	}
	lc.Append(fx.StopHook(file.Close))
	return &Store{file}, nil
}

func (s *Store) Save(_ context.Context, id string) error {
	time.Sleep(100 * time.Millisecond) // a slow write
	_, err := fmt.Fprintf(s.file, "%q\n", id)
	return err
}

// Orders is the handler. fx fills in its fields.
type Orders struct {
	fx.In
	Pool  *executor.Pool `name:"orders"`
	Store *Store
}

func (o Orders) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	id := r.FormValue("id") // the task outlives the request, so copy what it needs
	err := o.Pool.Execute(r.Context(), func(ctx context.Context) error { return o.Store.Save(ctx, id) })
	if err != nil { // the pool is full, and the task will not run
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

// Serve takes poolfx.Intake in place of fx.Lifecycle, so the server stops first.
func Serve(lc poolfx.Intake, orders Orders) {
	mux := http.NewServeMux()
	mux.Handle("POST /orders", orders)
	server := &http.Server{Handler: mux}
	start := func() error {
		listener, err := net.Listen("tcp", *addr)
		if err != nil {
			return err
		}
		slog.Info("taking orders", "addr", listener.Addr())
		go func() { _ = server.Serve(listener) }() // it returns at Shutdown
		return nil
	}
	lc.Append(fx.StartStopHook(start, server.Shutdown))
}

// onlyErrors keeps fx's own events out of the log, unless something fails.
func onlyErrors(log *slog.Logger) fxevent.Logger {
	events := &fxevent.SlogLogger{Logger: log}
	events.UseLogLevel(slog.LevelDebug)
	return events
}
