package poolfx

import "go.uber.org/fx"

// actuatorWiring is the part of Module that serves the actuator.
var actuatorWiring = fx.Options()
