package poolfx_test

import (
	"context"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
)

// A tenantApp makes pools and commands at run time.
type tenantApp struct {
	testApp
	t       *testing.T
	pools   *executor.Registry
	handler *actuator.Handler
}

func startTenantApp(t *testing.T, opts ...fx.Option) *tenantApp {
	a := &tenantApp{t: t}
	a.testApp = startApp(t, poolfx.Module, exposeAll, fx.Populate(&a.pools, &a.handler), fx.Options(opts...))
	return a
}

func (a *tenantApp) newPool(name string, cfg executor.Config) *executor.Pool {
	p, err := a.pools.New(name, cfg)
	assert.NoError(a.t, err)
	return p
}

func (a *tenantApp) newCommand(name string, cfg command.Config, opts ...command.Option) *command.Command {
	c, err := command.New(a.pools, name, cfg, opts...)
	assert.NoError(a.t, err)
	return c
}

func (a *tenantApp) get(path string) string { return ask(a.handler, path).Body.String() }

func (a *tenantApp) post(path, body string) {
	w := ask(a.handler, path, body)
	assert.Equal(a.t, http.StatusOK, w.Code, w.Body)
}

// submit gives p so many copies of a task.
func (a *tenantApp) submit(p *executor.Pool, n int, task executor.Task) {
	for range n {
		assert.NoError(a.t, p.Execute(bg, task))
	}
}

func succeeding(context.Context) error { return nil }

func callOnce(c *command.Command, run executor.Task) error {
	_, err := command.Execute(bg, c, func(ctx context.Context) (int, error) { return 0, run(ctx) }, nil)
	return err
}

func TestWhatTheAppDeclaresCannotBeRemoved(t *testing.T) {
	t.Parallel()
	sweep := func(ownSettings, context.Context) error { return nil }
	a := startTenantApp(t, fromSettings, someSettings, poolfx.Pool("b", executor.Single()),
		poolfx.Command("ship", command.Config{Pool: "shipping"}),
		poolfx.Command("look", command.Config{Isolation: command.Semaphore}),
		poolfx.Schedule("sweep", schedule.Config{Cron: "@daily"}, sweep),
		fx.Invoke(fx.Annotate(func(*executor.Pool) {}, fx.ParamTags(`name:"applicationTaskExecutor"`))))
	for name, reason := range map[string]string{
		"a":                       "the app declares it",
		"b":                       "the app declares it",
		"shipping":                `the declared command "ship" runs on it`,
		"taskScheduler":           `the declared job "sweep" runs on it`,
		"applicationTaskExecutor": "it is the app's default pool",
	} {
		assert.ErrorContains(t, a.pools.Remove(bg, name), fmt.Sprintf("executor %q: it cannot be removed, because %s", name, reason))
		p, found := a.pools.Get(name)
		require.True(t, found)
		assert.NoError(t, p.Execute(bg, succeeding))
	}
	a.newPool("look", executor.Single()) // that command has no pool
	assert.NoError(t, a.pools.Remove(bg, "look"))
	require.NoError(t, a.Stop(bg))
}

func TestANameThatComesBackStartsAfresh(t *testing.T) {
	t.Parallel()
	bubble(t, "", func(t *testing.T) {
		a := startTenantApp(t)
		fail := func() {
			a.submit(a.newPool("tenant", executor.Fixed(2)), 20, failing)
			time.Sleep(3 * time.Second)
		}
		fail()
		c := a.newCommand("tenant.pay", command.Config{Pool: "tenant", Timeout: time.Minute})
		_, err := schedule.New(a.pools, "tenant.sweep", schedule.Config{Cron: "@daily", Pool: "tenant"}, succeeding)
		require.NoError(t, err)
		a.post("executors/tenant", `{"corePoolSize":2}`)
		a.post("commands/tenant.pay", `{"timeout":"1m"}`)
		require.Contains(t, a.get("executors/tenant"), `"source":"actuator"`)
		require.Contains(t, a.get("commands/tenant.pay"), `"source":"actuator"`)

		require.NoError(t, a.pools.Remove(bg, "tenant"))
		for _, path := range []string{"prometheus", "executors", "commands", "scheduledtasks", "dashboard/data"} {
			assert.NotContains(t, a.get(path), "tenant", path)
		}
		assert.ErrorIs(t, callOnce(c, succeeding), executor.ErrShutdown)

		fail()
		c = a.newCommand("tenant.pay", command.Config{Pool: "tenant", Timeout: time.Minute})
		assert.NotContains(t, a.get("executors/tenant")+a.get("commands/tenant.pay"), `"source":"actuator"`)
		assert.Contains(t, a.get("prometheus"), `executor_failed_tasks_total{name="tenant"} 20`+"\n")
		assert.Equal(t, 2, a.logs.FilterMessage("pool's tasks are failing").Len(), "once for each pool, within one minute")
		runtime.KeepAlive(c)
		a.requireStopWithin(t, 0)
	})
}

