package wirings_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/poolfx"
)

type database struct{}

func newDatabase(lc fx.Lifecycle, s *shop) *database { lc.Append(s.closeHook(0)); return new(database) }

// A wiring's name gives the order in which fx stops its hooks.
var wirings = []struct {
	name string
	opts []fx.Option
}{
	{"intake/db,server", []fx.Option{fx.Invoke(func(i poolfx.Intake, s *shop) { i.Append(s.serverHook()) }), db}},

	{"sound/server,db", []fx.Option{db, server}},
	{"sound/deregister,server,db", []fx.Option{db, server, deregister}},
	{"sound/server,server,db", []fx.Option{db, server, server}},
	{"sound/harmless,server,db", []fx.Option{db, server, idleHook(0)}},
	{"sound/server,broker", []fx.Option{fx.Invoke(func(lc fx.Lifecycle, s *shop) { // what tasks write to listens too
		l := make(listener)
		lc.Append(fx.StartStopHook(func() { go l.Accept(time.Hour) }, func() { s.closed.Store(true); close(l) }))
	}), server}},

	{"wrong/db,server", []fx.Option{server, db}},
	{"wrong/tutorial", []fx.Option{
		fx.Provide(newDatabase, func(lc fx.Lifecycle, s *shop) *http.Server { lc.Append(s.serverHook()); return nil }),
		fx.Invoke(func(*http.Server) {}, func(*database) {}),
	}},
	{"wrong/mux", []fx.Option{
		fx.Provide(newDatabase, func(lc fx.Lifecycle, s *shop) *http.ServeMux { lc.Append(s.serverHook()); return http.NewServeMux() }),
		fx.Invoke(func(*database) {}, func(*http.ServeMux) {}),
	}},
	{"wrong/slow-db,server", []fx.Option{server, fx.Invoke(func(lc fx.Lifecycle, s *shop) { lc.Append(s.closeHook(2 * sec)) })}},
	{"wrong/db,idle,server", []fx.Option{server, idleHook(2 * sec), db}},
	{"wrong/server,db,server", []fx.Option{server, db, server}},
}

func handle(handler func(s *shop, p orders, id int) error) fx.Option {
	return fx.Invoke(func(s *shop, p orders) { s.handler = func(id int) error { return handler(s, p, id) } })
}

func writes(takes time.Duration) fx.Option {
	return handle(func(s *shop, p orders, id int) error { return p.Execute(bg, s.write(id, takes)) })
}

// twoHops drops its context and its follow-up's error.
func twoHops(s *shop, p orders, id int) error {
	return p.Execute(bg, func(context.Context) error { time.Sleep(10 * ms); _ = p.Execute(bg, s.write(id, 10*ms)); return nil })
}

// backlog has the handler accept d of work for 8 workers, at 20 ms an order, just before the stop.
func backlog(d time.Duration) fx.Option {
	return fx.Invoke(func(s *shop) {
		time.AfterFunc(serves-ms, func() {
			for range 8 * d / (20 * ms) {
				_ = s.order(s.handler)
			}
		})
	})
}

// lockHolder submits under a lock that its task needs. A sync.Mutex would stop the fake clock.
var lockHolder = fx.Invoke(func(s *shop, p orders) {
	lock := make(chan struct{}, 1)
	s.handler = func(id int) error {
		lock <- struct{}{}
		defer func() { <-lock }()
		return p.Execute(bg, func(ctx context.Context) error { lock <- struct{}{}; <-lock; return s.write(id, 20*ms)(ctx) })
	}
})

const serves = 1003 * ms

var workloads = []struct {
	name         string
	sound, wrong check
	opts         []fx.Option
}{
	{"errors", clean, lossless, []fx.Option{workers(8), writes(20 * ms)}},
	{"follow-ups", clean, lossless, []fx.Option{workers(8), handle(twoHops)}},
	{"unread-futures", clean, lossless, []fx.Option{workers(8), handle(func(s *shop, p orders, id int) error {
		_, err := executor.Submit(bg, p.Pool, func(ctx context.Context) (int, error) { return 0, s.write(id, 20*ms)(ctx) })
		return err
	})}},
	{"batcher", clean, lossless, []fx.Option{workers(8), fx.Invoke(func(s *shop, p orders) error {
		b, err := batch.New(p.Pool, "orders", batch.Config{Size: 50, Wait: 300 * ms},
			func(_ context.Context, ids []int) error { time.Sleep(20 * ms); return s.store(ids...) })
		s.handler = func(id int) error { return b.Add(bg, id) }
		return err
	})}},
	{"keyed-retries", clean, lossless, []fx.Option{workers(8), handle(func(s *shop, p orders, id int) error {
		return p.ExecuteWith(bg, executor.TaskOptions{
			Key: fmt.Sprint(id % 32), Retry: executor.Retry{Attempts: 3, Backoff: 100 * ms},
			OnAbandon: func(context.Context, error) error { return s.store(id) },
		}, func(ctx context.Context) error {
			if info, _ := executor.TaskInfo(ctx); info.Attempt == 1 || id%10 == 0 {
				return errors.New("try again")
			}
			return s.write(id, 20*ms)(ctx)
		})
	})}},
	{"delayed", clean, lossless, []fx.Option{workers(8), handle(func(s *shop, p orders, id int) error {
		save := func(context.Context, error) error { return s.store(id) }
		return p.ExecuteWith(bg, executor.TaskOptions{Delay: time.Minute, OnAbandon: save}, s.write(id, 20*ms))
	})}},
	{"blocking-pool", clean, lossless, []fx.Option{writes(20 * ms),
		poolfx.Pool("orders", executor.Config{CorePoolSize: 4, QueueCapacity: 1, Rejection: executor.Block})}},
	{"2s-tasks", clean, lossless, []fx.Option{workers(500), writes(2 * sec)}},
	{"backlog-4s", clean, lossless, []fx.Option{workers(8), writes(20 * ms), backlog(4 * sec)}},
	{"backlog-10s", lossless, lossless, []fx.Option{workers(8), handle(twoHops), backlog(10 * sec)}},
	{"lock-holder", lossless, lossless, []fx.Option{workers(8), lockHolder}},
	{"lock-holder+backlog-10s", lossless, lossless, []fx.Option{workers(8), lockHolder, backlog(10 * sec)}},
	{"fed-afterwards", lossless, lossless, []fx.Option{workers(8), handle(func(s *shop, p orders, id int) error {
		feed := make(chan bool)
		defer close(feed)
		return p.Execute(bg, func(ctx context.Context) error { <-feed; return s.write(id, 20*ms)(ctx) })
	})}},
	{"swallowed", clean, backlogWritten, []fx.Option{workers(8), handle(func(s *shop, p orders, id int) error {
		return p.Execute(bg, func(ctx context.Context) error { _ = s.write(id, 20*ms)(ctx); return nil })
	})}},
}

func TestMatrix(t *testing.T) {
	for _, wiring := range wirings {
		for _, load := range workloads {
			check := map[byte]check{'i': neverWaits, 's': load.sound, 'w': load.wrong}[wiring.name[0]]
			run(t, wiring.name+"/"+load.name, serves, check, fx.Options(load.opts...), fx.Options(wiring.opts...))
		}
	}
}
