package natsfx

import (
	"encoding/json"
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
)

// checkState is the pump's record of its checks. A check asks the broker for the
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

	everReplied bool
	waived      bool // this user cannot make checks, so answers go without
}

// verified reports whether a check has shown which consumer there was at about
// the given time, or later. If not, it begins one.
func (p *pump) verified(at time.Time) bool {
	if at.Before(p.checks.validFrom.Add(checkValidity)) {
		return true
	}
	if !p.checks.waived {
		p.check()
	}
	return p.checks.waived
}

func (p *pump) check() {
	state := &p.checks
	if state.open || state.failed && time.Since(state.begunAt) < retryAfter || !p.link.conn.IsConnected() {
		return
	}
	state.begun++
	state.begunAt, state.open = time.Now(), true
	if _, err := p.link.ask(p.apiSubject("INFO"), nil, p.checkReplied); err != nil {
		p.checkReplied(nil, err)
	}
}

func (p *pump) checkReplied(reply *nats.Msg, err error) {
	state := &p.checks
	state.open = false
	if errors.Is(err, errReconnected) {
		return
	}
	var info *jetstream.ConsumerInfo
	if err == nil {
		state.everReplied = true
		info, err = decodeInfo(reply.Data)
	}
	gone := errors.Is(err, jetstream.ErrConsumerNotFound) || errors.Is(err, jetstream.ErrStreamNotFound)
	state.failed = err != nil && !gone
	state.waived = state.failed && (state.waived || !state.everReplied || errors.Is(err, nats.ErrPermissionViolation))
	if !state.failed {
		state.validFrom = state.begunAt
	}
	if err != nil {
		p.setFault(checkFault, fmt.Errorf("asking %s: %w", p.apiSubject("INFO"), err))
		return
	}

	if !info.Created.Equal(p.info.Created) {
		p.log.Warn("the consumer was deleted and made anew; messages from the old one are handled but not answered")
		p.list = initialList{}
		for d := range p.held {
			d.orphaned = d.checksBefore < state.begun
		}
	}
	p.info = info
	p.meters.backlog.Set(float64(info.NumPending))
	p.setFault(checkFault, usable(info.Config))
}

func decodeInfo(data []byte) (*jetstream.ConsumerInfo, error) {
	var reply struct {
		jetstream.ConsumerInfo
		Error *jetstream.APIError `json:"error"`
	}
	if err := json.Unmarshal(data, &reply); err != nil {
		return nil, err
	}
	if reply.Error != nil {
		return nil, reply.Error
	}
	return &reply.ConsumerInfo, nil
}
