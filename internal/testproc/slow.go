package testproc

import (
	"os"
	"testing"
)

// Slow skips a test unless SLOW_TESTS=1, which .ci/run sets. It is for tests
// that would take `make test` past three minutes on two cores.
func Slow(t *testing.T) {
	t.Helper()
	if os.Getenv("SLOW_TESTS") != "1" {
		t.Skip("slow: set SLOW_TESTS=1 to run it")
	}
}

// NotQuick skips a test under -short, which `make quick` passes. It is for tests that start a program.
func NotQuick(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("it starts a program")
	}
}
