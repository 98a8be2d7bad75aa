// Package promise holds the result behind an executor.Future. It is a package
// of its own so that commands can make futures too: a pointer to one converts to the other.
package promise

import (
	"context"
	"sync"
	"sync/atomic"
)

// A Source is the work that will complete a Promise.
type Source interface {
	// Help is for a caller that is about to wait for the work, and may have to do it itself.
	// It fails if the work could never be done while that caller waits.
	Help(ctx context.Context) error

	// Cancel asks the work to end early. It may be called at any time and
	// more than once.
	Cancel()
}

// A Keeper is a Source that may dispose of a result that nobody has come for. Its Cancel is
// called even once the result is set.
type Keeper interface {
	// Claim is for a caller that is about to get a result with no error. It fails if that is gone.
	Claim() error
}

// A Promise is a result that is set once. It allocates a channel only for
// callers that need to select on one.
type Promise[T any] struct {
	source  Source
	pending sync.WaitGroup
	ready   atomic.Bool // value and err are set
	read    atomic.Bool // see ErrorRead
	value   T
	err     error

	mu   sync.Mutex
	done chan struct{}
}

// Init must be called once, before any other method.
func (p *Promise[T]) Init(source Source) {
	p.source = source
	p.pending.Add(1)
}

// Complete sets the result and wakes the waiters. It must be called once.
func (p *Promise[T]) Complete(value T, err error) {
	p.value, p.err = value, err
	p.mu.Lock()
	p.ready.Store(true)
	if p.done != nil {
		close(p.done)
	}
	p.mu.Unlock()
	p.pending.Done()
}

// Ready reports whether the result is set.
func (p *Promise[T]) Ready() bool { return p.ready.Load() }

// Cancel tells the source, unless the result is already set and that is no [Keeper].
func (p *Promise[T]) Cancel() {
	p.read.Store(true)
	if _, keeps := p.source.(Keeper); keeps || !p.Ready() {
		p.source.Cancel()
	}
}

// Done returns a channel that is closed once the result is set.
func (p *Promise[T]) Done() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done == nil {
		p.done = make(chan struct{})
		if p.Ready() {
			close(p.done)
		}
	}
	return p.done
}

// Help calls the source's, unless the result is already set.
func (p *Promise[T]) Help(ctx context.Context) error {
	if p.Ready() {
		return nil
	}
	return p.source.Help(ctx)
}

// Get is Help and then Wait.
func (p *Promise[T]) Get(ctx context.Context) (T, error) {
	if err := p.Help(ctx); err != nil {
		return *new(T), err
	}
	return p.Wait(ctx)
}

// Wait returns the result, or ctx's error if ctx ends while there is none.
func (p *Promise[T]) Wait(ctx context.Context) (T, error) {
	switch {
	case p.Ready():
	case ctx.Done() == nil:
		p.pending.Wait()
	default:
		select {
		case <-p.Done():
		case <-ctx.Done():
		}
		if !p.Ready() {
			var zero T
			return zero, ctx.Err()
		}
	}
	if p.err != nil {
		p.read.Store(true)
	} else if keeper, ok := p.source.(Keeper); ok {
		if err := keeper.Claim(); err != nil {
			return *new(T), err
		}
	}
	return p.value, p.err
}

// ErrorRead returns a flag that is set once Wait has returned the result's error, or Cancel has been called.
func (p *Promise[T]) ErrorRead() *atomic.Bool { return &p.read }
