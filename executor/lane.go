package executor

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/internal/access"
)

// A lane runs one batcher's batches. Each is a task that is delayed while it fills, on a
// key line of the batcher's own. It is promised: never refused, evicted or expired, and
// taking no room while it is deferred. lane implements [access.Lane].
type lane struct {
	pool  *Pool
	label string
	retry Retry
	line  keyLine
}

func newLane(p *Pool, terms access.LaneTerms) (*lane, error) {
	l := &lane{
		pool: p, label: terms.Label, line: keyLine{width: terms.Width},
		retry: Retry{Attempts: terms.Attempts, Backoff: terms.Backoff, MaxBackoff: terms.MaxBackoff},
	}
	return l, l.retry.check()
}

func (l *lane) Add(ctx context.Context, work access.Work, delay time.Duration, onAbandon func(context.Context, error) error) (access.Promised, error) {
	p, t := l.pool, &optionTask{promised: true}
	t.init(p, &TaskOptions{Delay: delay, MaxWait: -1, Retry: l.retry, OnAbandon: onAbandon}, work)
	t.extras.label, t.entry.queuedAt = l.label, p.queueStamp()
	open := p.lockFor(ctx, &t.entry)
	defer p.unlock()
	if !open {
		return nil, p.errShut
	}
	p.acceptWithOptions(t, &l.line, inQueue)
	return promisedTask{l, t}, nil
}

func (l *lane) AwaitRoom(ctx context.Context, room <-chan struct{}) error {
	p, helps := l.pool, ctx.Err() == nil && l.pool.calledByWorker()
	if !p.lockFor(ctx, new(entry)) {
		p.unlock()
		return p.errShut
	}
	var changed <-chan struct{}
	if helps && l.line.length > 0 {
		if next := l.line.firstReady(); next != nil {
			p.runUnlessWorkerIsFree(next)
			return ctx.Err()
		}
		changed = p.nextChange(helpTopic{line: &l.line})
	}
	mayBeRefused := p.blocked.adders.next()
	p.unlock()
	select {
	case <-room:
	case <-changed:
	case <-mayBeRefused:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// mayRefuse reports, without a lock, whether any kind of stop has begun.
func (l *lane) mayRefuse() bool {
	return l.pool.tracker.stopping.Load() || l.pool.tracker.draining.Err() != nil
}

func (l *lane) IsCaller(ctx context.Context) bool {
	p, ours := l.pool, func(t *optionTask) bool { return t != nil && t.line == &l.line }
	own, a := taskOf(ctx)
	p.takeMu.Lock()
	byContext := own != nil && a.tracker == &p.tracker && own.current() && ours(a.options)
	anyStarted := l.line.first != nil && (l.line.width > 1 || l.line.first.state == running)
	p.takeMu.Unlock()
	return byContext || anyStarted && p.callerRuns(ours)
}

// A promisedTask implements [access.Promised].
type promisedTask struct {
	lane *lane
	t    *optionTask
}

func (b promisedTask) Join(ctx context.Context) (bool, error) {
	if !b.lane.mayRefuse() {
		return true, nil // no stop has begun, so there is no flush to mark the batch for
	}
	p, t := b.t.pool, b.t
	var joiner entry
	open := p.lockFor(ctx, &joiner)
	defer p.unlock()
	if !open {
		return false, p.errShut
	}
	if t.attempts > 0 || t.state == done {
		return false, nil
	}
	if e := t.waitingEntry(); joiner.mark == awaited && e.mark != awaited {
		e.mark = awaited
		p.tracker.marks.countQueued(awaited, +1)
	}
	return true, nil
}

func (b promisedTask) EndDelay() {
	p, t := b.t.pool, b.t
	p.lock()
	defer p.unlock()
	if t.asleep && t.attempts == 0 {
		p.wake(t, p.stamp())
		p.findWorkers()
	}
}

func (b promisedTask) RunIfWorker(ctx context.Context) {
	_ = b.t.helpIfWorker(ctx) // it fails only where IsCaller is true
}
