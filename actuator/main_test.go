package actuator_test

import (
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/executor"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const token = "open-sesame"

var (
	everything = actuator.Config{Token: token, Expose: []string{"*"}}
	bearer     = []string{"Authorization", "Bearer " + token}
)

// bubble runs a subtest on a fake clock.
func bubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// A rig is a handler with its registry and its log.
type rig struct {
	*actuator.Handler
	t     *testing.T
	pools *executor.Registry
	logs  *observer.ObservedLogs
}

func newRegistry(t *testing.T) *executor.Registry {
	pools := executor.NewRegistry(executor.WithHooks(executor.Hooks{AfterExecute: func(context.Context, error) {}})) // keeps failures out of the output
	t.Cleanup(func() { require.NoError(t, pools.Close(context.Background())) })
	return pools
}

func newRig(t *testing.T, cfg actuator.Config, opts ...actuator.Option) *rig {
	return rigOn(t, newRegistry(t), cfg, opts...)
}

func rigOn(t *testing.T, pools *executor.Registry, cfg actuator.Config, opts ...actuator.Option) *rig {
	t.Helper()
	core, logs := observer.New(zap.InfoLevel)
	h, err := actuator.New(pools, cfg, append(opts, actuator.WithLogger(zap.New(core)))...)
	require.NoError(t, err)
	return &rig{h, t, pools, logs}
}

func (r *rig) start() *rig {
	require.NoError(r.t, r.Start(r.t.Context()))
	r.t.Cleanup(func() { require.NoError(r.t, r.Stop(context.Background())) })
	return r
}

func (r *rig) pool(name string, cfg executor.Config) *executor.Pool {
	p, err := r.pools.New(name, cfg)
	require.NoError(r.t, err)
	return p
}

func (r *rig) get(path string, headers ...string) reply {
	return send(r.t, r, http.MethodGet, "/actuator"+path, "", headers...)
}

func (r *rig) post(path, body string) reply {
	return send(r.t, r, http.MethodPost, "/actuator"+path, body, bearer...)
}

type reply struct {
	*httptest.ResponseRecorder
	t *testing.T
}

func send(t *testing.T, h http.Handler, method, target, body string, headers ...string) reply {
	req := httptest.NewRequest(method, target, strings.NewReader(body))
	for i := 0; i < len(headers); i += 2 {
		req.Header.Add(headers[i], headers[i+1])
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, req)
	return reply{w, t}
}

func (r reply) String() string { return r.Body.String() }

// at returns the JSON at a path such as "diagnosis/0/kind", or "" if there is none.
func (r reply) at(path string) string {
	r.t.Helper()
	node := json.RawMessage(r.Body.Bytes())
	for step := range strings.SplitSeq(path, "/") {
		if node == nil {
			return ""
		}
		if i, err := strconv.Atoi(step); err == nil {
			items := decoded[[]json.RawMessage](r.t, node)
			if node = nil; i < len(items) {
				node = items[i]
			}
		} else {
			node = decoded[map[string]json.RawMessage](r.t, node)[step]
		}
	}
	return string(node)
}

func (r reply) text(path string) string {
	r.t.Helper()
	return decoded[string](r.t, []byte(r.at(path)))
}

func (r reply) number(path string) float64 {
	r.t.Helper()
	return decoded[float64](r.t, []byte(r.at(path)))
}

func decoded[T any](t *testing.T, data []byte) (value T) {
	t.Helper()
	require.NoError(t, json.Unmarshal(data, &value), "%s", data)
	return value
}

// hold submits n tasks that last until the test ends, and ignores rejections.
func hold(t *testing.T, p *executor.Pool, n int) {
	for range n {
		_ = p.Execute(t.Context(), func(context.Context) error { <-t.Context().Done(); return nil })
	}
}

// sleeper is a task that takes d, or less if the test ends.
func sleeper(t *testing.T, d time.Duration) executor.Task {
	return func(context.Context) error {
		if d == 0 { // in a bubble, many timers that are due at once can crash Go 1.26's race detector
			return nil
		}
		select {
		case <-time.After(d):
		case <-t.Context().Done():
		}
		return nil
	}
}

// feed submits a task at a steady rate for a while, and ignores rejections.
func feed(t *testing.T, p *executor.Pool, perSecond int, lasting time.Duration, task executor.Task) {
	for end := time.Now().Add(lasting); time.Now().Before(end); time.Sleep(time.Second / time.Duration(perSecond)) {
		_ = p.Execute(t.Context(), task)
	}
	synctest.Wait()
}
