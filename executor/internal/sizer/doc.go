// Package sizer decides how many tasks an adaptive pool should run at once. It is a
// function of the samples that it is given: it reads no clock, takes no lock and starts
// no goroutine.
//
// # The knee
//
// Whatever tasks wait for, be it a database or the processors, can serve only so many at
// once. That number is the knee. Below it, more workers finish more tasks. Above it, they
// only make each task slower:
//
//	run time │           ╱        tasks a second │      ┌──────
//	         │          ╱                        │     ╱
//	         │─────────┘                         │    ╱
//	         └─────────┴──── size                └──────┴────── size
//	                  knee                             knee
//
// A window is a stretch of time at one size. Its cost is the logarithm of the time that
// workers spent for each task that succeeded (window.go). One window is too noisy to act
// on, so each only updates a belief: how likely each size is to be the knee, and whether the
// downstream queues or thrashes past it (knee.go).
//
// # Choosing the next size
//
// After each window the controller does one of three things (controller.go):
//
//   - It rests, if tasks do not wait for workers. The size stays as it is.
//   - It climbs, if the knee is surely higher. The size doubles at most, and the next window
//     ends as soon as it is precise enough.
//   - Otherwise it alternates between a size just below the likely knee and one just above.
//     That shows when the knee moves, and tells a downstream that has become slower from one
//     that has become smaller.
//
// Alternating follows the wall clock. A replica that varied its size alone would see only
// its own share of the slowdown that all of them cause, and would grow for ever. Replicas
// that go down and up together each see the whole of it.
//
// # When run times say nothing
//
// A downstream may refuse work past its limit instead of slowing down, so a rise in
// failures is looked into at once (failures.go). While no task ends at all, there is
// nothing to measure (stall.go).
//
// A simpler rule, to shrink whenever tasks are slower than the fastest seen, fails twice
// over. One lucky minimum pins the pool at a single worker, and a pool that starts
// overloaded takes that for normal.
package sizer
