package poolfx_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

// A shop is what a workload is built from. Its producers' hooks go on lc.
type shop struct {
	lc    fx.Lifecycle
	a, b  *executor.Pool
	db    *database
	order func(time.Duration) executor.Task
}

func (s shop) serve(interval time.Duration, handler func()) {
	server := newServer(s.lc)
	server.interval, server.handler = interval, handler
}

// loops runs n loops on pool a, from the start of their hook to its stop.
func (s shop) loops(n int, step func(context.Context)) {
	quit := make(chan struct{})
	loop := func(ctx context.Context) error {
		for {
			step(ctx)
			select {
			case <-quit:
				return nil
			case <-time.After(5 * time.Millisecond):
			}
		}
	}
	s.lc.Append(fx.StartStopHook(func(ctx context.Context) {
		for range n {
			s.db.accept(nil)
			_ = s.a.Execute(ctx, func(ctx context.Context) error { s.db.written.Add(1); return loop(ctx) })
		}
	}, func() { close(quit) }))
}

type workload struct {
	pool    executor.Config // of a
	runFor  time.Duration
	produce func(shop)
}

func workloads() map[string]workload {
	all := map[string]workload{
		"short tasks": {executor.Fixed(32), time.Second, func(s shop) {
			s.serve(2*time.Millisecond, func() { s.db.accept(s.a.Execute(bg, s.order(30*time.Millisecond))) })
		}},
		"tasks of several seconds": {executor.Fixed(128), 10 * time.Second, func(s shop) {
			s.serve(100*time.Millisecond, func() { s.db.accept(s.a.Execute(bg, s.order(7*time.Second))) })
		}},
		"follow-ups": {executor.Fixed(32), time.Second, func(s shop) {
			s.serve(2*time.Millisecond, func() {
				s.db.accept(s.a.Execute(bg, func(context.Context) error {
					time.Sleep(20 * time.Millisecond)
					return s.b.Execute(bg, s.order(30*time.Millisecond))
				}))
			})
		}},
		"unread futures": {executor.Fixed(32), time.Second, func(s shop) {
			s.serve(2*time.Millisecond, func() {
				_, err := executor.Submit(bg, s.a, func(ctx context.Context) (int, error) { return 0, s.order(30 * time.Millisecond)(ctx) })
				s.db.accept(err)
			})
		}},
		"tasks that their submitters run": {executor.Config{CorePoolSize: 1, Rejection: executor.CallerRuns}, time.Second, func(s shop) {
			s.serve(time.Millisecond, func() { s.db.accept(s.a.Execute(bg, s.order(10*time.Millisecond))) })
		}},
		"producers that are loops": {executor.Fixed(2), time.Second, func(s shop) {
			s.loops(2, func(ctx context.Context) { s.db.accept(s.b.Execute(ctx, s.order(30*time.Millisecond))) })
		}},
		"loops that hold every worker": {executor.Fixed(2), time.Second, func(s shop) {
			s.loops(2, func(ctx context.Context) { s.db.accept(s.a.Execute(ctx, s.order(time.Millisecond))) })
		}},
	}
	// Four workers do 40 orders a second, and 80 arrive.
	for _, seconds := range []int{4, 7, 10, 14} {
		backlog := time.Duration(seconds) * time.Second
		for queue, cfg := range map[string]executor.Config{
			"bounded":   {CorePoolSize: 4, QueueCapacity: 40 * seconds},
			"blocking":  {CorePoolSize: 4, QueueCapacity: 40 * seconds, Rejection: executor.Block},
			"unbounded": executor.Fixed(4),
		} {
			all[fmt.Sprintf("a backlog of %v, %s", backlog, queue)] = workload{cfg, backlog + 200*time.Millisecond, func(s shop) {
				s.serve(12500*time.Microsecond, func() { s.db.accept(s.a.Execute(bg, s.order(100*time.Millisecond))) })
			}}
		}
	}
	return all
}

// A wiring arranges the hooks of the producers, the database and others. Hooks
// stop from right to left.
type wiring struct {
	arrange func(producers, closeDB fx.Option) fx.Option
	sound   bool // the producers stop first, with or without Intake
}

