package poolfx_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These tests use the real clock, because a bubble's stands still during a system call.

// hang makes each open of a file block, as on a hung mount, until release is called.
// It takes a lease on the file, which the kernel honours for 45 seconds.
func hang(t *testing.T, path string) (release func(), isAwaited func() bool) {
	file, err := os.Open(path)
	require.NoError(t, err)
	release = func() { _ = file.Close() }
	t.Cleanup(release)
	errno := syscall.EAGAIN
	for i := 0; errno == syscall.EAGAIN && i < 100; i++ { // the app may have the file open just now
		time.Sleep(10 * time.Millisecond)
		_, _, errno = syscall.Syscall(syscall.SYS_FCNTL, file.Fd(), syscall.F_SETLEASE, syscall.F_WRLCK)
	}
	if errno != 0 {
		t.Skipf("this file system has no leases: %v", errno)
	}
	return release, func() bool { // an open asks for the lease to be lowered
		lease, _, _ := syscall.Syscall(syscall.SYS_FCNTL, file.Fd(), syscall.F_GETLEASE, 0)
		return lease != syscall.F_WRLCK
	}
}

func soon(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 30*time.Second, 20*time.Millisecond)
}

func TestAHungMount(t *testing.T) {
	t.Parallel()
	hung := func(t *testing.T) (*configured, func()) {
		t.Parallel()
		c := newConfigured(t, orderPool("core-size: 4")).run()
		release, isAwaited := hang(t, c.path)
		soon(t, isAwaited)
		return c, release
	}
	t.Run("does not hold up Stop", func(t *testing.T) {
		c, _ := hung(t)
		_, err := c.stop()
		assert.NoError(t, err)
	})
	t.Run("is read again once it answers", func(t *testing.T) {
		c, release := hung(t)
		release()
		c.write(orderPool("core-size: 5"))
		soon(t, func() bool { return c.orders().CorePoolSize == 5 })
	})
}
