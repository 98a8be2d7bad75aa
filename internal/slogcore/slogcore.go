// Package slogcore sends a zap logger's lines to log/slog. zap's own bridge,
// zapslog, goes only the other way.
package slogcore

import (
	"context"
	"log/slog"
	"slices"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Logger returns a zap logger that writes to log. Its name, if it is given one,
// becomes the attribute "logger".
func Logger(log *slog.Logger) *zap.Logger { return zap.New(core{log.Handler()}, zap.AddCaller()) }

// Context returns a field that has a line handled with ctx, in which a handler may find a trace's id. Any other
// zap logger leaves the field out.
func Context(ctx context.Context) zap.Field { return zap.Field{Type: zapcore.SkipType, Interface: ctx} }

// core implements [zapcore.Core].
type core struct{ handler slog.Handler }

// levelOf converts a level. Both packages have Info at 0, and slog's steps are four of zap's.
func levelOf(level zapcore.Level) slog.Level { return slog.Level(level) * 4 }

func (c core) Enabled(level zapcore.Level) bool {
	return c.handler.Enabled(context.Background(), levelOf(level))
}

func (c core) With(fields []zapcore.Field) zapcore.Core {
	return core{c.handler.WithAttrs(attrsOf(fields))}
}

func (c core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	var pc uintptr
	if entry.Caller.Defined {
		pc = entry.Caller.PC + 1 // zap has the address of the call, and slog wants the return address
	}
	record := slog.NewRecord(entry.Time, levelOf(entry.Level), entry.Message, pc)
	if entry.LoggerName != "" {
		record.AddAttrs(slog.String("logger", entry.LoggerName))
	}
	record.AddAttrs(attrsOf(fields)...)
	ctx := context.Background()
	for _, field := range fields {
		if given, ok := field.Interface.(context.Context); ok && field.Type == zapcore.SkipType {
			ctx = given
		}
	}
	_ = c.handler.Handle(ctx, record) // as in slog.Logger; zap would print the error to standard error
	return nil
}

func (core) Sync() error { return nil }

// slogKeys are those that slog's handlers write themselves. A field of that name would
// appear twice in a line, and many a ReplaceAttr function panics if its type is another.
var slogKeys = []string{slog.TimeKey, slog.LevelKey, slog.MessageKey, slog.SourceKey}

func attrsOf(fields []zapcore.Field) (attrs []slog.Attr) {
	for _, field := range fields {
		if slices.Contains(slogKeys, field.Key) {
			field.Key = "poolfx." + field.Key
		}
		if field.Type == zapcore.ErrorType { // the handler gets the error itself, and not only its text
			attrs = append(attrs, slog.Any(field.Key, field.Interface))
			continue
		}
		values := zapcore.NewMapObjectEncoder()
		field.AddTo(values)
		for key, value := range values.Fields { // one, or none for a field such as zap.Error(nil)
			attrs = append(attrs, slog.Any(key, value))
		}
	}
	return attrs
}
