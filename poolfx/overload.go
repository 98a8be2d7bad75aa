package poolfx

import (
	"context"
	"errors"
	"time"
)

var errOverloaded = errors.New("cut short because the backlog was growing")

// untilHopeless derives from a flush's context one that also ends if waiting
// does more harm than good.
//
// The hook that the flush holds back may be the one that stops the producer.
// Under overload the queues grow for as long as the flush waits, and the next
// flush has more to do in less time. Giving up at once fails this flush, but
// lets the next one, before the database closes, succeed.
func (d *drain) untilHopeless(ctx context.Context, cutoff time.Time) (_ context.Context, stop func()) {
	const samplesToJudge = 3
	deadline, _ := ctx.Deadline()
	ctx, cut := context.WithCancelCause(ctx)

	var first load
	growing := 0 // samples in a row with a backlog above the first's
	stopSampling := every(max(time.Until(deadline)/50, 5*time.Millisecond), func() {
		now := d.load()
		if first.at.IsZero() || now.queued <= first.queued {
			first, growing = now, 0
			return
		}
		if growing++; growing >= samplesToJudge && hopeless(first, now, deadline, cutoff) {
			cut(errOverloaded)
		}
	})
	return ctx, func() {
		stopSampling()
		cut(nil)
	}
}

// load is a sample of all the pools together.
type load struct {
	at                           time.Time
	queued, completed, unflushed float64
}

func (d *drain) load() load {
	l := load{at: time.Now(), unflushed: float64(d.pools.Unflushed())}
	for _, p := range d.registry.Pools() {
		s := p.Stats()
		l.queued += float64(s.Queued)
		l.completed += float64(s.Completed)
	}
	return l
}

// hopeless reports whether, at the rates between two samples, this flush will
// miss its deadline or leave the next one too much. With no progress to measure
// it says no: one long task may be about to end.
func hopeless(from, to load, deadline, cutoff time.Time) bool {
	const margin = 1.25 // a wrong yes costs an error from Stop; a wrong no costs tasks
	elapsed := to.at.Sub(from.at).Seconds()
	flushRate := (from.unflushed - to.unflushed) / elapsed
	serviceRate := (to.completed - from.completed) / elapsed
	if flushRate <= 0 || serviceRate <= 0 {
		return false
	}
	thisFlush := to.unflushed / flushRate
	backlog := to.queued + (to.queued-from.queued)/elapsed*thisFlush
	nextFlush := backlog / serviceRate
	return thisFlush > deadline.Sub(to.at).Seconds() || nextFlush*margin > (cutoff.Sub(to.at).Seconds()-thisFlush)/2
}
