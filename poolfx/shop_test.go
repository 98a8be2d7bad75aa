package poolfx_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

// A database refuses writes once it is closed.
type database struct {
	closed                           atomic.Bool
	accepted, refused, written, lost atomic.Int64
}

func newDatabase(lc fx.Lifecycle) *database {
	db := new(database)
	lc.Append(fx.StopHook(func() { db.closed.Store(true) }))
	return db
}

// order returns a task that takes d and then writes.
func (db *database) order(d time.Duration) executor.Task {
	return func(context.Context) error {
		time.Sleep(d)
		if db.closed.Load() {
			db.lost.Add(1)
		} else {
			db.written.Add(1)
		}
		return nil
	}
}

// loudOrder is order, but fails if it finds the database closed.
func (db *database) loudOrder(d time.Duration) executor.Task {
	return func(ctx context.Context) error {
		if _ = db.order(d)(ctx); db.closed.Load() {
			return errors.New("the database is closed")
		}
		return nil
	}
}

// accept counts an order if its submission succeeded.
func (db *database) accept(err error) {
	switch {
	case err == nil:
		db.accepted.Add(1)
	case errors.Is(err, executor.ErrShutdown):
		db.refused.Add(1)
	}
}

func (db *database) requireNothingLost(t *testing.T) {
	t.Helper()
	require.True(t, db.closed.Load(), "the database's stop hook did not run")
	require.Positive(t, db.accepted.Load())
	require.Equal(t, db.accepted.Load(), db.written.Load(), "accepted and written")
}

// A server calls its handler at a constant rate, from start to stop.
type server struct {
	interval time.Duration
	handler  func()
}

func newServer(lc fx.Lifecycle) *server {
	s := &server{interval: time.Millisecond}
	ctx, cancel := context.WithCancel(bg)
	var serving sync.WaitGroup
	serve := func() {
		for ; ctx.Err() == nil; time.Sleep(s.interval) {
			s.handler()
		}
	}
	lc.Append(fx.StartStopHook(func() { serving.Go(serve) }, func() { cancel(); serving.Wait() }))
	return s
}

// twoPools keep up with a server, with dozens of orders in flight.
var twoPools = fx.Options(poolfx.Pool("a", executor.Fixed(32)), poolfx.Pool("b", executor.Fixed(32)))

// pipeline has s feed a, which feeds b, which writes to db.
func pipeline(s *server, a, b *executor.Pool, db *database, pick func(context.Context) context.Context) {
	s.handler = func() {
		db.accept(a.Execute(bg, func(ctx context.Context) error {
			time.Sleep(20 * time.Millisecond)
			return b.Execute(pick(ctx), db.order(30*time.Millisecond))
		}))
	}
}

func ownContext(ctx context.Context) context.Context { return ctx }
func noContext(context.Context) context.Context      { return bg }
