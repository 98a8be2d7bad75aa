package main

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/fx/fxtest"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
)

func TestHealthyCommandsLogOnlyTheirSummary(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		app := fxtest.New(t, fx.NopLogger, fx.Supply(zap.New(core)), poolfx.Module, commands()).RequireStart()
		logs.TakeAll()
		time.Sleep(5 * time.Second)
		lines := logs.TakeAll()
		app.RequireStop()

		require.Len(t, lines, 1)
		const healthy = "CLOSED: 7 ok, 0 timed out, 0 fallbacks"
		assert.Equal(t, map[string]any{"orders": healthy, "users": healthy}, lines[0].ContextMap())
	})
}

func TestHungOrdersFallBackWhileUsersCarryOn(t *testing.T) {
	example := testproc.Start(t, ".", "-hang-orders")
	example.Await(`serving a cached order.*timed out after 500ms`)
	example.Await(`circuit breaker changed state.*"GetOrder".*"to": "OPEN"`)
	example.Await(`serving a cached order.*circuit breaker is open`)
	example.Await(`"orders": "\w+: 0 ok, .*"users": "CLOSED: [1-9]\d* ok, 0 timed out`)
	example.Terminate()
}
