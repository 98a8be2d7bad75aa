package natsfx

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/fx"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/executor/schedule"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/poolfx/internal/telemetry"
)

// ScheduleLock provides the app's [schedule.Lock], so that each due time of a job with
// OncePerFleet runs in at most one of the processes that name the same key-value bucket.
// The app provides the connection, as for [Feed].
//
// The winner holds a lease until its run ends, and meanwhile no process wins another of the
// job's times. A lease lapses 20 seconds after it was last renewed. If that could let another
// process begin a run, this one's is cancelled first, with [schedule.ErrLeaseLost]. The
// bucket also records how runs end, which each process shows in [schedule.Stats.Fleet].
// A caller other than a job holds the lease until its context ends, and takes none with a
// context that cannot end.
//
// The bucket is created at start if it does not exist: on disk, and with three replicas if
// the cluster has room for them. One that the app's operator has made is used as it is. An
// unreachable server fails Start. Later, a process tries for 15 seconds to claim a time,
// which outlasts an election, and then skips it.
//
// No time runs twice while the clocks of the processes and the broker agree within 30
// minutes, however late a process asks. A process whose clock is further ahead may run
// times that the others run again, but does not stop them. docs/fleet.md has the
// bucket's format and the permissions that the lock needs.
func ScheduleLock(bucket string) fx.Option {
	return fx.Options(
		fx.Provide(func(in lockParams) (schedule.Lock, error) {
			l, err := newScheduleLock(bucket, in)
			if err != nil {
				return nil, lockError(bucket, err)
			}
			in.Lifecycle.Append(fx.Hook{OnStart: l.start, OnStop: l.stop})
			return l.claim, nil
		}),
		fx.Invoke(func(schedule.Lock) {}),
	)
}

type lockParams struct {
	fx.In
	Lifecycle fx.Lifecycle
	Registry  *executor.Registry  `optional:"true"`
	Conn      *nats.Conn          `optional:"true"`
	JetStream jetstream.JetStream `optional:"true"`
	Log       telemetry.Loggers
}

const (
	// A cluster takes up to nine seconds to elect a leader, and the client may have to reconnect.
	claimTimeout     = 15 * time.Second
	lockStartTimeout = 12 * time.Second // less than fx's, whose error would not name the cause

	lockStopTimeout = 2 * time.Second // for the results of the last runs to be stored
)

type scheduleLock struct {
	bucket   *lockBucket
	registry *executor.Registry // nil if the app has none
	log      *zap.Logger
	process  string

	life    context.Context // ends at the stop
	endLife context.CancelFunc
	watcher sync.WaitGroup

	mu     sync.Mutex
	leases map[string]*lockLease    // by key, the latest lease, until its end is in the bucket
	jobs   map[seam.FleetJob]string // the jobs that are shown their records, and their keys
}

func newScheduleLock(bucket string, in lockParams) (*scheduleLock, error) {
	js, err := jetStreamOf(in.JetStream, in.Conn)
	if err != nil {
		return nil, err
	}
	if !bucketName.MatchString(bucket) {
		return nil, errors.New("a bucket's name must consist of letters, digits, - and _")
	}
	host, _ := os.Hostname() // it is only for people to read
	l := &scheduleLock{
		registry: in.Registry, log: in.Log.Named("natsfx").With(zap.String("bucket", bucket)), process: fmt.Sprintf("%s:%d", host, os.Getpid()),
		leases: make(map[string]*lockLease), jobs: make(map[seam.FleetJob]string),
	}
	l.bucket = newLockBucket(bucket, js, l.log)
	l.life, l.endLife = context.WithCancel(context.Background())
	return l, nil
}

func lockError(bucket string, err error) error {
	return fmt.Errorf("natsfx.ScheduleLock(%q): %w", bucket, err)
}

func (l *scheduleLock) start(ctx context.Context) error {
	if err := l.bucket.prepare(ctx); err != nil {
		return lockError(l.bucket.name, err)
	}
	l.watcher.Go(l.watch)
	return nil
}

// stop comes after the runs have been drained, and before the connection closes.
func (l *scheduleLock) stop(ctx context.Context) error {
	defer context.AfterFunc(ctx, l.endLife)()
	defer time.AfterFunc(lockStopTimeout, l.endLife).Stop()
	l.mu.Lock()
	leases := slices.Collect(maps.Values(l.leases))
	l.mu.Unlock()
	for _, lease := range leases {
		<-lease.done
	}
	l.endLife()
	l.watcher.Wait()
	return nil
}

// claim is the [schedule.Lock]. It tries again after an error, so that a restart of the
// broker or an election does not cost the whole fleet a run.
func (l *scheduleLock) claim(ctx context.Context, job string, due time.Time) (won bool, _ error) {
	key, mine, turn := lockKey(job), claim{Due: due.UTC(), ID: rand.Text()}, seam.TakeTurn(ctx)
	if turn == nil {
		turn = &seam.Turn{Job: noJob{}, Ended: ctx.Done(), Interrupt: func() {}}
	}
	mine.Next = turn.Job.TimeAfter(due).UTC()
	lease := &lockLease{lock: l, key: key, turn: turn, done: make(chan struct{})}
	l.mu.Lock()
	l.jobs[turn.Job] = key // a function that wraps the lock may have changed the name
	previous := l.leases[key]
	l.mu.Unlock()

	var read lockReading
	err := retryLock(ctx, claimTimeout, isReadable, func(ctx context.Context) (err error) {
		read, err = l.bucket.update(ctx, key, func(record *lockRecord, brokerTime time.Time) (write bool) {
			if won = record.has(mine); won { // an earlier attempt was stored, but its answer was lost
				return false
			}
			if previous != nil && previous.hasEnded() { // its own write may still be on its way
				record.end(previous.result())
			}
			missed := turn.Job.Missed(record.covered(), due)
			if won = record.Running == nil && record.add(mine, brokerTime); !won {
				return false
			}
			if !missed.IsZero() && record.Latest.ID == mine.ID { // a clock that is far ahead has missed nothing
				record.Missed = missed.UTC()
			}
			if turn.Ended != nil {
				lease.run = recordedRun{Due: mine.Due, ID: mine.ID, Process: l.process, Began: time.Now().UTC()}
				record.hold(lease.run, brokerTime.Add(leaseTime))
			}
			return true
		})
		return err
	})
	if err != nil {
		return false, lockError(l.bucket.name, err)
	}
	turn.Job.Show(read.view())
	if won && turn.Ended != nil {
		lease.begin(read)
	}
	return won, nil
}

// noJob stands in for the job when something else calls the lock.
type noJob struct{}

func (noJob) TimeAfter(time.Time) time.Time   { return time.Time{} }
func (noJob) Missed(_, _ time.Time) time.Time { return time.Time{} }
func (noJob) Show(seam.FleetRecord)           {}
func (noJob) Stopped() bool                   { return true }
