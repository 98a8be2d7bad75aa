// Shop takes orders over HTTP and passes them through two pools to a file.
package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

func main() {
	poolfx.Run(fx.New(fx.NopLogger, poolfx.Module,
		poolfx.Pool("check", executor.Config{CorePoolSize: 4, QueueCapacity: 50}),
		poolfx.Pool("store", executor.Fixed(4)),
		fx.Provide(openLedger), fx.Invoke(serve, closeLedger),
	))
}

func openLedger() (*os.File, error) { return os.Create(os.Args[1]) }

// This hook comes after the server's, so fx alone would close the ledger first.
func closeLedger(lc fx.Lifecycle, ledger *os.File) { lc.Append(fx.StopHook(ledger.Close)) }

type pools struct {
	fx.In
	Check *executor.Pool `name:"check"`
	Store *executor.Pool `name:"store"`
}

func serve(lc poolfx.Intake, p pools, ledger *os.File) error {
	store := func(context.Context) error {
		time.Sleep(5 * time.Millisecond)
		_, err := ledger.WriteString("order\n")
		return err
	}
	check := func(ctx context.Context) error {
		time.Sleep(5 * time.Millisecond)
		return p.Store.Execute(ctx, store)
	}
	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.Check.Execute(r.Context(), check) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	lc.Append(fx.StartStopHook(func() {
		go server.Serve(listener)
		fmt.Printf("listening on http://%s\n", listener.Addr())
	}, server.Shutdown))
	return nil
}
