package command

import (
	"time"
)

// deadlines lists the calls that have no outcome yet, the first to expire
// first, and keeps one timer for them all. The timer is not stopped when a call
// ends, so calls that end in time never touch it. Command.mu guards it.
type deadlines struct {
	first, last *call
	onTimer     func()
	timer       *time.Timer
	due         time.Duration // when the timer fires, or never
	closed      bool
}

func (d *deadlines) init(onTimer func()) { d.onTimer, d.due = onTimer, never }

func (d *deadlines) add(k *call, now time.Duration) {
	// Calls come in the order they expire in, unless Timeout was just lowered.
	k.prev = d.last
	for k.prev != nil && k.prev.ctx.expires > k.ctx.expires {
		k.prev, k.next = k.prev.prev, k.prev
	}
	d.join(k.prev, k)
	d.join(k, k.next)
	d.arm(now)
}

// remove does nothing if k is not listed.
func (d *deadlines) remove(k *call) {
	if k.prev != nil || d.first == k {
		d.join(k.prev, k.next)
		k.prev, k.next = nil, nil
	}
	if d.closed {
		d.close()
	}
}

// join makes two calls neighbours. nil stands for an end of the list.
func (d *deadlines) join(prev, next *call) {
	if prev == nil {
		d.first = next
	} else {
		prev.next = next
	}
	if next == nil {
		d.last = prev
	} else {
		next.prev = prev
	}
}

// arm makes the timer fire no later than the first call expires.
func (d *deadlines) arm(now time.Duration) {
	if d.first == nil || d.first.ctx.expires >= d.due {
		return
	}
	d.due = d.first.ctx.expires
	if d.timer == nil {
		d.timer = time.AfterFunc(d.due-now, d.onTimer)
	} else {
		d.timer.Reset(d.due - now)
	}
}

// fired removes the calls that have expired, and sets the timer for the rest.
func (d *deadlines) fired(now time.Duration) (expired []*call) {
	for d.first != nil && d.first.ctx.expires <= now {
		expired = append(expired, d.first)
		d.remove(d.first)
	}
	d.due = never
	d.arm(now)
	return expired
}

// close has the timer stopped once no call is left. The runtime would keep it, and so the command
// and its pool, until it was due.
func (d *deadlines) close() {
	if d.closed = true; d.first == nil && d.timer != nil {
		d.timer.Stop()
		d.due = never
	}
}

func (c *Command) expire() {
	c.mu.Lock()
	expired := c.deadlines.fired(c.now())
	c.mu.Unlock()

	unattended := false
	for _, k := range expired {
		k.interrupt(k.lapse())
		unattended = unattended || k.waiter == nil
	}
	if unattended { // its caller is still inside run, maybe for good
		c.announce()
	}
}
