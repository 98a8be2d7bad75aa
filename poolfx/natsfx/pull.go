package natsfx

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/threadpool/threadpool/executor"
)

const (
	// The broker has no way to cancel a pull without losing the messages that
	// are on their way. So a pull is short: a stop waits for it, and a shrink
	// follows it.
	pullExpiry = 250 * time.Millisecond

	maxBatch = 256

	// Messages that wait for a breaker, or for their dead letters to be stored, take no room
	// in the pool. Pulling pauses at this many.
	maxSetAside = 64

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

// pullState is the record of a consumer's pulls.
type pullState struct {
	open     *pull // there is at most one
	endedAt  time.Time
	failed   bool // the last one did
	limit    int  // the next one's, in bytes
	oversize bool // the broker's next message exceeds that limit

	checksBefore int       // checks of the consumer that began before the latest was sent
	sentAt       time.Time // of the latest
}

// pullAll opens a pull on each consumer that may have one. A partition's pull reserves no room,
// or idle partitions would keep it from busy ones.
func (p *pump) pullAll() {
	if time.Now().Before(p.failures.pullAt) || len(p.resting)+len(p.keeping) >= maxSetAside {
		return
	}
	batch := 0
	for _, c := range p.consumers {
		if !c.mayPull() {
			continue
		}
		if batch == 0 {
			// While reconnecting, the client would save the request up for later.
			if batch = p.appetite(); batch <= 0 || !p.link.conn.IsConnected() {
				return
			}
		}
		c.pull(batch)
	}
}

// appetite returns how many messages to ask for.
func (p *pump) appetite() int {
	room, _ := p.slots.Room()
	room -= len(p.waiting)
	if p.poolIsStuck() && p.backlog() < uint64(max(room, 0)) {
		return 0 // the backlog would only sit in the queue: it is too short to make the pool grow
	}
	if growsWhenFull(p.pool.Config()) {
		return min(room, maxBatch)
	}
	if len(p.waiting) > 0 && p.waiting[0].isOverdue() {
		p.reserve.end() // handlers that have become slow may not return for a long time
	}
	// A second message for each worker hides the round trip. More than that and the reserve would
	// only be kept from other processes, as would more than a second's worth at the pool's rate.
	workers, reserve := p.workers()-p.hungInPool(), p.reserve.size()
	unfinished := int(p.unreturned.Load() - p.hung.Load())
	room = min(room, 2*workers+reserve-unfinished, max(p.startsPerSecond(), 1)-p.unstarted())
	if p.cfg.Partitions == 0 && unfinished >= 2*workers && room < unfinished {
		return 0 // there is work enough to wait for a larger pull
	}
	return min(room, maxBatch)
}

// growsWhenFull reports whether a pool starts more workers only when its queue is full, so that a feed must fill it.
func growsWhenFull(cfg executor.Config) bool {
	return cfg.QueueCapacity > 0 && !cfg.GrowFirst && !cfg.Adaptive && cfg.MaxPoolSize > max(cfg.CorePoolSize, 1)
}

// workers returns how many the pool may have now, cut so that it can be doubled.
func (p *pump) workers() int { return min(p.slots.Limit(), 1<<29) }

func (c *consumer) mayPull() bool {
	state := &c.pulls
	switch {
	case state.open != nil, state.failed && time.Since(state.endedAt) < retryAfter:
		return false
	case c.cfg.Partitions > 0 && len(c.byKey) > 0:
		return false // the broker has nothing more for anyone until that message is answered
	}
	return c.unfit == nil && !c.cannotAnswer() // or else health says why
}

// pull asks for up to batch messages.
func (c *consumer) pull(batch int) {
	state, limits := &c.pulls, c.info.Config
	next := &pull{Batch: batch, MaxBytes: state.limit, Expires: pullExpiry, oversize: state.oversize}
	if c.cfg.Partitions > 0 {
		// The broker sends each message only when the one before has been acked.
		next.Batch = max(c.reserve.size(), 1)
		next.Expires = min(pullExpiry, ackWait(limits)/4) // a message's lease counts from when its pull was sent
	}
	next.Batch = atMost(next.Batch, limits.MaxRequestBatch)
	next.MaxBytes = atMost(next.MaxBytes, limits.MaxRequestMaxBytes)
	next.Expires = atMost(next.Expires, limits.MaxRequestExpires)
	if next.oversize || c.list.underWay(c.info) {
		next.Batch, next.MaxBytes = 1, 0 // MaxRequestMaxBytes does not apply to a pull with no limit
	}
	next.due = next.Batch

	// An open pull hears of the consumer's deletion. After a gap, only a check does.
	if state.failed || time.Since(state.endedAt) > checkValidity {
		c.verified(time.Now())
	}
	body, err := json.Marshal(next)
	if err == nil {
		next.request, err = c.link.ask(nats.Msg{Subject: c.apiSubject("CONSUMER.MSG.NEXT", c.cfg.Stream, c.name), Data: body}, c.pullReplied)
	}
	if err != nil {
		c.endPull(err)
		return
	}
	state.open, state.oversize = next, false
	state.checksBefore, state.sentAt = c.checks.begun, time.Now()
}

// atMost applies one of a consumer's limits, of which zero means none.
func atMost[T int | time.Duration](value, limit T) T {
	if limit > 0 {
		return min(value, limit)
	}
	return value
}

// countPulled credits a message of the given size to the open pull.
func (c *consumer) countPulled(size int) {
	open := c.pulls.open
	if open == nil {
		return
	}
	open.messages++
	open.bytes += size
	// The broker sends no status after the last message, or the last byte, that was asked for.
	if open.messages >= open.due || open.MaxBytes > 0 && open.bytes >= open.MaxBytes {
		c.endPull(nil)
	}
}

// pullReplied takes the status with which the broker closes the open pull.
func (c *consumer) pullReplied(status *nats.Msg, err error) {
	open := c.pulls.open
	switch {
	case errors.Is(err, errReconnected):
		c.pulls = pullState{limit: minPullBytes} // the network may be another one now
		return
	case errors.Is(err, errNoReply) && open.messages > 0:
		c.endPull(nil)
		return
	case errors.Is(err, errNoReply), errors.Is(err, nats.ErrNoResponders):
		c.endPull(fmt.Errorf("the consumer does not answer: it was deleted, its server is down, or this user may not pull from it: %w", err))
		return
	case err != nil:
		c.endPull(err)
		return
	}

	code, description := status.Header.Get("Status"), status.Header.Get("Description")
	tooLarge := strings.EqualFold(description, "Message Size Exceeds MaxBytes")
	if code != "408" && !tooLarge && !strings.EqualFold(description, "Batch Completed") {
		c.endPull(fmt.Errorf("the broker replied %s %s", code, description))
		return
	}
	if code == "408" && c.cfg.Partitions == 0 {
		c.reserve.end() // there is no backlog, and the next one may be of slower messages
	}
	// In a cluster the status can overtake messages that are being replicated.
	// It says how many were not sent, and so how many to wait for.
	open.due = open.messages
	if unsent, err := strconv.Atoi(status.Header.Get("Nats-Pending-Messages")); err == nil {
		open.due = open.Batch - unsent
	}
	c.pulls.oversize = tooLarge && open.due == 0
	if open.messages < open.due {
		c.link.await(open.request)
		return
	}
	c.endPull(nil)
}

func (c *consumer) endPull(err error) {
	state := &c.pulls
	if open := state.open; open != nil {
		c.link.forget(open.request)
		c.resizePulls(open)
	}
	state.open, state.endedAt, state.failed = nil, time.Now(), err != nil
	if err != nil {
		c.checks.validFrom = time.Time{}
		c.counts.pullErrors.Add(1)
	}
	c.setFault(pullFault, c.partition, err)
}

// resizePulls sets the limit to what the network carries in a second, at the
// rate of the pull that has ended. A message that is on its way cannot be
// reported in progress, and delays all else on the app's connection. The limit
// grows only to twice what has been carried, since short bursts can be fast.
func (c *consumer) resizePulls(ended *pull) {
	if ended.bytes == 0 {
		return
	}
	allowed := min(time.Second, ackWait(c.info.Config)/4)
	carried := float64(ended.bytes) * allowed.Seconds() / max(time.Since(ended.request.sentAt), time.Microsecond).Seconds()
	grown := min(max(c.pulls.limit, 2*ended.bytes), maxPullBytes)
	c.pulls.limit = max(int(min(carried, float64(grown))), minPullBytes)
}
