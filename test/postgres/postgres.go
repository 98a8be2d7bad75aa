// Package postgres runs a throwaway PostgreSQL server, for tests and benchmarks.
package postgres

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	_ "github.com/lib/pq" // the driver
)

// Start starts a server in a temporary folder, on loopback. stop removes both. Other programs can
// connect with source.
func Start(ctx context.Context) (_ *sql.DB, source string, stop func() error, err error) {
	c, err := newCluster()
	if err != nil {
		return nil, "", nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, "", nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	source = fmt.Sprintf("host=127.0.0.1 port=%d user=bench password=%s dbname=postgres sslmode=disable", port, c.password)
	db, err := sql.Open("postgres", source)
	if err != nil {
		return nil, "", nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	var output bytes.Buffer
	server := c.command("postgres", "-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", "", "-F")
	server.Stderr = &output
	if err := server.Start(); err != nil {
		return nil, "", nil, errors.Join(err, db.Close(), os.RemoveAll(c.dir))
	}
	stop = func() error {
		// To PostgreSQL, an interrupt is a fast shutdown.
		return errors.Join(db.Close(), server.Process.Signal(os.Interrupt), server.Wait(), os.RemoveAll(c.dir))
	}

	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		if err = db.PingContext(ctx); err == nil {
			return db, source, stop, nil
		}
		if ctx.Err() != nil || time.Now().After(deadline) {
			err = errors.Join(err, stop())
			return nil, "", nil, fmt.Errorf("the server did not start: %w\n%s", err, &output)
		}
	}
}

// A cluster is a folder with PostgreSQL's files.
type cluster struct {
	programs, dir, password string
	owner                   *syscall.Credential // nil for the current user
}

func newCluster() (*cluster, error) {
	c := &cluster{programs: Programs(), password: rand.Text()}
	if c.programs == "" {
		return nil, errors.New("initdb is neither on the PATH nor under /usr/lib/postgresql: install postgresql")
	}
	var err error
	if c.dir, err = os.MkdirTemp("", "postgres"); err != nil {
		return nil, err
	}
	if err := c.initialize(); err != nil {
		return nil, errors.Join(err, os.RemoveAll(c.dir))
	}
	return c, nil
}

func (c *cluster) initialize() error {
	passwordFile := filepath.Join(c.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(c.password), 0o600); err != nil {
		return err
	}
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		nobody, err := user.Lookup("nobody")
		if err != nil {
			return err
		}
		uid, badUID := strconv.Atoi(nobody.Uid)
		gid, badGID := strconv.Atoi(nobody.Gid)
		if err := errors.Join(badUID, badGID, os.Chown(passwordFile, uid, gid), os.Chown(c.dir, uid, gid)); err != nil {
			return err
		}
		c.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	initdb := c.command("initdb", "-D", "data", "-U", "bench", "-A", "scram-sha-256", "--pwfile", passwordFile, "--no-sync", "--no-locale")
	if output, err := initdb.CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return nil
}

func (c *cluster) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(c.programs, program), args...)
	cmd.Dir, cmd.SysProcAttr = c.dir, &syscall.SysProcAttr{Credential: c.owner}
	return cmd
}

// Programs returns the folder of the server's programs, or "".
func Programs() string {
	if initdb, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(initdb)
	}
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb") // Debian keeps them off the PATH
	if len(found) == 0 {
		return ""
	}
	return filepath.Dir(found[len(found)-1])
}

func freePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}
