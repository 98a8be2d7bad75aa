package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/threadpool/threadpool/internal/testproc"
)

const dashboardLine = `dashboard: (http://(127\.0\.0\.1:\d+)/\S+)`

// fetch returns the body of a 200, or else says what went wrong.
func fetch(url string) string {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: 20 * time.Second}
	response, err := client.Get(url)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		return fmt.Sprint(response.Status, err)
	}
	return string(body)
}

func TestThePrintedURLIsTheDashboard(t *testing.T) {
	example := testproc.Start(t, ".")
	printed := example.Await(dashboardLine)
	assert.Contains(t, fetch(printed[1]), "<!doctype html>")
	example.Await(`processed.*"message": 5,`)
	_, token, _ := strings.Cut(printed[1], "#token=")
	assert.Contains(t, fetch("http://:"+token+"@"+printed[2]+"/actuator/threaddump"), `"threadName":"consumer-queue-thread-4"`)
	assert.Contains(t, fetch("http://"+printed[2]+"/actuator/threaddump"), "401")
	example.Terminate()
}

func TestATokenThatWasSetIsNotPrinted(t *testing.T) {
	t.Setenv("POOLFX_ACTUATOR_TOKEN", "open-sesame")
	example := testproc.Start(t, ".")
	assert.Contains(t, fetch("http://:open-sesame@"+example.Await(dashboardLine)[2]+"/actuator/threaddump"), "threadName")
	assert.NotRegexp(t, "open-sesame|#token", example.Terminate())
}

func TestPrometheusScrapesTheExample(t *testing.T) {
	prometheus := testproc.Tool(t, "prometheus")
	example := testproc.Start(t, ".")
	target := example.Await(dashboardLine)[2]

	dir := t.TempDir()
	rules, err := filepath.Abs("../../docs/alerts.yml")
	require.NoError(t, err)
	config := fmt.Sprintf(`{global: {scrape_interval: 1s}, rule_files: [%q],
  scrape_configs: [{job_name: consumer, metrics_path: /actuator/prometheus, static_configs: [{targets: [%q]}]}]}`, rules, target)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))

	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	server := exec.CommandContext(t.Context(), prometheus,
		"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error", "--web.listen-address="+free.Addr().String())
	server.Dir, server.Stderr = dir, t.Output()
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() }) // killed when the test's context ends

	api := "http://" + free.Addr().String() + "/api/v1/"
	for _, query := range []string{
		`executor_active_threads{name="consumerQueueThreadPool"} == 5`,
		`histogram_quantile(0.5, rate(executor_seconds_bucket{name="UserPool"}[1m])) > 0.09`, // its tasks take 100 ms
		`rate(command_calls_total{name="GetOrder"}[1m]) > 0`,
	} {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			assert.Contains(t, fetch(api+"query?query="+url.QueryEscape(query)), `"value":`, query)
		}, 40*time.Second, 200*time.Millisecond)
	}
	written, err := os.ReadFile(rules)
	require.NoError(t, err)
	assert.Equal(t, strings.Count(string(written), "- alert:"), strings.Count(fetch(api+"rules"), `"type":"alerting"`))
	example.Terminate()
}
