// Package testproc builds and runs real programs for tests. Only tests import it.
package testproc

import (
	"bufio"
	"context"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// A Process is a running program, with its standard output and error merged.
type Process struct {
	t      *testing.T
	cmd    *exec.Cmd
	lines  *bufio.Scanner
	output strings.Builder
}

// Start is [Run] for the main package at pkg.
func Start(t *testing.T, pkg string, args ...string) *Process {
	t.Helper()
	return Run(t, Build(t, pkg), args...)
}

// Build builds the main package at pkg, and returns the program's path.
func Build(t *testing.T, pkg string) (binary string) {
	t.Helper()
	NotQuick(t)
	binary = filepath.Join(t.TempDir(), "program")
	built, err := exec.Command("go", "build", "-o", binary, pkg).CombinedOutput()
	require.NoError(t, err, "%s", built)
	return binary
}

// Run starts a program in an empty directory. It is killed when the test ends, or
// after a minute.
func Run(t *testing.T, binary string, args ...string) *Process {
	t.Helper()
	NotQuick(t)
	dir := t.TempDir()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	p := &Process{t: t, cmd: exec.CommandContext(ctx, binary, args...)}
	out, err := p.cmd.StdoutPipe()
	require.NoError(t, err)
	p.cmd.Dir, p.cmd.Stderr, p.lines = dir, p.cmd.Stdout, bufio.NewScanner(out)
	t.Cleanup(func() {
		cancel()
		_ = p.cmd.Wait() // it was killed, or Terminate has already waited
	})
	require.NoError(t, p.cmd.Start())
	return p
}

// Dir returns the directory that the program runs in.
func (p *Process) Dir() string { return p.cmd.Dir }

// Await reads on until a line matches pattern, and returns the submatches.
func (p *Process) Await(pattern string) []string {
	p.t.Helper()
	re := regexp.MustCompile(pattern)
	for p.scan() {
		if match := re.FindStringSubmatch(p.lines.Text()); match != nil {
			return match
		}
	}
	require.FailNow(p.t, "the program never printed "+pattern, p.output.String())
	return nil
}

// Terminate sends SIGTERM, requires exit status 0, and returns all the output.
func (p *Process) Terminate() string {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	status, output := p.Wait()
	require.Zero(p.t, status, output)
	return output
}

// Signal sends a signal to the program.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(signal))
}

// Wait waits for the program to end, and returns its exit status and all its
// output. The status is -1 if a signal killed it.
func (p *Process) Wait() (status int, output string) {
	for p.scan() {
	}
	_ = p.cmd.Wait() // the status says how it ended
	return p.cmd.ProcessState.ExitCode(), p.output.String()
}

func (p *Process) scan() bool {
	more := p.lines.Scan()
	p.output.WriteString(p.lines.Text() + "\n")
	return more
}
