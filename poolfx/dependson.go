package poolfx

import (
	"fmt"
	"reflect"

	"go.uber.org/fx"
)

// DependsOn makes all pools close before the stop hook of T, a resource that
// tasks use. If T is provided under name tags, give those names.
//
// An app whose producers are all on [Intake] does not need it, except under
// [PlainModule] or a nested [Module]. With it, any flush but the first after Intake
// waits for half the time left at most, and giving up is an error only if most of a
// pool's later tasks fail; so declare it for every such resource.
//
// T is built before the pools, so it cannot inject one, even indirectly. Its hook must
// come from its constructor: one that an fx.Invoke appends is not covered.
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
