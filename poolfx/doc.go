// Package poolfx gives an fx application named executors: declared once,
// injected by name tag, and drained when the application stops.
//
//	fx.New(
//		poolfx.Module,
//		poolfx.Pool("orders", executor.Config{CorePoolSize: 8, QueueCapacity: 100}),
//		fx.Invoke(NewService),
//	).Run()
//
//	type Params struct {
//		fx.In
//		Pool *executor.Pool `name:"orders"`
//	}
//
// Options work in any order. A *zap.Logger in the graph is used if there is
// one; otherwise warnings and failures go to standard error.
//
// # The drain
//
// Before each stop hook, the work accepted so far has finished, or Stop says
// that it had not. The pools keep accepting until the last hook has run. That
// leaves two holes, which [DependsOn] closes: a server built before a resource
// keeps accepting work after that resource has closed, and a [Module] nested in
// an fx.Module does not see the hooks outside it.
package poolfx
