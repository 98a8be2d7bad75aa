package threadpool_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// modulesOf returns the modules that packages are built from.
func modulesOf(t *testing.T, packages ...string) []string {
	t.Helper()
	args := append([]string{"list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}"}, packages...)
	out, err := exec.Command("go", args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return strings.Fields(string(out))
}

// natsfx and otelfx are left out, so that go get does not fetch their libraries for every app.
func TestGoGetOfTheModuleFetchesWhatAnAppNeeds(t *testing.T) {
	assert.Subset(t, modulesOf(t, "."), modulesOf(t, "./poolfx", "./actuator", "./executor/batch", "./executor/command", "./executor/schedule"))
}
