package fleet_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/threadpool/threadpool/test/broker"
)

// The test binary is also the worker and the broker, so -race covers them.
const roleVariable = "FLEET_TEST_ROLE"

func TestMain(m *testing.M) {
	role := os.Getenv(roleVariable)
	if role == "" {
		// Each fleet waits out an ack wait, so let them all do so together. -parallel still wins.
		if err := flag.Set("test.parallel", "5"); err != nil {
			panic(err)
		}
		goleak.VerifyTestMain(m)
		return
	}
	go func() { // do not outlive a test binary that was killed
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(3)
	}()
	if role == "broker" {
		serveBroker(os.Args[1], os.Args[2], os.Args[3:])
		return
	}
	if role == "billing" {
		bill(os.Args[1:])
		return
	}
	if role == "scheduler" {
		runJob(os.Args[1])
		return
	}
	if role == "long job" {
		runLongJob(os.Args[1])
		return
	}
	work(os.Args[1:])
}

// serveBroker is the main function of a broker process. A node of a cluster is
// also given the ports of all the nodes' routes, its own first.
func serveBroker(dir, port string, routePorts []string) {
	terminated, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	number, _ := strconv.Atoi(port)
	opts := broker.Options(dir, number)
	if len(routePorts) > 0 {
		number, _ = strconv.Atoi(routePorts[0])
		opts.ServerName, opts.Cluster = port, server.ClusterOpts{Name: "fleet", Host: "127.0.0.1", Port: number}
		opts.Routes = server.RoutesFromStr("nats://127.0.0.1:" + strings.Join(routePorts[1:], ",nats://127.0.0.1:"))
	}
	s, err := broker.Start(opts)
	if err != nil {
		panic(err)
	}
	fmt.Println("serving", s.ClientURL())
	<-terminated.Done()
	broker.Stop(s)
}

// A process is a running worker or broker.
type process struct {
	t   testing.TB
	cmd *exec.Cmd
	log string
}

func spawn(t testing.TB, role string, args ...string) *process {
	t.Helper()
	self, err := os.Executable()
	require.NoError(t, err)
	dir := t.TempDir()
	p := &process{t: t, cmd: exec.Command(self, args...), log: filepath.Join(dir, "log")}
	log, err := os.Create(p.log)
	require.NoError(t, err)
	defer log.Close()
	p.cmd.Stdout, p.cmd.Stderr = log, log
	p.cmd.Env = append(os.Environ(), roleVariable+"="+role, "TMPDIR="+dir, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	_, err = p.cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, p.cmd.Start())
	t.Cleanup(func() {
		p.kill()
		if t.Failed() {
			t.Logf("%s %s:\n%s", role, strings.Join(args, " "), p.output())
		}
	})
	return p
}

func (p *process) output() string {
	text, err := os.ReadFile(p.log)
	require.NoError(p.t, err)
	return string(text)
}

// await waits until the output matches pattern, and returns the submatches.
func (p *process) await(pattern string) (match []string) {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	until(p.t, "the output matches "+pattern, func() bool {
		match = re.FindStringSubmatch(p.output())
		return match != nil
	})
	return match
}

// terminate sends SIGTERM and requires exit status 0.
func (p *process) terminate() {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	require.NoError(p.t, p.cmd.Wait())
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	_ = p.cmd.Wait()
}

func until(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		require.True(t, time.Now().Before(deadline), "gave up waiting until %s", what)
	}
}
