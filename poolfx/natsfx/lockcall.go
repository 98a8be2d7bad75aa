package natsfx

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	lockCallTimeout = 2 * time.Second
	lockRetryPause  = 100 * time.Millisecond
	maxLockCalls    = 64
)

// lockCalls has an element for each of the lock's calls that is inside the client.
type lockCalls chan struct{}

// callBroker makes a request, and returns in time whatever the client does. When the broker stops reading,
// the client blocks in a write while it holds the connection's mutex, and then every call ignores its
// context. So the call has a goroutine of its own, which may be left behind until the write ends.
func callBroker[T any](ctx context.Context, calls lockCalls, call func(context.Context) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeout(ctx, lockCallTimeout)
	defer cancel()
	var (
		result, none T
		err          error
		returned     = make(chan struct{})
	)
	select {
	case calls <- struct{}{}:
		go func() {
			defer close(returned)
			result, err = call(ctx)
			<-calls
		}()
	case <-ctx.Done():
	}
	select {
	case <-returned:
		return result, err
	case <-ctx.Done():
		return none, fmt.Errorf("waiting for the broker, which may be away or may deny a permission: %w", ctx.Err())
	}
}

// retryLock calls attempt until it succeeds, its error is not worth another try, ctx ends or the limit has passed.
func retryLock(ctx context.Context, limit time.Duration, worthRetrying func(error) bool, attempt func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	var failure error
	for {
		err := attempt(ctx)
		if err == nil || !worthRetrying(err) {
			return err
		}
		if ctx.Err() == nil || failure == nil { // the end of the time would hide the cause
			failure = err
		}
		pause := lockRetryPause
		if isOvertaken(err) {
			pause = time.Millisecond // the next read shows who has won
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return failure
		}
	}
}

// isOvertaken reports whether a write failed because another process had written the key first.
func isOvertaken(err error) bool {
	const onAReplicatedBucket = 10164 // older versions of nats.go have no name for it
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == onAReplicatedBucket)
}

// mayBeAnElection reports whether err is one that a cluster gives while it or the bucket has no leader.
func mayBeAnElection(err error) bool {
	const noLeader, streamOffline = 10008, 10118 // nats.go has no names for them
	if refusal, ok := errors.AsType[*jetstream.APIError](err); ok {
		// A bucket is not found just after another process has begun to create it.
		return refusal.ErrorCode == noLeader || refusal.ErrorCode == streamOffline || refusal.ErrorCode == jetstream.JSErrCodeStreamNotFound
	}
	return errors.Is(err, context.DeadlineExceeded)
}