func TestARemovedPoolIsFreedWithoutAnotherRequest(t *testing.T) {
	var pools *executor.Registry
	var h *actuator.Handler
	require.NoError(t, newApp(poolfx.Module, exposeAll, fx.Populate(&pools, &h)).Err()) // not started, so nothing samples
	a := &tenantApp{t: t, pools: pools, handler: h}
	gone := weak.Make(a.newPool("tenant", executor.Single()))
	c := a.newCommand("pay", command.Config{Pool: "tenant"})
	_, err := schedule.New(pools, "sweep", schedule.Config{Cron: "@daily", Pool: "tenant"}, succeeding)
	require.NoError(t, err)
	require.Contains(t, a.get("dashboard/data"), `"pay"`)
	require.NoError(t, pools.Remove(bg, c.Config().Pool))

	collectUntil(t, func() bool { return gone.Value() == nil })
	runtime.KeepAlive(h)
}

// collectUntil collects garbage until done reports true.
func collectUntil(t *testing.T, done func() bool) {
	t.Helper()
	require.Eventually(t, func() bool { runtime.GC(); return done() }, 30*time.Second, 5*time.Millisecond)
}

func TestARemovalDuringTheStop(t *testing.T) {
	t.Parallel()
	// onStop adds an ordinary stop hook. Those that are added later run first.
	onStop := func(hook func()) fx.Option { return fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StopHook(hook)) }) }

	bubble(t, "of an idle pool whose name comes back is no cause for alarm", func(t *testing.T) {
		var a *tenantApp
		a = startTenantApp(t, onStop(func() {}), onStop(func() {
			assert.NoError(t, a.pools.Remove(bg, "tenant"))
			a.newPool("tenant", executor.Single())
		}))
		old := a.newPool("tenant", executor.Single())
		a.submit(old, 30, succeeding)
		a.submit(old, 10, failing)
		a.requireStopWithin(t, 0)
		assert.Empty(t, a.orderWarnings())
	})
	bubble(t, "does not hide the tasks that failed after the database's hook", func(t *testing.T) {
		var a *tenantApp
		var tenant *executor.Pool
		a = startTenantApp(t, fx.Invoke(func(lc fx.Lifecycle) {
			lc.Append(fx.StopHook(func() {
				a.submit(tenant, 6, failing)
				time.Sleep(time.Second)
			}))
		}), onStop(func() {}))
		tenant = a.newPool("tenant", executor.Single())
		a.submit(tenant, 30, succeeding)
		time.AfterFunc(500*time.Millisecond, func() {
			assert.NoError(t, a.pools.Remove(bg, "tenant"))
			a.newPool("tenant", executor.Single())
		})
		_, err := a.stop()
		assert.ErrorContains(t, err, `executor "tenant": 0 dropped, 6 failed during the stop`)
		assert.Len(t, a.orderWarnings(), 1)
	})
	bubble(t, "does not end a flush that has work left in a pool that took its place", func(t *testing.T) {
		var db *database
		a := startTenantApp(t, fx.Provide(newDatabase), fx.Populate(&db))
		a.newPool("leaving", executor.Single())
		a.submit(a.newPool("manager", executor.Single()), 1, func(ctx context.Context) error {
			time.Sleep(time.Millisecond)
			assert.NoError(t, a.pools.Remove(ctx, "leaving"))
			db.accept(a.newPool("coming", executor.Single()).Execute(ctx, db.order(time.Second)))
			return nil
		})
		a.requireStopWithin(t, 2*time.Second)
		db.requireNothingLost(t)
	})
	bubble(t, "is waited for, if the pool has work", func(t *testing.T) {
		var db *database
		a := startTenantApp(t, fx.Provide(newDatabase), fx.Populate(&db))
		for i := range 10 {
			p := a.newPool(fmt.Sprint("tenant-", i), executor.Single())
			db.accept(p.Execute(bg, db.order(time.Duration(i+1)*time.Second+time.Millisecond)))
			go func() { assert.NoError(t, a.pools.Remove(bg, p.Name())) }()
		}
		a.requireStopWithin(t, 11*time.Second)
		db.requireNothingLost(t)
	})
	for when, wantError := range map[string]bool{"before": false, "during": true} {
		bubble(t, "that loses tasks "+when+" it", func(t *testing.T) {
			var a *tenantApp
			remove := func() {
				ctx, cancel := context.WithTimeout(bg, 1500*time.Millisecond)
				defer cancel()
				assert.ErrorAs(t, a.pools.Remove(ctx, "tenant"), new(*executor.DrainError))
			}
			a = startTenantApp(t, fx.Invoke(func(lc poolfx.Intake) {
				if when == "during" {
					lc.Append(fx.StopHook(remove))
				}
			}))
			a.submit(a.newPool("tenant", executor.Single()), 5, new(database).order(time.Second))
			if when == "before" {
				remove()
			}
			if _, err := a.stop(); wantError {
				assert.ErrorContains(t, err, `executor "tenant": 3 dropped, 1 still running on tenant-0`)
			} else {
				assert.NoError(t, err)
			}
			time.Sleep(time.Second)
		})
	}
}

