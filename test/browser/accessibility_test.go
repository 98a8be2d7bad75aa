package browser

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
)

func TestPastValuesByTouchAndKeyboard(t *testing.T) {
	testproc.Slow(t)
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Config{CorePoolSize: 1}))
	hold(t, a.pool("orders"), 1)
	p := openPage(t, a.dashboard, phone(390))
	p.awaitPolls(2)
	hold(t, a.pool("orders"), 500)
	p.awaitPolls(4)
	const chart, refusing, quiet = ".chart:nth-child(2) ", `dropped [1-9]\d\d/s`, `dropped 0/s`
	assert.Regexp(t, quiet, p.text(chart+".legend"))
	assert.Regexp(t, `^(\d+:\d\d:\d\d\s+){2}\d+:\d\d:\d\d$`, p.text(chart+".times"))

	p.focus(chart + "svg")
	p.await("the burst", func() bool {
		p.press(kb.ArrowLeft)
		return !strings.Contains(p.text(chart+".legend"), "dropped 0/s")
	})
	assert.Regexp(t, refusing, eval[string](p, `document.activeElement.ariaValueText`))
	p.awaitPolls(2)
	assert.Regexp(t, refusing, p.text(chart+".legend"), "the cursor stays on its point as the chart moves")
	cursor := eval[[2]float64](p, `((box) => [box.x, box.y + box.height / 2])(document.querySelector(%q).getBoundingClientRect())`, chart+".cursor")
	p.press(kb.Escape)
	assert.Regexp(t, quiet, p.text(chart+".legend"))

	eval[bool](p, `document.activeElement.blur(), true`)
	p.do(chromedp.TapXY(cursor[0], cursor[1]))
	p.awaitText(chart+".when", `^at \d`)
	p.awaitPolls(2)
	assert.Regexp(t, `^at \d`, p.text(chart+".when"), "and after the finger has lifted")
	p.snap("phone-chart")
	p.tap(".lifetime")
	p.awaitText(chart+".when", "^now$")
}

// openCrowdedPage has long names, large figures and every part of the page unfolded.
func openCrowdedPage(t *testing.T) (*page, *proxy) {
	name := "com_example_billing_" + strings.Repeat("reconciliation", 5)
	t.Setenv("POOLFX_EXECUTORS_"+strings.ToUpper(name)+"_KEEP_ALIVE", "90s")
	t.Setenv("POOLFX_SHUTDOWN_AWAIT_TERMINATION", "9s")
	file := filepath.Join(t.TempDir(), strings.Repeat("production-", 5)+"pools.yaml")
	require.NoError(t, os.WriteFile(file, []byte("poolfx:\n  executors:\n    "+name+":\n      queue-capacity: 120000\n"), 0o600))
	var in struct {
		fx.In
		*command.Command `name:"ChargeCard"`
	}
	opts := []fx.Option{
		withToken, poolfx.ConfigFile(file), poolfx.Pool(name, executor.Config{CorePoolSize: 2, StuckAfter: time.Millisecond}),
		poolfx.Command("ChargeCard", command.Config{Group: name}), fx.Populate(&in),
		poolfx.HealthIndicator(func() actuator.HealthIndicator {
			return actuator.HealthIndicator{Name: name, Check: func(context.Context) error { return errors.New(name) }}
		}),
	}
	for i := range 7 {
		opts = append(opts, poolfx.Pool(fmt.Sprint("pool-", i), executor.Config{MaxPoolSize: 1_000_000}))
	}
	a := startApp(t, opts...)
	a.job(t, name, schedule.Config{FixedRate: 90 * time.Minute}, func(context.Context) error { return errors.New(name) })
	a.batcher(t, "pool-0", name, batch.Config{Size: 1_000_000, Wait: time.Hour})
	front := startProxy(t, a.handler)
	p := openPage(t, front.dashboard)
	p.unlock()
	submitWith(t, a.pool(name), 3, executor.TaskOptions{Key: name}, untilCancelled)
	hold(t, a.pool(name), 150_000)
	for range 12_345 {
		_, _ = command.Execute(t.Context(), in.Command, func(context.Context) (int, error) { return 0, nil }, nil)
	}
	p.awaitText("#problems", "stuck")
	p.await("every part", func() bool {
		eval[bool](p, `document.querySelectorAll("[data-severity='2'], #batchers > *, .card details, footer details").forEach((n) => (n.open = true)), true`)
		return p.text(".task pre") != "" && p.text("[data-part=keys]") != "" &&
			p.text("#commands .more .fields") != "" && p.text("#jobs .more .fields") != "" && p.text("#batchers .settings") != ""
	})
	return p, front
}

