package sizer

import "time"

// A stall is a time in which tasks run but none ends. The downstream may hang, and then
// more workers would only hit it harder when it comes back. But the tasks may also be long
// ones, or be waiting for others that are queued, and then the pool must not stay as it is
// for ever. So it grows by one worker at a time, and ever more slowly.
type stall struct {
	silence time.Duration // since an attempt last ended, or none was running
	added   int           // workers

	hung bool // it is taken for a hang

	rareAfter time.Duration // a stall before then is not: see Stalled
}

// Patience is how long it takes for no task to end before that is a stall.
func (c *Controller) Patience() time.Duration { return duration(max(1, 10*c.usual.underWay())) }

// Stalled reports whether there is a stall, and whether to ignore the tasks that are running.
// Their run times would say how long a hang lasted. Two stalls within a minute mean instead
// that some tasks are that long.
func (c *Controller) Stalled() (stalled, ignoreRunning bool) {
	return c.stall.silence >= c.Patience(), c.stall.hung
}

func (c *Controller) watchStall(s Sample) (stalled bool) {
	k := &c.stall
	if s.Ended.Count > 0 || s.Ignored > 0 || s.Running == 0 {
		*k = stall{rareAfter: k.rareAfter}
		return false
	}
	if k.silence += s.Elapsed; k.silence < c.Patience() {
		return false
	}
	k.hung = k.hung || c.usual.mean > 0 && c.clock > k.rareAfter
	k.rareAfter = c.clock + time.Minute

	size, nth := c.size, float64(k.added+1)
	due := nth * c.Patience().Seconds()
	if c.usual.mean > 0 { // until a task has ended, nothing suggests a hang
		due *= 2 * nth
	}
	if s.Running >= size && k.silence.Seconds() >= due {
		k.added++
		size++
	}
	c.move(s, size, resting, becauseStalled)
	c.skip, c.previous = 0, reading{}
	return true
}
