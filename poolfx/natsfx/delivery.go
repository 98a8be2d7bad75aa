package natsfx

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/internal/slogcore"
)

// A key tells a stream's messages apart, even from those of an earlier stream
// with the same name.
type key struct {
	sequence  uint64
	published int64
}

// A delivery is a message that the feed holds. Only the pump uses it. Its way is:
//
//	receive → begin → (attempt) → end → conclude → (keep a dead letter) → queueAnswer → settle
//	            ^                  |
//	            +---- resting -----+
type delivery struct {
	consumer *consumer
	key      key
	message  Message
	lease    *lease

	// About the latest delivery: the broker may make another meanwhile.
	ackSubject   string
	count        int       // of deliveries so far
	checksBefore int       // checks of the consumer that began before it was pulled
	orphaned     bool      // its consumer has been deleted, so it must get no answer
	aliveAt      time.Time // when the broker's ack timer last started, or a little earlier
	neglected    bool      // keepAlive is letting that timer run out

	attempt *attempt // the latest
	rested  bool     // there were others before it; see rest
	hung    bool     // see keepAlive

	concluded bool // there will be no further attempt
	result    ending
	kept      bool      // its dead letter is stored
	endedAt   time.Time // when its answer was queued
}

// fields name d in the log, with err unless that is nil.
func (d *delivery) fields(err error) []zap.Field {
	task, _ := d.attempt.task.Load().(context.Context)
	return []zap.Field{
		zap.String("subject", d.message.Subject), zap.Uint64("sequence", d.key.sequence), zap.Int("delivery", d.count), zap.Error(err),
		slogcore.Context(task),
	}
}

func (d *delivery) isLast() bool { return d.consumer.isLastDelivery(d.count) }

// unindex has the next delivery of d's message count as a new one.
func (d *delivery) unindex() {
	if d.consumer.byKey[d.key] == d {
		delete(d.consumer.byKey, d.key)
	}
}

// receive takes a message of the consumer.
func (c *consumer) receive(msg *nats.Msg, meta *nats.MsgMetadata) {
	c.countPulled(msg.Size())
	c.list.received(meta.Timestamp, c.info)
	if meta.NumDelivered > 1 {
		c.counts.redeliveries.Add(1)
	}
	// If it is held already, an outage outlasted the ack wait. The task that is under way will do.
	k := key{meta.Sequence.Stream, meta.Timestamp.UnixNano()}
	d := c.byKey[k]
	if d == nil || d.lease.lapsed() {
		d = &delivery{consumer: c, key: k, message: Message{
			Subject: msg.Subject, Header: msg.Header, Data: msg.Data,
			Sequence: k.sequence, Published: meta.Timestamp, Delivery: int(meta.NumDelivered),
		}}
		if c.cfg.Partitions > 0 {
			d.lease = newLease(c.pulls.sentAt.Add(ackWait(c.info.Config)))
		}
		c.held[d], c.byKey[k] = struct{}{}, d
	}
	d.ackSubject, d.count, d.orphaned = msg.Reply, int(meta.NumDelivered), false
	d.checksBefore, d.aliveAt = c.pulls.checksBefore, c.pulls.sentAt
	if d.attempt == nil {
		c.begin(d)
	}
}

// begin makes an attempt at d.
func (p *pump) begin(d *delivery) {
	d.attempt = &attempt{
		feed: p.feed, message: d.message, lease: d.lease, isLast: d.isLast(), earlier: p.earlierFailureOf(d),
		onDone: func() { p.finish(d) },
	}
	p.working++
	p.enqueue(d.attempt)
}

// end takes a delivery whose attempt is done.
func (p *pump) end(d *delivery) {
	d.attempt.readFollowUpMarks()
	defer p.recordResult(d)
	p.working--
	if d.hung {
		p.hung.Add(-1)
	}
	if a := d.attempt; a.err != nil && !a.poison && !a.blameless() {
		p.noteFailure(d)
		if p.rest(d) {
			return
		}
	} else if a.err == nil {
		p.failures.streak, p.failures.pullAt = 0, time.Time{}
	}
	p.conclude(d)
}

// conclude decides what becomes of d. One that the feed gives up on is answered only once it is kept.
func (p *pump) conclude(d *delivery) {
	d.concluded, d.result = true, d.attempt.ending(d.attempt.err, d.isLast())
	comesBack := d.lease.lapsed() && !d.isLast()
	if givesUp := d.result == poisoned || d.result == exhausted; givesUp && !comesBack && p.keep(d) {
		return
	}
	delete(p.keeping, d) // a hung handler has succeeded after all
	d.queueAnswer()
}

func (d *delivery) queueAnswer() {
	d.endedAt = time.Now()
	d.consumer.ended = append(d.consumer.ended, d)
}

// reason returns err's text on one line, cut to 1 KiB. Package fmt survives an error whose methods panic.
func reason(err error) string {
	text := fmt.Sprint(err)
	text = strings.ToValidUTF8(text[:min(len(text), 1024)], "?")
	return strings.Join(strings.Fields(text), " ")
}
