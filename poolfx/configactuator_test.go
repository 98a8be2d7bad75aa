package poolfx_test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/poolfx"
)

func TestTheActuatorIsConfiguredAndShowsOrigins(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		t.Setenv("POOLFX_ACTUATOR_TOKEN", "0012\n")
		const expose = "  actuator: {expose: [health, executors]}\n"
		var handler *actuator.Handler
		c := newConfigured(t, orderPool("core-size: 4")+expose, fx.Populate(&handler)).run()
		request := func(method, path, body string) string {
			r, w := httptest.NewRequest(method, "/actuator/"+path, strings.NewReader(body)), httptest.NewRecorder()
			r.Header.Set("Authorization", "Bearer 0012")
			r.Header.Set("Content-Type", "application/json")
			handler.ServeHTTP(w, r)
			require.Equal(t, http.StatusOK, w.Code, w.Body)
			return w.Body.String()
		}
		assert.Contains(t, request("GET", "executors/orderPool", ""), `"corePoolSize":{"source":"file","detail":"`+c.path+`:4"}`)

		request("POST", "executors/orderPool", `{"corePoolSize": 9}`)
		c.edit(orderPool("queue-capacity: 3", "core-size: 4") + expose)
		assert.Equal(t, []int{9, 3}, []int{c.orders().CorePoolSize, c.orders().QueueCapacity})
		assert.Contains(t, request("GET", "executors/orderPool", ""), `"corePoolSize":{"source":"actuator"`)

		c.edit(orderPool("core-size: 2.7"))
		assert.Contains(t, request("GET", "executors", ""), "it must be a whole number")

		c.edit("polfx: {}")
		assert.Contains(t, request("GET", "executors", ""), `"warnings":["`+c.path+`: the file has nothing under the key poolfx`)
		c.edit(orderPool("core-size: 4"))
		assert.NotContains(t, request("GET", "executors", ""), `"warnings"`)
	})
}

func TestAnEmptyExposeIsRefused(t *testing.T) {
	declared := poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:0", Expose: []string{"health"}})
	for _, none := range []string{`[]`, `""`, `[""]`, `","`} {
		c := newConfigured(t, "poolfx.actuator.expose: "+none, declared)
		assert.Regexp(t, `^app.yaml:1: poolfx.actuator.expose.*at least one endpoint`, c.mistakes()[0], none)
	}
}

func TestAnUnknownEndpointNamesItsLine(t *testing.T) {
	c := newConfigured(t, "\npoolfx.actuator.expose: health, promethus")
	assert.ErrorContains(t, c.Err(), c.path+`:2: poolfx.actuator.expose: actuator: Expose names "promethus"`)
}
