package browser

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
)

var screenshots = flag.String("screenshots", "", "a directory for pictures of the page")

// snap saves a picture of the whole page, if -screenshots asks for them.
func (p *page) snap(name string) {
	if *screenshots != "" {
		require.NoError(p.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), run(p.chromium(), chromedp.FullScreenshot(100)), 0o600))
	}
}

// prefer sets the colour scheme, "light" or "dark".
func (p *page) prefer(scheme string) {
	_, err := chromedp.Call(p.chromium().ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	require.NoError(p.t, err)
}

// TestScreenshots pictures examples/webhooks, with more customers than its queue has room
// for. docs/dashboard.png is its webhooks-light.png:
//
//	go test -run Screenshots -screenshots .
func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("needs -screenshots")
	}
	binary := filepath.Join(t.TempDir(), "webhooks") // the page shows this name
	output, err := exec.CommandContext(t.Context(), "go", "build", "-C", "../../examples/webhooks", "-o", binary, ".").CombinedOutput()
	require.NoError(t, err, "%s", output)
	t.Setenv("POOLFX_ACTUATOR_TOKEN", token)
	p := openPage(t, "about:blank") // first, or the browser's start would show in the charts
	dashboard := testproc.Run(t, binary, "-customers", "100").Await(`dashboard: (.+)`)[1]

	time.Sleep(26 * time.Second) // to fill the charts
	p.do(chromedp.Navigate(dashboard))
	p.unlock()
	p.awaitText("#pools [data-part=keys]", "customer")
	eval[bool](p, `document.activeElement.blur(), true`)
	for _, view := range []struct {
		name, scheme string
		width        int64
	}{{"light", "light", 1280}, {"dark", "dark", 1280}, {"phone", "light", 390}} {
		p.prefer(view.scheme)
		p.do(chromedp.EmulateViewport(view.width, 600, chromedp.EmulateScale(1.5)))
		p.snap("webhooks-" + view.name)
	}
}
