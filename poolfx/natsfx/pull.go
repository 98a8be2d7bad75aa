package natsfx

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// The broker has no way to cancel a pull without losing the messages that
	// are on their way. So a pull is short: a stop waits for it, and a shrink
	// follows it.
	pullExpiry = 250 * time.Millisecond

	maxBatch = 256

	// The range of a pull's limit in bytes. A broker drops a connection for
	// which it has queued 64 MiB, or whose queue takes ten seconds to write.
	minPullBytes = 32 << 10
	maxPullBytes = 4 << 20
)

// A pull is a request for messages, from when it is sent until they have come.
type pull struct {
	Batch    int           `json:"batch"`
	MaxBytes int           `json:"max_bytes,omitempty"`
	Expires  time.Duration `json:"expires"`

	request         *request
	oversize        bool // it is for one message that exceeded the last pull's limit
	due             int  // messages that it will bring: Batch, until the broker says fewer
	messages, bytes int  // received so far
}

// pullState is the pump's record of its pulls.
type pullState struct {
	open     *pull // there is at most one
	endedAt  time.Time
	failed   bool // the last one did
	limit    int  // the next one's, in bytes
	oversize bool // the broker's next message exceeds that limit

	checksBefore int       // checks of the consumer that began before the latest was sent
	sentAt       time.Time // of the latest
}

// appetite returns how many messages to ask for.
func (p *pump) appetite() int {
	room, _ := p.slots.Room()
	room -= len(p.waiting)
	if p.poolIsStuck() && p.info.NumPending < uint64(max(room, 0)) {
		return 0 // the backlog would only sit in the queue: it is too short to make the pool grow
	}
	// One message in reserve for each worker hides the round trip; more would
	// only be kept from other processes. But a pool that grows when its queue
	// is full must have that filled.
	if cfg := p.pool.Config(); cfg.QueueCapacity <= 0 || cfg.GrowFirst || cfg.Adaptive || cfg.MaxPoolSize <= max(cfg.CorePoolSize, 1) {
		workers := min(p.slots.Limit(), 1<<29) - p.hungInPool()
		unfinished := len(p.held) - len(p.ended) - int(p.hung.Load())
		room = min(room, 2*workers-unfinished)
	}
	return min(room, maxBatch)
}

// pull asks for as much as the pool has room for, unless a pull is open.
func (p *pump) pull() {
	state, limits := &p.pulls, p.info.Config
	// While reconnecting, the client would save the request up for later.
	if state.open != nil || state.failed && time.Since(state.endedAt) < retryAfter || !p.link.conn.IsConnected() {
		return
	}
	if usable(limits) != nil || p.cannotAnswer() {
		return // health says why
	}
	next := &pull{Batch: p.appetite(), MaxBytes: state.limit, Expires: pullExpiry, oversize: state.oversize}
	if next.Batch <= 0 {
		return
	}
	next.Batch = atMost(next.Batch, limits.MaxRequestBatch)
	next.MaxBytes = atMost(next.MaxBytes, limits.MaxRequestMaxBytes)
	next.Expires = atMost(next.Expires, limits.MaxRequestExpires)
	if next.oversize || p.list.underWay(p.info) {
		next.Batch, next.MaxBytes = 1, 0 // MaxRequestMaxBytes does not apply to a pull with no limit
	}
	next.due = next.Batch

	// An open pull hears of the consumer's deletion. After a gap, only a check does.
	if state.failed || time.Since(state.endedAt) > checkValidity {
		p.verified(time.Now())
	}
	body, err := json.Marshal(next)
	if err == nil {
		next.request, err = p.link.ask(p.apiSubject("MSG.NEXT"), body, p.pullReplied)
	}
	if err != nil {
		p.endPull(err)
		return
	}
	state.open, state.oversize = next, false
	state.checksBefore, state.sentAt = p.checks.begun, time.Now()
}

// atMost applies one of a consumer's limits, of which zero means none.
func atMost[T int | time.Duration](value, limit T) T {
	if limit > 0 {
		return min(value, limit)
	}
	return value
}

// countPulled credits a message of the given size to the open pull.
func (p *pump) countPulled(size int) {
	open := p.pulls.open
	if open == nil {
		return
	}
	open.messages++
	open.bytes += size
	// The broker sends no status after the last message, or the last byte, that was asked for.
	if open.messages >= open.due || open.MaxBytes > 0 && open.bytes >= open.MaxBytes {
		p.endPull(nil)
	}
}

// pullReplied takes the status with which the broker closes the open pull.
func (p *pump) pullReplied(status *nats.Msg, err error) {
	open := p.pulls.open
	switch {
	case errors.Is(err, errReconnected):
		p.pulls = pullState{limit: minPullBytes} // the network may be another one now
		return
	case errors.Is(err, errNoReply) && open.messages > 0:
		p.endPull(nil)
		return
	case errors.Is(err, errNoReply), errors.Is(err, nats.ErrNoResponders):
		p.endPull(fmt.Errorf("the consumer does not answer: it was deleted, its server is down, or this user may not pull from it: %w", err))
		return
	case err != nil:
		p.endPull(err)
		return
	}

	code, description := status.Header.Get("Status"), status.Header.Get("Description")
	tooLarge := strings.EqualFold(description, "Message Size Exceeds MaxBytes")
	if code != "408" && !tooLarge && !strings.EqualFold(description, "Batch Completed") {
		p.endPull(fmt.Errorf("the broker replied %s %s", code, description))
		return
	}
	// In a cluster the status can overtake messages that are being replicated.
	// It says how many were not sent, and so how many to wait for.
	open.due = open.messages
	if unsent, err := strconv.Atoi(status.Header.Get("Nats-Pending-Messages")); err == nil {
		open.due = open.Batch - unsent
	}
	p.pulls.oversize = tooLarge && open.due == 0
	if open.messages < open.due {
		p.link.await(open.request)
		return
	}
	p.endPull(nil)
}

func (p *pump) endPull(err error) {
	state := &p.pulls
	if open := state.open; open != nil {
		p.link.forget(open.request)
		p.resizePulls(open)
	}
	state.open, state.endedAt, state.failed = nil, time.Now(), err != nil
	if err != nil {
		p.checks.validFrom = time.Time{}
		p.meters.pullErrors.Inc()
	}
	p.setFault(pullFault, err)
}

// resizePulls sets the limit to what the network carries in a second, at the
// rate of the pull that has ended. A message that is on its way cannot be
// reported in progress, and delays all else on the app's connection. The limit
// grows only to twice what has been carried, since short bursts can be fast.
func (p *pump) resizePulls(ended *pull) {
	if ended.bytes == 0 {
		return
	}
	allowed := min(time.Second, ackWait(p.info.Config)/4)
	carried := float64(ended.bytes) * allowed.Seconds() / max(time.Since(ended.request.sentAt), time.Microsecond).Seconds()
	grown := min(max(p.pulls.limit, 2*ended.bytes), maxPullBytes)
	p.pulls.limit = max(int(min(carried, float64(grown))), minPullBytes)
}
