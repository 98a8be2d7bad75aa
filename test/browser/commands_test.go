package browser

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor/command"
)

func TestACommandChartsItsOutcomesAndLatency(t *testing.T) {
	a := startApp(t, withToken)
	pay, err := command.New(a.pools, "pay", command.Config{Isolation: command.Semaphore})
	require.NoError(t, err)
	for i := range 30 { // before the page opens
		_, _ = command.Execute(t.Context(), pay, func(context.Context) (int, error) {
			if time.Sleep(50 * time.Millisecond); i%3 == 0 {
				return 0, errors.New("declined")
			}
			return 0, nil
		}, nil)
	}
	p := openPage(t, a.dashboard)
	p.unfold("#commands")
	p.awaitText("#commands", "Latency, p99")
	assert.Regexp(t, `^Outcomes\s+now\s+succeeded \S+\s+failed \S+\s+\d`, p.text("#commands .chart"), "and none that did not happen")
	for _, tone := range []string{"good", "bad", "accent"} {
		assert.True(t, eval[bool](p, `document.querySelector("#commands .line[data-tone=%s]")?.getBBox().y < 99`, tone), tone)
	}
	p.snap("command")
	p.do(chromedp.EmulateViewport(360, 700))
	assert.False(t, p.scrollsSideways())
}
