package wirings_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/poolfx"
)

// shopDriver puts a real *sql.DB in front of the shop.
type shopDriver struct{ s *shop }

func (d shopDriver) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d shopDriver) Driver() driver.Driver                        { return nil }
func (d shopDriver) Close() error                                 { return nil }
func (d shopDriver) Prepare(string) (driver.Stmt, error)          { return nil, errors.ErrUnsupported }
func (d shopDriver) Begin() (driver.Tx, error)                    { return nil, errors.ErrUnsupported }
func (d shopDriver) ExecContext(_ context.Context, _ string, args []driver.NamedValue) (driver.Result, error) {
	return driver.RowsAffected(1), d.s.store(int(args[0].Value.(int64)))
}

// TestRealServer has 16 clients post until the listener closes.
func TestRealServer(t *testing.T) {
	useServer, useDB := fx.Invoke(func(*http.Server) {}), fx.Invoke(func(*sql.DB) {})
	routes := fx.Invoke(func(s *shop, p orders, db *sql.DB) {
		s.handler = func(id int) error {
			return p.Execute(bg, func(ctx context.Context) error {
				time.Sleep(10 * ms)
				_, err := db.ExecContext(ctx, "INSERT", id)
				return err
			})
		}
	})
	for name, c := range map[string]struct {
		check check
		order []fx.Option
	}{
		"wrong/tutorial":       {lossless, []fx.Option{useServer, routes}},
		"wrong/db,idle,server": {lossless, []fx.Option{useServer, idleHook(200 * ms), routes}},
		"sound/server,db":      {clean, []fx.Option{useDB, useServer, routes}},
		"sound/idle,server,db": {clean, []fx.Option{useDB, useServer, routes, idleHook(300 * ms)}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShop()
			l, err := net.Listen("tcp", "127.0.0.1:0")
			require.NoError(t, err)
			app := fx.New(fx.NopLogger, fx.Supply(s, zap.NewNop()), poolfx.Module, workers(8), fx.Options(c.order...), fx.Provide(
				func(lc fx.Lifecycle) *sql.DB {
					db := sql.OpenDB(shopDriver{s})
					lc.Append(fx.StopHook(func() error { s.closed.Store(true); return db.Close() }))
					return db
				},
				func(lc fx.Lifecycle) *http.Server {
					srv := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
						if time.Sleep(20 * ms); s.order(s.handler) != nil {
							w.WriteHeader(http.StatusServiceUnavailable)
							return
						}
						w.WriteHeader(http.StatusAccepted)
					})}
					lc.Append(fx.StartStopHook(func() { go func() { _ = srv.Serve(l) }() }, srv.Shutdown))
					return srv
				}))
			require.NoError(t, app.Start(bg))
			var clients sync.WaitGroup
			var accepted atomic.Int64
			for range 16 {
				clients.Go(func() {
					client := &http.Client{Transport: new(http.Transport)}
					defer client.CloseIdleConnections()
					for {
						response, err := client.Post("http://"+l.Addr().String(), "", nil)
						if err != nil {
							return
						}
						if response.Body.Close(); response.StatusCode == http.StatusAccepted {
							accepted.Add(1)
						}
					}
				})
			}
			require.Eventually(t, func() bool { return accepted.Load() > 100 }, 10*sec, 10*ms)
			s.stop(app)
			clients.Wait()
			s.judge(t, c.check)
		})
	}
}
