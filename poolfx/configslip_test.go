package poolfx_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
)

// These are slips that leave a file valid YAML, or a variable a valid one.

func TestADocumentForOneProfileIsRefused(t *testing.T) {
	t.Parallel()
	const settings = "\npoolfx.actuator.token: hunter2\n"
	for marker, name := range map[string]string{
		"spring.config.activate.on-profile: dev":                 "spring.config.activate.on-profile",
		"spring: {config: {activate: {onProfile: [a, b]}}}":      "spring.config.activate.on-profile",
		"spring.config: {activate.on_profile: '!prod'}":          "spring.config.activate.on-profile",
		"spring.config.activate.on-profile[0]: dev":              "spring.config.activate.on-profile",
		"a: &a {spring.config.activate.on-profile: dev}\n<<: *a": "spring.config.activate.on-profile",
		"a: &a {profiles: dev}\nspring: {<<: [*a]}":              "spring.profiles",
		"spring.config.activate.on-cloud-platform: kubernetes":   "spring.config.activate.on-cloud-platform",
		"spring.config.activate: {on-weekday: monday}":           "spring.config.activate",
		"spring.profiles: dev":                                   "spring.profiles",
		"spring: {profiles: [dev, test]}":                        "spring.profiles",
		"spring.profiles[0]: dev":                                "spring.profiles",
		"on-profile: dev":                                        "on-profile",
	} {
		bubble(t, marker, func(t *testing.T) {
			content := orderPool("core-size: 4") + "---\n" + marker + settings
			mistakes := newConfigured(t, content).mistakes()
			require.Len(t, mistakes, 1)
			assert.Contains(t, mistakes[0], "app.yaml:6: "+name+" ")
			assert.NotContains(t, mistakes[0], "hunter2")

			c := newConfigured(t, orderPool("core-size: 3")).run()
			c.edit(content)
			assert.Contains(t, c.ledger.File().Problem, "poolfx has no profiles")
			assert.Equal(t, 3, c.orders().CorePoolSize)
		})
	}
	for _, noCondition := range []string{
		"spring.profiles.active: dev", "spring.profiles: {include: [a], group: {b: c}}", "spring.config.import: a.yaml", "profiles: [a]",
		"spring.config.activate.on-profile: ''", "spring.config.activate.on-profile: []", "spring.config.activate:", "spring: &a {<<: *a}",
		"spring.profiles: dev\npoolfx: {}\n---",
	} {
		assert.NoError(t, newConfigured(t, noCondition+settings).Err(), noCondition)
	}
}

func TestAnEditThatLosesSettingsByASlipIsRefused(t *testing.T) {
	t.Parallel()
	const own, pools, jobs = "server: {port: 1}\n", "  executors:\n    orderPool: {core-size: 4}\n", "  schedules:\n    sweep:\n      paused: true\n      timeout: 10m30s\n"
	const good = own + "poolfx:\n" + pools + jobs
	for name, c := range map[string]struct{ content, want string }{
		"a misspelt root":          {strings.Replace(good, "poolfx", "polfx", 1), "poolfx.schedules.sweep.paused"},
		"another root":             {strings.Replace(good, "poolfx", "threads", 1), "poolfx.schedules.sweep.paused"},
		"one of two roots":         {own + "poolfx:\n" + pools + "---\npoolfix:\n" + jobs, "poolfx.schedules.sweep.paused"},
		"one of some dotted keys":  {"poolfx.executors.orderPool.core-size: 4\nplfx.schedules.sweep.paused: true", "poolfx.schedules.sweep.paused"},
		"a section with no indent": {strings.Replace(good, "  schedules", "schedules", 1), "poolfx.schedules.sweep.paused"},
		"a job with no indent":     {strings.Replace(good, "    sweep", "sweep", 1), "poolfx.schedules.sweep.paused"},
		"cut off before the root":  {own, `"poolfx: {}"`},
		"cut off after the root":   {own + "poolfx:\n", `"poolfx: {}"`},
		"cut off after a heading":  {own + "poolfx:\n  executors:\n", `"poolfx: {}"`},
		"cut off within a value":   {strings.TrimSuffix(good, "30s\n"), "cut off"},
		"JSON with no keys":        {"{}", `"poolfx: {}"`},
	} {
		bubble(t, name, func(t *testing.T) {
			app, job := jobInFile(t, schedule.Config{FixedRate: time.Second}, good)
			app.run().edit(c.content)
			assert.Contains(t, app.status().Problem, c.want)
			assert.Zero(t, job.Stats().Runs)
			assert.Equal(t, 4, app.orders().CorePoolSize)

			app.edit(own + "poolfx: {}\nretired:\n" + jobs)
			assert.Empty(t, app.status().Problem)
			assert.NotZero(t, job.Stats().Runs)
		})
	}
	bubble(t, "a file that never had settings may change", func(t *testing.T) {
		c := newConfigured(t, own, served).run()
		c.edit("server: {port: 2}\n")
		assert.Empty(t, c.status().Problem)
	})
	bubble(t, "a key may go, though the app has one like it", func(t *testing.T) {
		const alike = "sweep: {paused: true}\n"
		c, job := jobInFile(t, schedule.Config{FixedRate: time.Second}, alike+good)
		c.run().edit(alike + own + "poolfx:\n" + pools)
		assert.Empty(t, c.status().Problem)
		assert.False(t, job.Config().Paused)
	})
}

