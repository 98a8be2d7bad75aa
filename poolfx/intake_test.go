package poolfx_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

// events records the order in which hooks and tasks ran.
type events struct {
	mu   sync.Mutex
	list []string
}

func (e *events) add(event string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.list = append(e.list, event)
}

func (e *events) hook(name string) fx.Hook {
	return fx.StartStopHook(func() { e.add("start " + name) }, func() { e.add("stop " + name) })
}

func (e *events) ordinary(name string) fx.Option {
	return fx.Invoke(func(lc fx.Lifecycle) { lc.Append(e.hook(name)) })
}

func (e *events) intake(name string) fx.Option {
	return fx.Invoke(func(lc poolfx.Intake) { lc.Append(e.hook(name)) })
}

func (e *events) slowTask() fx.Option {
	return fx.Invoke(func(a poolA) error {
		return a.Execute(bg, func(context.Context) error { time.Sleep(time.Second); e.add("task"); return nil })
	})
}

func TestIntakeHooks(t *testing.T) {
	t.Parallel()
	bubble(t, "start in their place, and stop first with no flush between them", func(t *testing.T) {
		var e events
		app := startApp(t, poolfx.Module, twoPools, e.intake("a"), e.ordinary("b"), e.intake("c"), e.ordinary("d"), e.slowTask())
		app.requireStopWithin(t, time.Second)
		assert.Equal(t, []string{"start a", "start b", "start c", "start d", "stop c", "stop a", "task", "stop d", "stop b"}, e.list)
	})
	bubble(t, "stop only if they started", func(t *testing.T) {
		var e events
		failing := fx.Invoke(func(lc poolfx.Intake) {
			lc.Append(fx.StartStopHook(func() error { return assert.AnError }, func() { e.add("stop failing") }))
		})
		app := newApp(poolfx.Module, e.intake("a"), e.ordinary("b"), failing, e.intake("c"))
		require.ErrorIs(t, app.Start(bg), assert.AnError)
		assert.Equal(t, []string{"start a", "start b", "stop a", "stop b"}, e.list)
	})
	bubble(t, "find readiness off, loops told, the pools open, and the cutoff as their deadline", func(t *testing.T) {
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(lc poolfx.Intake, a poolA, h *actuator.Handler) error {
			var loop context.Context
			lc.Append(fx.StopHook(func(ctx context.Context) error {
				assert.ErrorIs(t, context.Cause(loop), executor.ErrShutdown)
				probe := httptest.NewRecorder()
				h.ServeHTTP(probe, httptest.NewRequest(http.MethodGet, "/actuator/health/readiness", nil))
				assert.Contains(t, probe.Body.String(), "OUT_OF_SERVICE")
				deadline, _ := ctx.Deadline()
				assert.Equal(t, 12*time.Second, time.Until(deadline))
				return a.Execute(bg, new(database).order(0))
			}))
			return a.Execute(bg, func(ctx context.Context) error {
				var cancel func()
				loop, cancel = executor.UntilDrain(ctx)
				defer cancel()
				<-loop.Done()
				return nil
			})
		}))
		synctest.Wait()
		app.requireStopWithin(t, 0)
	})
	bubble(t, "have their errors returned once, and do not keep others from stopping", func(t *testing.T) {
		var e events
		app := startApp(t, poolfx.Module, e.intake("a"), fx.Invoke(func(lc poolfx.Intake) {
			lc.Append(fx.StopHook(func() error { return assert.AnError }))
		}), e.ordinary("b"))
		_, err := app.stop()
		require.EqualError(t, err, assert.AnError.Error())
		assert.Equal(t, []string{"start a", "start b", "stop a", "stop b"}, e.list)
	})
	bubble(t, "let one task take all the time to the cutoff", func(t *testing.T) {
		var db *database
		app := startApp(t, poolfx.Module, twoPools, new(events).intake("a"), fx.Provide(newDatabase), fx.Populate(&db),
			fx.Invoke(func(lc fx.Lifecycle, a poolA) {
				lc.Append(fx.StopHook(func() { db.closed.Store(true) }))
				db.accept(a.Execute(bg, db.order(11*time.Second)))
			}))
		app.requireStopWithin(t, 11*time.Second)
		db.requireNothingLost(t)
	})
	bubble(t, "own loops that are not reported as stuck", func(t *testing.T) {
		var pool *executor.Pool
		app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(lc poolfx.Intake, a poolA) {
			pool = a.Pool
			shop{lc: lc, a: pool, db: new(database)}.loops(1, func(context.Context) {})
		}))
		assert.True(t, pool.Workers()[0].LongLived)
		app.requireStopWithin(t, 0)
	})
}

