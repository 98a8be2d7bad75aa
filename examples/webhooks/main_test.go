package main

import (
	"encoding/json"
	"errors"
	"flag"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
)

// TestMain lets the test binary be the program too. The program then runs under the race
// detector, and SQLite, which takes a minute to compile, is built only once.
func TestMain(m *testing.M) {
	const asProgram = "WEBHOOKS_TEST_RUNS_MAIN"
	if os.Getenv(asProgram) != "" {
		flag.CommandLine = flag.NewFlagSet("webhooks", flag.ExitOnError)
		main()
		return
	}
	// These are for the processes that the tests start.
	if err := errors.Join(os.Setenv(asProgram, "1"), os.Setenv("GORACE", "atexit_sleep_ms=0")); err != nil {
		panic(err)
	}
	m.Run()
}

func runProgram(t *testing.T, args ...string) *testproc.Process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	return testproc.Run(t, self, args...)
}

func TestExampleNeedsNoSetUp(t *testing.T) {
	t.Parallel()
	p := runProgram(t)
	resp, err := http.Get(p.Await(`dashboard: (.+)`)[1])
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.Equal(t, http.StatusOK, resp.StatusCode)
	p.Await(`"accepted": [1-9].*"delivered": [1-9]`)
	assert.NotRegexp(t, `ERROR|Intake`, p.Terminate())
}

func TestRefusedEventIsADeadLetterAndTheNextGoesAhead(t *testing.T) {
	t.Parallel()
	d := deploy(t, func(w http.ResponseWriter, r *http.Request) {
		var e struct{ Data struct{ Order int } }
		if err := json.NewDecoder(r.Body).Decode(&e); err != nil || e.Data.Order == 1 {
			w.WriteHeader(http.StatusUnprocessableEntity)
		}
	})
	p, api := d.start()
	for order := range 3 {
		require.Equal(t, http.StatusAccepted, d.post(api, "ada", order))
	}
	assert.Contains(t, p.Terminate(), "422 Unprocessable Entity")

	ids := d.accepted["ada"]
	assert.Equal(t, 2, d.count(d.delivered))
	assert.Equal(t, []string{ids[0], ids[2]}, d.delivered["ada"])
	assert.Equal(t, ids[1:2], d.ids("dead_letters"))
	assert.Empty(t, d.ids("saved"))
	d.requireAllStored()
}

func TestBadEventsAreRefusedAndOldOnesCleanedUp(t *testing.T) {
	t.Parallel()
	d := deploy(t, func(http.ResponseWriter, *http.Request) { t.Error("nothing was to be delivered") })
	_, err := d.db.Exec(`INSERT INTO events VALUES ('old', 'ada', '1', unixepoch('now', '-25 hours')), ('recent', 'ada', '2', unixepoch('now', '-23 hours'))`)
	require.NoError(t, err)
	p, api := d.start()
	for customer, body := range map[string]string{"ada": "{", "bob": `"` + strings.Repeat("x", maxEventBytes) + `"`, "%ff": "{}"} {
		resp, err := d.client.Post(string(api)+"/customers/"+customer+"/events", "application/json", strings.NewReader(body))
		require.NoError(t, err)
		require.NoError(t, resp.Body.Close())
		assert.Equal(t, http.StatusBadRequest, resp.StatusCode, customer)
	}
	require.Eventually(t, func() bool { return len(d.ids("events")) == 1 }, 10*time.Second, 10*time.Millisecond)
	p.Terminate()
	assert.Equal(t, []string{"recent"}, d.ids("events"))
}

func TestRetryAfterHasSecondsOrADate(t *testing.T) {
	inAMinute := time.Now().Add(time.Minute).UTC().Format(http.TimeFormat)
	assert.InDelta(t, time.Minute, retryAfter(inAMinute), float64(5*time.Second))
	for header, want := range map[string]time.Duration{"7": 7 * time.Second, "": time.Second, "-1": time.Second, "86400": time.Hour} {
		assert.Equal(t, want, retryAfter(header), header)
	}
}
