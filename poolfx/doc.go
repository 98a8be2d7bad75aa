// Package poolfx gives an fx application named executors: declared once,
// injected by name tag, and drained when the application stops.
//
//	poolfx.Run(fx.New(
//		poolfx.Module,
//		poolfx.Pool("orders", executor.Config{CorePoolSize: 8, QueueCapacity: 100}),
//		fx.Invoke(NewService),
//	))
//
//	type Params struct {
//		fx.In
//		Pool *executor.Pool `name:"orders"`
//	}
//
// Options work in any order. A *zap.Logger in the graph is used if there is
// one, and a *slog.Logger under [Slog]; otherwise warnings and failures go to
// standard error.
//
// # The drain
//
// Servers and consumers append their hooks to [Intake], and so stop first. The
// pools then finish what they have accepted, and only after that do the other stop
// hooks run. Without Intake the pools are still flushed before each stop hook, and
// the log or Stop's error says if a hook ran too early.
package poolfx
