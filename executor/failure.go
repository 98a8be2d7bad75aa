package executor

import (
	"context"
	"log/slog"

	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/throttle"
)

// A failureLog logs the failures of one pool, at a limited rate.
type failureLog struct {
	pool string

	// Apart, so that a storm of errors cannot hide a panic.
	errors, panics throttle.Gate
}

// write sends f to report or, if that is nil, to log/slog.
func (l *failureLog) write(report func(seam.Failure), f seam.Failure) {
	gate := &l.errors
	if f.Stack != nil {
		gate = &l.panics
	}
	var ok bool
	if f.Suppressed, ok = gate.Pass(); !ok {
		return
	}
	l.writeUnlimited(report, f)
}

// writeUnlimited is write for a caller that limits its own rate.
func (l *failureLog) writeUnlimited(report func(seam.Failure), f seam.Failure) {
	f.Pool = l.pool
	if report != nil {
		report(f)
		return
	}
	attrs := []slog.Attr{slog.String("pool", f.Pool), slog.String("worker", f.Worker), slog.Any("error", f.Err)}
	if f.Job != "" {
		attrs = append(attrs, slog.String("job", f.Job))
	}
	if f.Stack != nil {
		attrs = append(attrs, slog.String("stack", string(f.Stack)))
	}
	if f.Suppressed > 0 {
		attrs = append(attrs, slog.Int("suppressed", f.Suppressed))
	}
	slog.LogAttrs(context.Background(), slog.LevelError, f.Message, attrs...)
}

func (p *Pool) log(f seam.Failure) { p.failures.write(p.tracker.drain.host.Report, f) }

// callHook calls a hook, and logs its panic.
func (p *Pool) callHook(hook, worker string, call func()) {
	defer func() {
		if v := recover(); v != nil {
			err := newPanicError(v)
			p.log(seam.Failure{Message: hook + " hook panicked", Worker: worker, Err: err, Stack: err.Stack})
		}
	}()
	call()
}

// newPanicError takes recover's result.
func newPanicError(v any) *PanicError { return (*PanicError)(seam.Recovered(v)) }
