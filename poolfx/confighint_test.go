package poolfx_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnUnknownKeyGetsTheRightKeyOrNoGuess(t *testing.T) {
	const pool, command, noGuess = "executors.orderPool.", "commands.payment.", "; use one of: "
	for key, want := range map[string]string{
		pool + "croe-size":               `did you mean "core-size"`,
		pool + "queue-capacty":           `did you mean "queue-capacity"`,
		pool + "thread-name-prefx":       `did you mean "thread-name-prefix"`,
		pool + "max-idle":                noGuess,
		pool + "enabled":                 noGuess,
		pool + "timeout":                 noGuess,
		pool + "min-size":                `use "core-size"`,
		command + "breaker.max-requests": noGuess,
		command + "retry.enabled":        noGuess,
		command + "retry.maxAttempts":    noGuess,
		command + "core-size":            "under poolfx.executors",
		"threadpool.orderPool.core-size": noGuess,
		"executors.default.core-size":    noGuess,
		"executors.core-size":            "the pool's name is missing",
		"executors[0].name":              "takes no index: write poolfx.executors.<name>.<key>",
		"actuator.expose[0]":             `takes no index: give "expose" its whole value`,

		// Hystrix
		pool + "maxQueueSize":                                           `use "queue-capacity"`,
		pool + "queueSizeRejectionThreshold":                            `use "queue-capacity"`,
		pool + "keepAliveTimeMinutes":                                   `use "keep-alive", with a unit`,
		pool + "allowMaximumSizeToDivergeFromCoreSize":                  "remove it",
		command + "circuitBreaker.enabled":                              `"breaker.force-closed"`,
		command + "execution.timeout.enabled":                           "the timeout is always on",
		command + "execution.isolation.strategy":                        `use "isolation"`,
		command + "execution.isolation.thread.timeoutInMilliseconds":    `use "timeout", with a unit`,
		command + "isolation.thread.timeoutInMilliseconds":              `use "timeout", with a unit`,
		command + "execution.isolation.semaphore.maxConcurrentRequests": `use "max-concurrent"`,
		command + "fallback.isolation.semaphore.maxConcurrentRequests":  `use "fallback-max-concurrent"`,
		command + "circuitBreaker.sleepWindowInMilliseconds":            `use "breaker.sleep-window", with a unit`,
		command + "metrics.rollingStats.timeInMilliseconds":             `use "breaker.window"`,
		command + "metrics.rollingPercentile.timeInMilliseconds":        "remove it",

		// resilience4j
		pool + "coreThreadPoolSize":                   `use "core-size"`,
		pool + "maxThreadPoolSize":                    `use "max-size"`,
		command + "timeoutDuration":                   `use "timeout"`,
		command + "bulkhead.maxConcurrentCalls":       `use "max-concurrent"`,
		command + "failureRateThreshold":              `use "breaker.error-percent"`,
		command + "breaker.minimumNumberOfCalls":      `use "breaker.min-requests"`,
		command + "breaker.waitDurationInOpenState":   `use "breaker.sleep-window"`,
		command + "breaker.slidingWindowSize":         `use "breaker.window", which is a duration`,
		command + "breaker.slowCallDurationThreshold": "remove it",

		// Spring
		pool + "keepAliveSeconds":                  `use "keep-alive", with a unit`,
		pool + "pool.size":                         `use "core-size"`,
		pool + "shutdown.await-termination-period": "poolfx.shutdown.await-termination",
		"shutdown.timeout-per-shutdown-phase":      `use "await-termination"`,
		"actuator.endpoints.web.exposure.include":  `use "expose"`,
		"actuator.server.port":                     `use "addr"`,
	} {
		c, _ := withPayment(t, "poolfx."+key+": 5")
		mistakes := c.mistakes()
		require.Len(t, mistakes, 1, key)
		assert.Contains(t, mistakes[0], want)
		assert.Equal(t, strings.HasPrefix(want, "did you mean"), strings.Contains(mistakes[0], "did you mean"), mistakes[0])
	}

	t.Setenv("POOLFX_COMMANDS_PAYMENT_FAILURE_RATE_THRESHOLD", "5")
	c, _ := withPayment(t, "")
	assert.Contains(t, c.mistakes()[0], `use "breaker.error-percent"`)
}

func TestKeyEqualsValueIsNamed(t *testing.T) {
	t.Parallel()
	for content, line := range map[string]string{
		"# pools\npoolfx.executors.orderPool.core-size=5\npoolfx.actuator.addr=:8081\n": "2",
		"export POOLFX_EXECUTORS_ORDERPOOL_CORESIZE=5\n":                                "1",
	} {
		assert.Equal(t, []string{"app.yaml:" + line + `: the file must be YAML or JSON with keys at the top: write "key: value", not "key=value"`},
			newConfigured(t, content).mistakes(), content)
	}
}
