package browser

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
)

// copied presses a button, and returns what that puts on the clipboard.
func (p *page) copied(button string) string {
	eval[bool](p, `(document.oncopy = () => (window.copied = String(getSelection()))), true`)
	p.click(button)
	return eval[string](p, `window.copied`)
}

//go:noinline
func firstPlace() { time.Sleep(50 * time.Millisecond) }

//go:noinline
func secondPlace() { time.Sleep(50 * time.Millisecond) }

func TestAStackIsReadOnlyWhenAskedFor(t *testing.T) {
	testproc.Slow(t)
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Config{CorePoolSize: 2, StuckAfter: time.Millisecond}))
	var moved atomic.Bool
	for range 2 {
		require.NoError(t, a.pool("orders").Execute(t.Context(), func(context.Context) error {
			for t.Context().Err() == nil {
				if moved.Load() {
					secondPlace()
				} else {
					firstPlace()
				}
			}
			return nil
		}))
	}
	p := openPage(t, a.dashboard)
	p.unlock()
	const first, second = ".task:first-child ", ".task:last-child "
	reads := func() int {
		return len(slices.DeleteFunc(p.chromium().requested(http.MethodGet), func(url string) bool { return !strings.Contains(url, "/stack?") }))
	}
	p.awaitText(".finding", "2 tasks have")
	p.awaitPolls(1)
	assert.Zero(t, reads())
	p.click(first + "summary")
	p.awaitText(first+"pre", "firstPlace")
	stack := p.copied(first + "[data-part=copy]")
	assert.Equal(t, "Copied", p.text(first+"[data-part=copy]"))
	assert.Regexp(t, `(?s)^goroutine \d+.*firstPlace`, stack)

	moved.Store(true)
	p.awaitPolls(2)
	assert.Equal(t, 1, reads())
	assert.Equal(t, stack, eval[string](p, `String(getSelection())`))
	p.click(second + "summary")
	p.awaitText(second+"pre", "secondPlace")
	eval[bool](p, `document.querySelector(%q).click(), true`, first+"[data-part=again]") // the page may still be moving
	p.awaitText(first+"pre", "secondPlace")
	p.awaitText(first+"[data-part=copy]", "^Copy the stack$")
}

func TestEveryStackCanBeRead(t *testing.T) {
	testproc.Slow(t)
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Config{CorePoolSize: 70, StuckAfter: time.Millisecond}))
	hold(t, a.pool("orders"), 70)
	p := openPage(t, a.dashboard)
	p.awaitText(".finding", "70 tasks have")

	p.click("a[href$=threaddump]")
	p.awaitText("#dump", "Enter the token")
	p.press(kb.Escape)
	p.unlock()
	p.click("a[href$=threaddump]")
	p.awaitText("#dump pre", `"orders-69" - Thread`)
	p.snap("thread-dump")
	assert.Contains(t, p.copied("#dump .copy"), "browser.hold")
	assert.Equal(t, "Copied", p.text("#dump .copy"))
	assert.Equal(t, 1, p.count(`#dump a[download][href^="blob:"]`))
	p.press(kb.Escape)

	p.click("[data-part=moreTasks]")
	p.await("70 stacks", func() bool {
		eval[bool](p, `document.querySelectorAll(".task").forEach((n) => (n.open = true)), true`)
		return eval[int](p, `[...document.querySelectorAll(".task pre")].filter((n) => n.textContent.includes("browser.hold")).length`) == 70
	})
	assert.Empty(t, p.text("[data-part=moreTasks]"))
}
