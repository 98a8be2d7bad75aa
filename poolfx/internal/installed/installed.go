// Package installed tells an option whether its app has poolfx.Module.
package installed

import (
	"errors"

	"go.uber.org/fx"
)

type marker struct{}

// Marker is the part of poolfx.Module that [Require] looks for.
var Marker = fx.Provide(func() *marker { return new(marker) })

// Require fails fx.New, naming the option, if poolfx.Module is missing. It builds
// nothing else, so it leaves the order of construction alone.
func Require(option string) fx.Option {
	return fx.Invoke(func(in struct {
		fx.In
		Marker *marker `optional:"true"`
	},
	) error {
		if in.Marker == nil {
			return errors.New(option + " needs poolfx.Module: add it to fx.New")
		}
		return nil
	})
}
