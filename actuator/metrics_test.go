package actuator_test

import (
	"context"
	"errors"
	"math"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/testproc"
)

// busyRig needs a fake clock. Each of the orders pool's figures differs from the others.
func busyRig(t *testing.T, opts ...actuator.Option) *rig {
	pools := newRegistry(t)
	c, err := command.New(pools, "pay", command.Config{Isolation: command.Semaphore})
	require.NoError(t, err)
	require.NoError(t, call(c, nil))
	require.Error(t, call(c, errors.New("declined")))

	r := rigOn(t, pools, everything, opts...)
	orders := r.pool("orders", executor.Config{CorePoolSize: 2, MaxPoolSize: 3, QueueCapacity: 4})
	feed(t, orders, 1, 5*time.Second, sleeper(t, 200*time.Millisecond))
	hold(t, orders, 7+6)
	require.NoError(t, orders.Reconfigure(func(c *executor.Config) { c.MaxPoolSize, c.QueueCapacity = 8, 13 }))
	feed(t, r.pool("a \"b\"\n\\ü:c", executor.Single()), 1, time.Second, sleeper(t, 500*time.Millisecond))
	return r
}

func TestScrape(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := busyRig(t)
		scrape := r.get("/prometheus")
		assert.Contains(t, scrape.Header().Get("Content-Type"), "text/plain; version=0.0.4")
		assert.Subset(t, strings.Split(scrape.String(), "\n"), []string{
			`executor_accepted_tasks_total{name="orders"} 12`,
			`executor_completed_tasks_total{name="orders"} 5`,
			`executor_rejected_tasks_total{name="orders"} 6`,
			`executor_failed_tasks_total{name="orders"} 0`,
			`executor_dropped_tasks_total{name="orders"} 0`,
			`executor_active_threads{name="orders"} 3`,
			`executor_queued_tasks{name="orders"} 4`,
			`executor_queue_remaining_tasks{name="orders"} 9`,
			`executor_pool_size_threads{name="orders"} 3`,
			`executor_pool_core_threads{name="orders"} 2`,
			`executor_pool_max_threads{name="orders"} 8`,
			`executor_seconds_bucket{name="orders",le="0.1"} 0`,
			`executor_seconds_bucket{name="orders",le="0.25"} 5`,
			`executor_seconds_bucket{name="orders",le="100"} 5`,
			`executor_seconds_sum{name="orders"} 1`,
			`executor_seconds_max{name="orders"} 0.2`,
			`executor_idle_seconds_bucket{name="orders",le="0.0001"} 5`,
			`executor_queue_remaining_tasks{name="a \"b\"\n\\ü:c"} 2.147483647e+09`,
			`command_calls_total{name="pay",outcome="success"} 1`,
			`command_fallbacks_total{name="pay",outcome="failure"} 1`,
			`command_breaker_state{name="pay",state="closed"} 1`,
			`command_breaker_state{name="pay",state="open"} 0`,
			`command_seconds_count{name="pay"} 2`,
		})
		assert.Equal(t, 65, strings.Count(scrape.String(), `{name="orders"`), "as monitoring.md says")
		assert.Contains(t, scrape.String(), "\ngo_goroutines ")
		assert.True(t, strings.HasSuffix(r.get("/prometheus", "Accept", "application/openmetrics-text; version=1.0.0").String(), "# EOF\n"))
		assert.Equal(t, 2, strings.Count(r.get("/prometheus?includedNames=executor_queued_tasks,go_goroutines").String(), "# TYPE"))

		time.Sleep(4 * time.Minute)
		assert.Contains(t, r.get("/prometheus").String(), `executor_seconds_max{name="orders"} 0`+"\n")
	})
}

