package browser

import (
	"encoding/json"
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patience is generous, since a test waits only until its condition holds.
const patience = 45 * time.Second

// A browser has one tab. Whatever goes wrong fails the test.
type browser interface {
	// evaluate returns the value of an expression, once any promise has settled.
	evaluate(expression string) json.RawMessage
	click(selector string)

	// press types into whatever has the focus. Special keys are those of the package kb.
	press(keys string)
}

// A page is the dashboard in a browser.
type page struct {
	browser
	t *testing.T
}

func eval[T any](p *page, format string, args ...any) (value T) {
	p.t.Helper()
	require.NoError(p.t, json.Unmarshal(p.evaluate(fmt.Sprintf(format, args...)), &value))
	return value
}

// text returns what the user sees of an element, which is nothing if it is hidden.
func (p *page) text(selector string) string {
	p.t.Helper()
	return eval[string](p, `((n) => n?.checkVisibility() ? n.innerText : "")(document.querySelector(%q))`, selector)
}

func (p *page) value(selector string) string {
	p.t.Helper()
	return eval[string](p, `document.querySelector(%q).value`, selector)
}

func (p *page) count(selector string) int {
	p.t.Helper()
	return eval[int](p, `document.querySelectorAll(%q).length`, selector)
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

// awaitPolls waits until the page has been drawn from n more answers.
func (p *page) awaitPolls(n int) {
	p.t.Helper()
	eval[bool](p, `performance.clearResourceTimings(), true`)
	p.await("more polls", func() bool {
		return eval[int](p, `performance.getEntriesByType("resource").filter((r) => r.name.includes("/dashboard/data")).length`) > n
	})
}

// focus waits until an element can take the focus.
func (p *page) focus(selector string) {
	p.t.Helper()
	p.await(selector, func() bool {
		return eval[bool](p, `((n) => (n?.focus(), n === document.activeElement))(document.querySelector(%q))`, selector)
	})
}

// enter types over a field's value.
func (p *page) enter(selector, keys string) {
	p.t.Helper()
	p.focus(selector)
	eval[bool](p, `document.activeElement.select(), true`)
	p.press(keys)
}

// unfold opens the first card of a list, unless the page has done so.
func (p *page) unfold(list string) {
	p.t.Helper()
	if p.awaitText(list+" summary", "."); p.count(list+" > :first-child[open]") == 0 {
		p.click(list + " summary")
	}
}

func (p *page) unlock() {
	p.t.Helper()
	p.enter("#token", token)
	p.awaitText("#token-state", "Token accepted")
}

func (p *page) scrollsSideways() bool {
	return eval[bool](p, `document.documentElement.scrollWidth > document.documentElement.clientWidth`)
}
