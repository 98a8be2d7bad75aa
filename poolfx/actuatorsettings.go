package poolfx

import (
	"fmt"
	"strings"

	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/internal/setting"
	"github.com/threadpool/threadpool/poolfx/internal/config"
)

// declaredActuator is what [Actuator] was given, or the zero value.
type declaredActuator actuator.Config

// actuatorSettings are the settings in force.
type actuatorSettings actuator.Config

func newActuatorSettings(c *config.Configuration) actuatorSettings {
	return actuatorSettings(c.Actuator.AtStart(""))
}

// locateExpose adds the file and line, or the variable, to an error about
// Expose. Its names cannot be checked on loading: the app's own endpoints may
// inject pools, and so are built later.
func locateExpose(err error, ledger *setting.Ledger) error {
	if origin, ok := ledger.Origins(setting.Actuator, "")["expose"]; ok && strings.HasPrefix(err.Error(), "actuator: Expose") {
		return fmt.Errorf("%s: poolfx.actuator.expose: %w", origin.Detail, err)
	}
	return err
}
