// Package installed tells an option whether its app has poolfx.Module.
package installed

import (
	"errors"

	"go.uber.org/fx"
)

// A marker is in the graph if poolfx.Module is. Its name is the remedy, because fx
// prints the name of what is missing.
type marker struct{}

// Marker is the part of poolfx.Module that [Needed] and [Require] look for.
var Marker = fx.Provide(fx.Annotated{Name: "add poolfx.Module to fx.New", Target: func() *marker { return new(marker) }})

// Needed is a parameter for a constructor that may be called before any [Require] has run.
type Needed struct {
	fx.In
	Marker *marker `name:"add poolfx.Module to fx.New"`
}

// Require fails fx.New, naming the option, if poolfx.Module is missing. It builds
// nothing else, so it leaves the order of construction alone.
//
// It is not inside an fx.Module, where it would run sooner: each of those holds a
// copy of the whole graph, which would make memory grow with the square of the pools.
func Require(option string) fx.Option {
	return fx.Invoke(func(in struct {
		fx.In
		Marker *marker `name:"add poolfx.Module to fx.New" optional:"true"`
	},
	) error {
		if in.Marker == nil {
			return errors.New(option + " needs poolfx.Module: add it to fx.New")
		}
		return nil
	})
}
