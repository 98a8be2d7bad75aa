package otelfx_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/testproc"
	"github.com/threadpool/threadpool/poolfx"
	"github.com/threadpool/threadpool/poolfx/otelfx"
)

// The spans are tested with the SDK, in the nested module: see test/tracing and test/broker.

func goCommand(t *testing.T, args ...string) string {
	out, err := exec.Command("go", args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
	return string(out)
}

func TestOnlyThisPackageLinksOpenTelemetry(t *testing.T) {
	testproc.NotQuick(t)
	assert.Contains(t, goCommand(t, "list", "-deps", "."), "go.opentelemetry.io/otel/trace")
	others := goCommand(t, "list", "-deps", "..", "../natsfx", "../../actuator", "../../executor/...", "../../examples/...")
	assert.NotContains(t, others, "opentelemetry")
}

// What the module requires, even for a test, is upgraded in every app that uses any of it.
func TestTheModuleRequiresOnlyAnOldVersionOfTheAPI(t *testing.T) {
	var required []string
	for line := range strings.Lines(goCommand(t, "mod", "edit", "-print")) {
		if strings.Contains(line, "opentelemetry") {
			required = append(required, strings.Join(strings.Fields(line)[:2], " "))
		}
	}
	assert.ElementsMatch(t, []string{
		"go.opentelemetry.io/otel v1.28.0", "go.opentelemetry.io/otel/trace v1.28.0", "go.opentelemetry.io/otel/metric v1.28.0",
	}, required)
}

func TestMistakesInWiringNameTheRemedy(t *testing.T) {
	assert.ErrorContains(t, fx.New(fx.NopLogger, otelfx.Module).Err(), "otelfx.Module needs poolfx.Module")

	onAPool := fx.Provide(func(*executor.Registry) trace.TracerProvider { return nil })
	assert.ErrorContains(t, fx.New(fx.NopLogger, poolfx.Module, otelfx.Module, onAPool).Err(), "builds the TracerProvider before the pools")
}
