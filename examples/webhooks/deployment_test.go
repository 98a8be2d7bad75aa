package main

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx/fxtest"

	"github.com/threadpool/threadpool/internal/testproc"
)

// A deployment is the real program with one database, and a receiver that outlives it.
type deployment struct {
	t          *testing.T
	file       string
	db         *sql.DB
	receiver   string
	client     *http.Client
	mu         sync.Mutex
	accepted   map[string][]string  // by customer, the IDs that got a 202
	delivered  map[string][]string  // and those that the receiver took
	pauseUntil map[string]time.Time // by customer, what a 429 has asked of this process
}

func deploy(t *testing.T, answer http.HandlerFunc) *deployment {
	d := &deployment{
		t: t, file: filepath.Join(t.TempDir(), "web hooks?.db"),
		client:   &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}},
		accepted: map[string][]string{}, delivered: map[string][]string{},
	}
	server := httptest.NewServer(d.record(answer))
	t.Cleanup(server.Close)
	d.receiver = server.URL
	lc := fxtest.NewLifecycle(t)
	s, err := openStore(lc, flags{db: d.file})
	require.NoError(t, err)
	t.Cleanup(lc.RequireStart().RequireStop)
	d.db = s.db
	return d
}

// record notes what answer takes, before the service can hear of it.
func (d *deployment) record(answer http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var e event
		body, err := io.ReadAll(r.Body)
		if err != nil || !assert.NoError(d.t, json.Unmarshal(body, &e)) {
			panic(http.ErrAbortHandler)
		}
		r.Body = io.NopCloser(bytes.NewReader(body))
		arrived, reply := time.Now(), httptest.NewRecorder()
		answer(reply, r)

		d.mu.Lock()
		defer d.mu.Unlock()
		assert.False(d.t, arrived.Before(d.pauseUntil[e.Customer]), "%s was retried sooner than a 429 asked", e.Customer)
		delete(d.pauseUntil, e.Customer)
		if pause := reply.Header().Get("Retry-After"); pause != "" {
			wait, _ := time.ParseDuration(pause + "s")
			d.pauseUntil[e.Customer] = time.Now().Add(wait)
			w.Header().Set("Retry-After", pause)
		}
		if reply.Code < 300 {
			d.delivered[e.Customer] = append(d.delivered[e.Customer], e.ID)
		}
		w.WriteHeader(reply.Code)
	}
}

func (d *deployment) start() (*testproc.Process, apiURL) {
	d.mu.Lock()
	d.pauseUntil = map[string]time.Time{}
	d.mu.Unlock()
	p := runProgram(d.t, "-db", d.file, "-receiver", d.receiver, "-customers", "0")
	return p, apiURL(p.Await(`events: POST (http://[^/]+)`)[1])
}

// post sends one event, and returns the status.
func (d *deployment) post(api apiURL, customer string, order int) int {
	id, status := postEvent(d.client, api, customer, order)
	if status == http.StatusAccepted {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.accepted[customer] = append(d.accepted[customer], id)
	}
	return status
}

// count returns how many events one of the deployment's maps has.
func (d *deployment) count(byCustomer map[string][]string) (n int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, ids := range byCustomer {
		n += len(ids)
	}
	return n
}

// ids returns those in a table, sorted.
func (d *deployment) ids(table string) (ids []string) {
	var joined sql.NullString
	require.NoError(d.t, d.db.QueryRow(`SELECT group_concat(id, ' ' ORDER BY id) FROM `+table).Scan(&joined))
	return strings.Fields(joined.String)
}

// finish runs the service until nothing saved is left.
func (d *deployment) finish() {
	p, _ := d.start()
	for deadline := time.Now().Add(55 * time.Second); len(d.ids("saved")) > 0; time.Sleep(50 * time.Millisecond) {
		require.True(d.t, time.Now().Before(deadline), "saved events were not delivered")
	}
	p.Terminate()
}

func (d *deployment) requireAllStored() {
	d.t.Helper()
	accepted, stored := slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(d.accepted))...))), d.ids("events")
	require.True(d.t, slices.Equal(accepted, stored), "%d events got a 202, and the %d stored are not the same", len(accepted), len(stored))
}

func (d *deployment) requireAllDeliveredOrSaved() {
	d.t.Helper()
	saved := d.ids("saved")
	d.mu.Lock()
	defer d.mu.Unlock()
	for customer, accepted := range d.accepted {
		for _, id := range accepted {
			if !slices.Contains(saved, id) && !slices.Contains(d.delivered[customer], id) {
				require.FailNow(d.t, "an event of "+customer+" is neither delivered nor saved")
			}
		}
	}
}

// requireAllDeliveredInOrder allows an event to come twice in a row, as it does after a timeout.
func (d *deployment) requireAllDeliveredInOrder() {
	d.t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	require.NotEmpty(d.t, d.accepted)
	for customer, accepted := range d.accepted {
		delivered := slices.Compact(slices.Clone(d.delivered[customer]))
		require.Equal(d.t, len(accepted), len(delivered), "events of %s that were delivered", customer)
		require.True(d.t, slices.Equal(accepted, delivered), "%s got its events out of order", customer)
	}
}
