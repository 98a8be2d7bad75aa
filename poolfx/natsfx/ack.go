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
	term       = "+TERM" // before nats-server 2.10.4, one with a reason is confirmed and ignored
	inProgress = "+WPI"
)

func nakAfter(delay time.Duration) string { return fmt.Sprintf(`%s {"delay": %d}`, nak, delay) }

const (
	burstTime     = time.Millisecond // for which answers are gathered; see burstGoesOn
	probeInterval = time.Second      // between tests of whether answers get through again

	// While answers are refused, pulls are this far apart. They do not cease,
	// because a permission may cover a new message though not the one that is probed.
	refusedPullInterval = 10 * time.Second
)

// answerState is the record of a consumer's answers. Each counts only when a
// confirmation comes: the broker refuses a publication without telling
// the code that made it.
type answerState struct {
	awaited     int // final answers whose confirmations may still come
	unconfirmed int // those whose confirmations will not, since the last that did or the stop began

	// Set from an answer that got no confirmation until the next that does.
	probeSubject string // that answer's
	probedAt     time.Time
	refused      bool // it is certain that answers do not reach the consumer
}

// answerEnded tells the broker how deliveries ended, as far as checks allow.
func (c *consumer) answerEnded() {
	if len(c.ended) == 0 || c.burstGoesOn() {
		return
	}
	// While reconnecting, the client would save answers up and send them unchecked.
	connected, closed := c.link.conn.IsConnected(), c.link.conn.IsClosed()
	n := 0
	acks := make([]string, 0, len(c.ended))
	for _, d := range c.ended {
		if !closed && (!connected || !c.verified(d.endedAt)) {
			break
		}
		if body := c.settle(d); body == ack {
			acks = append(acks, d.ackSubject)
		} else if body != "" {
			c.sendFinal(d.ackSubject, body, d.result)
		}
		n++
	}
	c.sendAcks(acks)
	c.ended = slices.Delete(c.ended, 0, n)
}

// burstGoesOn reports whether answers should wait for those of the quick messages in the reserve, to share
// one write and one confirmation. If those turn out to be slow, the next poll sends them.
func (c *consumer) burstGoesOn() bool {
	return c.cfg.Partitions == 0 && len(c.waiting) > 0 && c.reserve.size() > 0 && time.Since(c.ended[0].endedAt) < burstTime
}

// cannotAnswer reports whether further messages would be handled in vain.
func (c *consumer) cannotAnswer() bool {
	if c.answers.refused {
		return time.Since(c.pulls.sentAt) < refusedPullInterval
	}
	return len(c.ended) > 0 && time.Since(c.ended[0].endedAt) > replyGrace
}

// settle lets go of d, logs how it ended, and returns its answer, or "" if it is to have none.
func (c *consumer) settle(d *delivery) (body string) {
	delete(c.held, d)
	d.unindex()
	defer d.lease.release()
	c.letterFaultLasts(d, 0)
	switch a := d.attempt; {
	case d.orphaned:
		c.report("message is not answered, because its consumer was deleted", d.fields(a.err)...)
		return ""
	case d.lease.lapsed():
		if d.isLast() && a.err != nil {
			c.logGivenUp(d, a.err)
		}
		c.report("message is not answered, because another process may have it by now", d.fields(a.err)...)
		return ""
	case d.result == retried, d.result == returned:
		return c.giveBack(d)
	}

	// The feed has finished with the message.
	delete(c.failures.history, d.key)
	c.letterFaultEnded(d)
	if c.blocked.sequence == d.key.sequence {
		c.blocked = blockage{}
	}
	if d.result == acked {
		return ack
	}
	c.logGivenUp(d, d.attempt.err)
	if d.attempt.blameless() && c.ceasing.taken() {
		c.stranded++
	}
	if d.attempt.blameless() && !d.kept {
		return nak // a term would delete from a work queue a message that has not even failed
	}
	return term
}

