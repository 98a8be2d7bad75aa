package docs_test

import (
	"context"
	"errors"
	"sync"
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

func (s Service) Place(ctx context.Context, id int) error {
	return s.Pool.Execute(ctx, func(ctx context.Context) error { return s.DB.Save(ctx, id) })
}

func TestTheReadmesProgramSavesEveryOrder(t *testing.T) {
	var service Service
	Serve := func(s Service) { service = s }

	app := fx.New(
		poolfx.Module, // 1. Add the module.
		poolfx.Pool("orders", executor.Config{ // 2. Declare a pool.
			CorePoolSize: 8, QueueCapacity: 100,
		}),
		fx.Provide(NewDB), // At stop, accepted tasks finish before this closes.
		fx.Invoke(Serve),
	)
	require.NoError(t, app.Start(t.Context()))
	for id := range 100 {
		require.NoError(t, service.Place(t.Context(), id))
	}
	require.NoError(t, app.Stop(t.Context()))
	assert.Len(t, service.DB.saved, 100)
}

// DB refuses writes once it is closed.
type DB struct {
	mu     sync.Mutex
	saved  []int
	closed bool
}

func NewDB(lc fx.Lifecycle) *DB {
	db := new(DB)
	lc.Append(fx.StopHook(func() {
		db.mu.Lock()
		defer db.mu.Unlock()
		db.closed = true
	}))
	return db
}

func (db *DB) Save(_ context.Context, id int) error {
	db.mu.Lock()
	defer db.mu.Unlock()
	if db.closed {
		return errors.New("the database is closed")
	}
	db.saved = append(db.saved, id)
	return nil
}
