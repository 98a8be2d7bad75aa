package docs_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type Service struct {
	fx.In
	Pool *executor.Pool `name:"orders"` // 3. Inject it by name.
	DB   *DB
}

func (s Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The task outlives the request, so copy what it needs now. With gin, pass
	// c.Request.Context(): gin reuses c, and chi its URL parameters, for other requests.
	id := r.FormValue("id")
	err := s.Pool.Execute(r.Context(), func(ctx context.Context) error { return s.DB.Save(ctx, id) })
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable) // The pool is full, or the app is stopping.
	}
}

func Serve(lc fx.Lifecycle, s Service, listener net.Listener) {
	server := &http.Server{Handler: s}
	serve := func() { _ = server.Serve(listener) } // It returns at Shutdown.
	lc.Append(fx.StartStopHook(func() { go serve() }, server.Shutdown))
}

func TestTheReadmesProgramSavesEveryOrder(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	var db *DB
	NewListener := func() net.Listener { return listener }
	NewDB := func(lc fx.Lifecycle) *DB { db = newDB(lc); return db }

	go func() {
		for id := range 100 {
			if resp, err := http.Get(fmt.Sprintf("http://%s/?id=%d", listener.Addr(), id)); assert.NoError(t, err) {
				resp.Body.Close()
			}
		}
		assert.NoError(t, syscall.Kill(syscall.Getpid(), syscall.SIGTERM))
	}()
	app := fx.New(
		poolfx.Module, // 1. Add the module.
		poolfx.Pool("orders", executor.Config{ // 2. Declare a pool.
			CorePoolSize: 8, QueueCapacity: 100,
		}),
		fx.Provide(NewListener, NewDB), // At stop, accepted tasks finish before the database closes.
		fx.Invoke(Serve),
	)
	poolfx.Run(app)
	assert.Len(t, db.saved, 100)
}

// DB refuses writes once it is closed.
type DB struct {
	mu     sync.Mutex
	saved  []string
	closed bool
}

func newDB(lc fx.Lifecycle) *DB {
	db := new(DB)
	lc.Append(fx.StopHook(func() {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.closed = true
	}))
	return db
}

func (db *DB) Save(_ context.Context, id string) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.closed {
		return errors.New("the database is closed")
	}
	db.saved = append(db.saved, id)
	return nil
}
