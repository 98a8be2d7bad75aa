package poolfx_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/setting"
	"github.com/threadpool/threadpool/poolfx"
)

// configured is an app with the pool "orderPool" and a configuration file.
type configured struct {
	testApp
	t        *testing.T
	path     string
	registry *executor.Registry
	ledger   *setting.Ledger
	handler  *actuator.Handler
}

func writeConfig(t testing.TB, content string) (path string) {
	path = filepath.Join(t.TempDir(), "app.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func newConfigured(t *testing.T, content string, opts ...fx.Option) *configured {
	return newConfiguredAt(t, writeConfig(t, content), opts...)
}

func newConfiguredAt(t *testing.T, path string, opts ...fx.Option) *configured {
	c := &configured{t: t, path: path}
	c.testApp = newApp(
		poolfx.ConfigFile(path), poolfx.Module, fx.Options(opts...), fx.Populate(&c.registry, &c.ledger, &c.handler),
		poolfx.Pool("orderPool", executor.Config{CorePoolSize: 2, QueueCapacity: 10, KeepAlive: time.Second}),
	)
	return c
}

func (c *configured) pool(name string) *executor.Pool {
	c.t.Helper()
	require.NoError(c.t, c.Err())
	p, ok := c.registry.Get(name)
	require.True(c.t, ok, name)
	return p
}

func (c *configured) orders() executor.Config { return c.pool("orderPool").Config() }

// mistakes returns the lines of fx.New's error that are about the configuration.
func (c *configured) mistakes() []string {
	c.t.Helper()
	require.Error(c.t, c.Err())
	_, list, found := strings.Cut(c.Err().Error(), "poolfx: invalid configuration:\n")
	require.True(c.t, found, c.Err())
	return strings.Split(strings.ReplaceAll(list, c.path, "app.yaml"), "\n")
}

// orderPool returns a file whose settings for that pool start on line 4.
func orderPool(lines ...string) string {
	return "poolfx:\n  executors:\n    orderPool:\n      " + strings.Join(lines, "\n      ") + "\n"
}

func TestEveryPoolSettingIsReachable(t *testing.T) {
	settings := []string{
		"core-size: 3", "max-size: 7", "queue-capacity: 0", "keep-alive: 1m", "allow-core-timeout: true",
		"rejection: block", "thread-name-format: o-%02d", "stuck-after: 5s", "disable-timing: true",
	}
	want := executor.Config{
		CorePoolSize: 3, MaxPoolSize: 7, KeepAlive: time.Minute, AllowCoreTimeout: true,
		Rejection: executor.Block, ThreadNameFormat: "o-%02d", StuckAfter: 5 * time.Second, DisableTiming: true,
	}
	assert.Equal(t, want, newConfigured(t, orderPool(settings...)).orders())

	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, ": ")
		t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_"+strings.ToUpper(strings.ReplaceAll(key, "-", "")), value)
	}
	assert.Equal(t, want, newConfigured(t, "").orders())
}

func TestTheEnvironmentOverridesTheFileAndTheFileTheCode(t *testing.T) {
	t.Setenv("POOLFX_EXECUTORS_ORDER_POOL_CORE_SIZE", "8")
	c := newConfigured(t, orderPool("core-size: 4", "queue-capacity: unbounded"), served)
	assert.Equal(t, executor.Config{
		CorePoolSize: 8, MaxPoolSize: 8, QueueCapacity: executor.Unbounded, KeepAlive: time.Second, ThreadNameFormat: "orderPool-%d",
	}, c.orders(), "max follows core, and what is absent stays")
	assert.Equal(t, map[string]string{
		"corePoolSize": "POOLFX_EXECUTORS_ORDER_POOL_CORE_SIZE", "queueCapacity": "app.yaml:5",
	}, c.origins("executors/orderPool"))
}

func TestTheEnvironmentNeedsNoFile(t *testing.T) {
	t.Setenv("POOLFX_EXECUTORS_APPLICATIONTASKEXECUTOR_CORESIZE", "3")
	var p defaultPool
	require.NoError(t, newApp(poolfx.Module, fx.Populate(&p)).Err())
	assert.Equal(t, 3, p.Config().MaxPoolSize)

	var r *executor.Registry
	require.NoError(t, newApp(poolfx.Module, fx.Populate(&r)).Err())
	assert.Empty(t, r.Pools(), "configuring the default pool does not build it")
}

