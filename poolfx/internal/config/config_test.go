package config

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/setting"
)

// Behaviour is tested through poolfx. These tests need the tables of keys, or speed.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// manual returns the manual's page, and an app like the one in its sample file.
func manual(t testing.TB) (page, sample string, c *Configuration) {
	content, err := os.ReadFile("../../../docs/configuration.md")
	require.NoError(t, err)
	c, err = Load(Sources{}, Declared{
		Pools:    map[string]executor.Config{"orders": {CorePoolSize: 8, QueueCapacity: 100}},
		Commands: map[string]command.Config{"payment": {}},
	}, new(setting.Ledger), zap.NewNop())
	require.NoError(t, err)
	return string(content), regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(string(content))[1], c
}

func TestTheManualsSampleIsValid(t *testing.T) {
	_, sample, c := manual(t)
	v, err := c.interpret(reading{content: sample})
	require.NoError(t, err)
	assert.Len(t, v.overrides, 9)
}

func TestEveryFieldHasADocumentedKey(t *testing.T) {
	page, _, c := manual(t)
	requireComplete(t, page, &c.Pools)
	requireComplete(t, page, &c.Commands)
	requireComplete(t, page, &c.Actuator)
	requireComplete(t, page, &c.Shutdown)
}

func requireComplete[C any](t *testing.T, page string, s *Section[C]) {
	_, table, _ := strings.Cut(page, "### `poolfx."+s.name)
	table, _, _ = strings.Cut(table, "\n#")
	var bound []string
	for _, b := range s.bindings {
		assert.Contains(t, table, "\n| `"+b.name+"` |")
		bound = append(bound, b.field)
	}
	assert.ElementsMatch(t, fields(reflect.TypeFor[C](), ""), bound)
}

func fields(t reflect.Type, prefix string) (names []string) {
	for f := range t.Fields() {
		switch {
		case !f.IsExported():
		case f.Type.Kind() == reflect.Struct:
			names = append(names, fields(f.Type, f.Name+".")...)
		default:
			names = append(names, prefix+f.Name)
		}
	}
	return names
}

func FuzzAFileIsRefusedOrGivesValidSettings(f *testing.F) {
	_, sample, c := manual(f)
	f.Add(sample)
	f.Add("b: &b {keep-alive: P1DT2H}\npoolfx.executors: {orders: {<<: [*b], queue-size: unbounded}}\n---\npoolfx.actuator.expose: [a]")
	f.Add(`{"poolfx": {"commands": {"payment": {"pool": "p"}}, "executors": {"p": {"coreSize": 1e1}}}}`)
	f.Fuzz(func(t *testing.T, content string) {
		v, err := c.interpret(reading{content: content})
		if err != nil {
			return
		}
		for a, o := range v.overrides {
			again, err := a.key.canonical(o.value)
			require.NoError(t, err)
			require.Equal(t, o.value, again)
		}
		for name, code := range v.pools {
			_, err := executor.New(name, c.Pools.overridden(name, code, v.overrides))
			require.NoError(t, err)
		}
	})
}