// illegible returns the text that is cut off, runs over its box, or has only a few letters to a line.
func (p *page) illegible() []string {
	return eval[[]string](p, `[...document.querySelectorAll("main *, #unlock *")].filter((n) => {
		const words = [...n.childNodes].find((child) => child.nodeType === Node.TEXT_NODE && child.data.trim());
		if (!words || !n.checkVisibility() || n.matches("pre, option")) return false;
		const range = new Range();
		range.selectNode(words);
		const [ink, lines] = [range.getBoundingClientRect(), range.getClientRects().length];
		const boxes = [];
		for (let box = n; box; box = box.parentElement) if (getComputedStyle(box).display !== "inline") boxes.push(box.getBoundingClientRect());
		return boxes.some((box) => ink.right > box.right + 1 || ink.left < box.left - 1) || (lines > 2 && words.length / lines < 12);
	}).map((n) => n.innerText)`)
}

func TestNarrowScreensAreLegible(t *testing.T) {
	testproc.Slow(t)
	p, _ := openCrowdedPage(t)
	for _, width := range []int64{320, 360, 390, 730, 1090} {
		p.do(phone(width))
		assert.Empty(t, p.illegible(), width)
		assert.Equal(t, width, eval[int64](p, `document.documentElement.scrollWidth`))
		p.snap(fmt.Sprint("crowded-", width))
	}
}

// fetchAxe returns the script of axe-core, an accessibility checker.
func fetchAxe(t *testing.T) string {
	dir := t.TempDir()
	output, err := exec.CommandContext(t.Context(), testproc.Tool(t, "npm"),
		"install", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", "axe-core@4.14.1").CombinedOutput()
	require.NoError(t, err, "%s", output)
	script, err := os.ReadFile(filepath.Join(dir, "node_modules", "axe-core", "axe.min.js"))
	require.NoError(t, err)
	return string(script)
}

func TestAxeFindsNoFault(t *testing.T) {
	testproc.Slow(t)
	axe := fetchAxe(t)
	p, front := openCrowdedPage(t)
	p.evaluate(axe + "; true")
	violations := func() []string {
		return eval[[]string](p, `axe.run({ preload: false, rules: { "target-size": { enabled: true } } }).then((report) =>
			report.violations.flatMap((v) => v.nodes.map((n) => v.id + " at " + n.target + ": " + n.failureSummary)))`)
	}
	check := func(state string) {
		t.Helper()
		for _, scheme := range []string{"light", "dark"} {
			p.prefer(scheme)
			assert.Empty(t, violations(), "%s, %s", state, scheme)
		}
	}

	p.enter("#token", "wrong")
	p.enter(coreField, "3"+kb.Enter)
	p.awaitText(result, "The token is wrong")
	check("a desktop")
	p.do(phone(360))
	check("a phone")

	p.unlock()
	p.click("a[href$=threaddump]")
	p.awaitText("#dump pre", "Full thread dump")
	check("the thread dump")
	p.press(kb.Escape)

	front.switchTo(unreachable)
	p.awaitText("#lost", "Connection lost")
	check("offline")

	eval[bool](p, `document.querySelector("#filter").removeAttribute("aria-label"), document.querySelector("#filter").placeholder = "", true`)
	assert.Len(t, violations(), 1, "the checker can fail")
}
