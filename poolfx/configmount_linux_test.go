package poolfx_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/fx"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/threadpool/threadpool/poolfx"
)

// These tests use the real clock, because a bubble's stands still during a system call.

// hang makes each open of a file block, as on a hung mount, until release is called.
// It takes a lease on the file, which the kernel honours for 45 seconds.
func hang(t *testing.T, path string) (release func()) {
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
	return release
}

func soon(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 30*time.Second, 20*time.Millisecond)
}

func TestAHungMount(t *testing.T) {
	t.Parallel()
	hung := func(t *testing.T) (*configured, func()) {
		t.Parallel()
		c := newConfigured(t, orderPool("core-size: 4"), served).run()
		release := hang(t, c.path)
		soon(t, func() bool { return c.status().Problem != "" })
		assert.Contains(t, c.status().Problem, "a read of the file has not ended")
		assert.Equal(t, 1, c.logs.FilterMessageSnippet("still waiting to read").Len())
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
		soon(t, func() bool { return c.status().Problem == "" })
		c.write(orderPool("core-size: 5"))
		soon(t, func() bool { return c.orders().CorePoolSize == 5 })
	})
	t.Run("is logged while fx.New waits for it", func(t *testing.T) {
		t.Parallel()
		path := writeConfig(t, "")
		release := hang(t, path)
		core, logs := observer.New(zap.WarnLevel)
		built := make(chan error, 1)
		go func() {
			built <- fx.New(fx.NopLogger, fx.Supply(zap.New(core)), poolfx.Module, poolfx.ConfigFile(path)).Err()
		}()
		soon(t, func() bool { return logs.FilterMessageSnippet("still waiting to read").Len() == 1 })
		release()
		assert.NoError(t, <-built)
	})
}
