package seam

import (
	"context"
	"time"

	"github.com/threadpool/threadpool/internal/outcome"
)

// Feed is what the actuator needs of a feed, with all its partitions as one. The registry's
// catalog lists it under catalog.Feeds, by its name.
//
// The methods that take a context ask the broker. They return within five seconds whatever
// becomes of it, and fail unless the feed is running.
type Feed interface {
	// Name returns <Stream>.<Consumer>.
	Name() string

	// Stats returns what the feed knows, without waiting. While the broker answers, the
	// broker's figures are at most five seconds old.
	Stats() FeedStats

	// Refresh brings the broker's figures in Stats up to date.
	Refresh(ctx context.Context) error

	// DeadLetters returns up to n dead letters, the oldest first. It reads each whole, so keep n small.
	DeadLetters(ctx context.Context, n int) ([]DeadLetter, error)

	// Pause pauses or resumes the feed in every process, and returns once Stats shows that.
	// If the server is too old, the error matches errors.ErrUnsupported.
	Pause(ctx context.Context, paused bool) error

	// Replay begins to run the handler on the dead letters that there are now, and does not wait
	// for that. It does nothing while this process has a replay under way. If the feed keeps no
	// dead letters, the error matches errors.ErrUnsupported.
	Replay(ctx context.Context) error
}

// FeedStats is a snapshot of a feed. Its errors are the feed's own, so their methods are safe to call.
type FeedStats struct {
	Stream, Consumer, Pool string
	Partitions             int  // 0 if it has none
	KeepsDeadLetters       bool // NoDeadLetters is not set

	// The broker's figures, which are the same for the whole fleet.
	Backlog       uint64 // not yet delivered
	Pending       int    // delivered and not acked, which includes those that wait for a retry
	MaxAckPending int    // the limit on Pending, or -1 for none
	DeadLetters   uint64
	Paused        bool               // it, or any of its partitions, is
	Stalled       bool               // the backlog stands still because Pending is at its limit; never with partitions
	Blocked       []BlockedPartition // in order of number

	// This process's gauges.
	Held              int // received and not yet answered
	WaitingForBreaker int // those of them that an open breaker has refused
	Replay            FeedReplay

	// This process's recent errors, whose keys are subjects, and its streak. Poison that is kept makes no
	// streak, and one ends too when the fleet has nothing pending. It has no failing keys: see Blocked.
	Outcomes outcome.Report

	Down            error // why health is DOWN, or nil
	DeadLetterError error // why a dead letter cannot be stored, or nil; it makes health DOWN
	CountError      error // why DeadLetters is unknown or out of date, or nil

	// This process's counters. The first five count answers that the broker has confirmed.
	Acked        uint64
	Retried      uint64 // the handler failed
	Returned     uint64 // the pool dropped it or was paused, or a stop cancelled it
	Poisoned     uint64
	Exhausted    uint64 // it failed for the last time
	Redeliveries uint64
	PullErrors   uint64
	AckErrors    uint64
}

// A BlockedPartition waits for a message that has to be tried again.
type BlockedPartition struct {
	Partition int
	Sequence  uint64    // the message's
	Since     time.Time // when this process first knew
	Error     string    // users' data; empty if the message has failed only in other processes
}

// A FeedReplay is a process's latest replay of a feed's dead letters. It is zero before the first.
type FeedReplay struct {
	Running           bool
	Succeeded, Failed int   // letters; those that failed are still there
	Err               error // why it ended early, or could not delete a letter
}

// A DeadLetter describes a message that a feed has given up on. Subject and Error are users' data.
type DeadLetter struct {
	Subject    string
	Sequence   uint64 // in the feed's stream
	Deliveries int
	Error      string
	Size       int       // of its body, in bytes
	Stored     time.Time // when it became a dead letter
}
