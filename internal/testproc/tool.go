package testproc

import (
	"os"
	"os/exec"
	"testing"
)

// Tool returns the path of a program that a test needs. If it is not installed
// the test is skipped or, under REQUIRE_TOOLS=1, fails.
func Tool(t *testing.T, name string) string {
	t.Helper()
	NotQuick(t)
	path, err := exec.LookPath(name)
	if err != nil && os.Getenv("REQUIRE_TOOLS") == "1" {
		t.Fatalf("REQUIRE_TOOLS is set: %v", err)
	}
	if err != nil {
		t.Skipf("needs %s", name)
	}
	return path
}
