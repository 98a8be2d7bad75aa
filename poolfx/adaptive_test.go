package poolfx_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/poolfx"
)

func TestAdaptiveIsASettingLikeAnyOther(t *testing.T) {
	limit := func(c *configured) int { return c.pool("orderPool").Stats().Limit }
	bubble(t, "in the file, live", func(t *testing.T) {
		c := newConfigured(t, orderPool("max-size: 50", "adaptive: true")).run()
		assert.Equal(t, 8, limit(c))
		c.edit(orderPool("max-size: 50"))
		assert.Equal(t, 50, limit(c))
	})
	bubble(t, "in the environment", func(t *testing.T) {
		t.Setenv("POOLFX_EXECUTORS_ORDERPOOL_ADAPTIVE", "true")
		assert.Equal(t, 8, limit(newConfigured(t, orderPool("max-size: 50", "queue-capacity: unbounded"))))
	})
	bubble(t, "by POST", func(t *testing.T) {
		c := newConfigured(t, orderPool("max-size: 50"), served).run()
		c.post("executors/orderPool", `{"adaptive": true}`)
		assert.Equal(t, 8, limit(c))
		assert.Equal(t, "actuator", c.origins("executors/orderPool")["adaptive"])
		c.post("executors/orderPool", `{"adaptive": false}`)
		assert.Equal(t, 50, limit(c))
	})
}

func TestAnAdaptivePoolIsFlushedBeforeTheNextHook(t *testing.T) {
	t.Parallel()
	for _, loops := range []int{0, 20} { // twenty hold every worker that it has at first
		bubble(t, "", func(t *testing.T) {
			var done, doneAtHook atomic.Int32
			app := startApp(t, poolfx.Module, poolfx.Pool("a", executor.Adaptive(500)), fx.Invoke(func(lc fx.Lifecycle, a poolA) {
				stopped := make(chan struct{})
				lc.Append(fx.StartStopHook(func(ctx context.Context) {
					for range loops {
						require.NoError(t, a.Execute(ctx, func(context.Context) error { <-stopped; return nil }))
					}
				}, func() {
					doneAtHook.Store(done.Load())
					close(stopped)
				}))
			}), fx.Invoke(func(lc fx.Lifecycle, a poolA) {
				lc.Append(fx.StopHook(func() {
					for range 900 { // two minutes' work for eight workers
						require.NoError(t, a.Execute(bg, func(context.Context) error { time.Sleep(time.Second); done.Add(1); return nil }))
					}
				}))
			}))
			app.requireStopWithin(t, 8*time.Second)
			assert.EqualValues(t, 900, doneAtHook.Load())
		})
	}
}
