package main

import (
	"context"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"go.uber.org/fx"

	"github.com/threadpool/threadpool/poolfx/natsfx"
)

// A journal stands for the database: it must be open while any handler runs.
type journal struct{ *os.File }

func openJournal(lc fx.Lifecycle, f flags) (journal, error) {
	file, err := os.OpenFile(f.journal, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o644)
	if err != nil {
		return journal{}, err
	}
	lc.Append(fx.StopHook(file.Close))
	return journal{file}, nil
}

// billing is the handler.
type billing struct {
	journal journal
	work    time.Duration
	handled atomic.Int64
}

func newBilling(j journal, f flags) *billing { return &billing{journal: j, work: f.work} }

func (b *billing) Handle(ctx context.Context, msg natsfx.Message) error {
	order, err := strconv.Atoi(string(msg.Data))
	if err != nil {
		return fmt.Errorf("%w: %w", natsfx.ErrPoison, err)
	}
	select {
	case <-time.After(b.work): // a call to a payment service, say
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if _, err := fmt.Fprintln(b.journal, order); err != nil {
		return err
	}
	b.handled.Add(1)
	return nil
}
