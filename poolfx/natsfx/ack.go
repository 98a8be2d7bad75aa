package natsfx

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"
)

// flushTimeout is how long a stop waits for a broker that may be restarting.
const flushTimeout = 2 * time.Second

// settle tells the broker how d ended.
func (p *pump) settle(d *delivery) {
	delete(p.held, d.key)
	about := func() []zap.Field {
		return []zap.Field{
			zap.String("subject", d.message.Subject), zap.Uint64("sequence", d.key.sequence),
			zap.Int("delivery", d.count), zap.Error(d.err),
		}
	}
	// The last word on a message is never rate-limited: nothing else says which it was.
	var result outcome
	var err error
	switch limit := p.consumer.CachedInfo().Config.MaxDeliver; {
	case d.err == nil:
		result, err = acked, d.latest.Ack()
	case d.poison != "":
		result, err = poisoned, d.latest.TermWithReason(d.poison)
		p.log.Error("message is poison and will not be delivered again", about()...)
	case limit > 0 && d.count >= limit:
		result, err = exhausted, d.latest.Nak()
		p.log.Error("message has used up MaxDeliver and will not be delivered again", about()...)
	case d.blameless() && p.batch != nil:
		// Or the open pull would bring it straight back, and use up its deliveries.
		result, err = returned, d.latest.NakWithDelay(2*pullExpiry)
	case d.blameless():
		result, err = returned, d.latest.Nak()
	default:
		delay := p.cfg.retryDelay(d.count)
		result, err = retried, d.latest.NakWithDelay(delay)
		p.report("message failed and will be delivered again", append(about(), zap.Duration("after", delay))...)
	}

	p.answers++
	p.meters.outcomes[result].Inc()
	if d.err != nil && d.blameless() && p.cancelling.taken() {
		p.cutShort++
	}
	if err != nil {
		p.ackFailed(d, err)
	}
}

// keepAlive restarts the broker's ack timer for what is held: first within half
// the ack wait, then at each quarter. Quick tasks cost no extra traffic.
func (p *pump) keepAlive() {
	if time.Since(p.aliveAt) < ackWait(p.consumer.CachedInfo().Config)/4 || !p.js.Conn().IsConnected() {
		return
	}
	p.aliveAt = time.Now()
	for _, d := range p.held {
		if !d.aged {
			d.aged = true
		} else if err := d.latest.InProgress(); err != nil {
			p.ackFailed(d, err)
		}
	}
}

func (p *pump) ackFailed(d *delivery, err error) {
	p.meters.ackErrors.Inc()
	p.report("could not answer the broker, so it may deliver the message again", zap.Uint64("sequence", d.key.sequence), zap.Error(err))
}

// conclude waits until the broker has read all the answers, and returns what
// the stop left undone.
func (p *pump) conclude() error {
	var errs []error
	// A handler that still runs gets no nak, which would have another process
	// run beside it. The ack wait brings its message back.
	if running := len(p.held); p.cutShort+running > 0 {
		errs = append(errs, fmt.Errorf("%w with %d messages given back to the broker and %d still being handled; "+
			"allow more time with poolfx.AwaitTermination and fx.StopTimeout", context.DeadlineExceeded, p.cutShort, running))
	}
	// Answers only fill the client's buffer. A round trip shows that they left it.
	if unsure := p.answers - p.confirmed; unsure > 0 {
		if err := p.js.Conn().FlushTimeout(flushTimeout); err != nil {
			errs = append(errs, fmt.Errorf("the broker did not confirm the last %d acks, so it may deliver those messages again: %w", unsure, err))
		}
	}
	return errors.Join(errs...)
}
