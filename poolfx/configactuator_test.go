package poolfx_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/setting"
	"github.com/threadpool/threadpool/poolfx"
)

// served gives an app every endpoint, and the token that request sends.
var served = poolfx.Actuator(actuator.Config{Token: "0012", Expose: []string{"*"}})

func (c *configured) request(method, path, body string) *httptest.ResponseRecorder {
	r, w := httptest.NewRequest(method, "/actuator/"+path, strings.NewReader(body)), httptest.NewRecorder()
	r.Header.Set("Authorization", "Bearer 0012")
	r.Header.Set("Content-Type", "application/json")
	c.handler.ServeHTTP(w, r)
	return w
}

// get returns an endpoint's JSON, in which the file is named app.yaml.
func (c *configured) get(path string) string {
	c.t.Helper()
	require.NoError(c.t, c.Err())
	w := c.request("GET", path, "")
	require.Equal(c.t, http.StatusOK, w.Code, w.Body)
	return strings.ReplaceAll(w.Body.String(), c.path, "app.yaml")
}

func (c *configured) post(path, body string) {
	w := c.request("POST", path, body)
	assert.Equal(c.t, http.StatusOK, w.Code, w.Body)
}

// origins returns the line, the variable or "actuator" for each of a member's
// settings that does not come from the code.
func (c *configured) origins(path string) map[string]string {
	var view struct {
		Origins map[string]struct{ Source, Detail string }
	}
	require.NoError(c.t, json.Unmarshal([]byte(c.get(path)), &view))
	found := make(map[string]string)
	for name, o := range view.Origins {
		switch o.Source {
		case "actuator":
			found[name] = o.Source
		case "file", "environment":
			found[name] = o.Detail
		}
	}
	return found
}

type fileStatus struct {
	Problem                string
	NeedsRestart, Warnings []string
}

func (c *configured) status() fileStatus {
	var view struct{ ConfigFile fileStatus }
	require.NoError(c.t, json.Unmarshal([]byte(c.get("executors")), &view))
	return view.ConfigFile
}

func TestTheActuatorIsConfiguredAndShowsOrigins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Setenv("POOLFX_ACTUATOR_TOKEN", "0012\n")
		const expose = "  actuator: {expose: [health, executors]}\n"
		c := newConfigured(t, orderPool("core-size: 4")+expose).run()
		assert.Contains(t, c.get("executors/orderPool"), `"corePoolSize":{"source":"file","detail":"app.yaml:4"}`)
		assert.Contains(t, c.get("executors"), `"token":{"source":"environment","detail":"POOLFX_ACTUATOR_TOKEN"}`)

		c.post("executors/orderPool", `{"corePoolSize": 9}`)
		c.edit(orderPool("queue-capacity: 3", "core-size: 4") + expose)
		assert.Equal(t, []int{9, 3}, []int{c.orders().CorePoolSize, c.orders().QueueCapacity})
		assert.Contains(t, c.get("executors/orderPool"), `"corePoolSize":{"source":"actuator"`)

		c.edit(orderPool("core-size: 2.7"))
		assert.Contains(t, c.status().Problem, "it must be a whole number")

		c.edit("poolfx: {}")
		assert.Contains(t, c.get("executors"), `"warnings":["app.yaml: the `)
		c.edit(orderPool("core-size: 4"))
		assert.Empty(t, c.status().Warnings)
	})
}

func TestOriginsAreTrue(t *testing.T) {
	bubble(t, "after Reconfigure in code", func(t *testing.T) {
		t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_CORESIZE", "24")
		const rest = "  commands.payment.timeout: 1s\n"
		c, payment := withPayment(t, orderPool("max-size: 0", "queue-capacity: 7")+rest, served)
		c.run().post("executors/orderPool", `{"keepAlive": "5s"}`)
		require.Len(t, c.origins("executors/orderPool"), 4)
		require.Len(t, c.origins("commands/payment"), 1)

		require.NoError(t, c.pool("orderPool").Reconfigure(func(cfg *executor.Config) {
			cfg.CorePoolSize, cfg.QueueCapacity, cfg.KeepAlive = 4, 8, time.Hour
		}))
		require.NoError(t, payment.Reconfigure(func(cfg *command.Config) { cfg.Timeout = 0 }))
		assert.Equal(t, map[string]string{"maxPoolSize": "app.yaml:4"}, c.origins("executors/orderPool"), "it follows the core size because the file says so")
		assert.Empty(t, c.origins("commands/payment"), "the default is one second too")

		c.edit(orderPool("queue-capacity: 7") + rest)
		assert.Empty(t, c.origins("executors/orderPool"), "a line that moves is not applied again")
		c.edit(orderPool("queue-capacity: 9") + rest)
		assert.Equal(t, map[string]string{"queueCapacity": "app.yaml:4"}, c.origins("executors/orderPool"))
	})

	// A listener runs after a change is in force, and before its origin is recorded.
	withListener := func(t *testing.T, opened func(*configured)) (c *configured) {
		listener := command.WithStateListener(func(string, command.State, command.State) { opened(c) })
		c = newConfigured(t, "", served, poolfx.Command("pay", command.Config{}, listener))
		return c.run()
	}
	bubble(t, "when a POST overtakes a reload", func(t *testing.T) {
		c := withListener(t, func(c *configured) { c.post("commands/pay", `{"timeout": "9s"}`) })
		c.edit("poolfx.commands.pay: {timeout: 5s, breaker.force-open: true}")
		assert.Contains(t, c.get("commands/pay"), `"timeout":"9s"`)
		assert.Equal(t, "actuator", c.origins("commands/pay")["timeout"])
	})
	bubble(t, "when a reload overtakes a POST", func(t *testing.T) {
		c := withListener(t, func(c *configured) { c.edit("poolfx.commands.pay.timeout: 5s") })
		c.post("commands/pay", `{"timeout": "9s", "breaker": {"forceOpen": true}}`)
		assert.Contains(t, c.get("commands/pay"), `"timeout":"5s"`)
		assert.Equal(t, "app.yaml:1", c.origins("commands/pay")["timeout"])
		assert.Equal(t, "1s -> 9s", c.logs.FilterMessageSnippet("through the actuator").All()[0].ContextMap()["timeout"])
	})
}

