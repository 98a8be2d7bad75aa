package natsfx

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/seam"
)

const (
	lockReplicas    = 3
	lockDescription = "The latest due times of poolfx's fleet-wide jobs" // stored: it marks a bucket that the lock has made
)

var errNotARecord = errors.New("its value is not a record, so delete the key")

// isReadable reports false for the one error that trying again cannot mend.
func isReadable(err error) bool { return !errors.Is(err, errNotARecord) }

// A lockBucket is the schedule lock's key-value bucket.
type lockBucket struct {
	name  string
	js    jetstream.JetStream
	log   *zap.Logger
	calls lockCalls
	kv    atomic.Pointer[jetstream.KeyValue] // nil until the bucket has been opened
}

func newLockBucket(name string, js jetstream.JetStream, log *zap.Logger) *lockBucket {
	return &lockBucket{name: name, js: js, log: log, calls: make(lockCalls, maxLockCalls)}
}

// prepare makes sure of the bucket at the app's start.
func (b *lockBucket) prepare(ctx context.Context) error {
	var opened openBucket
	err := retryLock(ctx, lockStartTimeout, mayBeAnElection, func(ctx context.Context) (err error) {
		opened, err = b.openOrCreate(ctx)
		return err
	})
	if err != nil {
		return err
	}
	cfg, cluster := opened.info.Config, opened.info.Cluster
	if cfg.MaxAge > 0 || cfg.Storage == jetstream.MemoryStorage {
		b.log.Warn("the schedule lock's bucket has a TTL or is kept in memory, so it can forget a claim and let a time run twice")
	}
	if cluster == nil || cluster.Name == "" || cfg.Replicas >= lockReplicas {
		return nil
	}
	if cfg.Description == lockDescription { // made when the cluster had no room, or by a version that asked for one
		cfg.Replicas = lockReplicas
		if _, err = callBroker(ctx, b.calls, func(ctx context.Context) (jetstream.Stream, error) { return b.js.UpdateStream(ctx, cfg) }); err == nil {
			return nil
		}
	}
	b.log.Warn("the schedule lock's bucket has fewer than three replicas, so the loss of one server can stop all fleet-wide jobs", zap.Error(err))
	return nil
}

// An openBucket is the bucket with the broker's fresh description of it, which has the broker's clock.
type openBucket struct {
	*lockBucket
	store jetstream.KeyValue
	info  *jetstream.StreamInfo
	asked time.Time // just before the broker read its clock
}

func (b *lockBucket) open(ctx context.Context) (openBucket, error) {
	return callBroker(ctx, b.calls, func(ctx context.Context) (openBucket, error) {
		asked := time.Now()
		stream, err := b.js.Stream(ctx, "KV_"+b.name)
		if err != nil {
			return openBucket{}, fmt.Errorf("asking about the bucket: %w", err)
		}
		if stream.CachedInfo().TimeStamp.IsZero() {
			return openBucket{}, errors.New("the server does not tell its time: it must be nats-server 2.10 or later")
		}
		kv := b.kv.Load()
		if kv == nil {
			store, err := b.js.KeyValue(ctx, b.name)
			if err != nil {
				return openBucket{}, fmt.Errorf("opening the bucket: %w", err)
			}
			kv = &store
			b.kv.Store(kv)
		}
		return openBucket{b, *kv, stream.CachedInfo(), asked}, nil
	})
}

func (b *lockBucket) openOrCreate(ctx context.Context) (openBucket, error) {
	opened, err := b.open(ctx)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return opened, err
	}
	if b.kv.Swap(nil) != nil {
		b.log.Warn("the schedule lock's bucket is gone, with its claims; creating it anew")
	}
	// Only the broker knows whether it is a cluster, with enough servers, that allows the account three.
	err = b.create(ctx, lockReplicas)
	if _, refused := errors.AsType[*jetstream.APIError](err); refused && !mayBeAnElection(err) {
		err = b.create(ctx, 1)
	}
	if err != nil {
		return openBucket{}, fmt.Errorf("creating the bucket: %w", err)
	}
	return b.open(ctx)
}

func (b *lockBucket) create(ctx context.Context, replicas int) error {
	_, err := callBroker(ctx, b.calls, func(ctx context.Context) (jetstream.KeyValue, error) {
		return b.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: b.name, Description: lockDescription, Replicas: replicas})
	})
	if errors.Is(err, jetstream.ErrBucketExists) {
		return nil
	}
	return err
}

// A lockReading is a job's record at one moment.
type lockReading struct {
	record   lockRecord
	revision uint64    // 0 if the key does not exist
	asOf     time.Time // the record was no older than this

	brokerTime, asked time.Time // the broker's clock, and this process's just before
}

// localTime converts a time by the broker's clock. The result may be early, but is never late.
func (r lockReading) localTime(t time.Time) time.Time { return r.asked.Add(t.Sub(r.brokerTime)) }

func (r lockReading) view() seam.FleetRecord { return r.record.view(r.asOf) }

func (b openBucket) read(ctx context.Context, key string) (lockReading, error) {
	read := lockReading{asOf: time.Now(), brokerTime: b.info.TimeStamp, asked: b.asked}
	entry, err := callBroker(ctx, b.calls, func(ctx context.Context) (jetstream.KeyValueEntry, error) { return b.store.Get(ctx, key) })
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return read, nil
	}
	if err != nil {
		return read, fmt.Errorf("reading the key %s: %w", key, err)
	}
	if err := json.Unmarshal(entry.Value(), &read.record); err != nil {
		return read, fmt.Errorf("reading the key %s: %w: %w", key, errNotARecord, err)
	}
	read.revision = entry.Revision()
	read.record.expire(read.brokerTime)
	return read, nil
}

// update reads a job's record and, if edit says so, swaps it for the edited one. It fails if another
// process has written the key meanwhile.
func (b *lockBucket) update(ctx context.Context, key string, edit func(record *lockRecord, brokerTime time.Time) (write bool)) (lockReading, error) {
	opened, err := b.openOrCreate(ctx)
	if err != nil {
		return lockReading{}, err
	}
	read, err := opened.read(ctx, key)
	if err != nil || !edit(&read.record, read.brokerTime) {
		return read, err
	}
	value, err := json.Marshal(read.record)
	if err != nil {
		return read, err
	}
	if err := ctx.Err(); err != nil {
		return read, err
	}

	// Once a claim is sent, only this process can run the time. So it waits for the
	// answer even if the app begins to stop.
	revision := read.revision
	_, err = callBroker(context.WithoutCancel(ctx), b.calls, func(ctx context.Context) (uint64, error) {
		if revision == 0 {
			return opened.store.Create(ctx, key, value)
		}
		return opened.store.Update(ctx, key, value, revision)
	})
	if err != nil {
		return read, fmt.Errorf("writing the key %s: %w", key, err)
	}
	read.asOf = time.Now()
	return read, nil
}
