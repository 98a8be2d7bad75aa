// Package command isolates calls to a dependency, as Hystrix does, so that a
// slow or failing one cannot take the application down.
//
// A [Command] holds the policy: a pool or a semaphore that bounds the calls in
// flight, a timeout, and a circuit breaker that stops calling a dependency that
// keeps failing. [Execute] makes a call under that policy and waits for it;
// [Queue] returns a future. Both take a fallback.
//
// Each call has one outcome, which [Stats] counts:
//
//	Outcome         Error                     Breaker   Fallback
//	succeeded       nil                       for       no
//	failed          run's                     against   yes
//	panicked        *executor.PanicError      against   yes
//	timed out       ErrTimeout                against   yes
//	rejected        executor.ErrSaturated     depends   yes
//	short-circuited ErrOpen                   neither   yes
//	bad request     run's, from BadRequest    neither   no
//	canceled        the caller's ctx.Err()    depends   no
//	stopped         executor.ErrShutdown or   neither   only in Execute
//	                executor.ErrStopped
//
// A rejected call, or one that its caller's deadline has ended, counts against the breaker only
// if calls are not succeeding: see [BreakerConfig].
//
// A panic is also logged, with its stack, and so is each change of a declared command's breaker. The
// timeout and the breaker have no off switch: use a long Timeout, or ForceClosed.
//
// In an fx application, declare commands with poolfx.Command.
//
// # Results that must be closed
//
// These rules are for an *http.Response with a body, and for any result that has a Close method,
// whatever the call's type parameter.
//
// The context that run got outlives the call, so that the caller can read the result. It ends at the
// timeout, with the caller's context, or when a response's body is closed. That of a fallback in
// [Queue] lasts in the same way, for one timeout after the fallback has returned.
//
// The command closes a result that it cannot hand over: one that comes with an error, after the
// timeout, or after the call was cancelled. So run must not return something that others
// share, unless inside a type that has no Close. It also closes one whose context ends
// before anyone has read its future. A result that has been handed over is the caller's to close.
//
// # On a pool
//
// A full pool refuses a call at once, whatever its rejection policy. A call that times
// out or is cancelled in the queue never runs, and frees its place; the pool's Dropped
// hook gets [context.Canceled]. The pool's hooks run within the call, so their time
// counts towards its timeout. A call is never run by the task that waits for it.
//
// Of a call made with [Execute], a drain waits only for what runs on the pool. Of one
// made with [Queue] it also waits for the fallback, and if it gives up, its error lists
// the call as "command NAME". Once the pools have closed, Execute falls back under
// [Thread], and works as before under [Semaphore].
package command
