package executor

import (
	"context"
	"runtime"
	"slices"
)

// A helper is a worker that waits for a task with options. That task may need this very
// worker, so the helper runs it, and those ahead of it on its key, as they become ready.
type helper struct {
	task *optionTask
	wake chan struct{}
}

// wakeHelpers tells those whom it concerns that t has become ready or done. The caller
// holds takeMu.
func (p *Pool) wakeHelpers(t *optionTask) {
	for _, h := range p.deferred.helpers {
		if h.task == t || t.line != nil && h.task.line == t.line {
			signal(h.wake)
		}
	}
}

// helpIfWorker returns once t is done or ctx has ended, or at once if the caller is not
// one of the pool's workers. It returns an error if t cannot start until the caller's own
// task has ended.
func (t *optionTask) helpIfWorker(ctx context.Context) error {
	p := t.pool
	p.takeMu.Lock()
	needless := t.state == done || p.busy == 0
	p.takeMu.Unlock()
	if needless || !p.calledByWorker() {
		return nil
	}
	if p.callerRuns(func(own *optionTask) bool { return own == t || own.line != nil && own.line == t.line }) {
		return poolError(p.name, errOwnKey)
	}

	h := &helper{t, make(chan struct{}, 1)}
	p.takeMu.Lock()
	p.deferred.helpers = append(p.deferred.helpers, h)
	p.takeMu.Unlock()
	defer func() {
		p.takeMu.Lock()
		defer p.takeMu.Unlock()
		p.deferred.helpers = slices.DeleteFunc(p.deferred.helpers, func(other *helper) bool { return other == h })
	}()
	for ctx.Err() == nil && h.step(ctx) {
	}
	return nil
}

// step runs one attempt, or waits until there may be one to run. It returns false once
// the task is done.
func (h *helper) step(ctx context.Context) bool {
	p := h.task.pool
	p.lock()
	if h.task.state == done {
		p.unlock()
		return false
	}
	switch next := h.task.readyAhead(); {
	case next == nil:
		p.unlock()
		_ = awaitSignal(ctx, h.wake)
	case p.backlog() <= 0: // a free worker is coming for it, but may yet be dismissed
		p.unlock()
		runtime.Gosched()
	default:
		e := p.takeOut(next)
		p.runInline(&e, true)
	}
	return true
}

// readyAhead returns t if it is ready, or else a ready task that t waits behind, or nil.
// The caller holds takeMu.
func (t *optionTask) readyAhead() *optionTask {
	if t.state == ready {
		return t
	}
	if !t.hasTurn {
		for ahead := t.line.first; ahead.hasTurn; ahead = ahead.next {
			if ahead.state == ready {
				return ahead
			}
		}
	}
	return nil
}

// callerRuns reports whether the calling goroutine is inside a task with options that
// matches. It costs microseconds.
func (p *Pool) callerRuns(match func(*optionTask) bool) bool {
	for a := p.tracker.drain.goroutines.current(); a != nil; a = a.outer {
		if a.options != nil && match(a.options) {
			return true
		}
	}
	return false
}
