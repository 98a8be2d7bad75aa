package natsfx

import (
	"fmt"
	"time"
)

// keepAlive restarts the broker's ack timer for what is held, at each quarter
// of the ack wait. Quick tasks cost no extra traffic.
//
// It leaves out a hung handler, which is one that still runs though its context
// has ended, and messages that are queued behind nothing but hung handlers. The
// ack wait then takes those messages to another process.
func (p *pump) keepAlive() {
	now, stuck := time.Now(), p.poolIsStuck()
	for d := range p.held {
		c := d.consumer
		wait := ackWait(c.info.Config)
		due := d.aliveAt.Add(wait / 4)
		switch {
		case d.hung || now.Before(due):
		case d.attempt.outlivesContext():
			p.neglectHung(d)
		case d.lease.lapsed():
			d.unindex()
		case d.orphaned:
		case stuck && !d.attempt.claimed.Load():
			d.neglected = true
		case c.verified(due) || now.Sub(due) >= wait/4: // a slow check must not cost the message
			d.aliveAt, d.neglected = now, false
			c.send(d.ackSubject, inProgress, func(err error) {
				if err != nil {
					p.counts.ackErrors.Add(1)
					return
				}
				d.lease.extend(now.Add(wait))
			})
		}
	}
}

func (p *pump) neglectHung(d *delivery) {
	d.hung, d.neglected = true, true
	p.hung.Add(1)
	d.unindex() // so that a new delivery to this process gets a task of its own
	p.report("handler is still running after its context ended, so its message is left to the ack wait", d.fields(nil)...)
	if d.isLast() && !d.orphaned && !p.keep(d) {
		p.log.Error(fmt.Sprintf("hung handler's message is on its last delivery, and sequence %d is lost unless the handler succeeds", d.key.sequence), d.fields(nil)...)
	}
}

// hungInPool returns how many of the pool's workers hung handlers occupy.
func (f *feed) hungInPool() (n int) {
	for _, peer := range f.peers {
		if peer.pool == f.pool {
			n += int(peer.hung.Load())
		}
	}
	return n
}

// poolIsStuck reports whether hung handlers occupy all the pool's workers, and
// a new task would wait for one of those.
func (f *feed) poolIsStuck() bool {
	hung := f.hungInPool()
	if hung == 0 || hung < f.pool.Stats().PoolSize {
		return false
	}
	_, workers := f.pool.Seam().Room()
	return workers == 0
}
