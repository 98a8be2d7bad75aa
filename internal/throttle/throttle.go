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
	mu         sync.Mutex
	opened     time.Time
	passed     int
	suppressed int
}

// Pass reports whether to log this event and, if so, how many were held back
// since the last one that passed.
func (g *Gate) Pass() (suppressed int, ok bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if time.Since(g.opened) >= time.Second {
		g.opened, g.passed = time.Now(), 0
	}
	if g.passed == PerSecond {
		g.suppressed++
		return 0, false
	}
	g.passed++
	suppressed, g.suppressed = g.suppressed, 0
	return suppressed, true
}
