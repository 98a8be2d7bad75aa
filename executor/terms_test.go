package executor_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
)

// A task that has only Timeout and Retry is queued as a plain one. With a MaxWait that means "no limit", which
// changes nothing here, it is a task with options from the start. Nobody may be able to tell the two apart.
func TestATaskWithOnlyTimeoutAndRetryBehavesAsAnyWithOptions(t *testing.T) {
	broken := errors.New("broken")
	tasks := map[string]executor.Task{
		"succeeds":       afterASecond(nil),
		"fails":          afterASecond(broken),
		"fails for good": afterASecond(executor.Permanent(broken)),
		"asks to wait":   afterASecond(executor.RetryAfter(broken, time.Minute)),
		"panics":         func(context.Context) error { panic("broken") },
		"exits":          func(context.Context) error { runtime.Goexit(); return nil },
		"hangs":          func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() },
		"loops": func(ctx context.Context) error {
			ctx, cancel := executor.UntilDrain(ctx)
			defer cancel()
			<-ctx.Done()
			return ctx.Err()
		},
	}
	endings := map[string]func(*executor.Pool) any{
		"no stop":           func(*executor.Pool) any { time.Sleep(24 * time.Hour); return nil },
		"ShutdownNow":       func(p *executor.Pool) any { return p.ShutdownNow() },
		"Close in a hurry":  func(p *executor.Pool) any { _, err := closeWithin(p, 100*time.Millisecond); return err },
		"Close in an hour":  func(p *executor.Pool) any { _, err := closeWithin(p, time.Hour); return err },
		"Close in a minute": func(p *executor.Pool) any { _, err := closeWithin(p, time.Minute); return err },
	}
	for taskName, task := range tasks {
		for endingName, end := range endings {
			for _, rate := range []float64{0, 0.25} {
				t.Run(fmt.Sprintf("%s/%s/rate %v", taskName, endingName, rate), func(t *testing.T) {
					opts := executor.TaskOptions{Timeout: 5 * time.Second, Retry: executor.Retry{Attempts: 3, Backoff: 10 * time.Minute}}
					asPlain := observeTask(t, rate, opts, task, end)
					opts.MaxWait = -1
					assert.Equal(t, observeTask(t, rate, opts, task, end), asPlain)
				})
			}
		}
	}
}

// observeTask returns what the hooks saw of a task, what end returned, and the pool's counters.
func observeTask(t *testing.T, rate float64, opts executor.TaskOptions, task executor.Task, end func(*executor.Pool) any) (seen []string) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		note := func(what ...any) {
			mu.Lock()
			defer mu.Unlock()
			seen = append(seen, fmt.Sprintln(what...))
		}
		p, err := executor.New("p", executor.Config{CorePoolSize: 1, QueueCapacity: 10, Rate: rate}, executor.WithHooks(executor.Hooks{
			AfterExecute: func(ctx context.Context, err error) {
				info, _ := executor.TaskInfo(ctx)
				note("attempt", info.Attempt, "on", info.Worker, err)
			},
			Dropped: func(_ context.Context, err error) { note("dropped", err) },
		}))
		require.NoError(t, err)
		require.NoError(t, p.Execute(t.Context(), afterASecond(nil))) // the pool needs a worker for its fast path
		require.NoError(t, p.ExecuteWith(t.Context(), opts, task))
		time.Sleep(1500 * time.Millisecond)

		result := end(p)
		require.NoError(t, p.Close(context.Background()))
		s := p.Stats()
		note(result, s.Accepted, s.Completed, s.Failed, s.Dropped, s.Retried)
	})
	return seen
}
