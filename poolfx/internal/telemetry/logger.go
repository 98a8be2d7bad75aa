// Package telemetry chooses where poolfx and its subpackages send their logs
// and metrics, from what the app provides.
package telemetry

import (
	"log/slog"
	"os"

	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/threadpool/threadpool/internal/slogcore"
)

// Loggers injects what the app has to log with.
type Loggers struct {
	fx.In
	Zap  *zap.Logger `optional:"true"`
	Slog []Slog      `group:"poolfx.slog"` // a group, so that several modules may each give poolfx.Slog
}

// Slog is what poolfx.Slog has found in the graph.
type Slog struct {
	Log   *slog.Logger
	Level *slog.LevelVar // may be nil
}

// Named returns a child of the app's logger or, if it has none, of one for
// warnings and worse on standard error.
func (l Loggers) Named(name string) *zap.Logger {
	app := l.Zap
	switch {
	case len(l.Slog) > 0:
		app = slogcore.Logger(l.Slog[0].Log)
	case app == nil:
		encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
		app = zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.WarnLevel))
	}
	// A stack of our own logging call would only hide the stack that matters.
	return app.Named(name).WithOptions(zap.AddStacktrace(zap.DPanicLevel))
}

// SlogLevel returns nil unless the app logs to slog, and has a level that can be set.
func (l Loggers) SlogLevel() *slog.LevelVar {
	if len(l.Slog) == 0 {
		return nil
	}
	return l.Slog[0].Level
}