func TestFilesAsPeopleWriteThem(t *testing.T) {
	t.Parallel()
	plain := orderPool("core-size: 5", "keep-alive: 90s", "rejection: caller-runs")
	inUTF16 := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(plain)) {
		inUTF16 = append(inUTF16, byte(unit), byte(unit>>8))
	}
	for name, content := range map[string]string{
		"camel case":      orderPool("coreSize: 5", "keepAlive: 1m30s", "rejection: CallerRunsPolicy"),
		"snake case":      orderPool("core_size: '5'", "KEEP_ALIVE: PT90S", "rejection: CALLER_RUNS"),
		"Java's names":    orderPool(`core-pool-size: "5"`, "keepAliveTime: 90 seconds", "rejection-policy: CallerRuns"),
		"Spring's layout": orderPool("pool: {core-size: 5.0, keep-alive: PT1M30S}", "rejection: caller-runs # slow down"),
		"a relaxed name":  strings.Replace(plain, "orderPool", "order-pool", 1),
		"BOM and CRLF":    "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":          string(inUTF16),
		"YAML 1.2":        "%YAML 1.2\n---\n" + plain + "...\n%YAML 1.2 # again\n---\na: 1\n",
		"a %TAG line":     "%TAG !a! tag:example.com,2000:app/\n---\nimage: !a!x app:%TAG%\n" + plain,
		"JSON that is not YAML": "\ufeff\t" + `{"a": "\ud83d\ude00 \udead ` + "\x7f\u0090" + `", "` + strings.Repeat("k", 2000) + `": null, "poolfx"` + "\n" +
			`: {"executors": {"orderPool": {"coreSize": 5e0, "keepAlive": "90s", "rejection": "caller-runs"}}, "shutdown": null}}`,
		"documents":      "---\nserver: {port: 1}\n---\n" + plain + "---\n",
		"the app's keys": "a: !env X\na: 2\npoolfx-client: {x: 1}\n? [odd]\n: key\n" + plain + "executors: 3\n",
		"empty headings": plain + "    applicationTaskExecutor:\n  actuator: {}\n  shutdown:\n",
		"dotted keys": "poolfx.executors.orderPool.core-size: 5\n" +
			"poolfx:\n  executors.orderPool: {keep-alive: 1.5m}\n  executors: {orderPool.rejection: caller-runs}",
		"anchors": "n: &n 5\nbase: &base {core-pool-size: 1, keep-alive: 1s}\nslow: &slow {keep-alive: 90000ms, <<: *base}\n" +
			orderPool("<<: [*slow, *base]", "core-size: *n", "rejection: caller-runs"),
		"JSON": "{\n\t\"poolfx\":{\"executors\":{\"orderPool\":{\n\t\t\"coreSize\":5,\"keepAlive\":\"90s\",\"rejection\":\"caller-runs\"}}},\n\t\"url\":\"a\\/b\"\n}",
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, executor.Config{
				CorePoolSize: 5, MaxPoolSize: 5, QueueCapacity: 10, KeepAlive: 90 * time.Second,
				Rejection: executor.CallerRuns, ThreadNameFormat: "orderPool-%d",
			}, newConfigured(t, content).orders())
		})
	}
}

func TestASpringFileLoads(t *testing.T) {
	t.Setenv("POOL_MAX", "16")
	c := newConfigured(t, orderPool(
		"thread-name-prefix: 100%-async-", "pool:", "  core-size: ${POOL_CORE:8}", "  max-size: ${POOL_MAX:32}", "  keep-alive: 60s"))
	assert.Equal(t, executor.Config{
		CorePoolSize: 8, MaxPoolSize: 16, QueueCapacity: 10, KeepAlive: time.Minute, ThreadNameFormat: "100%%-async-%d",
	}, c.orders())

	t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_THREAD_NAME_PREFIX", "env-")
	assert.Equal(t, "env-%d", newConfigured(t, orderPool("thread-name-format: file-%d")).orders().ThreadNameFormat)
}

func TestDurations(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]time.Duration{
		"0": 0, "0s": 0, "PT0S": 0, "250MS": 250 * time.Millisecond, "pt0.5s": time.Second / 2, "5µs": 5 * time.Microsecond,
		"5min": 5 * time.Minute, "1h 30m": 90 * time.Minute, "2d": 48 * time.Hour, "P1DT2H": 26 * time.Hour,
	} {
		assert.Equal(t, want, newConfigured(t, orderPool("keep-alive: "+text)).orders().KeepAlive, text)
	}
}

func TestNamesThatLookAlike(t *testing.T) {
	pools := fx.Options(poolfx.Pool("order-pool", executor.Single()), poolfx.Pool("eu.orders/v2", executor.Single()))
	c := newConfigured(t, orderPool("core-size: 5")+"    order-pool.core-size: 6\n    eu.orders/v2: {core-size: 7}", pools)
	assert.Equal(t, 5, c.orders().CorePoolSize)
	assert.Equal(t, 6, c.pool("order-pool").Config().CorePoolSize)
	assert.Equal(t, 7, c.pool("eu.orders/v2").Config().CorePoolSize)

	t.Setenv("POOLFX_EXECUTORS_EU_ORDERS_V2_CORESIZE", "8")
	assert.Equal(t, 8, newConfigured(t, "", pools).pool("eu.orders/v2").Config().CorePoolSize)

	t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_CORESIZE", "8")
	assert.Contains(t, newConfigured(t, "", pools).mistakes()[0],
		"could mean poolfx.executors.order-pool.core-size or poolfx.executors.orderPool.core-size")
}

