package poolfx_test

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

// jsonLines returns a log's lines by their messages, and fails unless each is JSON.
func jsonLines(t *testing.T, log *bytes.Buffer) map[string]map[string]any {
	t.Helper()
	lines := map[string]map[string]any{}
	for line := range strings.Lines(log.String()) {
		var fields map[string]any
		require.NoError(t, json.Unmarshal([]byte(line), &fields), line)
		lines[fields["msg"].(string)] = fields
	}
	return lines
}

func TestSlogGetsEveryLine(t *testing.T) {
	t.Setenv("POOLFX_UNRELATED", "1")
	bubble(t, "", func(t *testing.T) {
		var out bytes.Buffer
		log := slog.New(slog.NewJSONHandler(&out, &slog.HandlerOptions{AddSource: true})).With("service", "shop")
		var c *configured
		stderr := stderrOf(t, func() {
			c = newConfigured(t, orderPool("core-size: 3"), poolfx.Slog, fx.Module("again", poolfx.Slog), fx.Supply(log), exposeAll)
			require.NoError(t, c.Start(bg))
			require.NoError(t, c.pool("orderPool").Execute(bg, func(context.Context) error { return errors.New("no \"stock\"\nleft") }))
			synctest.Wait()
			c.edit(orderPool("core-size: 4"))
			assert.Equal(t, http.StatusOK, ask(c.handler, "executors/orderPool", `{"queueCapacity":1}`).Code)
			c.requireStopWithin(t, 0)
		})
		assert.Empty(t, stderr)
		assert.Empty(t, c.logs.All(), "the app's zap logger")

		lines := jsonLines(t, &out)
		for message, want := range map[string]map[string]any{
			"ignoring an environment variable that names no setting": {"level": "WARN", "variable": "POOLFX_UNRELATED"},
			"configuration loaded":                   {"level": "INFO", "logger": "poolfx", "service": "shop"},
			"task failed":                            {"level": "ERROR", "pool": "orderPool", "worker": "orderPool-0", "error": "no \"stock\"\nleft"},
			"setting changed":                        {"old": "3", "new": "4", "poolfx.source": c.path + ":4"},
			"configuration reloaded":                 {"changes": 1.0},
			"pool reconfigured through the actuator": {"level": "WARN", "queueCapacity": "10 -> 1"},
			"pools drained":                          {"took": 0.0},
		} {
			assert.Subset(t, lines[message], want, message)
		}
		assert.Contains(t, lines["pools drained"]["source"].(map[string]any)["function"], "closePools")
	})
}

func TestSlogLevelServesTheLoggersEndpoint(t *testing.T) {
	t.Parallel()
	level, zapLevel := new(slog.LevelVar), zap.NewAtomicLevel()
	var h *actuator.Handler
	common := fx.Options(poolfx.Module, exposeAll, fx.Populate(&h), fx.Supply(slog.New(slog.DiscardHandler)))

	require.NoError(t, newApp(common, poolfx.Slog).Err())
	assert.Equal(t, http.StatusNotFound, ask(h, "loggers").Code)
	require.NoError(t, newApp(common, fx.Supply(level)).Err())
	assert.Equal(t, http.StatusNotFound, ask(h, "loggers").Code)

	require.NoError(t, newApp(common, poolfx.Slog, fx.Supply(level, zapLevel)).Err())
	assert.Equal(t, http.StatusNoContent, ask(h, "loggers/ROOT", `{"configuredLevel":"DEBUG"}`).Code)
	assert.Equal(t, slog.LevelDebug, level.Level())
	assert.Equal(t, zap.InfoLevel, zapLevel.Level())
}

func TestSlogLoggerIsBuiltOnlyWhenAskedFor(t *testing.T) {
	t.Parallel()
	built := false
	throughAPool := fx.Options(poolfx.Module, poolfx.Pool("a", executor.Single()),
		fx.Provide(func(poolA) *slog.Logger { built = true; return slog.Default() }))

	app := startApp(t, throughAPool)
	require.NoError(t, app.Stop(bg))
	assert.False(t, built)
	assert.Equal(t, 1, app.logs.FilterMessage("pools drained").Len())

	assert.ErrorContains(t, newApp(throughAPool, poolfx.Slog).Err(), "poolfx.Slog builds the logger before the pools")
	assert.ErrorContains(t, newApp(poolfx.Module, poolfx.Slog).Err(), "poolfx.Slog needs a *slog.Logger")
	assert.ErrorContains(t, newApp(poolfx.Slog, fx.Supply(slog.Default())).Err(), "poolfx.Slog needs poolfx.Module")
}
