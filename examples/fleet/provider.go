package main

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"
)

var errDeclined = errors.New("the card was declined")

// A provider stands for a payment service. A real one takes the order's ID as an idempotency key,
// since a message can come twice.
type provider struct {
	hasDeclined atomic.Bool
	charged     atomic.Int64
}

func newProvider() *provider { return new(provider) }

// charge declines order 13 once, as if its customer then mended their card.
func (p *provider) charge(ctx context.Context, o order) error {
	select {
	case <-time.After(50 * time.Millisecond):
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if o.ID == 13 && !p.hasDeclined.Swap(true) {
		return fmt.Errorf("order %d: %w", o.ID, errDeclined)
	}
	p.charged.Add(1)
	return nil
}
