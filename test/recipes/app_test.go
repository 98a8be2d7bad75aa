package recipes_test

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var bg = context.Background()

// Store stands for a database. Its writes wait until the stop has begun, so that a backlog is left.
type Store struct {
	saved  atomic.Int32
	closed atomic.Bool
	slow   chan struct{}
}

func (s *Store) Save(context.Context, string) error {
	<-s.slow
	time.Sleep(time.Millisecond)
	if s.closed.Load() {
		return errors.New("the store is closed")
	}
	s.saved.Add(1)
	return nil
}

type Orders struct {
	fx.In
	Pool  *executor.Pool `name:"orders"`
	Store *Store
}

func (o Orders) Place(ctx context.Context, id string) error {
	return o.Pool.Execute(ctx, func(ctx context.Context) error { return o.Store.Save(ctx, id) })
}

// capacity is how many orders a shop takes before its store has saved any.
const capacity = 10

// A shop is an app with a pool of orders, and a port for its server.
type shop struct {
	*fx.App
	store *Store
	addr  string
}

func openShop(t *testing.T, opts ...fx.Option) *shop {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	s := &shop{store: &Store{slow: make(chan struct{})}, addr: listener.Addr().String()}
	s.App = fx.New(fx.NopLogger, poolfx.Module,
		poolfx.Pool("orders", executor.Config{CorePoolSize: 1, QueueCapacity: capacity - 1}),
		fx.Supply(s.store), fx.Provide(func() net.Listener { return listener }), fx.Options(opts...),
		// Last, so that fx by itself would close the store before the server.
		fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StopHook(func() { s.store.closed.Store(true) })) }))
	require.NoError(t, s.Start(bg))
	t.Cleanup(func() { _ = listener.Close() })
	return s
}

// requireSavesAtStop stops the shop, and checks how many orders it saved.
func (s *shop) requireSavesAtStop(t *testing.T, orders int) {
	close(s.store.slow)
	require.NoError(t, s.Stop(bg))
	require.EqualValues(t, orders, s.store.saved.Load())
}