func TestASettingOutsidePoolfxIsToldItsKey(t *testing.T) {
	t.Parallel()
	const good = "poolfx:\n  executors:\n    orderPool: {core-size: 4}\n"
	for stray, want := range map[string]string{
		"commands:\n  payment:\n    timeout: 2s":                         "poolfx.commands.payment.timeout",
		"commands.payment.circuitBreaker.forceOpen: true":                "poolfx.commands.payment.breaker.force-open",
		"a: &a {timeout: 2s}\ncommands: {payment: *a}":                   "poolfx.commands.payment",
		"executors: {order-pool: {queue-size: 5}}":                       "poolfx.executors.orderPool.queue-capacity",
		"actuator: {token: hunter2}":                                     "poolfx.actuator.token",
		"shutdown: {await-termination: 5s}":                              "poolfx.shutdown.await-termination",
		"executors: {commands: {payment: {timeout: 2s}}}":                "poolfx.commands.payment.timeout",
		"app: {poolfx: {commands: {payment: {timeout: 2s}}}}":            "poolfx.commands.payment.timeout",
		"polfx.commands.payment.timeout: 2s":                             "poolfx.commands.payment.timeout",
		"spring.task.execution.pool.core-size: 5":                        "poolfx.executors.applicationTaskExecutor.core-size",
		"spring: {task: {execution: {pool: {queueCapacity: 5}}}}":        "poolfx.executors.applicationTaskExecutor.queue-capacity",
		"spring.task.execution.thread-name-prefix: a-":                   "poolfx.executors.applicationTaskExecutor.thread-name-prefix",
		"spring.task.execution.shutdown.await-termination-period: 5s":    "poolfx.shutdown.await-termination",
		"hystrix.threadpool.Bank.coreSize: 5":                            "poolfx.executors.Bank.core-size",
		"hystrix.command.payment.circuitBreaker.forceOpen: true":         "poolfx.commands.payment.breaker.force-open",
		"resilience4j.timelimiter.instances.payment.timeoutDuration: 2s": `poolfx.commands.payment, and use "timeout"`,
	} {
		bubble(t, stray, func(t *testing.T) {
			c, _ := withPayment(t, good+stray, served)
			logged := c.run().warned()
			require.Len(t, logged, 1)
			assert.Contains(t, logged[0], want)
			assert.NotContains(t, fmt.Sprint(logged, c.status()), "hunter2")
			assert.Len(t, c.status().Warnings, 1)
		})
	}
	for _, own := range []string{
		"commands: {deploy: {timeout: 2s}}", "commands: [payment]", "payment: {timeout: 2s}", "shutdown: {timeout: 5s}", "actuator: on",
		"shop: {commands: {payment: {timeout: 2s}}}", "spring.application.name: shop", "hystrix.command.other.timeout: 1",
		"executors.orderPool.core-size: 4", // it is under poolfx too
	} {
		bubble(t, own, func(t *testing.T) {
			c, _ := withPayment(t, good+own)
			assert.Empty(t, c.run().warned())
		})
	}
}

func TestSpringsNamesAreToldTheirKeysAnywhere(t *testing.T) {
	const want = "poolfx.executors.applicationTaskExecutor.core-size"
	assert.Contains(t, newConfigured(t, "poolfx.spring.task.execution.pool.core-size: 4").mistakes()[0], want)

	t.Setenv("SPRING_TASK_EXECUTION_POOL_CORE_SIZE", "4")
	t.Setenv("SPRING_PROFILES_ACTIVE", "dev")
	logged := newApp(poolfx.Module).warned()
	require.Len(t, logged, 1)
	assert.Contains(t, logged[0], want)
}