func TestSomeoneElsesHooksCanBePutOnIntake(t *testing.T) {
	t.Parallel()
	var e events
	NewServer := func(lc fx.Lifecycle) *server { lc.Append(e.hook("server")); return nil }
	httpModule := fx.Provide(fx.Annotate(func() *server { return nil },
		fx.OnStart(func() { e.add("start server") }), fx.OnStop(func() { e.add("stop server") })))

	for _, converted := range []fx.Option{
		fx.Provide(fx.Annotate(NewServer, fx.From(new(poolfx.Intake)))),
		fx.Module("http", fx.Decorate(func(i poolfx.Intake) fx.Lifecycle { return i }), httpModule),
	} {
		e.list = nil
		app := startApp(t, poolfx.Module, converted, fx.Invoke(func(*server) {}), e.ordinary("db"))
		require.NoError(t, app.Stop(bg))
		assert.Equal(t, []string{"start server", "start db", "stop server", "stop db"}, e.list)
	}
}

func TestAStartHookOwnsOnlyWhatItSubmits(t *testing.T) {
	t.Parallel()
	for name, onIntake := range map[string]bool{"a server on Intake": true, "an ordinary server": false} {
		bubble(t, "not a request to "+name, func(t *testing.T) {
			db := new(database)
			app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(lc fx.Lifecycle, intake poolfx.Intake, a poolA) {
				serverLC := lc
				if onIntake {
					serverLC = intake
				}
				serverLC.Append(fx.StartStopHook(func() {
					go func() { time.Sleep(time.Second); db.accept(a.Execute(bg, db.order(3*time.Second))) }()
				}, func() {}))
				lc.Append(fx.StartStopHook(func() {
					time.Sleep(2 * time.Second)
					assert.False(t, a.Workers()[0].LongLived)
				}, func() { db.closed.Store(true) }))
			}))
			app.requireStopWithin(t, 2*time.Second)
			db.requireNothingLost(t)
		})
	}
	for name, through := range map[string]func(*executor.Pool, func()){
		"a goroutine": func(_ *executor.Pool, submit func()) {
			var wg sync.WaitGroup
			wg.Go(submit)
			wg.Wait()
		},
		"a task": func(p *executor.Pool, submit func()) {
			f, _ := executor.Submit(bg, p, func(context.Context) (int, error) { submit(); return 0, nil })
			_, _ = f.Get(bg)
		},
	} {
		bubble(t, "but a loop that it starts through "+name, func(t *testing.T) {
			app := startApp(t, poolfx.Module, twoPools, fx.Invoke(func(lc fx.Lifecycle, a poolA) {
				a.Prestart()
				quit := make(chan struct{})
				lc.Append(fx.StartStopHook(func() {
					through(a.Pool, func() { assert.NoError(t, a.Execute(bg, func(context.Context) error { <-quit; return nil })) })
				}, func() { close(quit) }))
			}))
			time.Sleep(time.Second)
			app.requireStopWithin(t, 0)
		})
	}
}

func TestAMuxThatModuleBuildsEarly(t *testing.T) {
	t.Parallel()
	ownsServer := func(lc fx.Lifecycle) *http.ServeMux { lc.Append(fx.StopHook(lockDoor)); return http.NewServeMux() }
	laterHook := fx.Invoke(newDatabase)
	for name, c := range map[string]struct {
		opts     fx.Option
		warnings int
	}{
		"with a server's hook": {fx.Options(fx.Provide(ownsServer), laterHook), 1},
		"and decorated": {fx.Options(fx.Provide(ownsServer), laterHook,
			fx.Decorate(func(mux *http.ServeMux) *http.ServeMux { return mux })), 1},
		"with that hook on Intake":     {fx.Options(fx.Provide(fx.Annotate(ownsServer, fx.From(new(poolfx.Intake)))), laterHook), 0},
		"with no hook after it":        {fx.Provide(ownsServer), 0},
		"that only injects a database": {fx.Options(fx.Provide(newDatabase, func(*database) *http.ServeMux { return http.NewServeMux() }), laterHook), 0},
	} {
		app := startApp(t, poolfx.Module, c.opts)
		warnings := app.logs.FilterMessageSnippet("ServeMux early").All()
		if assert.Len(t, warnings, c.warnings, name) && c.warnings > 0 {
			assert.Contains(t, warnings[0].ContextMap()["hook"], "lockDoor")
			assert.Contains(t, warnings[0].Message, "poolfx.Intake")
		}
		require.NoError(t, app.Stop(bg))
	}
}
