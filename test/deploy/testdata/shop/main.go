// Shop takes orders over HTTP, and writes them to the PostgreSQL that its argument names. It is
// wired as badly as can be: it has not heard of Intake, and closes its database before its server.
package main

import (
	"context"
	"database/sql"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	_ "github.com/lib/pq"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

func main() {
	fx.New(fx.NopLogger, poolfx.Module,
		poolfx.Pool("orders", executor.Config{CorePoolSize: 8, QueueCapacity: 200}),
		fx.Provide(newServer, newDatabase),
		fx.Invoke(func(*http.Server) {}, flushMetrics, addRoutes),
	).Run()
}

func newServer(lc fx.Lifecycle) *http.Server {
	server := new(http.Server)
	lc.Append(fx.StartStopHook(func() error {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err == nil {
			go server.Serve(listener)
			fmt.Printf("listening on http://%s\n", listener.Addr())
		}
		return err
	}, server.Shutdown))
	return server
}

// flushMetrics is a slow hook between the database's and the server's.
func flushMetrics(lc fx.Lifecycle) {
	lc.Append(fx.StopHook(func() { time.Sleep(100 * time.Millisecond) }))
}

func newDatabase(lc fx.Lifecycle) (*sql.DB, error) {
	db, err := sql.Open("postgres", os.Args[1])
	if err == nil {
		db.SetMaxIdleConns(8)
		lc.Append(fx.StopHook(db.Close))
	}
	return db, err
}

type routes struct {
	fx.In
	Server *http.Server
	DB     *sql.DB
	Pool   *executor.Pool `name:"orders"`
}

func addRoutes(in routes) {
	in.Server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.FormValue("id")
		err := in.Pool.Execute(r.Context(), func(ctx context.Context) error {
			_, err := in.DB.ExecContext(ctx, "INSERT INTO orders SELECT $1 FROM pg_sleep(0.005)", id)
			return err
		})
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusAccepted)
	})
}
