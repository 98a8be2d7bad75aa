package natsfx

import (
	"context"
	"errors"
	"math"
	"time"

	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/seam"
)

// A lease must outlast an election, and a process that dies stops its job for as long.
//
//	last renewal ............................ run is cancelled ...... lease lapses
//	0                                         17 s                    20 s
//
// Cancelling loses work, so that is put off until leaseMargin before the job's next time: no other
// process can begin a run sooner. A nightly job thus rides out a long outage of the broker.
const (
	leaseTime   = 20 * time.Second
	leaseMargin = 3 * time.Second
	renewEvery  = 2 * time.Second
)

// A lockLease keeps other processes from running a job while this one does, and then stores the result.
type lockLease struct {
	lock *scheduleLock
	key  string
	turn *seam.Turn
	run  recordedRun   // fixed once the lease has begun
	done chan struct{} // closed when its goroutine ends
}

// begin starts to keep the lease that read shows to be won.
func (l *lockLease) begin(read lockReading) {
	until := read.brokerTime
	if read.record.Running.is(l.run.ID) {
		until = read.record.Running.Until
	}
	l.lock.mu.Lock()
	l.lock.leases[l.key] = l
	l.lock.mu.Unlock()
	go func() {
		defer close(l.done)
		l.keep(read, until)
		l.release()
		l.lock.mu.Lock()
		defer l.lock.mu.Unlock()
		if l.lock.leases[l.key] == l {
			delete(l.lock.leases, l.key)
		}
	}()
}

// keep renews the lease until the run or the app ends. until is by the broker's clock.
func (l *lockLease) keep(read lockReading, until time.Time) {
	interrupt := time.AfterFunc(l.safeFor(read.localTime(until)), l.turn.Interrupt)
	defer interrupt.Stop()
	for {
		select {
		case <-l.turn.Ended:
			return
		case <-l.lock.life.Done():
			return
		case <-time.After(time.Until(read.localTime(until).Add(renewEvery - leaseTime))):
		}
		var held bool
		// This fails only if the run or the app has ended.
		_ = retryLock(l.lock.life, math.MaxInt64, func(error) bool { return !l.hasEnded() }, func(ctx context.Context) error {
			renewed, err := l.lock.bucket.update(ctx, l.key, func(record *lockRecord, brokerTime time.Time) bool {
				held = record.hold(l.run, brokerTime.Add(leaseTime))
				return held
			})
			if err != nil {
				return err
			}
			// Another run can also have a lease because this one's was dropped from the bucket, as by
			// a process of a version without leases. That is no reason to lose this run's work.
			if !held && renewed.brokerTime.After(until) {
				l.turn.Interrupt()
			}
			read, until = renewed, renewed.brokerTime.Add(leaseTime)
			interrupt.Reset(l.safeFor(read.localTime(until)))
			return nil
		})
	}
}

// safeFor returns how long the run may go on if a lease that lapses at the given time is not renewed.
func (l *lockLease) safeFor(lapse time.Time) time.Duration {
	next := l.turn.Job.TimeAfter(lapse.Add(-claimTimeout)) // another process may still be trying to claim it
	return max(0, time.Until(lapse), time.Until(next)) - leaseMargin
}

func (l *lockLease) hasEnded() bool {
	select {
	case <-l.turn.Ended:
		return true
	default:
		return false
	}
}

// result may be called once the run has ended.
func (l *lockLease) result() recordedRun {
	run, result := l.run, l.turn.Result
	if result == nil {
		return run
	}
	run.Began, run.Ended, run.Result = result.Began.UTC(), result.Ended.UTC(), runSucceeded
	if result.Error != nil {
		run.Result, run.ErrorType, run.Error = runFailed, recordedText(result.Error.Type), recordedText(result.Error.Message)
	}
	return run
}

// release ends the lease and stores the run's result. It tries for as long as the app runs, since
// until then the other processes take the run for unfinished.
func (l *lockLease) release() {
	err := retryLock(l.lock.life, math.MaxInt64, isReadable, func(ctx context.Context) error {
		if !l.hasEnded() {
			return errors.New("the app has stopped during the run")
		}
		read, err := l.lock.bucket.update(ctx, l.key, func(record *lockRecord, _ time.Time) bool {
			record.end(l.result())
			return true
		})
		if err == nil {
			l.turn.Job.Show(read.view())
		}
		return err
	})
	if err != nil {
		l.lock.log.Warn("the end of a job's run was not stored, so the fleet will show it as unfinished",
			zap.String("key", l.key), zap.Time("due", l.run.Due), zap.Error(err))
	}
}
