package broker_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
)

// programVariable names a nats-server for all these tests to use in place of the embedded one.
const programVariable = "NATS_SERVER"

// A program is a nats-server that is installed on the machine.
type program struct {
	t         *testing.T
	path, dir string
	cmd       *exec.Cmd
	port      int // as it was asked for
}

// start returns the port on which it listens.
func (p *program) start(opts *server.Options) (port int) {
	p.dir, p.port = p.t.TempDir(), opts.Port
	p.cmd = exec.Command(p.path, "-c", p.configure(opts), "-l", filepath.Join(p.dir, "log"))
	require.NoError(p.t, p.cmd.Start())
	match := regexp.MustCompile(`client connections on 127\.0\.0\.1:(\d+)`).FindStringSubmatch(p.await("Server is ready", 1))
	port, err := strconv.Atoi(match[1])
	require.NoError(p.t, err)
	return port
}

func (p *program) stop() {
	_ = p.cmd.Process.Signal(syscall.SIGINT) // it may have been stopped already
	_ = p.cmd.Wait()
}

func (p *program) reload(opts *server.Options) {
	const done = "Reloaded server configuration"
	before := strings.Count(p.await(done, 0), done)
	p.configure(opts)
	require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGHUP))
	p.await(done, before+1)
}

// await returns the log once it has the text n times.
func (p *program) await(text string, n int) string {
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		log, _ := os.ReadFile(filepath.Join(p.dir, "log")) // it may not exist yet
		if strings.Count(string(log), text) >= n {
			return string(log)
		}
		require.True(p.t, time.Now().Before(deadline), "nats-server never logged %q:\n%s", text, log)
	}
}

// configure writes the options that these tests use to a file, and returns its path.
func (p *program) configure(opts *server.Options) string {
	if len(opts.Accounts) > 0 || len(opts.FeatureFlags) > 0 {
		p.t.Skip("needs the embedded server")
	}
	type object = map[string]any
	jetStream := object{"store_dir": opts.StoreDir}
	config := object{"host": opts.Host, "port": p.port, "jetstream": jetStream}
	if opts.JetStreamDomain != "" {
		jetStream["domain"] = opts.JetStreamDomain
	}
	if limit := opts.JetStreamLimits.MaxAckPending; limit > 0 {
		jetStream["limits"] = object{"max_ack_pending": limit}
	}
	if opts.MaxPayload > 0 {
		config["max_payload"] = opts.MaxPayload
	}
	var users []object
	for _, u := range opts.Users {
		user := object{"user": u.Username, "password": u.Password}
		if may := u.Permissions; may != nil {
			user["permissions"] = object{"publish": may.Publish, "subscribe": may.Subscribe.Allow}
		}
		users = append(users, user)
		config["authorization"], config["no_auth_user"] = object{"users": users}, opts.NoAuthUser
	}

	// The server reads JSON, but not its escapes, nor old ones its outer braces.
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", " ")
	require.NoError(p.t, encoder.Encode(config))
	path := filepath.Join(p.dir, "conf")
	require.NoError(p.t, os.WriteFile(path, []byte(text.String()[1:text.Len()-2]), 0o600))
	return path
}
