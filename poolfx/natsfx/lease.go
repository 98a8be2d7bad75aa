package natsfx

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

var errLapsed = errors.New("the broker has confirmed no progress for AckWait, so another process may have the message")

// A lease is the time for which a partition's message is certain to be this process's alone. After
// it, others may have handled the message and those behind it, so to go on would break the order.
// It has a timer of its own, because a broker that does not read can block the pump.
//
// A message of a feed without partitions has a nil lease, which never lapses.
type lease struct {
	ctx   context.Context // ends at the lapse
	lapse func()
	timer *time.Timer
	until atomic.Pointer[time.Time]
}

func newLease(until time.Time) *lease {
	l := new(lease)
	l.ctx, l.lapse = context.WithCancel(context.Background())
	l.until.Store(&until)
	l.timer = time.AfterFunc(time.Until(until), l.lapse)
	return l
}

// lapsed reads the clock, as the timer may be late: in a process that was suspended, for one.
func (l *lease) lapsed() bool {
	if l == nil {
		return false
	}
	if time.Now().After(*l.until.Load()) {
		l.lapse()
	}
	return l.ctx.Err() != nil
}

// extend does nothing once the lease has lapsed.
func (l *lease) extend(until time.Time) {
	if l != nil && !l.lapsed() && l.timer.Stop() {
		l.until.Store(&until)
		l.timer.Reset(time.Until(until))
	}
}

func (l *lease) release() {
	if l != nil {
		l.timer.Stop()
	}
}
