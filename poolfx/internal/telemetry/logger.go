// Package telemetry chooses where poolfx and its subpackages send their logs
// and metrics, from what the app provides.
package telemetry

import (
	"os"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Logger returns a child of the app's logger or, if that is nil, of one for
// warnings and worse on standard error.
func Logger(app *zap.Logger, name string) *zap.Logger {
	if app == nil {
		encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
		app = zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.WarnLevel))
	}
	// A stack of our own logging call would only hide the stack that matters.
	return app.Named(name).WithOptions(zap.AddStacktrace(zap.DPanicLevel))
}
