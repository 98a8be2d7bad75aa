package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/threadpool/threadpool/executor/batch"
	"github.com/threadpool/threadpool/poolfx/natsfx"
)

type order struct {
	ID       int    `json:"id"`
	Customer string `json:"customer"`
}

// billing is the feed's handler.
type billing struct {
	provider *provider
	audit    *batch.Batcher[order]
}

func newBilling(p *provider, audit *batch.Batcher[order]) *billing { return &billing{p, audit} }

func (b *billing) Handle(ctx context.Context, msg natsfx.Message) error {
	var o order
	if err := json.Unmarshal(msg.Data, &o); err != nil {
		return fmt.Errorf("%w: %w", natsfx.ErrPoison, err)
	}
	if err := b.provider.charge(ctx, o); errors.Is(err, errDeclined) {
		return fmt.Errorf("%w: %w", natsfx.ErrPoison, err) // a dead letter, so the customer's next order can go on
	} else if err != nil {
		return err // tried again, before the customer's next order
	}
	return b.audit.Add(ctx, o) // the ack waits until the row is written
}
