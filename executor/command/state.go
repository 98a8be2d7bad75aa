package command

import (
	"fmt"
)

// State is the position of a command's circuit breaker.
type State int

// A breaker goes from Closed to Open to HalfOpen, and from there to either.
const (
	Closed   State = iota // admits every call
	Open                  // refuses every call, until one comes after the sleep window
	HalfOpen              // admits one probe at a time
)

// String returns "CLOSED", "OPEN" or "HALF_OPEN".
func (s State) String() string {
	if s < Closed || s > HalfOpen {
		return fmt.Sprintf("State(%d)", int(s))
	}
	return [...]string{"CLOSED", "OPEN", "HALF_OPEN"}[s]
}

// WithStateListener adds a function that is told of each change of the
// breaker's state, forced ones included. Changes come one at a time and in
// order. The listener runs under no lock, so it may use the command, but often
// on a caller's goroutine, so it should be quick. Its panic is logged.
func WithStateListener(listener func(name string, from, to State)) Option {
	return func(o *options) {
		if listener != nil {
			o.listeners = append(o.listeners, listener)
		}
	}
}

// announce tells the listeners of the changes so far, unless another goroutine
// is doing so. Whatever may have moved the breaker calls it, as soon as it is
// somewhere that user code may run.
func (c *Command) announce() {
	for c.breaker.moved.Load() {
		c.mu.Lock()
		if c.announcing {
			c.mu.Unlock()
			return
		}
		c.announcing = true
		changes := c.breaker.takeChanges()
		c.mu.Unlock()
		c.tell(changes)
	}
}

func (c *Command) tell(changes []change) {
	defer func() { // also after runtime.Goexit
		c.mu.Lock()
		c.announcing = false
		c.mu.Unlock()
	}()
	for _, change := range changes {
		for _, listener := range c.listeners {
			func() {
				defer func() {
					if v := recover(); v != nil {
						_ = c.recovered("state listener", v) // logged, and there is no one to return it to
					}
				}()
				listener(c.name, change.from, change.to)
			}()
		}
	}
}
