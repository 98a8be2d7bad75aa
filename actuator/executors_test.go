package actuator_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
)

func TestExecutorShowsSettingsCountsAndWorkers(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, everything)
		assert.Equal(t, "[]", r.get("/executors").at("executors"))
		p := r.pool("orders", executor.Config{CorePoolSize: 1, QueueCapacity: 2, KeepAlive: time.Minute})
		for _, task := range []executor.Task{sleeper(t, 2*time.Second), func(context.Context) error { return errors.New("no") }} {
			require.NoError(t, p.Execute(t.Context(), task))
		}
		hold(t, p, 2)
		time.Sleep(5 * time.Second)

		pool := r.get("/executors/orders")
		assert.Equal(t, "RUNNING", pool.text("state"))
		assert.JSONEq(t, `{"corePoolSize":1,"maxPoolSize":1,"queueCapacity":2,"keepAlive":"1m0s","allowCoreTimeout":false,
			"rejection":"abort","threadNameFormat":"orders-%d","stuckAfter":"1m0s","disableTiming":false,"growFirst":false,"adaptive":false,
			"maxQueueWait":"0s","taskTimeout":"0s","keyQueueCapacity":0,"paused":false,"rate":0}`, pool.at("settings"))
		assert.JSONEq(t, `{"poolSize":1,"largestPoolSize":1,"limit":1,"active":1,"longLived":0,"queued":0,"deferred":0,"blocked":0,
			"accepted":3,"completed":2,"failed":1,"dropped":0,"rejected":1,"retried":0,"expired":0}`, pool.at("counts"))
		assert.JSONEq(t, `[{"name":"orders-0","runningSeconds":3,"longLived":false,"stuck":false}]`, pool.at("busyWorkers"))
		for _, timer := range []string{"runSeconds", "waitSeconds"} {
			assert.EqualValues(t, 1, pool.number(timer+"/mean"))
			assert.EqualValues(t, 2, pool.number(timer+"/max"))
			assert.InDelta(t, 2, pool.number(timer+"/p99"), 0.1)
		}
		assert.EqualValues(t, 0.4, pool.number("recent/completedPerSecond"))
		assert.JSONEq(t, pool.String(), r.get("/executors").at("executors/0"))
		assert.Equal(t, http.StatusNotFound, r.get("/executors/order").Code)
	})
}

func TestPostChangesOnlyWhatItNamesAsOneStep(t *testing.T) {
	t.Parallel()
	r := newRig(t, everything)
	p := r.pool("orders", executor.Config{CorePoolSize: 2, QueueCapacity: 5, StuckAfter: time.Hour})

	changed := r.post("/executors/orders", `{"corePoolSize":4}`)
	assert.EqualValues(t, 4, changed.number("settings/maxPoolSize"), "an undeclared max follows the core size")
	assert.Equal(t, "actuator", changed.text("origins/corePoolSize/source"))
	assert.JSONEq(t, `{"source":"code"}`, changed.at("origins/maxPoolSize"))
	require.Equal(t, 1, r.logs.Len())
	assert.Equal(t, map[string]any{"pool": "orders", "corePoolSize": "2 -> 4", "maxPoolSize": "2 -> 4", "client": "192.0.2.1:1234"},
		r.logs.All()[0].ContextMap())

	// A max of 1 would be invalid by itself.
	r.post("/executors/orders", `{"maxPoolSize":1,"corePoolSize":0,"queueCapacity":0,"keepAlive":"90s","rejection":"CALLER_RUNS"}`)
	assert.Equal(t, executor.Config{
		MaxPoolSize: 1, KeepAlive: 90 * time.Second, Rejection: executor.CallerRuns, StuckAfter: time.Hour, ThreadNameFormat: "orders-%d",
	}, p.Config())
}

func TestEverySettingThatGetShowsForAPoolCanBePosted(t *testing.T) {
	t.Parallel()
	r := newRig(t, everything)
	want := executor.Config{
		CorePoolSize: 3, MaxPoolSize: math.MaxInt, QueueCapacity: 7, KeepAlive: time.Hour, AllowCoreTimeout: true,
		Rejection: executor.Block, ThreadNameFormat: "w%d", StuckAfter: time.Second, DisableTiming: true,
	}
	r.pool("model", want)
	p := r.pool("copy", executor.Single())
	copied := r.post("/executors/copy", r.get("/executors/model").at("settings"))
	assert.Equal(t, want, p.Config())
	assert.NotContains(t, copied.at("origins"), "code")
}

