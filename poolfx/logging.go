package poolfx

import (
	"os"

	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/threadpool/threadpool/internal/access"
)

// logger is the app's logger or, if it has none, one for warnings and worse on
// standard error.
type logger struct{ *zap.Logger }

type loggerParams struct {
	fx.In
	Log *zap.Logger `optional:"true"`
}

func newLogger(in loggerParams) logger {
	if in.Log == nil {
		encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
		in.Log = zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), zap.WarnLevel))
	}
	// A stack of our own logging call would only hide the stack that matters.
	return logger{in.Log.Named("poolfx").WithOptions(zap.AddStacktrace(zap.DPanicLevel))}
}

func (l logger) failure(f access.Failure) {
	fields := []zap.Field{zap.String("pool", f.Pool), zap.String("worker", f.Worker), zap.Error(f.Err)}
	if f.Stack != nil {
		fields = append(fields, zap.String("stack", string(f.Stack)))
	}
	if f.Suppressed > 0 {
		fields = append(fields, zap.Int("suppressed", f.Suppressed))
	}
	l.Error(f.Message, fields...)
}
