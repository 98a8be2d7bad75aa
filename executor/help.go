package executor

import (
	"context"
	"runtime"
)

// A helper is a worker that waits for a task with options. That task may need this very
// worker, so the helper runs it, and those ahead of it on its key, as they become ready.
//
// A helpTopic is what a helper sleeps on: the task's line, or the task if it has none.
type helpTopic struct {
	line *keyLine
	task *optionTask
}

func (t *optionTask) helpTopic() helpTopic {
	if t.line != nil {
		return helpTopic{line: t.line}
	}
	return helpTopic{task: t}
}

// nextChange returns a channel that is closed when a task of the topic becomes ready or is
// done. The caller holds takeMu.
func (p *Pool) nextChange(topic helpTopic) <-chan struct{} {
	if p.deferred.helpers[topic] == nil {
		put(&p.deferred.helpers, topic, make(chan struct{}))
	}
	return p.deferred.helpers[topic]
}

// wakeHelpers is for a task that has become ready or done. The caller holds takeMu.
func (p *Pool) wakeHelpers(t *optionTask) {
	if len(p.deferred.helpers) == 0 {
		return
	}
	if changed := p.deferred.helpers[t.helpTopic()]; changed != nil {
		close(changed)
		delete(p.deferred.helpers, t.helpTopic())
	}
}

// helpIfWorker returns once t is done or ctx has ended, or at once if the caller is not
// one of the pool's workers. It returns an error if t cannot start until the caller's own
// task has ended.
func (t *optionTask) helpIfWorker(ctx context.Context) error {
	p := t.pool
	p.takeMu.Lock()
	needless := t.state == done || p.busy == 0 || t.line == nil && !t.hasTurn // the last: it has not been accepted
	p.takeMu.Unlock()
	if needless || !p.calledByWorker() {
		return nil
	}
	if p.callerRuns(func(own *optionTask) bool { return own.helpTopic() == t.helpTopic() }) {
		return poolError(p.name, errOwnKey)
	}
	t.help(ctx)
	return nil
}

// help is for one of the pool's workers, and returns once t is done or ctx has ended.
func (t *optionTask) help(ctx context.Context) {
	for ctx.Err() == nil && t.helpOnce(ctx) {
	}
}

// helpOnce runs one attempt, or waits until there may be one to run. It returns false once
// t is done.
func (t *optionTask) helpOnce(ctx context.Context) bool {
	p := t.pool
	p.lock()
	switch {
	case t.state == done:
		p.unlock()
		return false
	case t.state == ready:
		p.runUnlessWorkerIsFree(t)
	case !t.hasTurn && t.line.firstReady() != nil:
		p.runUnlessWorkerIsFree(t.line.firstReady())
	default:
		changed := p.nextChange(t.helpTopic())
		p.unlock()
		_ = awaitSignal(ctx, changed)
	}
	return true
}

// runUnlessWorkerIsFree runs an attempt of a ready task on the calling worker. If a free
// worker is coming for the task it only yields, and the caller must look again, since that
// worker may yet be dismissed. The caller holds both locks, which this releases.
func (p *Pool) runUnlessWorkerIsFree(t *optionTask) {
	if p.backlog() <= 0 {
		p.unlock()
		runtime.Gosched()
		return
	}
	e := p.takeOut(t)
	p.runInline(&e, true)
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
