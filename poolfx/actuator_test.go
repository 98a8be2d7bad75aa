package poolfx_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

var exposeAll = poolfx.Actuator(actuator.Config{Token: "secret", Expose: []string{"*"}})

// ask sends a GET or, with a body, a POST.
func ask(h http.Handler, path string, body ...string) *httptest.ResponseRecorder {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/actuator/"+path, nil)
	if len(body) > 0 {
		r = httptest.NewRequest(http.MethodPost, "/actuator/"+path, strings.NewReader(body[0]))
		r.Header.Set("Authorization", "Bearer secret")
	}
	h.ServeHTTP(w, r)
	return w
}

func TestModuleMountsOnTheAppsMux(t *testing.T) {
	t.Parallel()
	route := func(pattern string) fx.Option {
		return fx.Invoke(func(mux *http.ServeMux) {
			mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusTeapot) })
		})
	}
	for name, c := range map[string]struct {
		option            fx.Option
		health, executors int
	}{
		"only health by default": {fx.Options(), http.StatusOK, http.StatusTeapot},
		"what Expose says":       {exposeAll, http.StatusOK, http.StatusOK},
		"nothing with Addr":      {poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:0"}), http.StatusTeapot, http.StatusTeapot},
	} {
		t.Run(name, func(t *testing.T) {
			mux := http.NewServeMux()
			app := startApp(t, poolfx.Module, c.option, fx.Supply(mux), route("GET /"))
			assert.Equal(t, c.health, ask(mux, "health").Code)
			assert.Equal(t, c.executors, ask(mux, "executors").Code)
			require.NoError(t, app.Stop(bg))
		})
	}
	t.Run("a conflict fails the start", func(t *testing.T) {
		app := newApp(poolfx.Module, fx.Provide(http.NewServeMux), route("GET /actuator/health"))
		assert.ErrorContains(t, app.Start(bg), "set Addr")
	})
}

// probe returns the status that h's own server gives for a health group.
func probe(h *actuator.Handler, group string) string {
	if h.Addr() == "" {
		return "not listening"
	}
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Get("http://" + h.Addr() + "/actuator/health/" + group)
	if err != nil {
		return "unreachable"
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return strings.TrimPrefix(strings.TrimSuffix(string(body), "\"}\n"), `{"status":"`)
}

func TestOwnServerAnswersFromBeforeTheStartUntilAfterTheDrain(t *testing.T) {
	t.Parallel()
	var h *actuator.Handler
	var seen []string
	look := func(when string) { seen = append(seen, when+": "+probe(h, "liveness")+" "+probe(h, "readiness")) }

	app := startApp(t, poolfx.Module, poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:0"}), fx.Populate(&h),
		poolfx.Pool("a", executor.Single(), executor.WithHooks(executor.Hooks{Terminated: func() { look("pool closing") }})),
		fx.Invoke(func(lc fx.Lifecycle) {
			lc.Append(fx.StartStopHook(func() { look("starting") }, func() { look("stopping") }))
		}))
	look("running")
	require.NoError(t, app.Stop(bg))
	look("stopped")
	assert.Equal(t, []string{
		"starting: UP OUT_OF_SERVICE", "running: UP UP", "stopping: UP OUT_OF_SERVICE",
		"pool closing: UP OUT_OF_SERVICE", "stopped: unreachable unreachable",
	}, seen)
}

func TestOwnServerAnswersWhileWhatItInjectsIsStarting(t *testing.T) {
	t.Parallel()
	type database struct{}
	for name, user := range map[string]fx.Option{
		"the mux": fx.Provide(func(*database) *http.ServeMux { return http.NewServeMux() }),
		"an indicator": poolfx.HealthIndicator(func(*database) actuator.HealthIndicator {
			return actuator.HealthIndicator{Name: "db", Check: func(context.Context) error { return nil }}
		}),
	} {
		t.Run(name, func(t *testing.T) {
			var h *actuator.Handler
			var seen []string
			migrate := func() { seen = []string{probe(h, "liveness"), probe(h, "readiness")} }
			app := startApp(t, poolfx.Module, poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:0"}), fx.Populate(&h), user,
				fx.Provide(func(lc fx.Lifecycle) *database {
					lc.Append(fx.StartHook(migrate))
					return new(database)
				}))
			require.NoError(t, app.Stop(bg))
			assert.Equal(t, []string{"UP", "OUT_OF_SERVICE"}, seen)
		})
	}
}

func TestOwnServerAndAFailedStart(t *testing.T) {
	t.Parallel()
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	app := newApp(poolfx.Module, poolfx.Actuator(actuator.Config{Addr: taken.Addr().String()}))
	require.NoError(t, app.Err(), "no port opens before the start")
	assert.ErrorContains(t, app.Start(bg), `cannot listen on Addr "`+taken.Addr().String())

	var h *actuator.Handler
	app = newApp(poolfx.Module, poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:0"}), fx.Populate(&h),
		fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StartHook(func() error { return errors.New("no database") })) }))
	require.ErrorContains(t, app.Start(bg), "no database")
	require.NotEmpty(t, h.Addr())
	_, err = net.Dial("tcp", h.Addr())
	assert.Error(t, err, "the rollback closes the server")
}

