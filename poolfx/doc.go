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
//
// A flush waits for the tasks accepted so far, and for whatever those submit. It
// refuses nothing. After the last stop hook the pools close, and refuse outside work.
//
// The cutoff ends the drain. It is at 80% of fx.StopTimeout, or at [AwaitTermination]
// if that is sooner. If Stop has no deadline, it is at AwaitTermination, or 12 s. Tasks
// that are left then are dropped or cancelled before the next hook runs. Their Dropped
// hooks and OnAbandon get half of what remains of the timeout.
//
// # Tasks that belong to a hook
//
// A task that a hook submits as it starts belongs to that hook, and is taken for a
// loop: it is never reported as stuck. On fx.Lifecycle, no flush waits for it until the
// hook has stopped. The start and the stop must then be one fx.Hook, or the annotations
// fx.OnStart and fx.OnStop in that order. Submit from the hook's own goroutine: once an
// Intake hook has started, no other counts. A loop that a constructor or an fx.Invoke
// submits belongs to no hook, so it needs [executor.UntilDrain].
//
// # When a hook runs too early
//
// A pool cannot see that a task found its database closed, so poolfx judges by timing
// and by counts. If tasks other than loops ran during or after a stop hook that is not
// on Intake, one warning names the hooks, even if no task failed. Stop returns an error
// in these cases:
//
//   - Work arrived after a hook, or was left behind by its flush, and then at least five
//     and most of a pool's tasks failed, unless most had been failing before.
//   - A flush's backlog did not shrink for half the time to the cutoff, so the hook ran
//     anyway. The first flush after Intake waits until the cutoff instead, and so does one
//     that finds a job running.
//   - A producer kept the backlog up, and waiting would not have left enough time, so
//     the hook ran early. That is no error if this hook stopped the producer.
//
// [DependsOn] changes the last two.
package poolfx
