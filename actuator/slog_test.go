package actuator_test

import (
	"bytes"
	"log/slog"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/actuator"
)

func TestSlogLogsAndItsLevelCanBeSet(t *testing.T) {
	t.Parallel()
	const initial = slog.LevelInfo + 2 // between two that have names
	var out bytes.Buffer
	var level slog.LevelVar
	level.Set(initial)
	h, err := actuator.New(newRegistry(t), everything,
		actuator.WithSlog(slog.New(slog.NewTextHandler(&out, &slog.HandlerOptions{Level: &level})), &level))
	require.NoError(t, err)
	r := &rig{Handler: h, t: t}
	assert.Equal(t, "INFO", r.get("/loggers/ROOT").text("effectiveLevel"))

	for name, want := range map[string]slog.Level{
		"TRACE": -8, "DEBUG": slog.LevelDebug, "INFO": slog.LevelInfo, "WARN": slog.LevelWarn, "ERROR": slog.LevelError, "FATAL": 12,
	} {
		assert.Equal(t, http.StatusNoContent, r.post("/loggers/ROOT", `{"configuredLevel":"`+name+`"}`).Code)
		assert.Equal(t, want, level.Level())
		assert.Equal(t, name, r.get("/loggers/ROOT").text("effectiveLevel"))
	}
	r.post("/loggers/ROOT", `{}`)
	assert.Equal(t, initial, level.Level())

	out.Reset()
	r.post("/loggers/ROOT", `{"configuredLevel":"OFF"}`)
	assert.Contains(t, out.String(), `level=WARN msg="log level changed through the actuator" from=INFO to=OFF`)
	out.Reset()
	r.post("/loggers/ROOT", `{"configuredLevel":"OFF"}`)
	assert.Empty(t, out.String())

	level.Set(-100)
	assert.Equal(t, "TRACE", r.get("/loggers/ROOT").text("effectiveLevel"))
}
