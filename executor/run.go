package executor

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"slices"

	"github.com/threadpool/threadpool/internal/access"
)

// run runs the current task between its hooks and leaves the result in r.err.
// It returns unless the task or a hook calls runtime.Goexit.
func (r *runner) run(ctx context.Context) {
	defer r.rescue()
	r.call(ctx)
}

// call is run for a caller that has deferred rescue.
func (r *runner) call(ctx context.Context) {
	r.calling = ctx
	hooked := len(r.pool.opts.hooks) > 0
	if hooked {
		ctx = r.before(ctx)
		r.calling = ctx
	}
	if job := r.task.job; job != nil {
		r.err = job.work.Run(ctx)
	} else {
		r.err = r.task.task(ctx)
	}
	r.calling = nil
	if r.err != nil {
		r.reportFailure(false)
	}
	if hooked {
		r.after(ctx)
	}
}

// rescue finishes a call whose task panicked or called runtime.Goexit.
func (r *runner) rescue() {
	if ctx := r.calling; ctx != nil {
		r.calling, r.err = nil, newPanicError(recover())
		r.reportFailure(true)
		r.after(ctx)
	}
}

func (r *runner) before(ctx context.Context) context.Context {
	for _, h := range r.pool.opts.hooks {
		if h.BeforeExecute == nil {
			continue
		}
		r.pool.guard("BeforeExecute", r.name, func() {
			if derived := h.BeforeExecute(ctx); derived != nil {
				ctx = derived
			}
		})
	}
	return ctx
}

func (r *runner) after(ctx context.Context) {
	for _, h := range slices.Backward(r.pool.opts.hooks) {
		if h.AfterExecute != nil {
			r.pool.guard("AfterExecute", r.name, func() { h.AfterExecute(ctx, r.err) })
		}
	}
}

// tellDropped runs the Dropped hooks of tasks that will never run, and
// completes their futures.
func (p *Pool) tellDropped(reason error, tasks []entry) {
	told := 0
	defer func() { // a hook that calls runtime.Goexit must not leave futures hanging
		for _, e := range tasks[told:] {
			e.abandon(reason)
		}
	}()
	for _, e := range tasks {
		for _, h := range p.opts.hooks {
			if h.Dropped != nil {
				p.guard("Dropped", "", func() { h.Dropped(detach(e.values), reason) })
			}
		}
		told++
		e.abandon(reason)
	}
}

func (e *entry) abandon(reason error) {
	if e.job != nil {
		e.job.work.Finish(reason)
	}
}

// guard calls a hook and reports its panic.
func (p *Pool) guard(hook, worker string, call func()) {
	defer func() {
		if v := recover(); v != nil {
			err := newPanicError(v)
			p.report(access.Failure{Message: hook + " hook panicked", Worker: worker, Err: err, Stack: err.Stack})
		}
	}()
	call()
}

// newPanicError takes recover's result, which is nil during runtime.Goexit.
func newPanicError(v any) *PanicError {
	if v == nil {
		v = errGoexit
	}
	return &PanicError{Value: v, Stack: debug.Stack()}
}

// reportFailure logs r.err unless someone else will see it.
func (r *runner) reportFailure(panicked bool) {
	p := r.pool
	if !panicked && p.family.report == nil && slices.ContainsFunc(p.opts.hooks, func(h Hooks) bool { return h.AfterExecute != nil }) {
		return
	}
	defer func() { _ = recover() }() // r.err's methods are user code, and may panic too

	f := access.Failure{Message: "task failed", Worker: r.name, Err: r.err}
	if pe, ok := errors.AsType[*PanicError](r.err); ok && panicked {
		f.Message, f.Stack = "task panicked", pe.Stack
	} else if r.task.job != nil || r.endedByDrain() {
		return
	}
	p.report(f)
}

// endedByDrain reports whether the task is a loop that returned its UntilDrain
// context's error, which is how it is meant to end.
func (r *runner) endedByDrain() bool {
	p := r.pool
	if p.draining.Err() == nil || !errors.Is(r.err, context.Canceled) {
		return false
	}
	p.take.Lock()
	defer p.take.Unlock()
	return r.longLived
}

func (p *Pool) report(f access.Failure) {
	gate := &p.errorGate
	if f.Stack != nil {
		gate = &p.panicGate // so that a storm of errors cannot hide a panic
	}
	var ok bool
	if f.Suppressed, ok = gate.Pass(); !ok {
		return
	}
	f.Pool = p.name
	if p.family.report != nil {
		p.family.report(f)
		return
	}
	attrs := []slog.Attr{slog.String("pool", f.Pool), slog.String("worker", f.Worker), slog.Any("error", f.Err)}
	if f.Stack != nil {
		attrs = append(attrs, slog.String("stack", string(f.Stack)))
	}
	if f.Suppressed > 0 {
		attrs = append(attrs, slog.Int("suppressed", f.Suppressed))
	}
	slog.LogAttrs(context.Background(), slog.LevelError, f.Message, attrs...)
}