// giveBack returns the answer for a message that is to be delivered again.
func (c *consumer) giveBack(d *delivery) (body string) {
	a := d.attempt
	if a.blameless() && c.cancelling.taken() {
		c.givenBack++
	}
	switch {
	case d.neglected && time.Since(d.aliveAt) >= ackWait(c.info.Config):
		// The broker has taken it back. A nak would take it from whoever has it now.
		c.report("message failed after its ack wait had passed", d.fields(a.err)...)
		return ""
	case a.blameless() && c.pulls.open != nil:
		// Or that pull would bring it straight back, and use up its deliveries.
		return nakAfter(2 * pullExpiry)
	case a.blameless():
		return nak
	}
	delay := c.scheduleRetry(d)
	c.letterFaultLasts(d, delay)
	c.report("message failed and will be delivered again", append(d.fields(a.err), zap.Duration("after", delay))...)
	return nakAfter(delay)
}

// logGivenUp logs the last word on a message, which is never rate-limited.
func (p *pump) logGivenUp(d *delivery, cause error) {
	text := "message has used up MaxDeliver and will not be delivered again"
	switch {
	case d.result == poisoned:
		text = "message is poison and will not be delivered again"
	case !d.isLast():
		text = "message keeps failing while others succeed, and will not be delivered again"
	}
	if !d.kept { // nothing else says which it was, and zap's sampler drops lines that have the same text
		text += fmt.Sprintf("; sequence %d has no dead letter", d.key.sequence)
	}
	p.log.Error(text, d.fields(cause)...)
}

func (c *consumer) sendFinal(subject, body string, result ending) {
	c.answers.awaited++
	c.send(subject, body, func(err error) { c.countAnswers(1, result, err == nil) })
}

// sendAcks asks for a confirmation of the last ack alone. The broker takes a consumer's answers in
// order, so that stands for the others, unless they may have been lost or refused on the way.
func (c *consumer) sendAcks(subjects []string) {
	if len(subjects) == 0 {
		return
	}
	c.answers.awaited += len(subjects)
	others, sent := len(subjects)-1, true
	before := c.link.mishaps()
	for _, subject := range subjects[:others] {
		sent = sent && c.link.conn.Publish(subject, []byte(ack)) == nil
	}
	c.send(subjects[others], ack, func(err error) {
		c.countAnswers(1, acked, err == nil)
		if others > 0 {
			c.countAnswers(others, acked, err == nil && sent && !c.link.mayHaveLost(subjects[:others], before))
		}
	})
}

// countAnswers counts n final answers that are no longer awaited.
func (c *consumer) countAnswers(n int, result ending, confirmed bool) {
	c.answers.awaited -= n
	if confirmed {
		c.counts.outcomes[result].Add(uint64(n))
		return
	}
	c.answers.unconfirmed += n
	c.counts.ackErrors.Add(uint64(n))
}

// send sends an answer of any kind, and calls done with the lack of a confirmation, or nil.
func (c *consumer) send(subject, body string, done func(error)) {
	replied := func(_ *nats.Msg, err error) {
		c.noteConfirmation(subject, err)
		done(err)
	}
	if _, err := c.link.ask(nats.Msg{Subject: subject, Data: []byte(body)}, replied); err != nil {
		replied(nil, err)
	}
}

func (c *consumer) noteConfirmation(subject string, err error) {
	state := &c.answers
	switch {
	case err == nil:
		state.probeSubject, state.refused = "", false
		if !c.ceasing.taken() {
			state.unconfirmed = 0
		}
		c.setFault(answerFault, c.partition, nil)
	case !state.refused: // or a vaguer cause would replace the certain one
		state.probeSubject = subject
		state.refused = errors.Is(err, nats.ErrPermissionViolation) || errors.Is(err, nats.ErrNoResponders)
		c.setFault(answerFault, c.partition,
			fmt.Errorf("acks do not reach the consumer: it was deleted, its server is down, or this user may not publish to $JS.ACK: %w", err))
	}
}

// probe finds out when answers get through again, which an idle feed would
// never learn. The broker confirms a report of progress
// whatever has become of the message.
func (c *consumer) probe() {
	if state := &c.answers; state.probeSubject != "" && time.Since(state.probedAt) >= probeInterval {
		state.probedAt = time.Now()
		c.send(state.probeSubject, inProgress, func(error) {})
	}
}
