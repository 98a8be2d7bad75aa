package browser

import (
	"net/http"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
)

const (
	coreField  = "[name=corePoolSize]"
	maxField   = "[name=maxPoolSize]"
	queueField = "[name=queueCapacity]"
	apply      = "#pools .primary"
	result     = "#pools .result"
)

func sizes(p *executor.Pool) [2]int { return [2]int{p.Config().CorePoolSize, p.Config().MaxPoolSize} }

func TestWhatTheFormShowsIsAppliedOrRefused(t *testing.T) {
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Config{CorePoolSize: 5, QueueCapacity: 100}))
	orders := a.pool("orders")
	p := openPage(t, a.dashboard)
	p.unlock()

	p.enter(maxField, "5")
	p.enter(coreField, "8"+kb.Enter)
	p.awaitText(result, "^Not applied: .*Max size is 5, below Core size 8")
	assert.Equal(t, [2]int{5, 5}, sizes(orders))

	p.enter(maxField, "8"+kb.Enter)
	p.awaitText(result, "^Applied")
	require.NoError(t, orders.Reconfigure(func(c *executor.Config) { c.CorePoolSize = 10 }), "equal sizes leave the maximum following")
	p.awaitText("[data-part=workers]", "of 10$")
	assert.Empty(t, p.text(result), "what was applied is no longer in force")

	p.enter(coreField, "1"+kb.Enter)
	p.awaitText(result, "^Applied")
	assert.Equal(t, [2]int{1, 10}, sizes(orders))
	assert.Regexp(t, `queue capacity\s+100\s+code`, p.text("[data-part=settings]"), "the other settings keep their origins")

	p.enter("[name=keepAlive]", "60"+kb.Enter)
	p.awaitText(result, "^Not applied: .*a duration needs a unit, as in 60ms or 60s")
	p.press("s")
	assert.Empty(t, p.text(result))
}

func TestASlowApply(t *testing.T) {
	testproc.Slow(t)
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Config{CorePoolSize: 2, MaxPoolSize: 9, QueueCapacity: 10}))
	orders, proceed := a.pool("orders"), make(chan struct{}, 1)
	p := openPage(t, startProxy(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			select {
			case <-proceed:
			case <-t.Context().Done():
			}
		}
		a.handler.ServeHTTP(w, r)
	})).dashboard)
	p.unlock()
	posts := func() int { return len(p.chromium().requested(http.MethodPost)) }

	p.enter(coreField, "3")
	p.do(chromedp.DoubleClick(chromedp.CSS(apply)))
	p.click(apply)
	p.awaitText(result, "^Applying")
	p.enter(queueField, "77"+kb.Enter)
	p.enter(coreField, "2") // the old value, which is an edit once the new one is in force
	require.NoError(t, orders.Reconfigure(func(c *executor.Config) { c.KeepAlive = time.Minute }))
	p.awaitPolls(5) // longer than a poll may take
	proceed <- struct{}{}
	p.awaitText(result, "^Applied.*Keep-alive is now 1m0s. Your later edits are not applied yet")
	p.awaitPolls(1)
	assert.Equal(t, []string{"2", "77"}, []string{p.value(coreField), p.value(queueField)})
	assert.Equal(t, []int{3, 10, 1}, []int{orders.Config().CorePoolSize, orders.Config().QueueCapacity, posts()})

	proceed <- struct{}{}
	p.click(apply)
	p.awaitText("[data-part=queue]", "of 77$")
	p.awaitText(result, "^Applied")
	p.click(apply)
	assert.Regexp(t, "^Applied", p.text(result), "a second click does not hide the result")
	assert.Equal(t, []int{2, 2}, []int{orders.Config().CorePoolSize, posts()})
}

func (p *page) onScreen(selector string) bool {
	return eval[bool](p, `((box) => box.height > 0 && box.top >= 0 && box.bottom <= innerHeight + 1)(document.querySelector(%q).getBoundingClientRect())`, selector)
}

func TestOnAPhoneTheFormAsksForTheTokenWhereItIs(t *testing.T) {
	testproc.Slow(t)
	a := startApp(t, withToken, poolfx.Pool("orders", executor.Config{CorePoolSize: 2, MaxPoolSize: 4, QueueCapacity: 10}))
	p := openPage(t, a.dashboard, phone(360))
	p.enter(coreField, "3")
	p.tap("#pools .more summary") // which comes between the button and the message
	eval[bool](p, `document.querySelector(%q).scrollIntoView({block: "end"}), true`, apply)
	p.tap(apply)
	p.awaitText(result, "^Enter the token")
	assert.True(t, p.onScreen(result))
	assert.True(t, p.onScreen(":focus"))
	p.snap("phone-token")

	p.press("wrong" + kb.Enter)
	p.awaitText(result, "^The token is wrong")
	assert.True(t, p.onScreen(result))
	p.enter(":focus", token)
	p.awaitText(result, "^The token is accepted")
	p.press(kb.Enter)
	p.awaitText(result, "^Applied")
	assert.True(t, p.onScreen(result))
	assert.Equal(t, [2]int{3, 4}, sizes(a.pool("orders")))
	assert.Equal(t, 1, p.count(".card :focus"))

	p.enter(coreField, "9"+kb.Enter)
	p.awaitText(result, "^Not applied")
	assert.True(t, p.onScreen(result))
}

func TestMessagesStayCurrent(t *testing.T) {
	testproc.Slow(t)
	orders := func(core int) *app {
		return startApp(t, withToken, poolfx.Pool("orders", executor.Config{CorePoolSize: core, MaxPoolSize: 4}))
	}
	front := startProxy(t, orders(2).handler)
	p := openPage(t, front.dashboard)
	p.enter("#token", "wrong")
	p.enter(coreField, "3"+kb.Enter)
	p.awaitText(result, "^The token is wrong")
	p.unlock()
	p.awaitText(result, "^The token is accepted")
	p.click(apply)
	p.awaitText(result, "^Applied")

	front.switchTo(unreachable)
	p.awaitText("#headline", "^Not known")
	front.switchTo(orders(3).handler) // it has the same size, but not because of the form
	p.awaitText("#headline", "All clear")
	assert.Empty(t, p.text(result))

	front.switchTo(startApp(t, poolfx.Actuator(actuator.Config{Expose: []string{"*"}}), poolfx.Pool("orders", executor.Single())).handler)
	p.awaitText(result, "^Read-only")
	front.switchTo(orders(2).handler)
	p.awaitText(result, "^$")
}

func TestPoolsWithOddNamesCanBeResized(t *testing.T) {
	testproc.Slow(t)
	for _, name := range []string{"/", ".", "..", `a\..\b`} {
		a := startApp(t, withToken, poolfx.Pool(name, executor.Config{CorePoolSize: 1, MaxPoolSize: 4}))
		mux := http.NewServeMux()
		require.NoError(t, a.handler.Mount(mux))
		t.Run(name, func(t *testing.T) {
			p := openPage(t, startProxy(t, mux).dashboard)
			p.unlock()
			p.enter(coreField, "3"+kb.Enter)
			p.awaitText(result, "^Applied")
			assert.Equal(t, [2]int{3, 4}, sizes(a.pool(name)))
		})
	}
}