// scrapeUntil reads the metrics and the dashboard's data without a pause, until stop is called.
func (a *tenantApp) scrapeUntil() (stop func()) {
	ctx, cancel := context.WithCancel(bg)
	var scraping sync.WaitGroup
	scraping.Go(func() {
		for ctx.Err() == nil {
			for _, path := range []string{"prometheus", "dashboard/data"} {
				assert.Equal(a.t, http.StatusOK, ask(a.handler, path).Code, path)
			}
		}
	})
	return func() {
		cancel()
		scraping.Wait()
	}
}

func TestTenThousandTenantsLeaveNothingBehind(t *testing.T) {
	const tenants, atOnce = 10_000, 100
	var a *tenantApp
	comeAndGo := func(from, to int) {
		for ; from < to; from += atOnce {
			var commands []*command.Command
			for i := range atOnce {
				name := fmt.Sprint("tenant-", from+i)
				a.submit(a.newPool(name, executor.Fixed(1)), 1, succeeding)
				commands = append(commands, a.newCommand(name, command.Config{Timeout: time.Hour}))
				assert.NoError(t, callOnce(commands[i], succeeding))
			}
			a.post("executors/"+commands[0].Name(), `{"stuckAfter":"1h"}`)
			for _, c := range commands {
				assert.NoError(t, a.pools.Remove(bg, c.Name()))
			}
		}
	}
	measure := func() (heap int64, series int) {
		series = strings.Count(a.get("prometheus"), "\n")
		var stats runtime.MemStats
		for range 3 { // for cleanups, and for what sync.Pools hold
			runtime.GC()
		}
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc), series
	}

	// The second half comes and goes while a flush waits for the task that makes them.
	var heap int64
	var series int
	var stopScraping func()
	a = startTenantApp(t, poolfx.Pool("a", executor.Single()), fx.Invoke(newDatabase, func(lc poolfx.Intake, manager poolA) {
		lc.Append(fx.StopHook(func() error {
			return manager.Execute(bg, func(context.Context) error {
				comeAndGo(tenants/2, tenants)
				stopScraping()
				heap, series = measure()
				return nil
			})
		}))
	}))
	comeAndGo(-atOnce, 0)
	heapBefore, seriesBefore := measure()
	stopScraping = a.scrapeUntil()
	comeAndGo(0, tenants/2)
	ctx, cancel := context.WithTimeout(bg, 5*time.Minute)
	defer cancel()
	require.NoError(t, a.Stop(ctx))

	t.Logf("the heap went from %d to %d bytes", heapBefore, heap)
	assert.Equal(t, seriesBefore, series)
	assert.Less(t, heap-heapBefore, int64(50*tenants), "bytes; one pool takes thousands")
}
