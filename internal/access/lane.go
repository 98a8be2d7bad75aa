package access

import (
	"context"
	"time"
)

// LaneTerms say how a lane's tasks run.
type LaneTerms struct {
	Label string // names the lane in the log
	Width int    // how many may be started at once; with 1 they run in order

	// As in executor.Retry.
	Attempts            int
	Backoff, MaxBackoff time.Duration
}

// A Lane runs work that has been promised already, such as batches. Its tasks are never
// refused for want of room, evicted or expired, and take no room until they can start.
// Their failures are logged, and Close reports those that come once the pool is stopping.
type Lane interface {
	// Add submits work with no values, to start after the delay or as soon as the pool
	// is stopping. onAbandon may be nil. Add fails with ErrShutdown where a submission
	// would. It calls no user code, and no method of work.
	Add(ctx context.Context, work Work, delay time.Duration, onAbandon func(context.Context, error) error) (Promised, error)

	// AwaitRoom is for a caller that waits for any of the lane's tasks to end, and learns of
	// that when room is closed. One of the pool's own workers runs such a task itself. It may
	// return nil early, so the caller must look again. It fails with ctx's error, or with
	// ErrShutdown where a submission would. The caller must not be one of the lane's own tasks.
	AwaitRoom(ctx context.Context, room <-chan struct{}) error

	// IsCaller reports whether ctx or the calling goroutine is that of one of the lane's
	// running tasks. It may cost microseconds.
	IsCaller(ctx context.Context) bool
}

// Promised stands for Work in a Lane.
type Promised interface {
	// Join is for a caller that adds to the work. A flush that waits for the caller then
	// waits for the work too. Join reports false if it is too late for that, and
	// fails with ErrShutdown where a submission would.
	Join(ctx context.Context) (bool, error)

	// EndDelay lets the work start now.
	EndDelay()

	// RunIfWorker is for a caller that is about to wait for the work. One of the pool's own
	// workers runs it, and the work ahead of it, until it is done or ctx ends. The caller
	// must not be one of the lane's own tasks.
	RunIfWorker(ctx context.Context)
}
