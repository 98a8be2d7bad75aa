package natsfx

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/seam"
)

const (
	retryAfter   = 500 * time.Millisecond // a pull or a check that has failed
	pollInterval = 25 * time.Millisecond  // for room made by a resize or by others' tasks, and for all that is timed
)

// A pump moves messages from the broker to the pool, and results back. It is
// one goroutine, so an in-progress ack never follows a nak and undoes its delay.
// It never waits for the broker: it sends a request, and acts on the reply when
// that arrives.
//
// It makes its own pull requests, because none of the client's ways would do.
// Consume and Messages refill a buffer of fixed size, whatever the pool's room.
// Fetch discards the messages that a slow network brings late. All three take a
// message with no body and a Status header for a status from the broker.
type pump struct {
	*feed
	ctx   context.Context // the hold's, so that a closing pool still accepts
	link  *link
	slots seam.Pool
	info  *jetstream.ConsumerInfo // as of the latest check

	held    map[*delivery]struct{} // received, and not yet answered
	byKey   map[key]*delivery      // those that a second delivery would be merged with
	waiting []*delivery            // held, but the room that they were pulled for has gone
	ended   []*delivery            // held, and ready to be answered

	pulls   pullState
	list    initialList
	checks  checkState
	answers answerState
	stopState
}

func newPump(ctx context.Context, f *feed, l *link, info *jetstream.ConsumerInfo) *pump {
	now := time.Now() // the consumer has just been looked up
	return &pump{
		feed: f, ctx: ctx, link: l, slots: f.pool.Seam(), info: info,
		held: make(map[*delivery]struct{}), byKey: make(map[key]*delivery),
		pulls: pullState{limit: minPullBytes, endedAt: now}, checks: checkState{begunAt: now},
	}
}

// run returns once the feed has ceased and told the broker all that it can.
func (p *pump) run() error {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	ceasing, cancelling := p.ceasing.Done(), p.cancelling.Done()
	for {
		p.dispatch()
		for _, d := range p.takeFinished() {
			p.end(d)
		}
		p.answerEnded()
		p.meters.held.Set(float64(len(p.held)))

		if !p.ceasing.taken() {
			p.pull()
		} else if p.mayConclude() {
			return p.conclude()
		}

		select {
		case msg := <-p.link.arrivals:
			p.receive(msg)
			for range len(p.link.arrivals) {
				p.receive(<-p.link.arrivals)
			}
		case <-p.wake:
		case <-poll.C:
			p.poll()
		case <-ceasing:
			ceasing = nil
		case <-cancelling:
			cancelling = nil
			p.withdraw()
		}
	}
}

// poll does what depends on time.
func (p *pump) poll() {
	p.link.poll()
	if !p.link.conn.IsConnected() {
		p.checks.validFrom = time.Time{}
		return
	}
	var silence error
	if p.link.silent {
		silence = errSilent
	}
	p.setFault(linkFault, silence)
	if time.Since(p.checks.begunAt) >= checkInterval || p.checks.failed && !p.checks.waived {
		p.check()
	}
	p.keepAlive()
	p.probe()
}

func (p *pump) receive(msg *nats.Msg) {
	if stored := p.link.route(msg); !stored {
		return
	}
	p.countPulled(msg.Size())
	meta, err := msg.Metadata()
	if err != nil {
		p.report("ignored a message that is not from a stream", zap.String("subject", msg.Subject), zap.Error(err))
		return
	}
	p.list.received(meta.Timestamp, p.info)
	if meta.NumDelivered > 1 {
		p.meters.redeliveries.Inc()
	}
	// If it is held already, an outage outlasted the ack wait. The task that is under way will do.
	d := p.byKey[keyOf(meta)]
	if d == nil {
		d = newDelivery(p.feed, msg, meta)
		d.isLast = p.isLastDelivery(d.message.Delivery)
		p.held[d], p.byKey[d.key] = struct{}{}, d
		p.waiting = append(p.waiting, d)
	}
	d.ackSubject, d.count, d.orphaned = msg.Reply, int(meta.NumDelivered), false
	d.checksBefore, d.aliveAt = p.pulls.checksBefore, p.pulls.sentAt
}

// unindex has the next delivery of d's message count as a new one.
func (p *pump) unindex(d *delivery) {
	if p.byKey[d.key] == d {
		delete(p.byKey, d.key)
	}
}

// dispatch offers the waiting messages to the pool. One that finds it full
// waits on, because a nak would use up one of its deliveries.
func (p *pump) dispatch() {
	for len(p.waiting) > 0 {
		d, err := p.waiting[0], executor.ErrStopped
		if !p.cancelling.taken() {
			if room, _ := p.slots.Room(); room == 0 && p.pool.Stats().State == executor.Running {
				return // an offer would count as a rejection
			}
			if d.ticket, err = p.slots.Offer(p.ctx, d, 0); errors.Is(err, executor.ErrSaturated) {
				return
			}
		}
		p.waiting = slices.Delete(p.waiting, 0, 1)
		if err != nil {
			d.Finish(err)
		}
	}
}
