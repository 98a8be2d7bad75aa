package poolfx

import (
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/slogcore"
	"github.com/threadpool/threadpool/poolfx/internal/telemetry"
)

// logger is the app's logger or, if it has none, one for warnings and worse on
// standard error.
type logger struct{ *zap.Logger }

func newLogger(app telemetry.Loggers) logger { return logger{app.Named("poolfx")} }

func (l logger) failure(f seam.Failure) {
	fields := []zap.Field{slogcore.Context(f.Context)}
	for _, attr := range f.Attrs() {
		if err, ok := attr.Value.Any().(error); ok { // zap.Any would prefer another of its methods
			fields = append(fields, zap.NamedError(attr.Key, err))
		} else {
			fields = append(fields, zap.Any(attr.Key, attr.Value.Any()))
		}
	}
	l.Error(f.Message, fields...)
}
