package tracing_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
)

type brokenError struct{ text *string }

func (e brokenError) Error() string { return *e.text }

func TestTasks(t *testing.T) {
	bubble(t, "have a span for each attempt, under the submitter's", func(t *testing.T) {
		a := start(t)
		a.execute(bg, func(context.Context) error { time.Sleep(1500 * time.Millisecond); return nil })
		retry := executor.TaskOptions{Retry: executor.Retry{Attempts: 3}}
		require.NoError(t, a.pool.ExecuteWith(a.mark(bg, "request"), retry, func(ctx context.Context) error {
			if info, _ := executor.TaskInfo(ctx); info.Attempt == 1 {
				return errDown
			}
			a.mark(ctx, "query")
			return nil
		}))
		time.Sleep(time.Minute)

		assert.Equal(t, []string{"request", "p success", "request > p failure: the bank is down", "p > query", "request > p success"}, a.tree())
		spans := a.spans("p")
		assert.Equal(t, map[string]any{
			"poolfx.pool": "p", "poolfx.worker": "p-0", "poolfx.queue_wait": 1.5, "poolfx.attempt": int64(1), "poolfx.outcome": "failure",
			"error.type": "*errors.errorString",
		}, attributes(spans[1]))
		assert.Equal(t, int64(2), attributes(spans[2])["poolfx.attempt"])
		assert.Equal(t, 1500*time.Millisecond, spans[0].EndTime.Sub(spans[0].StartTime))
	})
	bubble(t, "of every sort have one", func(t *testing.T) {
		a := start(t)
		request := a.mark(bg, "request")
		query := func(ctx context.Context, name string) (int, error) { a.mark(ctx, name); return 0, nil }

		future, err := executor.Submit(request, a.pool, func(ctx context.Context) (int, error) { return query(ctx, "future") })
		require.NoError(t, err)
		<-future.Done()
		_, err = executor.Map(request, a.pool, []string{"item"}, query)
		require.NoError(t, err)
		b, err := batch.New(a.pool, "b", batch.Config{Size: 1, Wait: time.Hour}, func(ctx context.Context, items []string) error {
			a.mark(ctx, items[0])
			return nil
		})
		require.NoError(t, err)
		require.NoError(t, b.Do(request, "batch"))
		tenant, err := a.pools.New("tenant", executor.Config{CorePoolSize: 1, Rejection: executor.CallerRuns, TaskTimeout: time.Hour})
		require.NoError(t, err)
		require.NoError(t, tenant.Execute(request, func(ctx context.Context) error {
			return tenant.Execute(ctx, func(ctx context.Context) error { a.mark(ctx, "inline"); return nil })
		}))

		assert.Equal(t, []string{
			"request", "p > future", "request > p success", "p > item", "request > p success", "p > batch", "p success",
			"tenant > inline", "tenant > tenant success", "request > tenant success",
		}, a.tree())
	})
	bubble(t, "end theirs however they end", func(t *testing.T) {
		a := start(t)
		for _, task := range []executor.Task{
			func(context.Context) error { panic("boom") },
			func(context.Context) error { runtime.Goexit(); return nil },
			func(context.Context) error { return brokenError{} },
			func(context.Context) error { return errors.New("no \xff text") },
		} {
			a.execute(bg, task)
			synctest.Wait()
		}
		tree := a.tree()
		require.Len(t, tree, 4)
		assert.Regexp(t, "^p panic: .*boom", tree[0])
		assert.Regexp(t, "^p panic: .*Goexit", tree[1])
		assert.Regexp(t, "^p failure: .", tree[2])
		assert.Equal(t, "p failure: no ? text", tree[3])
	})
	bubble(t, "run their hooks inside it", func(t *testing.T) {
		var a *app
		a = start(t, poolfx.Hooks(func() executor.Hooks {
			return executor.Hooks{
				BeforeExecute: func(ctx context.Context) context.Context { a.mark(ctx, "before"); return ctx },
				AfterExecute:  func(ctx context.Context, _ error) { a.mark(ctx, "after") },
			}
		}))
		a.execute(bg, succeed)
		synctest.Wait()
		require.NoError(t, call(bg, a.command(command.Config{}), succeed))
		job, err := schedule.New(a.pools, "sweep", schedule.Config{Cron: "@daily", Pool: "p"}, succeed)
		require.NoError(t, err)
		require.NoError(t, job.RunNow(bg))

		assert.Equal(t, []string{
			"p > before", "p > after", "p success", "pay > before", "pay > after", "pay success", "sweep > before", "sweep > after", "sweep success",
		}, a.tree())
	})
}

