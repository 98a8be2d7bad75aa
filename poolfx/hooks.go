package poolfx

import (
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
	return contribute[executor.Hooks]("poolfx.Hooks", "poolfx.hooks", constructor)
}
