package executor

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/threadpool/threadpool/internal/histogram"
)

// Stats is a snapshot of a pool. In every snapshot,
//
//	Accepted == Completed + Dropped + Active + Queued
type Stats struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	State State

	// Gauges.
	PoolSize        int // workers
	LargestPoolSize int // the most workers there have been
	Limit           int // how many tasks may run at once: MaxPoolSize, unless the pool is adaptive
	Active          int // accepted tasks that have a worker
	Queued          int // accepted tasks that do not
	Deferred        int // those of Queued that wait for their key, a delay or a backoff
	Blocked         int // submitters that wait for room under Block

	// What the deferred tasks wait for. These add up to Deferred.
	BehindKeys int // an earlier task of their key, whether or not they have a delay too
	InBackoff  int // their next attempt
	Delayed    int // the end of their Delay
	Batches    int // more items, or their turn; they take no room in the queue

	// Counters.
	Accepted  uint64
	Completed uint64 // accepted tasks that ran, whatever their result
	Failed    uint64 // completed tasks that returned an error or panicked
	Dropped   uint64 // accepted tasks that were evicted, expired, cancelled or stopped before they ran, or in a backoff
	Rejected  uint64 // submissions that were refused, discarded or run by the submitter
	Retried   uint64 // attempts after a task's first
	Expired   uint64 // those of Dropped that waited too long
	Evicted   uint64 // those of Dropped that DiscardOldest pushed out
	CallerRan uint64 // those of Rejected that their submitters have run

	// Of each attempt that has ended, unless timing is off. The wait is counted from when the
	// task could have started, and so leaves out its key, delay and backoff.
	QueueWait Histogram
	RunTime   Histogram
}

// Stats returns a consistent snapshot. Its cost does not depend on the size of
// the pool or its queue.
func (p *Pool) Stats() Stats {
	now := p.now()
	p.lock()
	defer p.unlock()
	d := &p.deferred
	active, queued := p.inFlightLocked()
	s := Stats{
		State:           p.state,
		PoolSize:        len(p.workers),
		LargestPoolSize: p.largest,
		Limit:           p.limit,
		Active:          active,
		Queued:          queued,
		Blocked:         p.blocked.count(),
		Deferred:        p.deferred.count,
		BehindKeys:      d.keys.behind,
		InBackoff:       d.inBackoff,
		Delayed:         d.bounded() - d.keys.behind - d.inBackoff,
		Batches:         d.batches,
		Evicted:         p.ended.evicted,
		CallerRan:       p.ended.callerRan,
		Retried:         p.ended.retried,
		Expired:         p.ended.expired,
		Accepted:        p.accepted,
		Completed:       p.ended.completed.ran,
		Failed:          p.ended.completed.failed,
		Dropped:         p.ended.dropped,
		Rejected:        p.rejected,
	}
	if p.tracker.closing.Load() {
		s.State = max(s.State, Shutdown)
	}
	p.ended.waits.Age(now)
	p.ended.runs.Age(now)
	s.QueueWait, s.RunTime = Histogram(p.ended.waits), Histogram(p.ended.runs)
	return s
}

// inFlightLocked counts the accepted tasks that have a worker, or one coming for them, and those that do not.
func (p *Pool) inFlightLocked() (active, queued int) {
	queued = max(0, p.backlogLocked())
	return p.busy + p.inline + p.queuedLocked() - queued, queued + p.deferred.count
}

// endings counts the tasks that are over. takeMu guards it.
type endings struct {
	// Every task writes these. They come first to share cache lines with takeMu.
	completed   results
	runs, waits histogram.Histogram

	dropped uint64
	expired uint64 // part of dropped
	evicted uint64 // likewise
	retried uint64

	callerRan uint64
}

type results struct{ ran, failed uint64 }

func (r *results) add(err error) {
	r.ran++
	if err != nil {
		r.failed++
	}
}

// record counts an attempt of an accepted task.
func (e *endings) record(r *runner, now time.Duration) {
	if !r.afterwards.retry {
		e.completed.add(r.err)
	}
	if r.started != 0 && now != 0 {
		e.waits.Record(r.wait, now)
		e.runs.Record(max(0, now-r.started), now)
	}
}

// Worker is a snapshot of one worker.
type Worker struct {
	_ [0]func() // not comparable, so that it can gain any kind of field

	Name        string
	GoroutineID uint64        // as tracebacks show it; 0 until the goroutine has started
	Busy        bool          // it has a task
	RunningFor  time.Duration // since that task started; 0 if timing is off

	// LongLived says that the task is a loop, which is meant to run until the app stops: it
	// called [UntilDrain], or was submitted without options in the OnStart of an fx hook that
	// has an OnStop.
	LongLived bool
}

// Workers returns the pool's workers, with shorter names first so that numbers
// are in order. In a large pool, different workers are seen at slightly
// different times.
func (p *Pool) Workers() []Worker {
	p.takeMu.Lock()
	workers := slices.Clone(p.workers)
	p.takeMu.Unlock()

	all := make([]Worker, 0, len(workers))
	for batch := range slices.Chunk(workers, 256) { // so as not to stall the pool
		p.takeMu.Lock()
		now := p.now()
		for _, w := range batch {
			info := Worker{
				Name:        w.name,
				GoroutineID: w.goroutine.Load(),
				Busy:        w.running,
				LongLived:   w.longLived || w.owner != 0,
			}
			if w.running && w.started != 0 {
				info.RunningFor = now - w.started
			}
			all = append(all, info)
		}
		p.takeMu.Unlock()
	}
	slices.SortFunc(all, func(a, b Worker) int {
		return cmp.Or(cmp.Compare(len(a.Name), len(b.Name)), cmp.Compare(a.Name, b.Name))
	})
	return all
}

// A Histogram is a snapshot of durations, counted in ten buckets a decade from
// 1 µs to 1000 s. The zero value is empty.
type Histogram histogram.Histogram

// Count returns the number of durations.
func (h Histogram) Count() uint64 { return (*histogram.Histogram)(&h).Count() }

// SumSeconds returns their total, which can exceed what a Duration holds.
func (h Histogram) SumSeconds() float64 { return (*histogram.Histogram)(&h).SumSeconds() }

// Mean returns their average, or 0 if there are none.
func (h Histogram) Mean() time.Duration { return (*histogram.Histogram)(&h).Mean() }

// Max returns the longest, or 0 if there are none.
func (h Histogram) Max() time.Duration { return (*histogram.Histogram)(&h).Max() }

// Quantile estimates the duration that the share q of them do not exceed: 0.99
// gives the 99th percentile. The estimate is in the same bucket as the true
// value, so from 1 µs up it is off by a third at most.
func (h Histogram) Quantile(q float64) time.Duration {
	return (*histogram.Histogram)(&h).Quantile(q)
}

// Buckets yields each bucket's upper bound, ascending, with the number of
// durations that do not exceed it.
func (h Histogram) Buckets() iter.Seq2[time.Duration, uint64] {
	return (*histogram.Histogram)(&h).Buckets()
}