func TestMetricsGoOnTheAppsRegistry(t *testing.T) {
	t.Parallel()
	asRegisterer := func(r prometheus.Registerer) fx.Option { return fx.Provide(func() prometheus.Registerer { return r }) }
	labelled := func(r *prometheus.Registry) fx.Option {
		return asRegisterer(prometheus.WrapRegistererWith(prometheus.Labels{"zone": "b"}, r))
	}
	for name, c := range map[string]struct {
		provide func(*prometheus.Registry) fx.Option
		onApps  bool
		labels  string
	}{
		"none":                        {func(*prometheus.Registry) fx.Option { return fx.Options() }, false, `name="a"`},
		"*Registry":                   {func(r *prometheus.Registry) fx.Option { return fx.Supply(r) }, true, `name="a"`},
		"Registerer":                  {func(r *prometheus.Registry) fx.Option { return asRegisterer(r) }, true, `name="a"`},
		"a wrapper":                   {labelled, true, `name="a"`},
		"a wrapper and what it wraps": {func(r *prometheus.Registry) fx.Option { return fx.Options(fx.Supply(r), labelled(r)) }, true, `name="a",zone="b"`},
	} {
		bubble(t, name, func(t *testing.T) {
			registry := prometheus.NewRegistry()
			var h *actuator.Handler
			app := startApp(t, poolfx.Module, exposeAll, poolfx.Pool("a", executor.Fixed(3)), c.provide(registry), fx.Populate(&h))
			families, err := registry.Gather()
			require.NoError(t, err)
			assert.Equal(t, c.onApps, strings.Contains(fmt.Sprint(families), "executor_pool_core_threads"))
			assert.Contains(t, ask(h, "prometheus").Body.String(), "executor_pool_core_threads{"+c.labels+"} 3\n")
			require.NoError(t, app.Stop(bg))
		})
	}
}

func TestTheAppsRegistryIsServedWhole(t *testing.T) {
	t.Parallel()
	as := func(r prometheus.Registerer, g prometheus.Gatherer) (options []fx.Option) {
		if r != nil {
			options = append(options, fx.Provide(func() prometheus.Registerer { return r }))
		}
		return append(options, fx.Provide(func() prometheus.Gatherer { return g }))
	}
	labelled := func(r *prometheus.Registry) prometheus.Registerer {
		return prometheus.WrapRegistererWith(prometheus.Labels{"zone": "b"}, r)
	}
	for name, c := range map[string]struct {
		provide func(*prometheus.Registry) []fx.Option
		want    string
	}{
		"a wrapper beside a Gatherer": {
			func(r *prometheus.Registry) []fx.Option { return as(labelled(r), r) },
			`executor_pool_core_threads{name="a",zone="b"} 3`,
		},
		"a prefix": {
			func(r *prometheus.Registry) []fx.Option {
				return as(prometheus.WrapRegistererWithPrefix("shop_", r), r)
			},
			`shop_executor_pool_core_threads{name="a"} 3`,
		},
		"a Gatherer of several registries": {
			func(r *prometheus.Registry) []fx.Option {
				other := prometheus.NewRegistry()
				return as(other, prometheus.Gatherers{r, other})
			},
			`executor_pool_core_threads{name="a"} 3`,
		},
		"a Gatherer alone": {
			func(r *prometheus.Registry) []fx.Option { return as(nil, r) },
			`executor_pool_core_threads{name="a"} 3`,
		},
		"a Gatherer that does not cover the Registerer": {
			func(r *prometheus.Registry) []fx.Option { return as(labelled(prometheus.NewRegistry()), r) },
			`executor_pool_core_threads{name="a"} 3`,
		},
	} {
		bubble(t, name, func(t *testing.T) {
			registry := prometheus.NewRegistry()
			registry.MustRegister(collectors.NewGoCollector(), prometheus.NewCounter(prometheus.CounterOpts{Name: "orders_total"}))
			var h *actuator.Handler
			app := startApp(t, poolfx.Module, exposeAll, poolfx.Pool("a", executor.Fixed(3)), fx.Options(c.provide(registry)...), fx.Populate(&h))
			scrape := ask(h, "prometheus").Body.String()
			assert.Subset(t, strings.Split(scrape, "\n"), []string{c.want, "orders_total 0"})
			assert.Equal(t, 1, strings.Count(scrape, "executor_pool_core_threads{"))
			assert.Equal(t, 1, strings.Count(scrape, "\ngo_goroutines "))
			assert.Equal(t, http.StatusOK, ask(h, "metrics/orders_total").Code)
			require.NoError(t, app.Stop(bg))
			assert.Zero(t, app.logs.FilterLevelExact(zap.WarnLevel).Len())
		})
	}
}