func TestPostReadsValuesAsTheFileDoes(t *testing.T) {
	t.Parallel()
	r := newRig(t, everything)
	for body, want := range map[string]executor.Config{
		`{"queueCapacity":"unbounded"}`:           {QueueCapacity: executor.Unbounded},
		`{"queueCapacity":-1}`:                    {QueueCapacity: executor.Unbounded},
		`{"queueCapacity":1e3}`:                   {QueueCapacity: 1000},
		`{"keepAlive":"PT90S"}`:                   {KeepAlive: 90 * time.Second},
		`{"keepAlive":"2 days"}`:                  {KeepAlive: 48 * time.Hour},
		`{"keepAlive":"5.s"}`:                     {KeepAlive: 5 * time.Second},
		`{"KEEPALIVE":"1s","queueCapacity":null}`: {KeepAlive: time.Second},
	} {
		p := r.pool(body, executor.Config{CorePoolSize: 1, ThreadNameFormat: "%d"})
		want.CorePoolSize, want.MaxPoolSize, want.ThreadNameFormat = 1, 1, "%d"
		assert.Equal(t, http.StatusOK, r.post("/executors/"+url.PathEscape(body), body).Code, body)
		assert.Equal(t, want, p.Config(), body)
	}
}

func TestBadPostSaysWhyAndChangesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, everything)
	p := r.pool("orders", executor.Config{CorePoolSize: 2, MaxPoolSize: 4, QueueCapacity: 5})
	before := p.Config()
	for body, want := range map[string]string{
		``:                                       "must be a JSON object",
		`null`:                                   "must be a JSON object",
		`[1]`:                                    "must be a JSON object",
		`{"corePoolSize":3`:                      "invalid JSON",
		`{"corePoolSize":3}{}`:                   "more after its JSON object",
		`{}`:                                     "sets nothing",
		`{"corePoolSize":null}`:                  "sets nothing",
		`{"corePoolSize":3,"size":1}`:            `unknown field "size": the fields are corePoolSize, maxPoolSize`,
		`{"corePoolSize":"3"}`:                   "corePoolSize must be a whole number",
		`{"corePoolSize":1e99}`:                  "corePoolSize must be a whole number",
		`{"keepAlive":30}`:                       `keepAlive must be a string such as "30s"`,
		`{"keepAlive":"soon"}`:                   `"soon" is not a duration`,
		`{"corePoolSize":3,"rejection":"retry"}`: "use one of abort, caller-runs",
		`{"corePoolSize":5,"queueCapacity":9}`:   "MaxPoolSize is 4, below CorePoolSize 5",
		`{"corePoolSize":-1}`:                    "CorePoolSize is -1",
		`{"queueCapacity":-1}`:                   "can never be reached",
		`{"queueCapacity":"-1"}`:                 "0 for direct hand-off, or unbounded",
		`{"corePoolSize":2.5}`:                   "corePoolSize must be a whole number, not 2.5",
		`{"corePoolSize":[3]}`:                   "not an array",
		`{"keepAlive":{"seconds":3}}`:            "not an object",
		`{"keepAlive":"60"}`:                     "needs a unit",
		`{"corePoolSize":3,"pool":{}}`:           `unknown field "pool"`,
		`{"threadNameFormat":"worker"}`:          "exactly one %d",
	} {
		refused := r.post("/executors/orders", body)
		assert.Equal(t, http.StatusBadRequest, refused.Code, body)
		assert.Contains(t, refused.text("message"), want, body)
	}
	assert.Equal(t, http.StatusNotFound, r.post("/executors/order", `{"corePoolSize":3}`).Code)
	assert.Equal(t, before, p.Config())
	assert.NotContains(t, r.get("/executors/orders").at("origins"), "actuator")
	assert.Zero(t, r.logs.Len())
}

func TestReadsAndWritesRaceWithWork(t *testing.T) {
	r := newRig(t, everything).start()
	p := r.pool("orders", executor.Config{CorePoolSize: 2, QueueCapacity: 4, StuckAfter: 1})
	var clients sync.WaitGroup
	for _, path := range []string{"/executors", "/dashboard/data?open=orders", "/prometheus", "/threaddump"} {
		clients.Go(func() {
			for i := range 20 {
				_ = p.Execute(t.Context(), sleeper(t, time.Millisecond))
				assert.Equal(t, http.StatusOK, r.post("/executors/orders", fmt.Sprintf(`{"corePoolSize":%d}`, 1+i%5)).Code)
				assert.Equal(t, http.StatusOK, r.get(path, bearer...).Code)
			}
		})
	}
	clients.Wait()
	assert.Equal(t, 5, p.Config().CorePoolSize)
}

func call(c *command.Command, err error) error {
	_, err = command.Execute(context.Background(), c, func(context.Context) (int, error) { return 0, err },
		func(_ context.Context, cause error) (int, error) { return 0, cause })
	return err
}

