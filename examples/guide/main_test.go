package main

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/internal/testproc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestTheGuideHasTheWholeProgram(t *testing.T) {
	program, err := os.ReadFile("main.go")
	require.NoError(t, err)
	guide, err := os.ReadFile("../../docs/guide.md")
	require.NoError(t, err)
	assert.True(t, strings.Contains(string(guide), string(program)+"```"), "copy main.go into docs/guide.md")
}

func call(t *testing.T, method, url, body string) (status int, answer string) {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, "http://"+url, strings.NewReader(body))
	require.NoError(t, err)
	request.Header.Set("Authorization", "Bearer secret")
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(text)
}

func TestTheGuidesStepsLoseNoOrder(t *testing.T) {
	testproc.NotQuick(t)
	t.Setenv("POOLFX_ACTUATOR_ADDR", "127.0.0.1:0")
	t.Setenv("POOLFX_ACTUATOR_TOKEN", "secret")
	service := testproc.Start(t, ".", "-addr", "127.0.0.1:0")
	actuator := service.Await(`actuator listening.* addr=(\S+)`)[1] + "/actuator"
	server := service.Await(`taking orders addr=(\S+)`)[1]

	var accepted []string
	fillThePool := func() {
		for {
			id := fmt.Sprint(len(accepted))
			status, _ := call(t, http.MethodPost, server+"/orders?id="+id, "")
			if status != http.StatusAccepted {
				require.Equal(t, http.StatusServiceUnavailable, status)
				return
			}
			accepted = append(accepted, `"`+id+`"`)
		}
	}
	fillThePool()
	service.Await("pool is rejecting tasks")
	_, scrape := call(t, http.MethodGet, actuator+"/prometheus", "")
	assert.Contains(t, scrape, `executor_rejected_tasks_total{name="orders"} 1`+"\n")

	status, answer := call(t, http.MethodPost, actuator+"/executors/orders", `{"corePoolSize": 16}`)
	require.Equal(t, http.StatusOK, status, answer)
	service.Await(`pool reconfigured.* maxPoolSize="4 -> 16"`)

	fillThePool()
	assert.Contains(t, service.Terminate(), "pools drained")
	saved, err := os.ReadFile(filepath.Join(service.Dir(), "orders.txt"))
	require.NoError(t, err)
	assert.ElementsMatch(t, accepted, strings.Fields(string(saved)))
}
