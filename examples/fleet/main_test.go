package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
)

func auditRows(t *testing.T, path string) (rows []order) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for line := range strings.Lines(string(text)) {
		var o order
		_, err := fmt.Sscan(line, &o.Customer, &o.ID)
		require.NoError(t, err)
		rows = append(rows, o)
	}
	return rows
}

func TestTwoCopiesKeepEachCustomersOrder(t *testing.T) {
	t.Parallel()
	binary, audit := testproc.Build(t, "."), filepath.Join(t.TempDir(), "audit")
	first := testproc.Run(t, binary, "-audit", audit)
	joining := strings.Fields(first.Await(`go run -C examples/fleet \. (.+)`)[1])
	second := testproc.Run(t, binary, append(joining, "-audit", audit)...)
	second.Await(`"charged here": [4-9]\d`)
	output := second.Terminate()
	first.Await(`summary.*"handled by the fleet": [1-9]\d\d`)
	output += first.Terminate()

	assert.Equal(t, 2, strings.Count(output, "feed stopped\t"))
	assert.Equal(t, 1, strings.Count(output, "ERROR"), "only the declined order:\n%s", output)
	rows, latest := auditRows(t, audit), make(map[string]int)
	assert.GreaterOrEqual(t, len(rows), 99)
	for _, o := range rows {
		if before, ok := latest[o.Customer]; ok {
			assert.Equal(t, before+customers, o.ID, "no order of %s is skipped or repeated", o.Customer)
		}
		latest[o.Customer] = o.ID
	}
}

func TestTheDeclinedOrderIsReplayedFromTheDashboard(t *testing.T) {
	t.Parallel()
	audit := filepath.Join(t.TempDir(), "audit")
	p := testproc.Start(t, ".", "-audit", audit)
	link := p.Await(`dashboard: (\S+)/dashboard#token=(\w+)`)
	ask := func(method, body string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, link[1]+"/feeds/FLEET_ORDERS.billing", strings.NewReader(body))
		require.NoError(t, err)
		request.Header.Set("Authorization", "Bearer "+link[2])
		request.Header.Set("Content-Type", "application/json")
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.Less(t, response.StatusCode, 300, "%s", text)
		return string(text)
	}
	awaitDeadLetters := func(n int) {
		for deadline := time.Now().Add(30 * time.Second); !strings.Contains(ask(http.MethodGet, ""), fmt.Sprintf(`"deadLetters":%d`, n)); {
			require.True(t, time.Now().Before(deadline), "there never were %d dead letters", n)
			time.Sleep(50 * time.Millisecond)
		}
	}
	isAudited := func() bool { return slices.Contains(auditRows(t, audit), order{13, "customer13"}) }

	awaitDeadLetters(1)
	assert.False(t, isAudited())
	ask(http.MethodPost, `{"replay": true}`)
	awaitDeadLetters(0)
	assert.True(t, isAudited())
	p.Terminate()
}