func TestCommands(t *testing.T) {
	t.Parallel()
	setUp := func(t *testing.T) (*rig, *command.Command) {
		pools := newRegistry(t)
		c, err := command.New(pools, "pay", command.Config{Group: "bank"})
		require.NoError(t, err)
		return rigOn(t, pools, everything).start(), c
	}

	bubble(t, "show the breaker and the outcomes", func(t *testing.T) {
		r, c := setUp(t)
		require.NoError(t, call(c, nil))
		assert.Equal(t, "[]", r.get("/commands/pay").at("diagnosis"))
		for range 24 {
			require.Error(t, call(c, errors.New("declined")))
		}
		pay := r.get("/commands/pay")
		assert.Equal(t, "OPEN", pay.text("state"))
		assert.Equal(t, "bank", pay.text("settings/pool"))
		assert.JSONEq(t, `{"success":1,"failure":19,"panic":0,"timeout":0,"rejected":0,"short_circuited":5,"bad_request":0,"canceled":0,"stopped":0}`, pay.at("outcomes"))
		assert.JSONEq(t, `{"success":0,"failure":24,"rejected":0}`, pay.at("fallbacks"))
		assert.JSONEq(t, `[{"kind":"open","message":"The breaker has tripped: 5 calls short-circuited in the last 1s.","needsToken":true},
			{"kind":"failing","message":"19 of 20 calls (95%) were errors in the last 1s (failure: 19).","needsToken":true}]`, pay.at("diagnosis"))
		assert.JSONEq(t, pay.String(), r.get("/commands").at("commands/0"))

		time.Sleep(time.Minute)
		require.NoError(t, call(c, nil))
		pay = r.get("/commands/pay")
		assert.Equal(t, "[]", pay.at("diagnosis"))
		assert.EqualValues(t, 0, pay.number("recent/outcomes/failure"))
		assert.EqualValues(t, 19, pay.number("outcomes/failure"))
	})

	bubble(t, "can be forced and retuned", func(t *testing.T) {
		r, c := setUp(t)
		forced := r.post("/commands/pay", `{"breaker":{"forceOpen":true}}`)
		assert.Contains(t, forced.text("diagnosis/0/message"), "forced open")
		assert.Equal(t, "actuator", forced.text("origins/breaker.forceOpen/source"))
		assert.Equal(t, "code", forced.text("origins/timeout/source"))
		assert.Equal(t, "false -> true", r.logs.All()[0].ContextMap()["breaker.forceOpen"])
		require.ErrorIs(t, call(c, nil), command.ErrOpen)

		const all = `"timeout":"2s","maxConcurrent":3,"fallbackMaxConcurrent":4,
			"breaker":{"minRequests":5,"errorPercent":6,"window":"7s","sleepWindow":"8s","forceOpen":false,"forceClosed":true}`
		want := `{"group":"bank","pool":"bank","isolation":"thread",` + all + `}`
		assert.JSONEq(t, want, r.post("/commands/pay", "{"+all+"}").at("settings"))
		require.NoError(t, call(c, nil))

		for body, reason := range map[string]string{
			`{"timeout":"9s","breaker":{"errorPercent":200}}`: "ErrorPercent is 200",
			`{"forceOpen":true}`:                              "breaker {minRequests,",
			`{"breaker":{"forceOpen":"yes"}}`:                 "breaker.forceOpen must be true or false",
			`{"breaker":"open"}`:                              "breaker must be an object",
			`{"timeout":"0s"}`:                                "it must be more than 0",
			`{"maxConcurrent":0}`:                             "it must be more than 0",
			`{"breaker":{"errorPercent":0}}`:                  "from 1 to 100",
			`{"timeout":"9s","pool":"cards"}`:                 "pool cannot change while the app runs",
			`{"breaker":{}}`:                                  "sets nothing",
		} {
			refused := r.post("/commands/pay", body)
			assert.Equal(t, http.StatusBadRequest, refused.Code)
			assert.Contains(t, refused.text("message"), reason)
		}
		assert.JSONEq(t, want, r.get("/commands/pay").at("settings"))
		assert.Equal(t, http.StatusNotFound, r.post("/commands/refund", `{"timeout":"1s"}`).Code)
	})
}

func TestACommandComesAndGoesWithItsPool(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, everything).start()
		for _, calls := range []int{5, 2} { // the second must not start from the first one's counts
			assert.Equal(t, http.StatusNotFound, r.get("/commands/pay").Code)
			c, err := command.New(r.pools, "pay", command.Config{})
			require.NoError(t, err)
			for range calls {
				require.NoError(t, call(c, nil))
			}
			time.Sleep(3 * time.Second)
			assert.EqualValues(t, calls, r.get("/commands/pay").number("recent/outcomes/success"))
			assert.Contains(t, r.get("/prometheus").String(), `command_active_calls{name="pay"}`)

			require.NoError(t, r.pools.Remove(t.Context(), c.Config().Pool))
			assert.Equal(t, "[]", r.get("/commands").at("commands"))
			assert.NotContains(t, r.get("/prometheus").String(), "command_")
		}
	})
}
