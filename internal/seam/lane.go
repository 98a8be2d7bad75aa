package seam

import (
	"context"
	"errors"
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

// A Lane runs one batcher's batches. They hold items that were accepted, and so are never
// refused for want of room, evicted or expired, and take no room until they can start.
// Their failures are logged, and Close reports those that come once the pool is stopping.
//
// Until the pool begins to stop, callers pass a nil Item, which costs nothing. After that they get
// ErrStopBegan, and must start again with an Item.
type Lane interface {
	// IsStopping reports whether callers need an Item. It takes no lock.
	IsStopping() bool

	// NewItem is for a caller with the given context. readsResult says that it will get the work's
	// own error, and so that ctx bounds its waits. withdraw takes the caller's part out of the
	// work, and reports false if it is too late for that.
	NewItem(ctx context.Context, readsResult bool, withdraw func() bool) Item

	// Add submits work with no values, to start after the delay or, during a stop, once nothing
	// can add to it. onAbandon may be nil. Add fails with ErrShutdown where a submission
	// would. It calls no user code, and no method of work.
	Add(caller Item, work Work, delay time.Duration, onAbandon func(context.Context, error) error) (Batch, error)

	// AwaitRoom is for a caller that waits for any of the lane's tasks to end, and learns of
	// that when room is closed. One of the pool's own workers runs such a task itself. It may
	// return nil early, so the caller must look again. It fails with ctx's error, or with
	// ErrShutdown where a submission would. The caller must not be one of the lane's own tasks.
	AwaitRoom(ctx context.Context, caller Item, room <-chan struct{}) error

	// IsCaller reports whether ctx or the calling goroutine is that of one of the lane's
	// running tasks. It may cost microseconds.
	IsCaller(ctx context.Context) bool

	// InCallback reports whether the calling goroutine is in an OnAbandon of one of the pool's dropped
	// tasks, or in the Dropped hooks of one that a stop has dropped. It costs microseconds.
	InCallback() bool
}

// These never reach users.
var (
	ErrStopBegan = errors.New("the pool has begun to stop")
	ErrLaneBusy  = errors.New("the lane takes no more from this caller until one of its tasks has ended")
)

// An Item is one caller's part in a lane's work, during a stop.
type Item interface {
	// AwaitTurn must come before each Add or Join. It waits while acknowledged work goes first.
	AwaitTurn() error

	// Confirm must come last, with the error that kept the item out or with nil. It returns the
	// caller's answer, for which it may wait until the work is done.
	Confirm(refusal error) error
}

// A Batch stands for Work in a Lane.
type Batch interface {
	// Join is for a caller that adds to the work. Whatever waits for the caller's follow-up work
	// then waits for this too. Join reports false if it is too late for that, and fails as Add does.
	Join(caller Item) (bool, error)

	// EndDelay lets the work start now.
	EndDelay()

	// Await waits until over is closed, which the work's Finish does, or ctx ends. One of the pool's own
	// workers runs the work, and that ahead of it. The caller must not be one of the lane's own tasks.
	Await(ctx context.Context, over <-chan struct{}) (isOver bool)
}
