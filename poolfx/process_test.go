package poolfx_test

import (
	"bytes"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
)

func TestARealServerLosesNoOrderAtSIGTERM(t *testing.T) {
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
