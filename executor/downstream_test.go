package executor_test

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/threadpool/threadpool/executor"
)

// pastItsSlots is what a downstream does with more calls than it has slots.
type pastItsSlots int

const (
	queues    pastItsSlots = iota // they wait their turn
	thrashes                      // they wait, and each call takes longer the more there are
	failsFast                     // they fail
	noLimit                       // it has as many slots as it needs
)

var errDownstream = errors.New("the downstream failed")

// A downstream is what the tasks of a simulated load call. It must be made in a bubble.
type downstream struct {
	past pastItsSlots

	mu        sync.Mutex
	slots     int
	slowdown  float64
	hungUntil time.Time
	calls     int // in progress, with a slot or not
	serving   int
	line      []chan struct{}
	seen      callTotals
}

type callTotals struct {
	succeeded, failed, peak int
	took, work              time.Duration // of the calls that got a slot: in all, and had there been no congestion
}

func newDownstream(past pastItsSlots, slots int) *downstream {
	return &downstream{past: past, slots: slots, slowdown: 1}
}

// change edits the downstream while it is in use.
func (d *downstream) change(edit func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	edit()
	for len(d.line) > 0 && d.serving < d.slots {
		d.serving++
		close(d.line[0])
		d.line = d.line[1:]
	}
}

func (d *downstream) totals() callTotals {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.seen
}

// task returns a call that needs a slot for so long.
func (d *downstream) task(work time.Duration, fails bool) executor.Task {
	return func(ctx context.Context) error {
		// Calls that start at one instant then arrive in an order that the seed decides.
		time.Sleep(work % (50 * time.Microsecond))
		began, turn, refused := time.Now(), make(chan struct{}), false
		d.change(func() {
			if refused = d.past == failsFast && d.calls >= d.slots; refused {
				d.seen.failed++
				return
			}
			d.calls++
			d.seen.peak = max(d.seen.peak, d.calls)
			if d.past == noLimit {
				d.serving++
				close(turn)
			} else {
				d.line = append(d.line, turn)
			}
		})
		if refused {
			time.Sleep(time.Millisecond)
			return errDownstream
		}

		<-turn
		var needed, takes time.Duration
		d.change(func() {
			needed = time.Duration(float64(work) * d.slowdown)
			if takes = needed; d.past == thrashes && d.calls > d.slots {
				takes = needed * time.Duration(d.calls) / time.Duration(d.slots)
			}
			takes += max(0, time.Until(d.hungUntil))
		})
		if ctx.Err() == nil {
			time.Sleep(takes)
		}
		d.change(func() {
			d.calls, d.serving = d.calls-1, d.serving-1
			d.seen.took, d.seen.work = d.seen.took+time.Since(began), d.seen.work+needed
			if fails {
				d.seen.failed++
			} else {
				d.seen.succeeded++
			}
		})
		if fails {
			return errDownstream
		}
		return nil
	}
}
