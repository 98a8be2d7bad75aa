package seam

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/threadpool/threadpool/internal/tracing"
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
	// Tracer returns the pool's tracer, or nil.
	Tracer() tracing.Tracer

	// NeedsItem reports whether someone waits for what is added with ctx, as a feed does. The caller must
	// then pass an Item, stop or no stop.
	NeedsItem(ctx context.Context) bool

	// NewItem is for a caller with the given context. withdraw takes the caller's item out of the
	// work, and reports false if it is too late for that.
	NewItem(ctx context.Context, claim *Claim, withdraw func() bool) Item

	// Add submits work with no values, to start after the delay or, during a stop, once nothing
	// can add to it. onAbandon may be nil. Add fails with ErrShutdown where a submission
	// would. It calls no user code, and no method of work.
	Add(caller Item, work BatchWork, delay time.Duration, onAbandon func(context.Context, error) error) (Batch, error)

	// AwaitRoom is for a caller that waits for any of the lane's tasks to end, and learns of that from
	// room. One of the pool's own workers runs such a task itself, and calls stepAside first. It may
	// return nil early, so the caller must look again. It fails with ctx's error, or with
	// ErrShutdown where a submission would. The caller must not be one of the lane's own tasks.
	AwaitRoom(ctx context.Context, caller Item, room <-chan struct{}, stepAside func()) error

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
	ErrLeftEarly = errors.New("the caller's context ended while it waited for an item that had been accepted")
)

// BatchWork is Work that may be done in parts, each in an attempt of its own.
type BatchWork interface {
	Work

	// Attempted follows each attempt, on its goroutine and under no lock.
	Attempted(err error)

	// Judge follows each attempt that is not to be retried, on its goroutine and under no lock.
	// stopped says that the pool has been stopped hard.
	Judge(err error, stopped bool) Verdict

	// Unwritten counts the items that dropping the work has cost. It is called under no lock.
	Unwritten() int
}

// A Verdict says what becomes of BatchWork.
type Verdict struct {
	Again bool // run it again at once, for its next part; that uses up none of its Attempts

	Halved       bool  // it was done in parts, so its result is Err and not that of its last attempt
	Err          error // nil if all the parts succeeded
	ItemsToBlame bool  // what failed would have failed whatever its backoffs
	AllTold      bool  // no item that failed had been acknowledged
}

// A Claim holds the result of one item of a batch, for those who wait for it. Its methods take no lock.
type Claim struct {
	ReadsResult    bool // the caller gets the result anyway, and its context bounds its waits
	Unacknowledged bool // set by Add or Join: the caller's answer depends on the result

	withdrawn atomic.Bool
	result    atomic.Pointer[error]
}

// Settle gives the item a result of its own.
func (c *Claim) Settle(err error) { c.result.Store(&err) }

// Result returns the item's own result if it has one, and otherwise its batch's.
func (c *Claim) Result(ofBatch error) error {
	if own := c.result.Load(); own != nil {
		return *own
	}
	return ofBatch
}

// IsWritten reports whether the item has a result of its own, which is nil.
func (c *Claim) IsWritten() bool {
	own := c.result.Load()
	return own != nil && *own == nil
}

// Withdraw records that the item has left its batch.
func (c *Claim) Withdraw() { c.withdrawn.Store(true) }

// IsWithdrawn reports whether it has.
func (c *Claim) IsWithdrawn() bool { return c.withdrawn.Load() }

// An Item is one caller's part in a lane's work, for when someone may wait for it.
type Item interface {
	// AwaitTurn must come before each Add or Join. It waits while acknowledged work goes first, and
	// calls stepAside before it does.
	AwaitTurn(stepAside func()) error

	// Confirm must come last, with the error that kept the item out or with nil. It returns the
	// caller's answer, for which it may wait until the work is done, or ErrLeftEarly.
	Confirm(refusal error) error
}

// A Batch stands for Work in a Lane.
type Batch interface {
	// Join is for a caller that adds to the work. Whatever waits for the caller's follow-up work
	// then waits for this too. Join reports false if it is too late for that, and fails as Add does.
	Join(caller Item) (bool, error)

	// EndDelay lets the work start now.
	EndDelay()

	// Cancel drops the work, without its onAbandon, if it has not started. It calls no user code, and no
	// method of the work.
	Cancel()

	// Await waits until over is closed, which the work's Finish does, or ctx ends. One of the pool's own
	// workers runs the work, and that ahead of it. The caller must not be one of the lane's own tasks.
	Await(ctx context.Context, over <-chan struct{}, haste Haste) (isOver bool)
}

// A Haste says when a worker that waits for a batch, on whatever pool, ends the batch's delay.
type Haste uint8

// The hastes.
const (
	NoHaste                Haste = iota
	HurryIfAllWait               // when every worker of its pool waits for a batch
	HurryIfOthersAreHeldUp       // likewise, unless it is alone in its pool and no task waits for it
)
