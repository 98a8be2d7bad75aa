package browser

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
)

func TestAnAdaptivePoolChartsItsLimitAndAsksForAHigherMaximum(t *testing.T) {
	testproc.Slow(t)
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Adaptive(20)))
	orders := a.pool("orders")
	var producer sync.WaitGroup
	t.Cleanup(func() { producer.Wait(); orders.ShutdownNow() })
	producer.Go(func() {
		for tick := time.Tick(20 * time.Millisecond); t.Context().Err() == nil; <-tick {
			for range 6 { // work for thirty
				_ = orders.Execute(t.Context(), func(context.Context) error { time.Sleep(100 * time.Millisecond); return nil })
			}
		}
	})

	p := openPage(t, a.dashboard)
	p.unlock()
	p.awaitText("[data-part=workers]", `^\d+ busy of 20$`)
	p.awaitText("[data-part=limitChart] .legend", `busy \d+\s+limit 20`)
	p.awaitText("[data-part=lastMove]", `^The limit (rose|fell) from \d+ to \d+ (because|to see) .*\. .* ago\.$`)
	p.awaitText("#problems", `orders\s+ceiling\s+The pool would grow past its maximum of 20`)
	p.snap("adaptive")
	assert.False(t, p.scrollsSideways())

	p.awaitText("[data-part=adopt]", `^Use \d+$`)
	p.click("[data-part=adopt]")
	assert.Equal(t, "0", p.value("[name=corePoolSize]"), "a core size would keep the limit from falling")
	assert.Regexp(t, `^[2-9]\d$`, p.value("[name=maxPoolSize]"))
	assert.NotEqual(t, "20", p.value("[name=maxPoolSize]"))

	assert.NoError(t, orders.Reconfigure(func(c *executor.Config) { c.MaxPoolSize = 100 }))
	p.awaitText("[data-part=advice]", `^The pool sizes itself\.$`)
	assert.NoError(t, orders.Reconfigure(func(c *executor.Config) { c.Adaptive = false }))
	p.await("the limit's chart is hidden", func() bool { return p.count("[data-part=limitPart][hidden]") == 1 })
}
