// Package executortest provides real pools for tests.
package executortest

import (
	"context"
	"testing"
	"time"

	"github.com/threadpool/threadpool/executor"
)

// patience is how long a test waits for what may never come.
const patience = 10 * time.Second

// New returns a pool named "test" that is drained when the test ends. Tasks that still wait
// for their Delay are then dropped, and those that a pause has held are run. The test fails if cfg is
// invalid, or if other tasks are left ten seconds into the drain.
//
// Inside a [testing/synctest] bubble, the pool runs on the bubble's clock.
func New(tb testing.TB, cfg executor.Config, opts ...executor.Option) *executor.Pool {
	tb.Helper()
	p, err := executor.New("test", cfg, opts...)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		p.Seam().ForgoDelayedTasks()
		if err := p.Close(ctx); err != nil {
			tb.Error(err)
		}
	})
	return p
}

// Wait returns once p is idle: its tasks have ended, and so have their retries, the tasks that they
// submitted to it, and its batches. It does not wait for a task whose Delay has more than ten seconds to go,
// for those behind that one on its key, or for a loop that has called [executor.UntilDrain]. The test fails
// if p is paused, and has tasks that could start.
func Wait(tb testing.TB, p *executor.Pool) {
	tb.Helper()
	if err := p.Seam().AwaitIdle(patience); err != nil {
		tb.Fatal(err)
	}
}

// Waiting returns the options of p's tasks that have not started, in the order accepted. A task that was given
// none has the zero value. With [executor.Config].Paused, that is all that the code under test has submitted.
func Waiting(p *executor.Pool) []executor.TaskOptions {
	var all []executor.TaskOptions
	for _, t := range p.Seam().Waiting() {
		all = append(all, executor.TaskOptions{
			Key: t.Key, Priority: t.Priority, Delay: t.Delay, MaxWait: t.MaxWait, Timeout: t.Timeout,
			Retry: executor.Retry{Attempts: t.Attempts, Backoff: t.Backoff, MaxBackoff: t.MaxBackoff}, OnAbandon: t.OnAbandon,
		})
	}
	return all
}
