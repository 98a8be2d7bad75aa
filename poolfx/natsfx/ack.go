package natsfx

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"
)

// The bodies of JetStream's answers to a delivery.
const (
	ack        = "+ACK"
	nak        = "-NAK"
	term       = "+TERM"
	inProgress = "+WPI"
)

func nakAfter(delay time.Duration) string { return fmt.Sprintf(`%s {"delay": %d}`, nak, delay) }

const (
	probeInterval = time.Second // between tests of whether answers get through again

	// While answers are refused, pulls are this far apart. They do not cease,
	// because a permission may cover a new message though not the one that is probed.
	refusedPullInterval = 10 * time.Second
)

// answerState is the pump's record of its answers. Each asks for a receipt, and
// counts only when that comes: the broker refuses a publication without telling
// the code that made it.
type answerState struct {
	awaited     int // final answers whose receipts may still come
	unconfirmed int // those whose receipts will not, since the last that did or the stop began

	// Set from an answer that got no receipt until the next that does.
	probeSubject string // that answer's
	probedAt     time.Time
	refused      bool // it is certain that answers do not reach the consumer
}

// end queues d for its final answer.
func (p *pump) end(d *delivery) {
	if d.hung {
		p.hung.Add(-1)
	}
	d.endedAt = time.Now()
	p.ended = append(p.ended, d)
}

// answerEnded tells the broker how deliveries ended, as far as checks allow.
func (p *pump) answerEnded() {
	if len(p.ended) == 0 {
		return
	}
	// While reconnecting, the client would save answers up and send them unchecked.
	connected, closed := p.link.conn.IsConnected(), p.link.conn.IsClosed()
	n := 0
	for _, d := range p.ended {
		if !closed && (!connected || !p.verified(d.endedAt)) {
			break
		}
		if body, result, ok := p.settle(d); ok {
			p.sendFinal(d, body, result)
		}
		n++
	}
	p.ended = slices.Delete(p.ended, 0, n)
}

// cannotAnswer reports whether further messages would be handled in vain.
func (p *pump) cannotAnswer() bool {
	if p.answers.refused {
		return time.Since(p.pulls.sentAt) < refusedPullInterval
	}
	return len(p.ended) > 0 && time.Since(p.ended[0].endedAt) > replyGrace
}

// settle lets go of d, logs how it ended, and returns its answer if it has one.
func (p *pump) settle(d *delivery) (body string, result outcome, ok bool) {
	delete(p.held, d)
	p.unindex(d)
	if d.orphaned {
		p.report("message is not answered, because its consumer was deleted", d.fields(d.err)...)
		return "", 0, false
	}

	// The last word on a message is never rate-limited: nothing else says which it was.
	switch d.outcome(d.err, p.isLastDelivery(d.count)) {
	case acked:
		return ack, acked, true
	case poisoned:
		p.log.Error("message is poison and will not be delivered again", d.fields(d.err)...)
		return term + " " + d.poison, poisoned, true
	case exhausted:
		p.logExhausted(d, d.err)
		if d.blameless() && p.ceasing.taken() {
			p.stranded++
		}
		return nak, exhausted, true
	}

	if d.blameless() && p.cancelling.taken() {
		p.givenBack++
	}
	switch {
	case d.neglected && time.Since(d.aliveAt) >= ackWait(p.info.Config):
		// The broker has taken it back. A nak would take it from whoever has it now.
		p.report("message failed after its ack wait had passed", d.fields(d.err)...)
		return "", 0, false
	case d.blameless() && p.pulls.open != nil:
		// Or that pull would bring it straight back, and use up its deliveries.
		return nakAfter(2 * pullExpiry), returned, true
	case d.blameless():
		return nak, returned, true
	}
	delay := p.cfg.retryDelay(d.count)
	p.report("message failed and will be delivered again", append(d.fields(d.err), zap.Duration("after", delay))...)
	return nakAfter(delay), retried, true
}

func (p *pump) isLastDelivery(count int) bool {
	limit := p.info.Config.MaxDeliver
	return limit > 0 && count >= limit
}

func (p *pump) logExhausted(d *delivery, cause error) {
	p.log.Error("message has used up MaxDeliver and will not be delivered again", d.fields(cause)...)
}

func (p *pump) sendFinal(d *delivery, body string, result outcome) {
	p.answers.awaited++
	p.send(d.ackSubject, body, func(err error) {
		p.answers.awaited--
		if err != nil {
			p.answers.unconfirmed++
			p.meters.ackErrors.Inc()
			return
		}
		p.meters.outcomes[result].Inc()
	})
}

// send sends an answer of any kind, and calls done with the lack of a receipt, or nil.
func (p *pump) send(subject, body string, done func(error)) {
	replied := func(_ *nats.Msg, err error) {
		p.noteReceipt(subject, err)
		done(err)
	}
	if _, err := p.link.ask(subject, []byte(body), replied); err != nil {
		replied(nil, err)
	}
}

func (p *pump) noteReceipt(subject string, err error) {
	state := &p.answers
	switch {
	case err == nil:
		state.probeSubject, state.refused = "", false
		if !p.ceasing.taken() {
			state.unconfirmed = 0
		}
		p.setFault(answerFault, nil)
	case !state.refused: // or a vaguer cause would replace the certain one
		state.probeSubject = subject
		state.refused = errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, nats.ErrNoResponders)
		p.setFault(answerFault, fmt.Errorf("acks do not reach the consumer: it was deleted, its server is down, or this user may not publish to $JS.ACK: %w", err))
	}
}

// probe finds out when answers get through again, which an idle feed would
// never learn. The broker confirms a report of progress
// whatever has become of the message.
func (p *pump) probe() {
	if state := &p.answers; state.probeSubject != "" && time.Since(state.probedAt) >= probeInterval {
		state.probedAt = time.Now()
		p.send(state.probeSubject, inProgress, func(error) {})
	}
}
