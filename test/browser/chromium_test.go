package browser

import (
	"context"
	"encoding/json"
	"os"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
)

// chromium is a [browser]. A script error or a breach of the page's content security
// policy fails the test.
type chromium struct {
	t   *testing.T
	ctx context.Context

	mu       sync.Mutex
	requests []*network.Request
}

// openPage opens a page on a desktop's screen, or on the one given.
func openPage(t *testing.T, url string, screen ...chromedp.Action[chromedp.Void]) *page {
	t.Helper()
	// The default options turn off background networking, the first run and sync.
	ctx, closeBrowser := chromedp.NewExecAllocator(context.Background(), append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testproc.Tool(t, "chromium")),
		chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("hide-scrollbars", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	)...)
	t.Cleanup(closeBrowser)

	c := &chromium{t: t}
	var closeTab context.CancelFunc
	c.ctx, closeTab = chromedp.NewContext(ctx, chromedp.WithListener(c.observe))
	t.Cleanup(closeTab)
	require.NoError(t, chromedp.Do(c.ctx, chromedp.EmulateViewport(1280, 900), chromedp.Steps(screen...), chromedp.Navigate(url)))
	return &page{c, t}
}

func phone(width int64) chromedp.Action[chromedp.Void] {
	return chromedp.EmulateViewport(width, 640, chromedp.EmulateMobile, chromedp.EmulateTouch)
}

// chromium is for what only that browser's tests do.
func (p *page) chromium() *chromium { return p.browser.(*chromium) }

func (p *page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	run(p.chromium(), chromedp.Steps(steps...))
}

func (p *page) tap(selector string) {
	p.t.Helper()
	p.do(chromedp.Tap(chromedp.CSS(selector)))
}

func (c *chromium) observe(event any) {
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		assert.Fail(c.t, "the page's script failed", "%s %+v", e.ExceptionDetails.Text, e.ExceptionDetails.Exception)
	case *log.EventEntryAdded:
		assert.NotEqual(c.t, "security", string(e.Entry.Source), e.Entry.Text)
	case *network.EventRequestWillBeSent:
		c.mu.Lock()
		defer c.mu.Unlock()
		c.requests = append(c.requests, e.Request)
	}
}

// requested returns the URLs of the requests so far that had the method.
func (c *chromium) requested(method string) (urls []string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.requests {
		if r.Method == method {
			urls = append(urls, r.URL)
		}
	}
	return urls
}

func run[T any](c *chromium, action chromedp.Action[T]) T {
	c.t.Helper()
	ctx, cancel := context.WithTimeout(c.ctx, patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	require.NoError(c.t, err)
	return result
}

func (c *chromium) evaluate(expression string) json.RawMessage {
	c.t.Helper()
	return run(c, chromedp.Evaluate[json.RawMessage](expression, chromedp.EvalAwaitPromise))
}

func (c *chromium) click(selector string) {
	c.t.Helper()
	run(c, chromedp.Click(chromedp.CSS(selector)))
}

func (c *chromium) press(keys string) {
	c.t.Helper()
	run(c, chromedp.KeyEvent(keys))
}
