package poolfx

import (
	"fmt"
	"reflect"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/executor"
)

// Hooks adds hooks to every pool. The constructor is a function that takes
// injected dependencies, such as a tracer, and returns [executor.Hooks] and
// optionally an error. It cannot inject a pool.
//
// Hooks may be given several times. They run before a pool's own hooks, in no
// fixed order among themselves.
func Hooks(constructor any) fx.Option {
	t := reflect.TypeOf(constructor)
	if t == nil || t.Kind() != reflect.Func || t.NumOut() == 0 || t.Out(0) != reflect.TypeFor[executor.Hooks]() {
		return fx.Error(fmt.Errorf("poolfx.Hooks got %T: pass a function that returns executor.Hooks", constructor))
	}
	return fx.Options(
		requireModule("poolfx.Hooks"),
		fx.Provide(fx.Annotated{Group: "poolfx.hooks", Target: constructor}),
	)
}
