package broker_test

import (
	"bytes"
	"context"
	"log/slog"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

func TestAFeedTakesAPoolFromTheAppsSettingsAndLogsToSlog(t *testing.T) {
	type settings struct{ workers int }
	r := newRig(t)
	r.publish(1)
	var out bytes.Buffer
	a := newApp(t, natsfx.Feed[handler](config()), poolfx.Module, fx.Provide(r.connection),
		fx.Supply(handler(func(context.Context, natsfx.Message) error { return natsfx.ErrPoison })),
		fx.Supply(settings{3}), poolfx.PoolFrom("p", func(s settings) executor.Config { return executor.Fixed(s.workers) }),
		fx.Supply(slog.New(slog.NewJSONHandler(&out, nil))), poolfx.Slog)
	require.NoError(t, a.Start(bg))
	r.until(func() bool { return a.outcomes("poisoned") == 1 })
	require.NoError(t, a.stop())

	assert.Equal(t, 3, a.pool().Config().CorePoolSize)
	assert.Contains(t, out.String(), `"msg":"message is poison and will not be delivered again","feed":"S/c","pool":"p","logger":"natsfx"`)
	assert.Empty(t, a.logs.All(), "the app's zap logger")
}
