package poolfx

import (
	"fmt"
	"reflect"

	"go.uber.org/fx"
)

// fromApp holds the settings that a function of the app has made for one declaration.
type fromApp[C any] struct{ cfg C }

// declareFrom is declare for settings that config makes from the app's T.
//
// All that Module builds needs the declarations, so a T that injects any of it is a cycle.
// fx would report that in terms of our private types or, if T's constructor is fx.Private,
// miss it and overflow the stack. So the settings come from a decorator. fx calls the
// constructor that it decorates only if the settings are asked for again while the
// decorator waits for its T, and that constructor can say what is wrong.
func declareFrom[T, M, C any](option, name string, config func(T) C, build func(buildParams, C) (M, error)) fx.Option {
	if config == nil {
		return fx.Error(fmt.Errorf("%s(%q) got a nil function: pass one that returns the %v", option, name, reflect.TypeFor[C]()))
	}
	cycle := func() (fromApp[C], error) {
		return fromApp[C]{}, fmt.Errorf("%s(%q) is on a cycle: poolfx.PoolFrom and poolfx.CommandFrom build %v before the pools, "+
			"so it cannot inject a pool, a command or the registry: give them a type that holds only settings", option, name, reflect.TypeFor[T]())
	}
	settings := func(from T) fromApp[C] { return fromApp[C]{config(from)} }
	declared := func(s fromApp[C]) declaration[M, C] { return declaration[M, C]{name, s.cfg, build} }

	named := fmt.Sprintf("name:%q", name)
	return withChecks[M](option, name, fx.Options(
		fx.Provide(fx.Annotate(cycle, fx.ResultTags(named))),
		fx.Decorate(fx.Annotate(settings, fx.ResultTags(named))),
		fx.Provide(fx.Annotate(declared, fx.ParamTags(named), fx.ResultTags(`group:"poolfx.declarations"`))),
	))
}
