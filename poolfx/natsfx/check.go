package natsfx

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// checkValidity is how long one check serves. It bounds the load on the
	// broker's API, and is the time in which a new stream could go unnoticed.
	checkValidity = 100 * time.Millisecond

	checkInterval = 5 * time.Second // when nothing else calls for a check

	// After a restart, nats-server 2.10 and older give the time when they stored a consumer as that
	// of its creation. It is less than this much later, which is too soon for a restart and a new consumer.
	restartShift = 20 * time.Millisecond

	stallAfter = time.Second // at MaxAckPending, with no new message delivered
)

// checkState is the record of a consumer's checks. A check asks the broker for the
// consumer's info: its limits, which an operator or a newer process may change,
// its backlog, and when it was created.
//
// The last matters because the broker applies an answer to whatever message has
// that sequence now. If the stream has been deleted and made anew, an ack would
// remove a message that nobody has handled. The consumer is deleted with its
// stream, so an answer waits for a check that finds the same consumer.
type checkState struct {
	begun     int
	begunAt   time.Time // of the latest
	open      bool      // the latest awaits its reply
	failed    bool      // the latest got none
	validFrom time.Time // when the latest that got a reply began; zero after a fault

	reconnects uint64 // the connection's count, at the latest that brought info

	endedFrom time.Time // when the latest that has ended began
	err       error     // why that one brought no info

	movedAt time.Time // when the latest began that found new messages delivered, or room for them
	stalled bool
}

// verified reports whether a check has shown which consumer there was at about
// the given time, or later. If not, it begins one.
func (c *consumer) verified(at time.Time) bool {
	if at.Before(c.checks.validFrom.Add(checkValidity)) {
		return true
	}
	c.check()
	return false
}

// checkIfDue makes the checks that no answer calls for.
func (c *consumer) checkIfDue() {
	interval := checkInterval
	if c.isAtLimit() {
		interval = stallAfter
	}
	if c.checks.failed || time.Since(c.checks.begunAt) >= interval {
		c.check()
	}
}

func (c *consumer) check() {
	state := &c.checks
	if state.open || state.failed && time.Since(state.begunAt) < retryAfter || !c.link.conn.IsConnected() {
		return
	}
	state.begun++
	state.begunAt, state.open = time.Now(), true
	if _, err := c.link.ask(nats.Msg{Subject: c.infoSubject()}, c.checkReplied); err != nil {
		c.checkReplied(nil, err)
	}
}

func (c *consumer) infoSubject() string { return c.apiSubject("CONSUMER.INFO", c.cfg.Stream, c.name) }

func (c *consumer) checkReplied(reply *nats.Msg, err error) {
	state := &c.checks
	state.open = false
	if errors.Is(err, errReconnected) {
		return
	}
	info := new(jetstream.ConsumerInfo)
	if err == nil {
		err = decodeReply(reply, info)
	}
	gone := errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound)
	state.endedFrom, state.err, state.failed = state.begunAt, nil, err != nil && !gone
	if !state.failed {
		state.validFrom = state.begunAt
	}
	if err != nil {
		state.err = fmt.Errorf("asking %s: %w", c.infoSubject(), err)
		c.setFault(checkFault, c.partition, state.err)
		return
	}

	before := c.info
	c.info, c.unfit = info, c.cfg.fits(c.partition, info.Config)
	c.setFault(checkFault, c.partition, c.unfit)
	switch {
	case c.isMadeAnew(before):
		c.log.Warn("the consumer was deleted and made anew; messages from the old one are handled but not answered")
		c.list, c.blocked = initialList{}, blockage{}
		for d := range c.held {
			if d.consumer == c {
				d.orphaned = d.checksBefore < state.begun
			}
		}
	case c.cfg.Partitions > 0:
		c.followBlockage(before, info)
	}
	if !c.isAtLimit() || info.Delivered.Stream != before.Delivered.Stream {
		state.movedAt = state.begunAt
	}
	state.stalled = state.begunAt.Sub(state.movedAt) >= stallAfter
}

// isMadeAnew reports whether the latest check has found another consumer than the one before it.
func (c *consumer) isMadeAnew(before *jetstream.ConsumerInfo) bool {
	reconnects := c.link.conn.Stats().Reconnects
	reconnected := reconnects != c.checks.reconnects
	c.checks.reconnects = reconnects
	shift := c.info.Created.Sub(before.Created).Abs()
	return shift > restartShift || shift > 0 && !reconnected
}

// isAtLimit reports whether MaxAckPending holds back a backlog. For a partition that is as it should be.
func (c *consumer) isAtLimit() bool {
	limit := c.info.Config.MaxAckPending
	return c.cfg.Partitions == 0 && limit > 0 && c.info.NumAckPending >= limit && c.info.NumPending > 0 && !c.info.Paused
}
