package poolfx

import (
	"fmt"
	"reflect"

	"go.uber.org/fx"
)

// DependsOn makes all pools close before the stop hook of T, a resource that
// tasks use. If T is provided under name tags, give those names.
//
// It is the hard guarantee for what flushing before each hook cannot cover:
// overload, very long tasks, a server built before the resource, and a nested
// [Module]. Once it is declared, a flush that gives up is only logged, and the
// closing of the pools alone decides what Stop returns; so declare it for every
// such resource.
//
// T is built before the pools, so it cannot inject one, even indirectly.
func DependsOn[T any](names ...string) fx.Option {
	option := fmt.Sprintf("poolfx.DependsOn[%v]", reflect.TypeFor[T]())
	opts := []fx.Option{requireModule(option)}
	if len(names) == 0 {
		names = []string{""}
	}
	group := reflect.TypeFor[resources]().Field(1)
	// Through a group that the registry depends on. An Invoke would build T
	// early or late, depending on the order of options.
	for _, name := range names {
		opts = append(opts, fx.Provide(fx.Annotate(
			func(T) resource { return resource{} },
			fx.ParamTags(fmt.Sprintf("name:%q", name)),
			fx.ResultTags(string(group.Tag)),
		)))
	}
	return fx.Options(opts...)
}

// A resource stands for one T that DependsOn named.
type resource struct{}

// resources builds them all. The group's name is a sentence because fx finds a
// cycle before any code of ours runs, and prints the tags that are on it.
type resources struct {
	fx.In
	All []resource `group:"poolfx.DependsOn builds its type before the pools: that type cannot inject a pool (name the database that its tasks use instead)"`
}
