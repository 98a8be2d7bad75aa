package poolfx_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
)

func TestARealServerLosesNoOrderAtSIGTERM(t *testing.T) {
	t.Parallel()
	ledger := filepath.Join(t.TempDir(), "ledger")
	shop := testproc.Start(t, "./testdata/shop", ledger)
	url := shop.Await(`listening on (\S+)`)[1]

	var accepted atomic.Int64
	var clients sync.WaitGroup
	loaded := make(chan struct{})
	for range 4 {
		clients.Go(func() {
			client := &http.Client{Transport: new(http.Transport)}
			defer client.CloseIdleConnections()
			for range 100_000 {
				resp, err := client.Post(url, "", nil)
				if err != nil {
					return
				}
				resp.Body.Close()
				if resp.StatusCode == http.StatusOK && accepted.Add(1) == 300 {
					close(loaded)
				}
			}
		})
	}
	select {
	case <-loaded:
	case <-time.After(time.Minute):
		require.FailNow(t, "the shop accepts no orders")
	}
	shop.Terminate()
	clients.Wait()

	written, err := os.ReadFile(ledger)
	require.NoError(t, err)
	assert.EqualValues(t, accepted.Load(), bytes.Count(written, []byte("\n")))
}

func TestRunDrainsHoweverTheStartEnds(t *testing.T) {
	starter := testproc.Build(t, "./testdata/starter")
	for _, c := range []struct {
		scenario string
		signal   syscall.Signal
		status   int
	}{
		{"clean", syscall.SIGTERM, 0},
		{"signal", syscall.SIGTERM, 0},
		{"signal", syscall.SIGINT, 0},
		{"deaf", syscall.SIGTERM, 0},
		{"signal, then a failing stop", syscall.SIGTERM, 1},
		{"timeout", 0, 1},
		{"overrun", 0, 1},
		{"late", 0, 1},
		{"shutdowner", 0, 3},
	} {
		t.Run(c.scenario, func(t *testing.T) {
			t.Parallel()
			p := testproc.Run(t, starter, c.scenario)
			if p.Await("submitted"); c.signal != 0 {
				p.Signal(c.signal)
			}
			status, output := p.Wait()
			assert.Equal(t, c.status, status, output)
			assert.Equal(t, c.status == 0, strings.Contains(output, "Run returned"))
			assert.Contains(t, output, "intake stopped")
			assert.Contains(t, output, "done 10")
			assert.NotContains(t, output, "start cancelled: true")
			assert.Contains(t, output, "database closed after 10 tasks, fresh timeout true")
		})
	}
}
