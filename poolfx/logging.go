package poolfx

import (
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/poolfx/internal/telemetry"
)

// logger is the app's logger or, if it has none, one for warnings and worse on
// standard error.
type logger struct{ *zap.Logger }

func newLogger(app telemetry.Loggers) logger { return logger{app.Named("poolfx")} }

func (l logger) failure(f seam.Failure) {
	fields := []zap.Field{zap.String("pool", f.Pool), zap.String("worker", f.Worker), zap.Error(f.Err)}
	if f.Job != "" {
		fields = append(fields, zap.String("job", f.Job))
	}
	if f.Stack != nil {
		fields = append(fields, zap.String("stack", string(f.Stack)))
	}
	if f.Suppressed > 0 {
		fields = append(fields, zap.Int("suppressed", f.Suppressed))
	}
	l.Error(f.Message, fields...)
}
