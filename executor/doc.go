// Package executor provides named worker pools with the semantics of Java's
// ThreadPoolExecutor, typed futures, and a drain that loses no accepted task.
// It needs nothing outside the standard library; package poolfx wires it into
// an fx application.
//
// # Admission
//
// A [Pool] below its core size starts a worker for each task. At its core size
// it queues. With the queue full it starts workers up to its maximum size, and
// past that it applies its rejection [Policy].
//
// # What a pool promises
//
// Every accepted task ends exactly once. It runs, or it is dropped, and then
// its [Future], the Dropped hook and [Stats] say so. A panic in a task or a
// hook costs neither the process nor a worker.
//
// A task's context has the submitter's values but not its deadline or
// cancellation, so work outlives the request that queued it. Only
// [Pool.ShutdownNow], [Future.Cancel] and a timeout cancel a task. [Map] and
// [ForEach] are the exception: their tasks end with their caller.
//
// A pool does not deadlock on itself. A task that would block submitting to its
// own pool, or that waits without a deadline for a future still in that pool's
// queue, runs the work itself, ahead of the queue. This holds on the worker's
// goroutine only: goroutines that the task starts, and a select on [Future.Done],
// simply wait. Two pools whose workers all wait for each other, for room or for a
// future, can still deadlock. A wait that nothing could end gets an error, even through a
// group: that of a task which closes its own pool, or waits for a later task of its key.
//
// Work that a task runs itself nests on its stack. Under [Block], once 64 tasks run inside
// one another, the next is queued though the pool is full. Under [CallerRuns], a task that
// resubmits itself nests for as long as the pool is full. If such a task or a hook wraps
// the context on each turn, it should resubmit with [context.Background], or that
// chain of contexts grows without end.
//
// # Keys, retries and delays
//
// [Pool.ExecuteWith] and [SubmitWith] take [TaskOptions], so that the pool counts
// and drains such work too.
//
// # Rate and pause
//
// [Config.Rate] spaces out the starts of a pool's tasks, and [Config.Paused] holds them in
// the queue. [Pool.Reconfigure] changes either while the pool runs.
//
// # Stopping
//
// [Pool.Close] refuses outside work, finishes what was accepted along with its
// follow-up work, and reports anything it had to give up. A [Registry] does the
// same for pools that feed each other.
//
// # Failures
//
// Errors from tasks given to [Pool.Execute], and all panics, are logged to the
// default [log/slog] logger, at most ten a second of each for a pool, and then how
// many were left out. A lost batch and an OnAbandon that fails are always logged. The handler
// gets the task's context. Without fx, a pool with an AfterExecute hook leaves its
// tasks' errors to that hook.
package executor
