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
// No order of stop hooks can lose a task whose submitter got nil. The hooks on [Intake] stop first.
// Before each other hook, a flush waits for the tasks that have been acknowledged, and for
// whatever those submit. From the first flush on, a submitter from outside the pools waits until
// its task is done, and gets an error if it fails: see [executor.Pool.Execute]. After the last
// hook the pools close, and refuse outside work.
//
// The cutoff ends the drain. It is at 80% of fx.StopTimeout, or at [AwaitTermination]
// if that is sooner. If Stop has no deadline, it is at AwaitTermination, or 12 s. Tasks
// that are left then are dropped or cancelled before the next hook runs. Their Dropped
// hooks and OnAbandon get half of what remains of the timeout. If fx.New fails, the pools
// are drained before it returns.
//
// Below, U is a second, or a twelfth of a shorter drain.
//
// # Waiting submitters
//
// They stay outside a pool while acknowledged tasks are queued in it. They give up at the cutoff,
// or when no task of the pool has started or ended for 4U, or for U if acknowledged tasks are queued,
// and for twice the mean run. Delays and backoffs do not count. The pool then refuses outside work.
//
// Groups, commands, feeds and jobs gain no wait, though what they submit may. command.Queue is
// acknowledged at once, and so is what a stop hook submits, or a goroutine that its OnStop starts.
//
// While a hook is stopping, its loops, and the goroutines that its OnStart or any constructor started,
// stop waiting after one success, until a task fails. Once the hook has taken half of the time that was
// left, so does any goroutine with five successes that does not serve an HTTP connection. After a hook, the
// flush waits for the submitters of that moment, and until the hook's goroutines have been quiet for U/20.
// That may take 3U in the whole stop.
//
// # Loops
//
// A task without options that a hook submits as it starts belongs to that hook. It is never reported
// as stuck, and has no TaskTimeout and no span. It is taken for a loop once it has run for U, and for
// as long as it had queued, unless other such tasks are still queued. No flush then waits for it
// until the hook has stopped. The start and the stop must be one fx.Hook, or the annotations
// fx.OnStart and fx.OnStop in that order. Submit from the hook's own goroutine: once an
// Intake hook has started, no other counts. A loop that a constructor or an fx.Invoke
// submits belongs to no hook, so it needs [executor.UntilDrain].
//
// # What Stop reports
//
// It returns an [*executor.DrainError] for the tasks that were left at the cutoff, for submitters that
// gave up, for tasks that waited behind loops while a hook ran, and for acknowledged tasks that failed after an
// ordinary hook had begun. An error that was read from a future is excused, and so is a loop that returns
// context.Canceled or ErrShutdown. One warning names the hooks that tasks outlived, and another counts what a pool's own
// policy dropped. Tasks that ShutdownNow cuts off during the stop are an error.
//
// # What the drain does not see
//
// A task that fails and returns nil counts as done. What a task's own goroutines submit is follow-up
// work only while the task runs, and only if they pass its context.
//
// These come from fx:
//
//   - A second Stop returns nil at once, even while the first is draining. A stopped app cannot start again.
//   - If an fx.Invoke blocks, the app never starts, so nothing stops it. Serve from a start hook.
//   - fx's log names poolfx as the caller of each hook. It lists an Intake hook in its usual place,
//     though it ran earlier.
package poolfx