func TestBadValuesNameFileLineKeyAndValue(t *testing.T) {
	t.Parallel()
	for setting, reason := range map[string]string{
		"core-size: 2.7":             "whole number",
		"core-size: many":            "whole number",
		"core-size: 1.000":           "thousands separator",
		"core-size: 1,000":           "thousands separator",
		"core-size: 010":             "octal",
		"core-size: -1":              "negative",
		"core-size: 99999999999":     "at most",
		"core-size: ${UNSET:x}":      "whole number",
		"core-size: 0":               "core-size and max-size are both 0",
		"max-size: 1":                "max-size is 1, below core-size 2",
		"queue-capacity: -1":         "0 for direct hand-off, or unbounded",
		"keep-alive: 60":             "needs a unit, as in 60ms or 60s",
		"keep-alive: -5s":            "negative",
		"keep-alive: P1M":            "such as 200ms",
		"keep-alive: PT":             "such as 200ms",
		"keep-alive: 1m30":           "such as 200ms",
		"keep-alive: 999999d":        "292 years",
		"stuck-after: 0":             "more than 0",
		"disable-timing: maybe":      "true or false",
		"rejection: retry":           "abort, caller-runs",
		"thread-name-format: worker": "exactly one %d",
	} {
		key, value, _ := strings.Cut(setting, ": ")
		mistakes := newConfigured(t, orderPool(setting)).mistakes()
		require.Len(t, mistakes, 1, setting)
		assert.Contains(t, mistakes[0], fmt.Sprintf("app.yaml:4: poolfx.executors.orderPool.%s = %q: ", key, value))
		assert.Contains(t, mistakes[0], reason)
	}
}

func TestBadFilesNameTheCause(t *testing.T) {
	t.Parallel()
	for content, want := range map[string]string{
		orderPool("core-size:"):                                                         `:4: .*core-size has no value`,
		orderPool("core-size: [1]"):                                                     `:4: .*takes one value`,
		orderPool("core-size: {min: 1}"):                                                `:4: .*core-size takes a value, not keys`,
		orderPool("core-size: !env N"):                                                  `:4: .*has a YAML tag`,
		orderPool("core-size: {{ .Values.n }}"):                                         `:4: .*template`,
		orderPool("core-size:5"):                                                        `:3: .*space after the colon`,
		orderPool("core-size: 3", "core-size: 4"):                                       `:5: .*core-size = "4": core-size is set twice, here and at app.yaml:4`,
		orderPool("core-size: 3", "corePoolSize: 3"):                                    `:5: .*set twice`,
		orderPool("core-size: 3") + "poolfx: {}":                                        `:5: "poolfx" is set twice: here and on line 1`,
		orderPool("core-size: 3") + "\tmax-size: 3":                                     `:5: .*a tab character that violates indentation`,
		orderPool("core-size:\u00a03", "max-size: 3"):                                   `:5: not valid YAML: mapping values are not allowed`,
		orderPool("core-size: 3", "max-size", "a: b"):                                   `:6: not valid YAML: could not find expected ':' .* from line 5`,
		"```yaml\npoolfx:\n```":                                                         `:1: not valid YAML: found character that cannot start any token`,
		"poolfx.executors.orderPool.core-size=5":                                        `:1: .*must be YAML or JSON`,
		"{\n// pools\n\"poolfx\": {}}":                                                  `:2: .*comment starts with #`,
		"poolfx.actuator.addr: 8081":                                                    `:1: .*addr = "8081": it must be a host and a port`,
		"poolfx.actuator.addr: http://localhost:8081/":                                  `:1: .*a host and a port`,
		"{\n\t\"a\": \"x\"\n\t\"poolfx\": {}\n}":                                        `:3: not valid YAML: did not find expected ','`,
		"{\"a\": [1,\n2],\n\"poolfx\": {\"shutdown\":\n{\"await-termination\": null}}}": `:4: .*has no value`,
		`{"poolfx": {}, "poolfx": {}}`:                                                  `:1: "poolfx" is set twice`,
		"poolfx.executors:\n  orderPool: {core-size: ${N:5}}":                           `:2: not valid YAML: .*while parsing a flow mapping`,
		orderPool("thread-name-prefix: a-", "name-format: b-%d"):                        `:5: .*thread-name-format is set twice`,
		"poolfx:\n\tshutdown:":                                                          `:2: not valid YAML: found character that cannot start any token`,
		"version: @project.version@":                                                    `:1: not valid YAML: found character that cannot start any token`,
		"poolfx: on":                                                                    `:1: poolfx takes keys under it`,
		"poolfx:\n  executors:\n    - name: orderPool":                                  `:2: .*takes keys under it`,
		"poolfx:\n  executors:\n    mail:":                                              `:3: .*no pool named "mail".*applicationTaskExecutor, orderPool`,
		"poolfx:\n  actuator:\n    expose: *":                                           `:3: not valid YAML: .*while scanning an alias`,
		orderPool("thread-name-format: caf\xe9-%d"):                                     `not valid YAML.*UTF-8`,
		orderPool("max-size: 9", "queue-size: UNBOUNDED"):                               `:4: .*max-size = "9" with queue-capacity = "unbounded" \(app.yaml:5\).*never be reached`,
	} {
		assert.Regexp(t, want, strings.Join(newConfigured(t, content).mistakes(), "\n"))
	}

	dir := t.TempDir()
	assert.Equal(t, []string{"app.yaml: cannot read the file: no such file or directory"},
		newConfiguredAt(t, filepath.Join(dir, "absent.yaml")).mistakes())
	assert.Contains(t, newConfiguredAt(t, dir).mistakes()[0], "not a regular file")
	assert.ErrorContains(t, newConfigured(t, "", poolfx.ConfigFile("b.yaml")).Err(), "one configuration file")
	assert.ErrorContains(t, newApp(poolfx.Module, poolfx.ConfigFile("")).Err(), "empty path")
	assert.ErrorContains(t, newApp(poolfx.ConfigFile("a.yaml")).Err(), "needs poolfx.Module")
}