// Each live setting gets the same texts from both sides, as JSON, which is a valid file too.
func TestAPostAndTheFileReadEachValueAlike(t *testing.T) {
	t.Parallel()
	values := map[setting.Type][]string{
		setting.TypeNumber:   {`0`, `3`, `3.0`, `1e2`, `101`, `2.5`, `-2`, `"unbounded"`, `"many"`},
		setting.TypeBoolean:  {`true`, `false`, `"maybe"`},
		setting.TypeDuration: {`"0s"`, `"0"`, `"PT90S"`, `" 2 days "`, `"1m30s"`, `"60"`, `60`, `"-1s"`, `""`},
		setting.TypeText:     {`"CALLER_RUNS"`, `"w-%d"`, `" w-%d "`, `""`},
	}
	var accepted, refused int
	for path, keys := range map[string][]*setting.Key{
		"executors/orderPool": executor.Kind.Settings.Keys(),
		"commands/payment":    command.Kind.Settings.Keys(),
	} {
		settings := func(c *configured) string {
			var view struct{ Settings json.RawMessage }
			require.NoError(t, json.Unmarshal([]byte(c.get(path)), &view))
			return string(view.Settings)
		}
		for _, key := range slices.DeleteFunc(keys, func(key *setting.Key) bool { return !key.Live }) {
			for _, value := range values[key.Type] {
				body := fmt.Sprintf(`{%q: %s}`, key.JSON, value)
				posted, _ := withPayment(t, "", served)
				reply := posted.request("POST", path, body)
				loaded, _ := withPayment(t, fmt.Sprintf(`{"poolfx.%s": %s}`, strings.ReplaceAll(path, "/", "."), body), served)
				require.Equal(t, loaded.Err() == nil, reply.Code == http.StatusOK, "%s: %v, %s", body, loaded.Err(), reply.Body)
				if loaded.Err() != nil {
					refused++
					continue
				}
				accepted++
				assert.Equal(t, settings(loaded), settings(posted), body)
			}
		}
	}
	assert.Greater(t, min(accepted, refused), 50)
}

func TestAnEmptyExposeIsRefused(t *testing.T) {
	t.Parallel()
	declared := poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:0", Expose: []string{"health"}})
	for _, none := range []string{`[]`, `""`, `[""]`, `","`} {
		c := newConfigured(t, "poolfx.actuator.expose: "+none, declared)
		assert.Regexp(t, `^app.yaml:1: poolfx.actuator.expose.*at least one endpoint`, c.mistakes()[0], none)
	}
}

func TestAnUnknownEndpointNamesItsLine(t *testing.T) {
	t.Parallel()
	c := newConfigured(t, "\npoolfx.actuator.expose: health, promethus")
	assert.ErrorContains(t, c.Err(), c.path+`:2: poolfx.actuator.expose: actuator: Expose names "promethus"`)
}

func TestTheFilesMistakeNeedsTheToken(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newConfigured(t, "poolfx: {executors: {orders: {core-size: 2}}}", served, poolfx.Pool("orders", executor.Single())).run()
		c.edit("poolfx: {executors: {orders: {core-size: hunter2}}}")
		assert.Contains(t, c.status().Problem, "hunter2")
		for _, path := range []string{"executors", "commands", "dashboard/data"} {
			w := httptest.NewRecorder()
			c.handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/actuator/"+path, nil))
			assert.Contains(t, w.Body.String(), `"problem":"The file has a mistake`)
			assert.NotContains(t, w.Body.String(), "hunter2")
		}
	})
}
