package browser

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
)

// firefox is a [browser], driven through Marionette, the form of WebDriver that is built
// into it. Debian has no geckodriver. Each message is its length, a colon and JSON.
type firefox struct {
	t    *testing.T
	conn net.Conn
	in   *bufio.Reader
}

// With no DNS, the browser can reach nothing but the address that it is given.
const firefoxPreferences = `
user_pref("marionette.port", 0);
user_pref("network.dns.disabled", true);
user_pref("network.trr.mode", 5);
user_pref("network.proxy.type", 0);
user_pref("network.captive-portal-service.enabled", false);
user_pref("network.connectivity-service.enabled", false);
user_pref("datareporting.policy.dataSubmissionEnabled", false);
user_pref("extensions.update.enabled", false);
user_pref("browser.startup.page", 0);
user_pref("browser.newtabpage.enabled", false);
`

func openInFirefox(t *testing.T, url string) *page {
	t.Helper()
	program, profile := testproc.Tool(t, "firefox-esr"), t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(profile, "user.js"), []byte(firefoxPreferences), 0o600))
	cmd := exec.Command(program, "--headless", "--marionette", "--no-remote", "--profile", profile)
	cmd.Env = append(os.Environ(), "HOME="+profile, "MOZ_HEADLESS_WIDTH=1280", "MOZ_HEADLESS_HEIGHT=1000")
	cmd.Stderr, cmd.WaitDelay = io.Discard, patience // so that Wait also waits for its children, which use the profile
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		assert.NoError(t, cmd.Process.Kill())
		_ = cmd.Wait() // it was killed
	})

	f := &firefox{t: t}
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		port, err := os.ReadFile(filepath.Join(profile, "MarionetteActivePort"))
		require.NoError(t, err)
		f.conn, err = net.Dial("tcp", "127.0.0.1:"+strings.TrimSpace(string(port)))
		require.NoError(t, err)
	}, 2*patience, 100*time.Millisecond)
	t.Cleanup(func() { _ = f.conn.Close() })
	f.in = bufio.NewReader(f.conn)
	f.receive() // its greeting
	f.call("NewSession", fields{})
	f.call("Navigate", fields{"url": url})

	p := &page{f, t}
	eval[bool](p, `(window.failures = [], window.onerror = window.onunhandledrejection = (e) => failures.push(String(e.reason ?? e)), true)`)
	t.Cleanup(func() { assert.Empty(t, eval[[]string](p, `failures`), "the page's script failed") })
	return p
}

type fields = map[string]any

func (f *firefox) receive() []byte {
	f.t.Helper()
	require.NoError(f.t, f.conn.SetDeadline(time.Now().Add(2*patience)))
	var length int
	_, err := fmt.Fscanf(f.in, "%d:", &length)
	require.NoError(f.t, err)
	message := make([]byte, length)
	_, err = io.ReadFull(f.in, message)
	require.NoError(f.t, err)
	return message
}

// call runs a WebDriver command, and returns its value.
func (f *firefox) call(command string, parameters fields) json.RawMessage {
	f.t.Helper()
	message, err := json.Marshal([]any{0, 1, "WebDriver:" + command, parameters})
	require.NoError(f.t, err)
	_, err = fmt.Fprintf(f.conn, "%d:%s", len(message), message)
	require.NoError(f.t, err)

	var failure any
	var result struct{ Value json.RawMessage }
	require.NoError(f.t, json.Unmarshal(f.receive(), &[]any{nil, nil, &failure, &result}))
	require.Nil(f.t, failure, command)
	return result.Value
}

func (f *firefox) evaluate(expression string) json.RawMessage {
	f.t.Helper()
	return f.call("ExecuteScript", fields{"script": "return (" + expression + ")", "args": []any{}})
}

func (f *firefox) click(selector string) {
	f.t.Helper()
	var element map[string]string
	require.NoError(f.t, json.Unmarshal(f.call("FindElement", fields{"using": "css selector", "value": selector}), &element))
	for _, id := range element {
		f.call("ElementClick", fields{"id": id})
	}
}

func (f *firefox) press(keys string) {
	f.t.Helper()
	var actions []fields
	for _, key := range strings.NewReplacer(kb.Enter, "\uE006", kb.ArrowLeft, "\uE012").Replace(keys) {
		actions = append(actions, fields{"type": "keyDown", "value": string(key)}, fields{"type": "keyUp", "value": string(key)})
	}
	f.call("PerformActions", fields{"actions": []fields{{"type": "key", "id": "keyboard", "actions": actions}}})
}