func slowHook(d time.Duration) fx.Option {
	return fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StopHook(func() { time.Sleep(d) })) })
}

var wirings = map[string]wiring{
	"database, server": {func(p, db fx.Option) fx.Option { return fx.Options(db, p) }, true},
	"server, database": {func(p, db fx.Option) fx.Option { return fx.Options(p, db) }, false},
	"server in a module": {func(p, db fx.Option) fx.Option {
		return fx.Options(db, fx.Module("http", p)) // a module's Invokes run first
	}, false},
	"server, slow hook, database": {func(p, db fx.Option) fx.Option { return fx.Options(p, slowHook(time.Second), db) }, false},
	"database, server, slow hook": {func(p, db fx.Option) fx.Option { return fx.Options(db, p, slowHook(time.Second)) }, false},
}

func closeDatabaseFromInvoke(lc fx.Lifecycle, db *database) {
	lc.Append(fx.StopHook(func() { db.closed.Store(true) }))
}

// runShop runs a workload, stops it under load, and returns Stop's error.
func runShop(t *testing.T, load workload, w wiring, onIntake bool) (*database, testApp, error) {
	db := new(database)
	producers := fx.Invoke(func(lc fx.Lifecycle, intake poolfx.Intake, a poolA, b poolB) {
		s := shop{lc, a.Pool, b.Pool, db, db.loudOrder}
		if onIntake {
			s.lc = intake
		}
		load.produce(s)
	})
	app := startApp(t, poolfx.Module, poolfx.Pool("a", load.pool), poolfx.Pool("b", executor.Fixed(32)), fx.Supply(db),
		w.arrange(producers, fx.Invoke(closeDatabaseFromInvoke)))
	time.Sleep(load.runFor)
	_, err := app.stop()
	time.Sleep(time.Minute)
	return db, app, err
}

func (a testApp) orderWarnings() []string {
	var hooks []string
	for _, entry := range a.logs.FilterLevelExact(zap.WarnLevel).FilterMessageSnippet("poolfx.Intake").All() {
		hooks = append(hooks, fmt.Sprint(entry.ContextMap()["hooks"]))
	}
	return hooks
}

func eachShop(t *testing.T, test func(t *testing.T, load workload, w wiring, fits bool)) {
	for loadName, load := range workloads() {
		for wiringName, w := range wirings {
			bubble(t, loadName+"/"+wiringName, func(t *testing.T) { test(t, load, w, load.runFor < 12*time.Second) })
		}
	}
}

func TestWithIntakeNothingIsLostInAnyWiring(t *testing.T) {
	t.Parallel()
	eachShop(t, func(t *testing.T, load workload, w wiring, fits bool) {
		db, app, err := runShop(t, load, w, true)
		assert.Zero(t, db.refused.Load())
		assert.Empty(t, app.orderWarnings())
		if fits {
			require.NoError(t, err)
			db.requireNothingLost(t)
			return
		}
		var left *executor.DrainError
		require.ErrorAs(t, err, &left)
		assert.InDelta(t, db.accepted.Load()-db.written.Load(), left.Pools[0].Dropped+len(left.Pools[0].Running), 4)
		assert.LessOrEqual(t, db.lost.Load(), int64(4), "only running tasks can find the database closed")
	})
}

func TestWithoutIntakeNothingAcknowledgedIsLost(t *testing.T) {
	t.Parallel()
	eachShop(t, func(t *testing.T, load workload, w wiring, fits bool) {
		db, _, err := runShop(t, load, w, false)
		if lost := db.accepted.Load() - db.written.Load(); !fits || load.pool.CorePoolSize == 2 { // or loops hold both workers
			assert.True(t, lost == 0 || err != nil, "%d lost, and Stop returned nil", lost)
			return
		}
		db.requireNothingLost(t)
		if w.sound && load.pool.CorePoolSize != 128 { // a task of 7 s after the flush of another does not fit
			require.NoError(t, err)
			assert.Zero(t, db.refused.Load())
		}
	})
}
