package executor

import (
	"context"
	"math"
	"time"
)

// A broadcast wakes everyone who is waiting for it. Unlike a sync.Cond it can be used in a
// select. Its owner's lock guards it.
type broadcast struct{ c chan struct{} }

// next returns a channel that the next call of wakeAll closes.
func (b *broadcast) next() <-chan struct{} {
	if b.c == nil {
		b.c = make(chan struct{})
	}
	return b.c
}

func (b *broadcast) wakeAll() {
	if b.c != nil {
		close(b.c)
		b.c = nil
	}
}

// signal wakes whoever receives from c, which has a buffer of one.
func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// awaitSignal waits to receive from done, which wins if ctx has ended too.
func awaitSignal(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	}
	select {
	case <-done:
		return nil
	default:
		return ctx.Err()
	}
}

// put sets an element of a map that may be nil.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = make(map[K]V)
	}
	(*m)[key] = value
}

// never is the end of a pool's clock.
const never = time.Duration(math.MaxInt64)

// after adds without overflow.
func after(now, d time.Duration) time.Duration { return now + min(d, never-now) }

// earlier takes the zero time for no limit.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
