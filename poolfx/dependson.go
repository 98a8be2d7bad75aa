package poolfx

import (
	"fmt"
	"os"
	"reflect"
	"strings"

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
	opts := []fx.Option{requireModule(option), fx.ErrorHook(cycleHint{option})}
	if len(names) == 0 {
		names = []string{""}
	}
	// Through a group that the registry depends on. An Invoke would build T
	// early or late, depending on the order of options.
	for _, name := range names {
		opts = append(opts, fx.Provide(fx.Annotate(
			func(T) dependsOnTypeMustNotInjectAPool { return dependsOnTypeMustNotInjectAPool{} },
			fx.ParamTags(fmt.Sprintf("name:%q", name)),
			fx.ResultTags(`group:"poolfx.resources"`),
		)))
	}
	return fx.Options(opts...)
}

// dependsOnTypeMustNotInjectAPool is named for fx's report of a cycle, which
// lists the types on it.
type dependsOnTypeMustNotInjectAPool struct{}

type cycleHint struct{ option string }

func (h cycleHint) HandleError(err error) {
	msg := err.Error()
	if strings.Contains(msg, "cycle detected") && strings.Contains(msg, reflect.TypeFor[dependsOnTypeMustNotInjectAPool]().Name()) {
		fmt.Fprintf(os.Stderr, "poolfx: %s builds that type before the pools, so it cannot inject a pool, even indirectly: "+
			"name the resource that its tasks use instead, such as the database\n", h.option)
	}
}