func TestMeters(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewRegistry()
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: "shop_ratio"}, math.NaN))
		r := busyRig(t, actuator.WithPrometheus(registry, registry))

		names := decoded[[]string](t, []byte(r.get("/metrics").at("names")))
		assert.IsIncreasing(t, names)
		assert.Subset(t, names, []string{"executor", "executor.idle", "executor.completed", "executor.active", "executor.queued",
			"executor.queue.remaining", "executor.pool.size", "executor.pool.core", "executor.pool.max", "command.calls", "shop_ratio"})
		for _, name := range names {
			assert.NotRegexp(t, `^(executor|command|go)_`, name)
			assert.Equal(t, name, r.get("/metrics/"+name).text("name"))
		}

		assert.JSONEq(t, `{"name":"executor","description":"How long tasks ran.","baseUnit":"seconds",
			"measurements":[{"statistic":"COUNT","value":6},{"statistic":"TOTAL_TIME","value":1.5},{"statistic":"MAX","value":0.5}],
			"availableTags":[{"tag":"name","values":["a \"b\"\n\\ü:c","orders"]}]}`, r.get("/metrics/executor").String())
		assert.EqualValues(t, 0.2, r.get("/metrics/executor?tag=name:orders").number("measurements/2/value"))
		queued := r.get("/metrics/executor.queued?tag=name:orders&tag=name:orders")
		assert.JSONEq(t, `[{"statistic":"VALUE","value":4}]`, queued.at("measurements"))
		assert.Equal(t, "[]", queued.at("availableTags"))
		assert.JSONEq(t, `[{"statistic":"COUNT","value":1}]`, r.get("/metrics/command.calls?tag=name:pay&tag=outcome:failure").at("measurements"))

		for path, want := range map[string]int{
			"executor?tag=name:a+%22b%22%0A%5C%C3%BC:c": http.StatusOK,
			"executor?tag=orders":                       http.StatusBadRequest,
			"executor?tag=name:none":                    http.StatusNotFound,
			"jvm.threads.live":                          http.StatusNotFound,
		} {
			assert.Equal(t, want, r.get("/metrics/"+path).Code, path)
		}
	})
}

func TestStopTakesTheMetricsOffTheAppsRegistry(t *testing.T) {
	t.Parallel()
	registry := prometheus.NewRegistry()
	first := newRig(t, everything, actuator.WithPrometheus(registry, registry))
	require.NoError(t, first.Stop(t.Context()))

	second := newRig(t, everything, actuator.WithPrometheus(registry, registry))
	second.pool("orders", executor.Single())
	require.NoError(t, first.Stop(t.Context()))
	assert.Contains(t, second.get("/prometheus").String(), `name="orders"`)
}

func scrapeOfBusyRig(t *testing.T) (scrape string) {
	synctest.Test(t, func(t *testing.T) {
		r := busyRig(t)
		r.job("sweep", schedule.Config{FixedRate: time.Hour}, func(context.Context) error { return nil })
		r.batcher("events", batch.Config{Size: 1, Wait: 1}, refuseNegative)
		scrape = r.get("/prometheus").String()
	})
	return scrape
}

func TestAlertRulesUseMetricsThatExist(t *testing.T) {
	t.Parallel()
	rules, err := os.ReadFile("../docs/alerts.yml")
	require.NoError(t, err)
	scrape, used := scrapeOfBusyRig(t), regexp.MustCompile(`\b(executor|command)_\w+`).FindAllString(string(rules), -1)
	require.NotEmpty(t, used)
	for _, name := range used {
		assert.Contains(t, scrape, "\n"+name+"{")
	}
}

func TestPromtoolAcceptsTheMetricsAndTheRules(t *testing.T) {
	t.Parallel()
	promtool := testproc.Tool(t, "promtool")
	for _, args := range [][]string{{"check", "metrics"}, {"test", "rules", "../docs/alerts_test.yml"}} {
		cmd := exec.CommandContext(t.Context(), promtool, args...)
		cmd.Stdin = strings.NewReader(scrapeOfBusyRig(t))
		output, err := cmd.CombinedOutput()
		assert.NoError(t, err, "%s", output)
	}
}