func TestAllMistakesAreReportedAtOnce(t *testing.T) {
	t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_MAXSIZE", "")
	t.Setenv("POOLFX_EXECUTORS_ORDERSPOOL_CORE_SIZE", "1")
	t.Setenv("POOLFX_SHUTDWN_AWAIT", "1s")
	c := newConfigured(t, orderPool("core-sise: 5", "keep-alive: 60")+`    orderPol:
      core-size: 1
      max-size: 1
    applicationTaskExecutor: {max-size: 2}
  shutdwon: {await-termination: 1s}
`)
	assert.Equal(t, []string{
		`app.yaml:4: "poolfx.executors.orderPool.core-sise" = "5": unknown key "core-sise"; did you mean "core-size"?`,
		`app.yaml:5: poolfx.executors.orderPool.keep-alive = "60": a duration needs a unit, as in 60ms or 60s`,
		`app.yaml:6: "poolfx.executors.orderPol": no pool named "orderPol" is declared; did you mean "orderPool"?`,
		`app.yaml:9: poolfx.executors.applicationTaskExecutor.max-size = "2": max-size is 2, below core-size 8: raise it, or set it to 0 to follow core-size`,
		`app.yaml:10: unknown key "poolfx.shutdwon"; did you mean "shutdown"?`,
		`POOLFX_EXECUTORS_ORDERPOOL_MAXSIZE: poolfx.executors.orderPool.max-size has no value: give it one, or remove it to use the code's`,
		`POOLFX_EXECUTORS_ORDERSPOOL_CORE_SIZE: "POOLFX_EXECUTORS_ORDERSPOOL": no pool named "ORDERSPOOL" is declared; did you mean "orderPool"?`,
		`POOLFX_SHUTDWN_AWAIT: unknown key "POOLFX_SHUTDWN"; did you mean "shutdown"?`,
	}, c.mistakes())
}

func TestOneSettingInTwoVariablesIsAMistake(t *testing.T) {
	t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_CORESIZE", "3")
	t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_CORE_SIZE", "4")
	assert.Contains(t, newConfigured(t, "").mistakes()[0], "set twice, here and at POOLFX_EXECUTORS_ORDERPOOL_CORESIZE")
}

func TestVariablesThatAreNotSettingsDoNotFailTheApp(t *testing.T) {
	for _, service := range []string{"POOLFX", "POOLFX_ACTUATOR", "POOLFX_EXECUTORS"} {
		for _, suffix := range []string{"_SERVICE_HOST", "_SERVICE_PORT", "_SERVICE_PORT_HTTP", "_PORT", "_PORT_80_TCP", "_PORT_80_TCP_ADDR"} {
			t.Setenv(service+suffix, "tcp://127.0.0.1:80")
		}
	}
	t.Setenv("POOLFX_FLAVOUR", "mint")
	c := newConfigured(t, "poolfix: {}")
	require.NoError(t, c.Err())
	ignored := c.logs.FilterMessageSnippet("ignoring an environment variable").All()
	require.Len(t, ignored, 1)
	assert.Equal(t, "POOLFX_FLAVOUR", ignored[0].ContextMap()["variable"])
	assert.Equal(t, 1, c.logs.FilterMessageSnippet("nothing under the key poolfx").Len())
}
