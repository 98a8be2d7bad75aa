package browser

import (
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/poolfx"
)

const meanwhile = "#pools [data-part=meanwhile]"

func TestThePollLeavesAFocusedFieldAlone(t *testing.T) {
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Config{CorePoolSize: 1, MaxPoolSize: 2, KeepAlive: time.Second}))
	orders := a.pool("orders")
	p := openPage(t, a.dashboard+"#token="+token)
	p.enter("[name=keepAlive]", "") // selects it
	require.NoError(t, orders.Reconfigure(func(c *executor.Config) { c.KeepAlive = 2 * time.Second }))
	p.awaitText("[data-part=settings]", `keep alive\s+2s`)
	p.press("800ms")
	require.Equal(t, "800ms", p.value("[name=keepAlive]"))
	assert.Equal(t, "Keep-alive has changed from 1s to 2s meanwhile.", p.text(meanwhile))
	p.press(kb.Enter) // the change was shown before the typing began
	p.awaitText(result, "^Applied")
	assert.Equal(t, 800*time.Millisecond, orders.Config().KeepAlive)
	assert.Empty(t, p.text(meanwhile))

	require.NoError(t, orders.Reconfigure(func(c *executor.Config) { c.KeepAlive = 3 * time.Second }))
	p.awaitText(meanwhile, "from 800ms to 3s")
	p.press(kb.Tab)
	p.await("the field follows the app again", func() bool { return p.value("[name=keepAlive]") == "3s" })
	assert.Empty(t, p.text(meanwhile))
}

func TestTwoOperatorsAtOnce(t *testing.T) {
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Config{CorePoolSize: 2, MaxPoolSize: 20, QueueCapacity: 10}),
		poolfx.Command("pay", command.Config{Isolation: command.Semaphore}))
	orders := a.pool("orders")
	// While it is set, Ben's polls fail, so his page is behind as it is between any two. His next POST ends that.
	var behind atomic.Bool
	front := startProxy(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			behind.Store(false)
		} else if behind.Load() && strings.HasSuffix(r.URL.Path, "/data") {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		a.handler.ServeHTTP(w, r)
	}))
	ann, ben := openPage(t, a.dashboard+"#token="+token), openPage(t, front.dashboard+"#token="+token)

	ben.enter(coreField, "4")
	ann.enter(coreField, "8"+kb.Enter)
	ann.awaitText(result, "^Applied")
	ben.awaitText("[data-part=settings]", `core pool size\s+8`)
	ben.press(kb.Enter)
	ben.awaitText(result, "^(Not applied|Applied)")
	require.Equal(t, 8, orders.Config().CorePoolSize)
	assert.Equal(t, "Not applied: Core size has changed to 8 meanwhile. Apply again to replace that, or Undo.", ben.text(result))
	assert.Equal(t, "4", ben.value(coreField))
	ben.snap("two-operators")
	ben.press(kb.Enter)
	ben.awaitText(result, "^Applied")
	assert.Equal(t, 4, orders.Config().CorePoolSize)
	ann.awaitText(meanwhile, "Core size has changed from 8 to 4")

	ben.enter(queueField, "50")
	ann.enter(maxField, "30"+kb.Enter)
	ann.awaitText(result, "^Applied")
	ben.press(kb.Enter)
	ben.awaitText(result, "^Applied")
	assert.Equal(t, []int{4, 30, 50}, []int{orders.Config().CorePoolSize, orders.Config().MaxPoolSize, orders.Config().QueueCapacity}, "different settings do not clash")

	// The page has not heard of this one, and the field stands for two settings.
	for _, p := range []*page{ann, ben} {
		p.unfold("#commands")
		p.focus("[name=breaker]")
	}
	behind.Store(true)
	ben.awaitText("#link", "Offline")
	ann.press(kb.ArrowDown)
	ann.click("#commands .primary")
	ann.awaitText("#commands .result", "^Applied")
	ben.press(kb.ArrowDown + kb.ArrowDown)
	ben.click("#commands .primary")
	ben.awaitText("#commands .result", "^Not applied: Breaker has changed to forced open meanwhile")
	ben.click("#commands [type=reset]")
	assert.Equal(t, "forced open", ben.value("[name=breaker]"))
}

func TestASettingThatHasNoEffectSaysSo(t *testing.T) {
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Config{CorePoolSize: 2, QueueCapacity: 10, MaxQueueWait: time.Second}))
	p := openPage(t, a.dashboard+"#token="+token)
	p.enter("[name=keepAlive]", "5s"+kb.Enter)
	p.awaitText(result, "^Applied")
	assert.Contains(t, p.text(result), "Keep-alive has no effect: it is for workers beyond Core size, and Max size allows none; set Allow core timeout to")

	p.enter(queueField, "0"+kb.Enter)
	p.awaitText(result, `(?s)^Applied.*Max queue wait has no effect: Queue is 0`)
	assert.NotContains(t, p.text(result), "Keep-alive")
}

func TestRefusalsUseTheFormsNames(t *testing.T) {
	a := startApp(t, withToken, poolfx.Pool("CorePoolSize", executor.Config{CorePoolSize: 2, MaxPoolSize: 2}))
	p := openPage(t, a.dashboard+"#token="+token)
	p.enter(coreField, "3"+kb.Enter)
	p.awaitText(result, "^Not applied")
	assert.Regexp(t, `"CorePoolSize".*Max size is 2, below Core size 3`, p.text(result))

	p.click("#pools [type=reset]")
	p.enter("[name=keepAlive]", "MaxPoolSize"+kb.Enter)
	p.awaitText(result, `^Not applied: "MaxPoolSize" is not a duration that Keep-alive takes`)

	p.click("#pools [type=reset]")
	p.focus("[name=rejection]")
	p.press(strings.Repeat(kb.ArrowDown, 3))
	p.click(apply)
	p.awaitText(result, `^Not applied: .*discard-oldest`)
	assert.NotRegexp(t, "DiscardOldest|QueueCapacity|Rejection", p.text(result))
}
