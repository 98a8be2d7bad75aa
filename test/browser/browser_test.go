package browser

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/internal/testproc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is generous, since a test waits only until its condition holds.
const patience = 45 * time.Second

// A page is a browser with one tab. A script error or a breach of the page's
// content security policy fails the test.
type page struct {
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	requests []string
}

func openPage(t *testing.T, url string) *page {
	t.Helper()
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testproc.Tool(t, "chromium")),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)...)
	t.Cleanup(closeBrowser)

	p := &page{t: t}
	var closeTab context.CancelFunc
	p.ctx, closeTab = chromedp.NewContext(ctx, chromedp.WithListener(p.observe))
	t.Cleanup(closeTab)
	require.NoError(t, chromedp.Do(p.ctx, chromedp.EmulateViewport(1280, 900), chromedp.Navigate(url)))
	return p
}

func (p *page) observe(event any) {
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		assert.Fail(p.t, "the page's script failed", "%s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception)
	case *log.EventEntryAdded:
		assert.NotEqual(p.t, "security", string(e.Entry.Source), e.Entry.Text)
	case *network.EventRequestWillBeSent:
		p.mu.Lock()
		defer p.mu.Unlock()
		p.requests = append(p.requests, e.Request.URL)
	}
}

func (p *page) requested() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests
}

func run[T any](p *page, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(p.t, err)
	return result
}

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	run(p, chromedp.Steps(steps...))
}

func eval[T any](p *page, format string, args ...any) T {
	p.t.Helper()
	return run(p, chromedp.Evaluate[T](fmt.Sprintf(format, args...)))
}

// text returns what the user sees of an element, which is nothing if it is hidden.
func (p *page) text(selector string) string {
	p.t.Helper()
	return eval[string](p, `((n) => n?.checkVisibility() ? n.innerText : "")(document.querySelector(%q))`, selector)
}

func (p *page) await(what string, holds func() bool) {
	p.t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			require.FailNow(p.t, "the page never showed "+what, p.text("body"))
		}
	}
}

func (p *page) awaitText(selector, pattern string) {
	p.t.Helper()
	p.await(pattern+" in "+selector, func() bool { return regexp.MustCompile(pattern).MatchString(p.text(selector)) })
}

func (p *page) click(selector string) {
	p.t.Helper()
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

// enter types over a field's value.
func (p *page) enter(selector, keys string) {
	p.t.Helper()
	p.do(chromedp.Focus(chromedp.CSS(selector)))
	eval[bool](p, `document.activeElement.select(), true`)
	p.do(chromedp.KeyEvent(keys))
}

func (p *page) scrollsSideways() bool {
	return eval[bool](p, `document.documentElement.scrollWidth > document.documentElement.clientWidth`)
}
