package command

import (
	"container/heap"
	"slices"
	"time"
)

// deadlines holds each call until it frees its slot or its timeout has passed, and keeps one timer for them
// all. The timer is not stopped when a call ends, so calls that end in time never touch it. Command.mu guards it.
type deadlines struct {
	calls   callHeap
	onTimer func()
	timer   *time.Timer
	due     time.Duration // when the timer fires, or never
	closed  bool
}

func (d *deadlines) init(onTimer func()) { d.onTimer, d.due = onTimer, never }

func (d *deadlines) add(k *call, now time.Duration) {
	heap.Push(&d.calls, k)
	d.arm(now)
}

// remove does nothing if k is not in the heap.
func (d *deadlines) remove(k *call) {
	if k.index < len(d.calls) && d.calls[k.index] == k {
		heap.Remove(&d.calls, k.index)
	}
	if d.closed {
		d.close()
	}
}

// arm makes the timer fire no later than the first call expires.
func (d *deadlines) arm(now time.Duration) {
	if len(d.calls) == 0 || d.calls[0].ctx.expires >= d.due {
		return
	}
	d.due = d.calls[0].ctx.expires
	if d.timer == nil {
		d.timer = time.AfterFunc(d.due-now, d.onTimer)
	} else {
		d.timer.Reset(d.due - now)
	}
}

// fired removes the calls that have expired, and sets the timer for the rest.
func (d *deadlines) fired(now time.Duration) (expired []*call) {
	for len(d.calls) > 0 && d.calls[0].ctx.expires <= now {
		expired = append(expired, d.calls[0])
		d.remove(d.calls[0])
	}
	d.due = never
	d.arm(now)
	return expired
}

// close has the timer stopped once no call is left. The runtime would keep it, and so the command
// and its pool, until it was due.
func (d *deadlines) close() {
	if d.closed = true; len(d.calls) == 0 && d.timer != nil {
		d.timer.Stop()
		d.due = never
	}
}

func (c *Command) expire() {
	c.mu.Lock()
	expired := c.deadlines.fired(c.now())
	for _, k := range expired {
		k.leaveQueue()
		if k.hung = k.startedInTime(); k.hung {
			c.hung++
		}
	}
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

// A callHeap implements [heap.Interface], with the first call to expire on top. Calls do not
// come in that order once Timeout has been lowered.
type callHeap []*call

func (h *callHeap) Len() int           { return len(*h) }
func (h *callHeap) Less(i, j int) bool { return (*h)[i].ctx.expires < (*h)[j].ctx.expires }

func (h *callHeap) Swap(i, j int) {
	calls := *h
	calls[i], calls[j] = calls[j], calls[i]
	calls[i].index, calls[j].index = i, j
}

func (h *callHeap) Push(x any) {
	k := x.(*call)
	k.index = len(*h)
	*h = append(*h, k)
}

func (h *callHeap) Pop() any {
	calls, last := *h, len(*h)-1
	k := calls[last]
	calls[last] = nil
	*h = calls[:last]
	if cap(calls) > 1024 && last < cap(calls)/4 { // give back what a backlog took
		*h = slices.Clone(*h)
	}
	return k
}
