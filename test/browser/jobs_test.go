package browser

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx"
)

func (a *app) job(t *testing.T, name string, cfg schedule.Config, task executor.Task) *schedule.Job {
	job, err := schedule.New(a.pools, name, cfg, task)
	require.NoError(t, err)
	job.Start()
	return job
}

func TestAJobCanBePausedRunAndRetimed(t *testing.T) {
	const pause, runNow, outcome = "#jobs [data-part=pause]", "[data-part=runNow]", "#jobs [data-part=outcome]"
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Single()))
	results := make(chan error)
	job := a.job(t, "<b>report</b>", schedule.Config{Cron: "0 0 0 29 2 MON"}, func(context.Context) error {
		select {
		case err := <-results:
			return err
		case <-t.Context().Done():
			return nil
		}
	})
	p := openPage(t, a.dashboard, phone(360))
	p.awaitText("#jobs summary", `(?s)<b>report</b>.*0 0 0 29 2 MON.*none yet.*2044`)
	p.unfold("#jobs")
	p.awaitText(pause, "Pause")

	p.click(pause)
	p.awaitText(outcome, "^Enter the token")
	p.press(token)
	p.awaitText(outcome, "^The token is accepted")
	p.click(pause)
	p.awaitText(outcome, "^Paused")
	p.awaitText("[data-part=next]", "^paused$")
	assert.True(t, job.Config().Paused)

	p.click(runNow)
	p.awaitText("[data-part=last]", "^running")
	p.click(runNow)
	p.awaitText(outcome, "previous run has not ended")
	results <- errors.New("<i>no such table</i>")
	p.awaitText("#jobs .errors .quote", "^<i>no such table</i>$")
	p.awaitText("#problems", "The latest run failed")
	assert.Empty(t, p.text(outcome), "the refusal no longer holds")
	assert.Empty(t, p.illegible())
	assert.False(t, p.scrollsSideways())
	p.snap("job-phone")
	p.do(chromedp.EmulateViewport(1280, 900))
	p.snap("job-desktop")

	p.click("#jobs .more summary")
	p.enter("[name=fixedRate]", "1h"+kb.Enter)
	p.awaitText("#jobs .chips", "every 1h\\b")
	p.awaitText(pause, "Resume")
	p.click(pause)
	p.awaitText(outcome, "^Resumed")
	p.click(runNow)
	p.awaitText("[data-part=last]", "^running")
	results <- nil
	p.awaitText("[data-part=last]", "^succeeded")
	assert.Contains(t, p.text("#jobs .errors"), "<i>no such table</i>", "it outlasts a success")
	assert.Equal(t, time.Hour, job.Config().FixedRate)
}

func TestAJobThatIsOnlyRead(t *testing.T) {
	const cron = "0 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29 3 * JAN,FEB,MAR,APR,MAY MON-FRI"
	a := startApp(t, poolfx.Actuator(actuator.Config{Addr: "127.0.0.1:0"}))
	job := a.job(t, "report", schedule.Config{Cron: cron, Zone: "Asia/Tokyo"}, func(context.Context) error { return errors.New("no such table") })
	require.NoError(t, job.RunNow(t.Context()))
	p := openPage(t, a.dashboard)
	p.unfold("#jobs")
	p.awaitText("#jobs .errors", ".")
	assert.Contains(t, p.text("#jobs .errors"), "It takes a token to see the error")
	assert.Contains(t, p.text("#jobs summary"), "Asia/Tokyo")
	for _, button := range []string{"#jobs [data-part=pause]", "[data-part=runNow]", "#jobs .primary"} {
		assert.Less(t, eval[float64](p, `Number(getComputedStyle(document.querySelector(%q)).opacity)`, button), 0.7, button)
	}
	for _, width := range []int64{1280, 360} {
		p.do(chromedp.EmulateViewport(width, 700))
		assert.Empty(t, p.illegible(), width)
		assert.False(t, p.scrollsSideways(), width)
		p.snap(fmt.Sprint("long-cron-", width))
	}
}