func TestAVariablesNameMayBeSpeltAsAKey(t *testing.T) {
	for _, name := range []string{
		"poolfx.executors.orderPool.core-size", "POOLFX.EXECUTORS.ORDERPOOL.CORESIZE", "poolfx-executors-order-pool-core-size",
		"Poolfx.Executors.Order_Pool.CoreSize", "poolfx_executors.orderPool.core-size", "poolfx.executors_orderPool_core_size",
		"\ufeffPOOLFX_EXECUTORS_ORDERPOOL_CORESIZE",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, "16")
			c := newConfigured(t, orderPool("core-size: 4"), served)
			assert.Equal(t, 16, c.orders().CorePoolSize)
			assert.Equal(t, name, c.origins("executors/orderPool")["corePoolSize"])
		})
	}
	t.Run("dots tell names apart", func(t *testing.T) {
		t.Setenv("poolfx.executors.order-pool.core-size", "16")
		c := newConfigured(t, "", poolfx.Pool("order-pool", executor.Single()), poolfx.Pool("order", executor.Single()))
		assert.Equal(t, 16, c.pool("order-pool").Config().CorePoolSize)
	})
	t.Run("a dash among underscores is part of a name", func(t *testing.T) {
		t.Setenv("POOLFX_EXECUTORS_mail-pool_CORESIZE", "16")
		c := newConfigured(t, "", poolfx.Pool("mail-pool", executor.Single()), poolfx.Pool("mail", executor.Single()))
		assert.Equal(t, 16, c.pool("mail-pool").Config().CorePoolSize)
	})
	t.Run("mistakes are as for any variable", func(t *testing.T) {
		t.Setenv("poolfx.executors.orderPool.core-sise", "16")
		t.Setenv("poolfx.actuator.token.hunter2", "hunter2")
		mistakes := strings.Join(newConfigured(t, "").mistakes(), "\n")
		assert.Contains(t, mistakes, `unknown key "core-sise"; did you mean "core-size"?`)
		assert.NotContains(t, mistakes, "hunter2")
	})
}

func TestAnEmptyValueDoesNotPassForASetting(t *testing.T) {
	t.Setenv("BLANK", " ")
	rate, cron := schedule.Config{FixedRate: time.Hour, Pool: "orderPool"}, schedule.Config{Cron: "@daily", Zone: "Asia/Tokyo"}
	for keys, code := range map[string]schedule.Config{
		`cron: "${X:-}"`: rate, `cron: "${X:}", paused: true`: rate, `cron: ""`: rate, `cron: "${BLANK}"`: rate,
		`pool: "${X:-}"`: rate, `zone: "${X:-}"`: cron,
	} {
		c, _ := jobInFile(t, code, sweepKeys(keys))
		key, _, _ := strings.Cut(keys, ":")
		assert.ErrorContains(t, c.Err(), "app.yaml:1: poolfx.schedules.sweep."+key+" is empty", keys)
	}
	assert.ErrorContains(t, newConfigured(t, `poolfx.actuator.token: ${X:-}`, served).Err(), "poolfx.actuator.token is empty")

	for keys, code := range map[string]schedule.Config{`cron: "${X:-}", fixed-rate: 1m`: cron, `zone: ""`: cron, `zone: "${X:-}"`: rate} {
		c, _ := jobInFile(t, code, sweepKeys(keys))
		assert.NoError(t, c.Err(), keys)
	}
	c, _ := jobInFile(t, cron, sweepKeys("fixed-rate: 0"))
	assert.Regexp(t, "sweep.fixed-rate is 0s, which chooses nothing", c.status().Warnings)

	t.Setenv("POOLFX_SCHEDULES_SWEEP_FIXEDDELAY", "1m")
	c, _ = jobInFile(t, rate, sweepKeys(`cron: "${X:-}"`))
	assert.NoError(t, c.Err(), "the variable chooses")
}

func TestTheQuotesOfAnEnvFileAreRefused(t *testing.T) {
	for _, c := range []struct{ variable, value, file string }{
		{"POOLFX_ACTUATOR_TOKEN", `"hunter2"`, ""},
		{"POOLFX_ACTUATOR_TOKEN", `'hunter2'` + "\r", ""},
		{"ADMIN_TOKEN", `"hunter2"`, "poolfx.actuator.token: ${ADMIN_TOKEN}"},
		{"ADMIN_TOKEN", `"hunter2"`, "poolfx.actuator.token: a-${ADMIN_TOKEN}"},
		{"UNUSED", "", `poolfx.actuator.token: ${ADMIN_TOKEN:-"hunter2"}`},
		{"POOLFX_ACTUATOR_TOKEN", `""`, ""},
		{"POOLFX_EXECUTORS_ORDERPOOL_CORESIZE", `"8"`, ""},
		{"POOLFX_EXECUTORS_ORDERPOOL_THREADNAMEPREFIX", `"mail-"`, ""},
		{"POOLFX_COMMANDS_PAYMENT_POOL", `'orderPool'`, ""},
		{"POD", `"a"`, orderPool("thread-name-prefix: ${POD}-")},
	} {
		t.Run(c.variable, func(t *testing.T) {
			t.Setenv(c.variable, c.value)
			app, _ := withPayment(t, c.file)
			assert.ErrorContains(t, app.Err(), "quotes around it")
			assert.NotContains(t, fmt.Sprint(app.Err(), app.logs.All()), "hunter2")
		})
	}
	t.Setenv("POOLFX_ACTUATOR_TOKEN", `"a'b`)
	assert.Equal(t, `"%d"`, newConfigured(t, orderPool(`name-format: '"%d"'`)).orders().ThreadNameFormat)
}
