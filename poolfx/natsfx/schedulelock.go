package natsfx

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/poolfx/internal/telemetry"
)

// ScheduleLock provides the app's [schedule.Lock], so that each due time of a job with
// OncePerFleet runs in at most one of the processes that name the same key-value bucket.
// The app provides the connection, as for [Feed].
//
// The bucket is created at start if it does not exist, with one replica and on disk. An
// existing one is used as it is. An unreachable server fails Start. Later, a process
// tries for five seconds to claim a time, and then skips it.
//
// The promise holds while the clocks of the processes and the broker agree within 30
// minutes, however late a process asks. A process whose clock is further ahead may run
// times that the others run again, but does not stop them. docs/fleet.md has the
// bucket's format and the permissions that the lock needs.
func ScheduleLock(bucket string) fx.Option {
	return fx.Options(
		fx.Provide(func(in lockParams) (schedule.Lock, error) {
			l := &scheduleLock{bucket: bucket, log: in.Log.Named("natsfx").With(zap.String("bucket", bucket))}
			var err error
			if l.js, err = jetStreamOf(in.JetStream, in.Conn); err != nil {
				return nil, l.wrap(err)
			}
			if !bucketName.MatchString(bucket) {
				return nil, l.wrap(errors.New("a bucket's name must consist of letters, digits, - and _"))
			}
			in.Lifecycle.Append(fx.StartHook(l.start))
			return l.claim, nil
		}),
		fx.Invoke(func(schedule.Lock) {}),
	)
}

type lockParams struct {
	fx.In
	Lifecycle fx.Lifecycle
	Conn      *nats.Conn          `optional:"true"`
	JetStream jetstream.JetStream `optional:"true"`
	Log       telemetry.Loggers
}

const (
	claimTimeout   = 5 * time.Second // for all the attempts at one claim
	attemptTimeout = 2 * time.Second
	attemptPause   = 100 * time.Millisecond
)

type scheduleLock struct {
	bucket string
	js     jetstream.JetStream
	log    *zap.Logger
	kv     atomic.Pointer[jetstream.KeyValue] // nil until the bucket has been opened
}

func (l *scheduleLock) wrap(err error) error {
	return fmt.Errorf("natsfx.ScheduleLock(%q): %w", l.bucket, err)
}

func (l *scheduleLock) start(ctx context.Context) error {
	_, info, err := l.open(ctx)
	if err != nil {
		return l.wrap(err)
	}
	if info.Config.MaxAge > 0 || info.Config.Storage == jetstream.MemoryStorage {
		l.log.Warn("the schedule lock's bucket has a TTL or is kept in memory, so it can forget a claim and let a time run twice")
	}
	return nil
}

// open returns the bucket, which it creates if need be, and the broker's fresh
// description of it, which has the broker's clock.
func (l *scheduleLock) open(ctx context.Context) (jetstream.KeyValue, *jetstream.StreamInfo, error) {
	streamName := "KV_" + l.bucket
	stream, err := l.js.Stream(ctx, streamName)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if l.kv.Swap(nil) != nil {
			l.log.Warn("the schedule lock's bucket is gone, with its claims; creating it anew")
		}
		_, err = l.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: l.bucket, Description: "The latest due times of poolfx's fleet-wide jobs"})
		if err != nil && !errors.Is(err, jetstream.ErrBucketExists) {
			return nil, nil, fmt.Errorf("creating the bucket: %w", err)
		}
		stream, err = l.js.Stream(ctx, streamName)
	}
	if err != nil {
		return nil, nil, fmt.Errorf("asking about the bucket: %w", err)
	}
	info := stream.CachedInfo()
	if info.TimeStamp.IsZero() {
		return nil, nil, errors.New("the server does not tell its time: it must be nats-server 2.10 or later")
	}

	if kv := l.kv.Load(); kv != nil {
		return *kv, info, nil
	}
	kv, err := l.js.KeyValue(ctx, l.bucket)
	if err != nil {
		return nil, nil, fmt.Errorf("opening the bucket: %w", err)
	}
	l.kv.Store(&kv)
	return kv, info, nil
}

// claim is the [schedule.Lock]. It tries again after an error, so that a restart of the
// broker or an election does not cost the whole fleet a run.
func (l *scheduleLock) claim(ctx context.Context, job string, due time.Time) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, claimTimeout)
	defer cancel()
	key, mine := lockKey(job), claim{Due: due.UTC(), ID: rand.Text()}
	var failure error
	for {
		won, err := l.attempt(ctx, key, mine)
		if err == nil {
			return won, nil
		}
		if ctx.Err() == nil || failure == nil { // the end of the time would hide the cause
			failure = err
		}
		pause := attemptPause
		if isOvertaken(err) {
			pause = time.Millisecond // the next read shows who has won
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return false, l.wrap(failure)
		}
	}
}

// attempt reads the job's record and, if the time is free, swaps it for one with the claim.
func (l *scheduleLock) attempt(ctx context.Context, key string, mine claim) (won bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, attemptTimeout)
	defer cancel()
	kv, info, err := l.open(ctx)
	if err != nil {
		return false, err
	}
	var record lockRecord
	entry, err := kv.Get(ctx, key)
	if err == nil {
		err = json.Unmarshal(entry.Value(), &record)
	}
	if err != nil && !errors.Is(err, jetstream.ErrKeyNotFound) {
		return false, fmt.Errorf("reading the key %s: %w", key, err)
	}
	if record.has(mine) { // an earlier attempt was stored, but its answer was lost
		return true, nil
	}
	if !record.add(mine, info.TimeStamp) {
		return false, nil
	}
	value, err := json.Marshal(record)
	if err != nil {
		return false, err
	}
	if err := ctx.Err(); err != nil {
		return false, err
	}

	// Once the write is sent, only this process can run the time. So it waits for the
	// answer even if the app begins to stop.
	writing, cancel := context.WithTimeout(context.WithoutCancel(ctx), attemptTimeout)
	defer cancel()
	if entry == nil {
		_, err = kv.Create(writing, key, value)
	} else {
		_, err = kv.Update(writing, key, value, entry.Revision())
	}
	if err != nil {
		return false, fmt.Errorf("writing the key %s: %w", key, err)
	}
	return true, nil
}

// isOvertaken reports whether a write failed because another process had written the key first.
func isOvertaken(err error) bool {
	const onAReplicatedBucket = 10164 // older versions of nats.go have no name for it
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && (refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence || refusal.ErrorCode == onAReplicatedBucket)
}
