package executor

import (
	"context"
	"fmt"
	"iter"
	"slices"
)

// State is where a pool is in its life. It only advances.
type State int

// The states are those of Java's ThreadPoolExecutor.
const (
	Running    State = iota // accepts tasks
	Shutdown                // refuses outside work, and finishes the queue
	Stop                    // has dropped the queue and cancelled the running tasks
	Tidying                 // has no task left; the Terminated hooks are running
	Terminated              // has ended
)

// String returns the state's name in upper case.
func (s State) String() string {
	if s < Running || s > Terminated {
		return fmt.Sprintf("State(%d)", int(s))
	}
	return [...]string{"RUNNING", "SHUTDOWN", "STOP", "TIDYING", "TERMINATED"}[s]
}

// Shutdown refuses all new tasks, even follow-up work, and lets the accepted
// ones finish. It does not wait for them: see [Pool.Close].
func (p *Pool) Shutdown() {
	p.lock()
	p.advance(Shutdown)
	p.unlock()
	p.beginDrain()
	p.tryTerminate()
}

// ShutdownNow refuses all new tasks, drops the queued ones and cancels the
// running ones, both with [ErrStopped]. It returns how many it dropped, and
// does not wait for the running ones to return.
func (p *Pool) ShutdownNow() (dropped int) {
	tasks := p.halt()
	p.tellStopped(tasks)
	return len(tasks)
}

// halt stops the pool and returns its queue, which must go to tellStopped.
func (p *Pool) halt() []entry {
	p.lock()
	tasks := make([]entry, p.queue.len())
	for i := range tasks {
		p.queue.pop(&tasks[i])
		p.flush.queued(tasks[i].mark, -1)
	}
	p.dropped += uint64(len(tasks))
	if p.state < Stop {
		if running := p.runningNames(false); len(tasks)+len(running) > 0 {
			p.lost = &Undrained{Pool: p.name, Dropped: len(tasks), Running: running}
		}
	}
	p.advance(Stop)
	p.live++
	p.unlock()

	p.cancel(ErrStopped)
	p.beginDrain()
	return tasks
}

func (p *Pool) tellStopped(tasks []entry) {
	defer p.release()
	p.tellDropped(ErrStopped, tasks)
}

// AwaitTermination waits until the pool has terminated. It stops nothing: if
// ctx ends first, it returns ctx's error and the tasks carry on. Called from
// one of the pool's own tasks, it returns an error.
func (p *Pool) AwaitTermination(ctx context.Context) error {
	if err := refuseOwnTask(p.family, []*Pool{p}); err != nil {
		return err
	}
	return await(ctx, p.terminated)
}

// await waits for done to be closed, which wins if ctx has ended too.
func await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	default:
		return ctx.Err()
	}
}

// refuseOwnTask returns an error if the calling goroutine is running a task of
// one of the pools, which would then wait for itself.
func refuseOwnTask(f *family, pools []*Pool) error {
	for r := f.current(); r != nil; r = r.outer {
		if slices.Contains(pools, r.pool) {
			return poolError(r.pool.name, errOwnTask)
		}
	}
	return nil
}

// advance moves to Shutdown or Stop, and wakes all who must notice. It needs
// both locks.
func (p *Pool) advance(to State) {
	p.state, p.credit = max(p.state, to), 0
	for _, w := range p.idle {
		w.wake <- true
	}
	p.idle = nil
	p.wakeOne()
	p.wakeBlocked()
	p.notify()
	if p.reaper != nil {
		p.reaper.Stop()
	}
}

// release ends something that was counted in live.
func (p *Pool) release() {
	p.take.Lock()
	p.live--
	last := p.live == 0 && p.state != Running
	p.take.Unlock()
	if last {
		p.tryTerminate()
	}
}

func (p *Pool) tryTerminate() {
	p.lock()
	ours := p.live == 0 && (p.state == Shutdown || p.state == Stop)
	if ours {
		p.state = Tidying
	}
	p.unlock()
	if !ours {
		return
	}

	defer func() {
		p.lock()
		p.state = Terminated
		p.unlock()
		close(p.terminated)
	}()
	for _, h := range p.opts.hooks {
		if h.Terminated != nil {
			p.guard("Terminated", "", h.Terminated)
		}
	}
}

// running yields the workers and guests that have a task. It needs take.
func (p *Pool) running() iter.Seq[*runner] {
	return func(yield func(*runner) bool) {
		for _, w := range p.workers {
			if w.running && !yield(&w.runner) {
				return
			}
		}
		for at := p.guests.Front(); at != nil; at = at.Next() {
			if !yield(at.Value.(*runner)) {
				return
			}
		}
	}
}

// runningNames needs take.
func (p *Pool) runningNames(onlyAwaited bool) (names []string) {
	for r := range p.running() {
		if !onlyAwaited || r.task.mark == awaited {
			names = append(names, r.label())
		}
	}
	slices.Sort(names)
	return names
}
