package poolfx

import (
	"go.uber.org/fx"

	"github.com/threadpool/threadpool/actuator"
)

// declaredActuator is what [Actuator] was given, or the zero value.
type declaredActuator actuator.Config

// actuatorSettings are the settings in force.
type actuatorSettings actuator.Config

type actuatorSettingsParams struct {
	fx.In
	Declared declaredActuator `optional:"true"`
}

func newActuatorSettings(in actuatorSettingsParams) (actuatorSettings, error) {
	return actuatorSettings(in.Declared), nil
}
