package natsfx

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"
)

var errSurplus = errors.New("the pool is paused, or the message would hold up the stop")

// startsPerSecond returns how many tasks the pool's rate lets start in a second, rounded down.
func (p *pump) startsPerSecond() int {
	if rate := p.pool.Config().Rate; rate > 0 {
		return int(min(rate, math.MaxInt32))
	}
	return math.MaxInt32
}

// unstarted returns how many attempts wait for the pool or in its queue.
func (f *feed) unstarted() int { return int(f.unreturned.Load() - f.running.Load()) }

// giveBackSurplus gives other processes the messages that the pool will not start soon: all if it is
// paused, and in a stop those beyond a second of its rate, and a reserve that has waited for a second.
//
// The broker has no way to take a message back without counting the delivery. So one on its last
// delivery is kept, and never becomes a dead letter for this.
func (p *pump) giveBackSurplus() {
	keep := 0
	if paused, _ := p.slots.Paused(); !paused {
		keep = p.startsPerSecond()
		if len(p.waiting) > 0 && time.Since(p.waiting[0].enqueuedAt) > time.Second {
			keep = min(keep, max(p.share()-int(p.running.Load()), 0))
		}
		if !p.ceasing.taken() || p.unstarted() <= keep {
			return
		}
	}
	for d := range p.held {
		_, rests := p.resting[d]
		switch at := slices.Index(p.waiting, d.attempt); {
		case d.isLast() || d.orphaned:
		case rests:
			delete(p.resting, d)
			p.conclude(d)
		case p.unstarted() <= keep:
		case at >= 0:
			p.waiting = slices.Delete(p.waiting, at, at+1)
			d.attempt.drop(errSurplus)
		default:
			d.attempt.withdraw(context.Canceled) // which the pool does not count as a loss
		}
	}
}
