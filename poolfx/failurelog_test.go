package poolfx_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/poolfx"
)

// productionSampler samples an app's log as zap.NewProduction does.
var productionSampler = fx.Decorate(func(log *zap.Logger) *zap.Logger {
	s := zap.NewProductionConfig().Sampling
	return log.WithOptions(zap.WrapCore(func(core zapcore.Core) zapcore.Core {
		return zapcore.NewSamplerWithOptions(core, time.Second, s.Initial, s.Thereafter)
	}))
})

func startSampled(t *testing.T, cfg executor.Config) (testApp, *executor.Pool) {
	var a poolA
	app := startApp(t, poolfx.Module, productionSampler, poolfx.Pool("a", cfg), fx.Populate(&a))
	t.Cleanup(func() { _, _ = app.stop() })
	return app, a.Pool
}

func TestEveryLossIsLoggedThroughZapsSampler(t *testing.T) {
	const losses = 1000
	down := taking(0, errors.New("down"))
	unsaved := executor.TaskOptions{Key: "acme", OnAbandon: func(context.Context, error) error { return errors.New("disk full") }}
	bubble(t, "a task whose OnAbandon fails", func(t *testing.T) {
		app, p := startSampled(t, executor.Fixed(4))
		for range losses {
			require.NoError(t, p.ExecuteWith(bg, unsaved, down))
		}
		synctest.Wait()
		lines := app.logs.FilterMessageSnippet("OnAbandon failed")
		require.Equal(t, losses, lines.Len())
		assert.Contains(t, lines.All()[0].Message, `"acme"`)
		assert.Contains(t, lines.All()[0].ContextMap()["error"], "disk full")
	})
	for _, policy := range []executor.Policy{executor.Discard, executor.CallerRuns} {
		bubble(t, "one that was never accepted, under "+policy.String(), func(t *testing.T) {
			app, p := startSampled(t, executor.Config{CorePoolSize: 1, Rejection: policy})
			require.NoError(t, p.Execute(bg, taking(time.Second, nil)))
			for range losses {
				require.NoError(t, p.ExecuteWith(bg, executor.TaskOptions{OnAbandon: unsaved.OnAbandon}, down))
			}
			synctest.Wait()
			assert.Equal(t, losses, app.logs.FilterMessageSnippet("OnAbandon failed").Len())
		})
	}
	bubble(t, "a batch", func(t *testing.T) {
		app, p := startSampled(t, executor.Fixed(4))
		rows, err := batch.New(p, "rows", batch.Config{Size: 1, Wait: time.Second}, func(ctx context.Context, _ []int) error { return down(ctx) })
		require.NoError(t, err)
		for i := range losses {
			require.NoError(t, rows.Add(bg, i))
		}
		synctest.Wait()
		assert.Equal(t, losses, app.logs.FilterMessageSnippet(`batcher "rows"`).Len())
	})
}

func TestFailuresThatAreLeftOutAreCounted(t *testing.T) {
	storm := func(t *testing.T) (app testApp, loggedOrCounted func() int) {
		app, p := startSampled(t, executor.Fixed(4))
		for range 1000 {
			require.NoError(t, p.Execute(bg, taking(0, errors.New("down"))))
		}
		synctest.Wait()
		require.Equal(t, 10, app.logs.FilterMessage("task failed").Len())
		return app, func() int {
			n := app.logs.FilterMessage("task failed").Len()
			for _, line := range app.logs.FilterFieldKey("suppressed").All() {
				n += int(line.ContextMap()["suppressed"].(int64))
			}
			return n
		}
	}
	bubble(t, "within a second", func(t *testing.T) {
		_, count := storm(t)
		time.Sleep(time.Second)
		synctest.Wait()
		assert.Equal(t, 1000, count())
	})
	bubble(t, "at the stop, and once", func(t *testing.T) {
		app, count := storm(t)
		app.requireStopWithin(t, 0)
		assert.Equal(t, 1000, count())
		time.Sleep(time.Minute)
		assert.Equal(t, 1000, count())
	})
}

type requestKey struct{}

// A requestLog notes the request that it finds in each line's context.
type requestLog struct {
	slog.Handler
	requests sync.Map // by message
}

func (l *requestLog) Enabled(context.Context, slog.Level) bool { return true }

func (l *requestLog) Handle(ctx context.Context, r slog.Record) error {
	if id := ctx.Value(requestKey{}); id != nil {
		l.requests.Store(r.Message, id)
	}
	return nil
}

func TestSlogGetsTheTasksContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &requestLog{Handler: slog.DiscardHandler}
		var a poolA
		app := startApp(t, poolfx.Module, poolfx.Slog, fx.Supply(slog.New(log)), poolfx.Pool("a", executor.Single()), fx.Populate(&a))
		request := func(id int) context.Context { return context.WithValue(bg, requestKey{}, id) }
		require.NoError(t, errors.Join(
			a.Execute(request(1), taking(time.Second, errors.New("down"))),
			a.Execute(request(2), func(context.Context) error { panic("boom") }),
			a.ExecuteWith(request(3), executor.TaskOptions{MaxWait: time.Millisecond}, taking(0, nil)),
		))
		time.Sleep(time.Minute)
		found := map[any]any{}
		for message, id := range log.requests.Range {
			found[message] = id
		}
		assert.Equal(t, map[any]any{"task failed": 1, "task panicked": 2, "task expired": 3}, found)

		require.NoError(t, a.ExecuteWith(request(4), executor.TaskOptions{OnAbandon: func(context.Context, error) error { return errors.New("disk full") }},
			taking(0, errors.New("down"))))
		app.requireStopWithin(t, 0)
		id, _ := log.requests.Load(`OnAbandon failed, and lost task 4 of "a"`)
		assert.Equal(t, 4, id)
	})
}
