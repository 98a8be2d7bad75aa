package poolfx

import (
	"time"

	"github.com/threadpool/threadpool/internal/access"
)

// A sample is the progress of every pool at one moment of the stop.
type sample struct {
	at    time.Time
	pools map[string]access.Progress
}

func (d *drain) sample() sample { return sample{time.Now(), d.pools.Progress()} }

// arrived counts the outside work that all the pools have seen during the stop.
func (s sample) arrived() (n uint64) {
	for _, p := range s.pools {
		n += p.Arrived
	}
	return n
}

// comparableTo returns s as it would be if the pools that were removed before the later
// sample had been removed already. A name then stands for the same pool in both samples, or
// is not in s, and no count goes down from one to the other.
func (s sample) comparableTo(later sample) sample {
	pools, removed := make(map[string]access.Progress, len(later.pools)), s.pools[access.RemovedPools]
	for name, p := range s.pools {
		if later.pools[name].Serial == p.Serial {
			pools[name] = p
		} else {
			removed.AddTotals(p)
		}
	}
	pools[access.RemovedPools] = removed
	return sample{s.at, pools}
}

// An outlook follows one flush, to tell when waiting has stopped being of use.
type outlook struct {
	first, last sample
	samples     int
	arrivedAt   time.Time // when outside work was last seen to arrive
	shrankAt    time.Time // when a pool's marked tasks were last seen to make progress
	ranges      map[string]markedRange
	steady      time.Duration // see markedRange
}

// A markedRange is the most marked tasks that a pool has had, and the fewest
// since then. Follow-up work may raise the count before it falls. A task that
// resubmits itself for ever makes it waver, and that must not pass for progress.
// So a fall counts only if it is to a new low, or if the count has not risen for
// the time that the outlook calls steady.
type markedRange struct {
	high, low int
	roseAt    time.Time
}

func newOutlook(first sample, patience time.Duration) *outlook {
	o := &outlook{first: first, last: first, shrankAt: first.at, ranges: make(map[string]markedRange), steady: patience / 4}
	for name, p := range first.pools {
		o.ranges[name] = markedRange{p.Marked, p.Marked, first.at}
	}
	return o
}

func (o *outlook) add(s sample) {
	o.forgetRemoved(s)
	if s.arrived() > o.last.arrived() {
		o.arrivedAt = s.at
	}
	for name, p := range s.pools {
		r, was := o.ranges[name], o.last.pools[name].Marked
		switch {
		case p.Marked > r.high:
			r = markedRange{p.Marked, p.Marked, s.at}
		case p.Marked > was:
			r.roseAt = s.at
		case p.Marked < r.low, p.Marked < was && s.at.Sub(r.roseAt) >= o.steady:
			r.low, o.shrankAt = min(r.low, p.Marked), s.at
		}
		o.ranges[name] = r
	}
	o.last = s
	o.samples++
}

// forgetRemoved forgets the pools that have been removed since the last sample. Their
// marked tasks have ended, which is progress.
func (o *outlook) forgetRemoved(s sample) {
	for name, p := range o.last.pools {
		if s.pools[name].Serial != p.Serial {
			if delete(o.ranges, name); p.Marked > 0 {
				o.shrankAt = s.at
			}
		}
	}
	o.first, o.last = o.first.comparableTo(s), o.last.comparableTo(s)
}

func (o *outlook) elapsed() time.Duration { return o.last.at.Sub(o.first.at) }

// producerIsLive reports whether outside work is still arriving, and is more
// than the last request of a producer that has just been told to stop.
func (o *outlook) producerIsLive() bool {
	const samplesToJudge = 3
	return o.samples >= samplesToJudge && o.last.arrived() >= o.first.arrived()+2 && o.last.at.Sub(o.arrivedAt) <= o.elapsed()/3
}

// overloaded returns the pools that the flush should stop waiting for, if any.
//
// The hook that a flush holds back may be the one that stops the producer. While
// the flush waits, that producer refills the queue, and the next flush has as much
// to do in less time:
//
//	wait:      |-- this flush --|hook|-- next flush ------|   cutoff comes first
//	give way:  |-|hook|-- next flush --|                      all is done in time
//
// Giving way runs a hook early, so the flush does it only if the time left would
// not cover this flush and the next one, that one counted reserve times over.
func (o *outlook) overloaded(cutoff time.Time, reserve float64) (pools []string) {
	if !o.producerIsLive() {
		return nil
	}
	hopeless := false
	for name := range o.last.pools {
		this, next := o.forecast(name)
		if this > 0 && next >= this/4 { // the producer keeps this backlog up
			pools = append(pools, name)
			hopeless = hopeless || this+reserve*next > cutoff.Sub(o.last.at).Seconds()
		}
	}
	if !hopeless {
		return nil
	}
	return pools
}

// forecast returns how many more seconds this flush needs for a pool, and how
// many the next one will need then. Both are 0 if there is nothing to go by.
func (o *outlook) forecast(pool string) (this, next float64) {
	from, now, seconds := o.first.pools[pool], o.last.pools[pool], o.elapsed().Seconds()
	var perSecond float64
	switch ran := float64(now.Ran - from.Ran); {
	case !now.Flushing || now.Active == 0:
		return 0, 0
	case ran >= float64(now.Active): // with fewer, the workers may just be about to finish together
		perSecond = ran / seconds
	case now.MeanRun > 0:
		perSecond = float64(now.Active) / now.MeanRun.Seconds()
	default:
		return 0, 0
	}
	this = float64(now.Marked) / perSecond
	queued := float64(now.Queued) + float64(now.Queued-from.Queued)/seconds*this
	if now.QueueCapacity >= 0 {
		queued = min(queued, float64(now.QueueCapacity))
	}
	return this, queued / perSecond
}
