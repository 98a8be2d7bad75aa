package poolfx

import (
	"github.com/threadpool/threadpool/actuator"
	"github.com/threadpool/threadpool/internal/config"
)

// declaredActuator is what [Actuator] was given, or the zero value.
type declaredActuator actuator.Config

// actuatorSettings are the settings in force.
type actuatorSettings actuator.Config

func newActuatorSettings(c *config.Configuration) actuatorSettings {
	return actuatorSettings(c.Actuator.AtStart(""))
}
