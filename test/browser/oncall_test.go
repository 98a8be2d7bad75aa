package browser

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/executor/command"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
)

// A provider takes mail over HTTP. It may refuse one customer, and may have a quota.
type provider struct {
	*httptest.Server
	quota    int // mails in each second of the clock; 0 for no limit
	refusing atomic.Bool

	mu               sync.Mutex
	second           int64
	used             int
	calls, throttled int
	delivered        map[string]bool
}

func startProvider(t *testing.T, quota int) *provider {
	p := &provider{quota: quota, delivered: map[string]bool{}}
	p.Server = httptest.NewServer(p)
	t.Cleanup(p.Close)
	return p
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now().Unix(); now != p.second {
		p.second, p.used = now, 0
	}
	switch p.calls++; {
	case r.FormValue("customer") == "<b>acme</b>" && p.refusing.Load():
		http.Error(w, "<i>account suspended</i>", http.StatusForbidden)
	case p.quota > 0 && p.used >= p.quota:
		p.throttled++
		http.Error(w, "slow down", http.StatusTooManyRequests)
	default:
		p.used++
		p.delivered[r.FormValue("id")] = true
	}
}

func (p *provider) counts() (calls, throttled, delivered int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.calls, p.throttled, len(p.delivered)
}

// mail submits a task that tries until the provider takes the mail.
func (p *provider) mail(pool *executor.Pool, customer string, id int) error {
	opts := executor.TaskOptions{Key: customer, Retry: executor.Retry{Attempts: 10_000, Backoff: 100 * time.Millisecond, MaxBackoff: 300 * time.Millisecond}}
	return pool.ExecuteWith(context.Background(), opts, func(context.Context) error {
		response, err := p.Client().PostForm(p.URL, map[string][]string{"customer": {customer}, "id": {fmt.Sprint(id)}})
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if reason, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %.24s", response.Status, reason)
		}
		return nil
	})
}

var mailPool = poolfx.Pool("mail", executor.Config{CorePoolSize: 8, QueueCapacity: 10_000})

// repeatedly calls f at an interval until the test ends.
func repeatedly(t *testing.T, interval time.Duration, f func(n int)) {
	var done sync.WaitGroup
	t.Cleanup(done.Wait)
	done.Go(func() {
		for n := 0; t.Context().Err() == nil; n++ {
			f(n)
			time.Sleep(interval)
		}
	})
}

func TestTheFirstScreenNamesAFailingKeyInABusyPool(t *testing.T) {
	provider := startProvider(t, 0)
	mail := startApp(t, withToken, mailPool)
	provider.refusing.Store(true)
	defer provider.refusing.Store(false)
	for id := range 41 {
		require.NoError(t, provider.mail(mail.pool("mail"), "<b>acme</b>", -id))
	}
	repeatedly(t, 10*time.Millisecond, func(n int) { assert.NoError(t, provider.mail(mail.pool("mail"), fmt.Sprint("customer-", n%50), n+1)) })

	p := openPage(t, mail.dashboard)
	p.awaitText("#problems", `(?s)failing-key.*40 tasks wait behind it.*Enter the token at the top of the page to see the error`)
	p.awaitText("#pools .errors", "Enter the token")
	assert.NotRegexp(t, "acme|suspended", eval[string](p, `document.body.textContent`))

	p.unlock()
	p.awaitText("#problems", "Key “<b>acme</b>” fails with “403 Forbidden: <i>account suspended</i>”")
	assert.True(t, p.onScreen("#problems"))
	p.awaitText("#pools .errors", `<i>account suspended</i>\s+\d+ times, from .* · key <b>acme</b>`)
	p.snap("failing-key")

	provider.refusing.Store(false)
	p.awaitText("#headline", "All clear")
	assert.Contains(t, p.text("#pools .errors"), "account suspended", "the error outlasts the problem")
}

func TestPauseAndRateTameAProviderThatThrottles(t *testing.T) {
	testproc.Slow(t)
	const mails, pause = 800, "#pools [data-part=pause]"
	provider := startProvider(t, 50)
	a := startApp(t, withToken, mailPool)
	mail := a.pool("mail")
	p := openPage(t, a.behindProxy(t, "/ops", "", func(*http.Request) {})+"/#token="+token)
	p.awaitText("#pools .buttons", "lasts until a restart unless it is in the file")
	for id := range mails {
		require.NoError(t, provider.mail(mail, "", id))
	}
	p.awaitText("#problems", "429 Too Many Requests")
	p.snap("throttled")

	p.click(pause)
	p.awaitText("#problems", "The pool is paused")
	p.await("the running tasks to end", func() bool { return mail.Stats().Active == 0 })
	calls, throttled, delivered := provider.counts()
	require.Positive(t, throttled)
	require.Less(t, delivered, mails-100)

	p.enter("[name=rate]", "fast"+kb.Enter)
	p.awaitText(result, `^Not applied: "fast" is not a value that Rate takes`)
	for _, rate := range [][2]string{{"100/m", "100/m"}, {"50", "50/s"}, {"40/s", "40/s"}} {
		p.enter("[name=rate]", rate[0]+kb.Enter)
		p.awaitText("#pools .chips", "at most "+rate[1])
		p.awaitText(result, "^Applied")
		assert.Equal(t, rate[1], p.value("[name=rate]"))
	}
	p.awaitPolls(2)
	p.snap("paused")
	later, _, _ := provider.counts()
	assert.Equal(t, calls, later, "no call while it is paused")

	p.click(pause)
	p.awaitText(".advice", "keeps to its rate of 40 a second")
	assert.NotContains(t, p.text("#problems"), "This load needs")
	p.await("every mail", func() bool { _, _, delivered := provider.counts(); return delivered == mails })
	_, throttledInAll, _ := provider.counts()
	assert.Equal(t, throttled, throttledInAll, "no 429 since the rate was set")
}

func TestWhatSeldomRunsAndAlwaysFailsIsAProblem(t *testing.T) {
	testproc.Slow(t)
	a := startApp(t, withToken, mailPool)
	pay, err := command.New(a.pools, "pay", command.Config{Timeout: 50 * time.Millisecond})
	require.NoError(t, err)
	repeatedly(t, 2*time.Second, func(int) {
		_, _ = command.Execute(t.Context(), pay, func(ctx context.Context) (int, error) { <-ctx.Done(); return 0, ctx.Err() }, nil)
	})
	audit, err := batch.New(a.pool("mail"), "audit", batch.Config{Size: 1, Wait: 30 * time.Second},
		func(context.Context, []int) error { return errors.New("no such table") })
	require.NoError(t, err)
	require.NoError(t, audit.Add(t.Context(), 1))

	p := openPage(t, a.dashboard+"#token="+token)
	p.awaitText("#problems", `pay\s+failing\s+The last \d calls have failed.*timed out after 50ms`)
	p.awaitText("#problems", `audit\s+failing\s+Work was lost.*no such table`) // which it says once the last 10 s have had no batch
	assert.Equal(t, "2 problems need attention", p.text("#headline"))
	p.unfold("#commands")
	p.awaitText("#commands .errors", "timed out after 50ms")
	p.unfold("#batchers")
	p.awaitText("#batchers .errors", "no such table")
	p.snap("seldom")
}