func TestAStoppedAppLeavesTheRegistryToTheNext(t *testing.T) {
	t.Parallel()
	failToStart := fx.Invoke(func(lc fx.Lifecycle) { lc.Append(fx.StartHook(func() error { return errors.New("no database") })) })
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewRegistry()
		shop := fx.Options(poolfx.Module, poolfx.Pool("a", executor.Single()), fx.Provide(func() prometheus.Registerer {
			return prometheus.WrapRegistererWith(prometheus.Labels{"zone": "b"}, registry)
		}))
		families := func() int {
			all, err := registry.Gather()
			require.NoError(t, err)
			return len(all)
		}
		require.ErrorContains(t, newApp(shop, failToStart).Start(bg), "no database")
		assert.Zero(t, families())

		var first *actuator.Handler
		require.NoError(t, startApp(t, shop, fx.Populate(&first)).Stop(bg))
		assert.Zero(t, families())

		second := startApp(t, shop)
		require.NoError(t, first.Stop(bg))
		require.NoError(t, startApp(t, poolfx.Module, fx.Provide(func() prometheus.Registerer {
			return prometheus.WrapRegistererWith(prometheus.Labels{"zone": "c"}, registry)
		})).Stop(bg), "with labels of its own, an app may run beside it")
		assert.NotZero(t, families(), "the first app does not take the second's metrics with it")
		require.NoError(t, second.Stop(bg))
	})
}

func TestActuatorShowsWhatTheGraphHas(t *testing.T) {
	bubble(t, "commands, the level and the app's settings", func(t *testing.T) {
		t.Setenv("POOLFX_SHUTDOWN_AWAIT_TERMINATION", "9s")
		var h *actuator.Handler
		level := zap.NewAtomicLevel()
		app := startApp(t, exposeAll, poolfx.Module, poolfx.Command("pay", command.Config{}), fx.Supply(level), fx.Populate(&h))
		defer app.requireStopWithin(t, time.Second)

		assert.Contains(t, ask(h, "commands/pay", `{"breaker":{"forceOpen":true}}`).Body.String(), `"state":"OPEN"`)
		assert.Equal(t, 1, app.logs.FilterMessage("command reconfigured through the actuator").Len())
		ask(h, "loggers/ROOT", `{"configuredLevel":"ERROR"}`)
		assert.Equal(t, zap.ErrorLevel, level.Level())
		shown := ask(h, "executors").Body.String()
		assert.Regexp(t, `"application":{"settings":{"addr":"","token":"\*{6}","expose":"batchers, commands, [a-z, ]+","awaitTermination":"9s"}`, shown)
		assert.Contains(t, shown, `"awaitTermination":{"source":"environment","detail":"POOLFX_SHUTDOWN_AWAIT_TERMINATION"}`)
	})

	bubble(t, "the diagnosis reaches the log with Module alone", func(t *testing.T) {
		var in poolA
		app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Fixed(2)), fx.Populate(&in),
			fx.Invoke(func(lc fx.Lifecycle, in poolA) {
				ctx, stopLoop := context.WithCancel(bg)
				lc.Append(fx.StartStopHook(func() error { return in.Execute(bg, func(context.Context) error { <-ctx.Done(); return nil }) }, stopLoop))
			}))
		defer app.requireStopWithin(t, time.Second)
		require.NoError(t, in.Execute(bg, func(context.Context) error { time.Sleep(90 * time.Second); return nil }))
		time.Sleep(10 * time.Minute)

		stuck := app.logs.FilterMessage("pool has a stuck task").All()
		require.Len(t, stuck, 1, "the hook's loop is not stuck")
		assert.Equal(t, "a-1", stuck[0].ContextMap()["worker"])
	})
}

func TestActuatorOptionsRefuseMistakes(t *testing.T) {
	t.Parallel()
	for want, option := range map[string]fx.Option{
		"pass a function that returns actuator.HealthIndicator": poolfx.HealthIndicator(actuator.HealthIndicator{}),
		"pass a function that returns actuator.Endpoint":        poolfx.Endpoint(func() http.Handler { return nil }),
		"poolfx.Actuator needs poolfx.Module":                   exposeAll,
		"Addr must be a host and port":                          fx.Options(poolfx.Module, poolfx.Actuator(actuator.Config{Addr: "8081"})),
	} {
		assert.ErrorContains(t, newApp(option).Err(), want)
	}
}

func TestAHookAppendedDuringTheStartDoesNotHoldBackReadiness(t *testing.T) {
	t.Parallel()
	var h *actuator.Handler
	app := startApp(t, poolfx.Module, fx.Populate(&h), fx.Invoke(func(lc fx.Lifecycle) {
		lc.Append(fx.StartHook(func() { lc.Append(fx.StartHook(func() { t.Error("fx ran a late hook") })) }))
	}))
	assert.Equal(t, http.StatusOK, ask(h, "health/readiness").Code)
	require.NoError(t, app.Stop(bg))
}
