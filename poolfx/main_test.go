package poolfx_test

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/threadpool/threadpool/executor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var bg = context.Background()

// bubble runs a subtest on a fake clock.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// testApp is an fx app with a logger that the test can read.
type testApp struct {
	*fx.App
	logs *observer.ObservedLogs
}

func newApp(opts ...fx.Option) testApp {
	core, logs := observer.New(zap.InfoLevel)
	return testApp{fx.New(fx.NopLogger, fx.Supply(zap.New(core)), fx.Options(opts...)), logs}
}

func startApp(t *testing.T, opts ...fx.Option) testApp {
	t.Helper()
	app := newApp(opts...)
	require.NoError(t, app.Start(bg))
	return app
}

// stop stops the app within fx's default 15 s, and says how long it took.
func (a testApp) stop() (time.Duration, error) {
	ctx, cancel := context.WithTimeout(bg, a.StopTimeout())
	defer cancel()
	start := time.Now()
	err := a.Stop(ctx)
	return time.Since(start), err
}

func (a testApp) requireStopWithin(t *testing.T, limit time.Duration) {
	t.Helper()
	took, err := a.stop()
	require.NoError(t, err)
	assert.LessOrEqual(t, took, limit)
}

type poolA struct {
	fx.In
	*executor.Pool `name:"a"`
}

type poolB struct {
	fx.In
	*executor.Pool `name:"b"`
}

// stderrOf returns what run writes to standard error.
func stderrOf(t *testing.T, run func()) string {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	require.NoError(t, err)
	defer file.Close()
	defer func(original *os.File) { os.Stderr = original }(os.Stderr)
	os.Stderr = file
	run()
	text, err := os.ReadFile(file.Name())
	require.NoError(t, err)
	return string(text)
}
