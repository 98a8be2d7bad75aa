package natsfx

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
)

// singlyFor is how many ack waits a feed pulls singly after a stray. It is more
// than one because the stray may visit other processes before it comes back.
const singlyFor = 4

// A strayWatch notices strays: stored messages with no body and a Status
// header. The client takes one for the broker's own status, ends the pull and
// discards the rest of the batch. The same batch would form at each redelivery,
// so only pulls of one message get the others through.
//
// The client shows nothing of a stray, so the way the pull ended has to tell.
type strayWatch struct {
	missing   int // messages that the open pull has yet to bring
	expiresAt time.Time
	latest    uint64 // the consumer's number for the last delivery received

	failing     bool   // the last pull ended with an error that was not surely a stray
	suspect     bool   // and it may have been one
	reconnects  uint64 // the connection's, at that time
	singlyUntil time.Time
}

type strayVerdict int

const (
	strayNone strayVerdict = iota
	strayPossible
	strayFound
)

// begin notes a pull with room for n messages, and returns how many to ask for.
func (w *strayWatch) begin(n int, expiry time.Duration) int {
	now := time.Now()
	if w.suspect || now.Before(w.singlyUntil) {
		n = 1
	}
	w.missing, w.expiresAt = n, now.Add(expiry)
	return n
}

// received notes a delivery by its number. A stray uses up a number too, so
// with no gap the last error was the broker's own, as during an election.
func (w *strayWatch) received(number uint64) {
	w.missing--
	w.suspect = w.suspect && number > w.latest+1
	w.latest = number
}

// end judges a pull by the client's error.
func (w *strayWatch) end(err error, unanswered bool, reconnects uint64) strayVerdict {
	failedBefore, suspect := w.failing, w.suspect && reconnects == w.reconnects
	w.failing, w.suspect, w.reconnects = false, false, reconnects
	switch {
	case err == nil && w.missing > 0 && time.Now().Before(w.expiresAt):
		return strayFound // 404 and 408 are no errors, but the broker's come at the expiry
	case err != nil && err.Error() == "nats: ":
		return strayFound // the broker's have a description
	case err == nil && !unanswered:
		if suspect {
			return strayFound // an outage would not be over so soon
		}
		return strayNone
	}
	w.failing = true
	if w.suspect = !failedBefore && !unanswered && !brokersOwn(err); w.suspect {
		return strayPossible
	}
	return strayNone
}

// brokersOwn reports whether err has the broker's words for a fault that can be
// over by the next pull.
func brokersOwn(err error) bool {
	faults := []error{jetstream.ErrConsumerDeleted, jetstream.ErrConsumerLeadershipChanged, jetstream.ErrServerShutdown}
	return strings.HasPrefix(err.Error(), "nats: Exceeded Max") ||
		slices.ContainsFunc(faults, func(fault error) bool { return errors.Is(err, fault) })
}

// pullSingly keeps a stray from taking other messages with it again.
func (p *pump) pullSingly() {
	limits := p.consumer.CachedInfo().Config
	period := singlyFor * slices.Max(append([]time.Duration{limits.AckWait}, limits.BackOff...))
	p.strays.singlyUntil = time.Now().Add(period)
	p.meters.pullErrors.Inc()
	p.report("a pull was cut short, probably by a message with no body and a Status header, which the NATS client cannot receive: "+
		"delete it from the stream; meanwhile the feed pulls one message at a time", zap.Duration("for", period))
}
