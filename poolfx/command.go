package poolfx

import "go.uber.org/fx"

// commandWiring is the part of Module that serves commands.
var commandWiring = fx.Options()
