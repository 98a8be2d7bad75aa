package natsfx

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"
)

var errCannotPause = fmt.Errorf("pausing needs nats-server 2.11 or later, and the consumer is on an older one: %w", errors.ErrUnsupported)

// Pause implements [seam.Feed].
func (f *feed) Pause(ctx context.Context, paused bool) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := f.pause(ctx, paused); err != nil {
		return f.cfg.wrap(err)
	}
	f.log.Info("changed the pause for the whole fleet", zap.Bool("paused", paused))
	return nil
}

func (f *feed) pause(ctx context.Context, paused bool) error {
	// An older server ignores the request. Since the same release as it can pause, a server
	// puts its level in what it says of a consumer.
	isTooOld := func(c *consumer) bool { return c.info.Config.Metadata["_nats.level"] == "" }
	if tooOld, err := f.anyConsumer(ctx, isTooOld); err != nil {
		return err
	} else if tooOld {
		return errCannotPause
	}

	var request struct {
		Until time.Time `json:"pause_until,omitzero"`
	}
	if paused {
		request.Until = time.Now().AddDate(100, 0, 0) // the broker has no pause without an end
	}
	err := inParallel(0, f.cfg.consumers(), func(n int) error {
		return f.api(ctx, f.apiSubject("CONSUMER.PAUSE", f.cfg.Stream, f.cfg.consumerName(n)), request, nil)
	})
	// A cluster replies before the consumer's leader has heard.
	for lags := true; lags && err == nil; {
		lags, err = f.anyConsumer(ctx, func(c *consumer) bool { return c.info.Paused != paused })
	}
	return err
}

// anyConsumer checks the consumers anew, and reports whether one of them matches.
func (f *feed) anyConsumer(ctx context.Context, matches func(*consumer) bool) (bool, error) {
	if err := f.checkAll(ctx); err != nil {
		return false, err
	}
	return onPump(ctx, f, func(p *pump, reply func(bool, error)) { reply(slices.ContainsFunc(p.consumers, matches), nil) })
}
