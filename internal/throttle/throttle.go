// Package throttle keeps a storm of events from flooding a log.
package throttle

import (
	"sync"
	"time"
)

// PerSecond is how many events a Gate lets through in one second.
const PerSecond = 10

// A Gate passes the first events of each second and counts the rest. The zero
// value is ready to use.
type Gate struct {
	// LeftOut, unless it is nil, is told at the end of each second how many events were held back in it, so
	// that the last of a storm are counted too. It must be set before the first event.
	LeftOut func(suppressed int)

	mu         sync.Mutex
	opened     time.Time
	passed     int
	suppressed int
	timer      *time.Timer
}

// Pass reports whether to log this event and, if so, how many were held back
// before it that LeftOut has not been told of.
func (g *Gate) Pass() (suppressed int, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	left := time.Second - time.Since(g.opened)
	if left <= 0 {
		g.opened, g.passed = time.Now(), 0
	}
	if g.passed < PerSecond {
		g.passed++
		return g.takeLocked(), true
	}
	if g.suppressed++; g.timer == nil && g.LeftOut != nil {
		g.timer = time.AfterFunc(left, g.Flush)
	}
	return 0, false
}

// Flush tells LeftOut, which must be set, of the events held back so far. It is for a stop.
func (g *Gate) Flush() {
	g.mu.Lock()
	suppressed := g.takeLocked()
	g.mu.Unlock()
	if suppressed > 0 {
		g.LeftOut(suppressed)
	}
}

func (g *Gate) takeLocked() (suppressed int) {
	if g.timer != nil {
		g.timer.Stop()
	}
	suppressed, g.suppressed, g.timer = g.suppressed, 0, nil
	return suppressed
}
