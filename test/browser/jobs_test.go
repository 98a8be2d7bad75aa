package browser

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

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
	const pause, runNow, outcome = "[data-part=pause]", "[data-part=runNow]", "[data-part=outcome]"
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
	p.click("#jobs summary")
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
	p.awaitText("[data-part=error]", "^<i>no such table</i>$")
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
	results <- nil
	p.awaitText("[data-part=last]", "^succeeded")
	assert.Equal(t, time.Hour, job.Config().FixedRate)
}
