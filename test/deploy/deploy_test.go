package deploy_test

import (
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/test/postgres"
)

// clients post orders until the shop has gone.
type clients struct {
	ids atomic.Int64

	mu       sync.Mutex
	accepted []int64
	late     int // orders that were refused because the database had closed
}

func (c *clients) post(url string) {
	client := &http.Client{Transport: new(http.Transport)}
	defer client.CloseIdleConnections()
	for {
		id := c.ids.Add(1)
		response, err := client.Post(fmt.Sprintf("%s?id=%d", url, id), "", nil)
		if err != nil {
			return
		}
		body, _ := io.ReadAll(response.Body) // the status is the answer, even if the rest is cut off
		response.Body.Close()
		c.mu.Lock()
		if response.StatusCode == http.StatusAccepted {
			c.accepted = append(c.accepted, id)
		} else if strings.Contains(string(body), "database is closed") {
			c.late++
		}
		c.mu.Unlock()
	}
}

func (c *clients) count() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.accepted)
}

func TestEvery202IsInTheTableAfterTenDeploysInTheWrongOrder(t *testing.T) {
	testproc.Tool(t, filepath.Join(postgres.Programs(), "initdb"))
	db, source, stop, err := postgres.Start(t.Context())
	require.NoError(t, err)
	defer func() { assert.NoError(t, stop()) }()
	_, err = db.Exec("CREATE TABLE orders (id bigint PRIMARY KEY)")
	require.NoError(t, err)

	program, c := testproc.Build(t, "./testdata/shop"), new(clients)
	for range 10 {
		shop := testproc.Run(t, program, source)
		url, before := shop.Await(`listening on (\S+)`)[1], c.count()
		var load sync.WaitGroup
		for range 16 {
			load.Go(func() { c.post(url) })
		}
		require.Eventually(t, func() bool { return c.count() > before+300 }, time.Minute, time.Millisecond)
		shop.Terminate()
		load.Wait()
	}

	var stored, all int
	require.NoError(t, db.QueryRow("SELECT count(*) FILTER (WHERE id = ANY($1)), count(*) FROM orders", pq.Array(c.accepted)).Scan(&stored, &all))
	t.Logf("%d got a 202, %d of those and %d in all are in the table, and %d found the database closed", len(c.accepted), stored, all, c.late)
	assert.Len(t, c.accepted, stored)
	assert.Positive(t, c.late, "the server must outlast the database")
}
