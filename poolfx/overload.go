package poolfx

import (
	"time"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/access"
)

// watchOverload has a flush give up on the pools for which waiting does more
// harm than good. It still waits for the others.
//
// The hook that the flush holds back may be the one that stops the producer.
// Under overload the queues grow for as long as the flush waits, and the next
// flush has more to do in less time. Giving up at once fails this flush, but
// lets the next one, before the database closes, succeed.
func (d *drain) watchOverload(deadline, cutoff time.Time) (stop func()) {
	const samplesToJudge = 3
	trends := make(map[*executor.Pool]*trend)
	return every(max(time.Until(deadline)/50, 5*time.Millisecond), func() {
		var growing []*executor.Pool
		var total outlook
		for _, p := range d.registry.Pools() {
			if trends[p] == nil {
				trends[p] = new(trend)
			}
			if t := trends[p]; t.add(loadOf(p)) >= samplesToJudge {
				growing = append(growing, p)
				total.add(t.first, t.last)
			}
		}
		if total.hopeless(time.Until(deadline).Seconds(), time.Until(cutoff).Seconds()) {
			for _, p := range growing {
				d.pools.Skip(p.Name())
			}
		}
	})
}

// load is a sample of one pool.
type load struct {
	at                           time.Time
	queued, completed, unflushed float64
}

func loadOf(p *executor.Pool) load {
	s := p.Stats()
	return load{time.Now(), float64(s.Queued), float64(s.Completed), float64(access.PoolOf(p).Unflushed())}
}

// A trend is a run of samples whose backlog is above the first's.
type trend struct {
	first, last load
	length      int
}

// add returns the length of the run.
func (t *trend) add(l load) int {
	if t.first.at.IsZero() || l.queued <= t.first.queued {
		*t = trend{first: l}
		return 0
	}
	t.last = l
	t.length++
	return t.length
}

// An outlook sums up pools whose backlog grows, since one may feed another.
// Its rates are in tasks a second.
type outlook struct {
	queued, unflushed                  float64
	growthRate, flushRate, serviceRate float64
}

func (o *outlook) add(from, to load) {
	elapsed := to.at.Sub(from.at).Seconds()
	o.queued += to.queued
	o.unflushed += to.unflushed
	o.growthRate += (to.queued - from.queued) / elapsed
	o.flushRate += (from.unflushed - to.unflushed) / elapsed
	o.serviceRate += (to.completed - from.completed) / elapsed
}

// hopeless reports whether this flush will miss its deadline or leave the next
// one too much, given the seconds to each limit. With no progress to measure it
// says no: one long task may be about to end.
func (o *outlook) hopeless(toDeadline, toCutoff float64) bool {
	const margin = 1.25 // a wrong yes costs an error from Stop; a wrong no costs tasks
	if o.flushRate <= 0 || o.serviceRate <= 0 {
		return false
	}
	thisFlush := o.unflushed / o.flushRate
	nextFlush := (o.queued + o.growthRate*thisFlush) / o.serviceRate
	return thisFlush > toDeadline || nextFlush*margin > (toCutoff-thisFlush)/2
}