func TestLoops(t *testing.T) {
	bubble(t, "leave their span, and the submitter's, at UntilDrain", func(t *testing.T) {
		a := start(t)
		other, err := a.pools.New("other", executor.Single())
		require.NoError(t, err)
		a.execute(a.mark(bg, "request"), func(ctx context.Context) error {
			assert.NoError(t, other.ExecuteWith(ctx, executor.TaskOptions{Delay: time.Second}, succeed))
			stopping, cancel := executor.UntilDrain(ctx)
			defer cancel()
			a.mark(ctx, "poll")
			a.mark(stopping, "receive")
			assert.NoError(t, other.Execute(ctx, succeed))
			<-stopping.Done()
			return stopping.Err()
		})
		time.Sleep(time.Minute)

		want := []string{"request", "request > p success", "poll", "receive", "other success", "p > other success"}
		assert.Equal(t, want, a.tree())
		require.NoError(t, a.Stop(bg))
		assert.Equal(t, want, a.tree())
	})
	bubble(t, "that a hook starts and stops have none, though their tasks do", func(t *testing.T) {
		a := start(t, fx.Invoke(func(lc fx.Lifecycle, pools *executor.Registry) {
			p, _ := pools.Get("p")
			lc.Append(fx.StartStopHook(func(ctx context.Context) error {
				return p.Execute(ctx, func(ctx context.Context) error {
					assert.False(t, trace.SpanContextFromContext(ctx).IsValid())
					time.Sleep(time.Second)
					return p.Execute(ctx, fail)
				})
			}, succeed))
			lc.Append(fx.StartHook(func(ctx context.Context) error { return p.Execute(ctx, succeed) })) // no loop: nothing stops it
		}))
		time.Sleep(time.Minute)
		assert.Equal(t, []string{"p success", "p failure: the bank is down"}, a.tree())
	})
}

// A depthProbe reports how many calls it took to reach it: one for each context above.
type depthProbe struct{ context.Context }

func (p depthProbe) Value(key any) any {
	if key == "depth" {
		return runtime.Callers(0, make([]uintptr, 1000))
	}
	return p.Context.Value(key)
}

func TestResubmittingGrowsNoChainOfContexts(t *testing.T) {
	for _, through := range []string{"nothing", "UntilDrain", "thread", "semaphore"} {
		bubble(t, through, func(t *testing.T) {
			a := start(t)
			cfg := command.Config{Pool: "bank"}
			if through == "semaphore" {
				cfg = command.Config{Isolation: command.Semaphore}
			}
			pay := a.command(cfg)
			var depths []int
			var task executor.Task
			task = func(ctx context.Context) error {
				if depths = append(depths, ctx.Value("depth").(int)); len(depths) == 100 {
					return nil
				}
				again := func(ctx context.Context) error { return a.pool.Execute(ctx, task) }
				switch through {
				case "nothing":
					return again(ctx)
				case "UntilDrain":
					stopping, cancel := executor.UntilDrain(ctx)
					defer cancel()
					return again(stopping)
				}
				return call(ctx, pay, again)
			}
			a.execute(depthProbe{bg}, task)
			require.Len(t, a.spans("p"), 100)
			assert.Equal(t, depths[1], depths[99])
		})
	}
}

func TestJobs(t *testing.T) {
	bubble(t, "have a span for each run", func(t *testing.T) {
		a := start(t)
		results := []error{nil, errDown, nil}
		job, err := schedule.New(a.pools, "sweep", schedule.Config{FixedRate: time.Minute, Pool: "p"}, func(context.Context) (err error) {
			err, results = results[0], results[1:]
			return err
		})
		require.NoError(t, err)
		job.Start()
		time.Sleep(90 * time.Second)
		require.NoError(t, job.RunNow(a.mark(bg, "request")))

		assert.Equal(t, []string{"sweep success", "sweep failure: the bank is down", "request", "request > sweep success"}, a.tree())
		assert.Subset(t, attributes(a.spans("sweep")[0]), map[string]any{"poolfx.pool": "p", "poolfx.worker": "p-0"})
	})
	bubble(t, "tell a time that did not run from a run", func(t *testing.T) {
		a := start(t)
		answers := []error{nil, errDown}
		lock := func(context.Context, string, time.Time) (won bool, err error) {
			err, answers = answers[0], answers[1:]
			return false, err
		}
		job, err := schedule.New(a.pools, "sweep", schedule.Config{Cron: "0 * * * * *", Zone: "UTC", OncePerFleet: true}, succeed, schedule.WithLock(lock))
		require.NoError(t, err)
		job.Start()
		time.Sleep(150 * time.Second)
		assert.Equal(t, []string{"sweep lost", "sweep skipped: the bank is down"}, a.tree())
	})
}
