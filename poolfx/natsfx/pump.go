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
	"github.com/threadpool/threadpool/internal/access"
)

const (
	// A pull is never cancelled, because the client then discards the messages
	// on their way, which the broker counts as delivered and withholds for the
	// ack wait. So it is short: a stop waits for it, and a shrink follows it.
	pullExpiry = 250 * time.Millisecond

	pullGrace    = time.Second            // how long after its expiry the client gives up on a pull
	pullRetry    = 500 * time.Millisecond // after a pull has failed
	pollInterval = 25 * time.Millisecond  // for room made by a resize or by others' tasks
	maxBatch     = 256
)

// A pump moves messages from the broker to the pool, and results back. It is
// one goroutine, so an in-progress ack never follows a nak and undoes its delay.
//
// Consumer.Consume and Consumer.Messages would not do: they refill a buffer of
// fixed size, whatever the pool's room.
type pump struct {
	*feed
	ctx      context.Context // the hold's, so that a closing pool still accepts
	consumer jetstream.Consumer
	slots    access.Pool

	held    map[key]*delivery
	waiting []*delivery // held, but the room that they were pulled for has gone

	batch    jetstream.MessageBatch // the one open pull, or nil
	lapsesAt time.Time              // when the client gives up on it; zero once it has brought a message
	nextPull time.Time
	strays   strayWatch
	aliveAt  time.Time // of the last keep-alive

	answers      int // acks, naks and terms so far
	answersAhead int // those sent before the open pull
	confirmed    int // those that a later pull has followed to the broker
	cutShort     int // messages given back because the stop ran out of time
}

func newPump(ctx context.Context, f *feed, consumer jetstream.Consumer) *pump {
	return &pump{
		feed: f, ctx: ctx, consumer: consumer, slots: access.PoolOf(f.pool),
		held: make(map[key]*delivery), aliveAt: time.Now(),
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
			p.settle(d)
		}
		p.meters.held.Set(float64(len(p.held)))

		if !p.ceasing.taken() {
			p.pull()
		} else if p.batch == nil && (len(p.held) == 0 || p.abandoning.taken()) {
			return p.conclude()
		}

		var messages <-chan jetstream.Msg
		if p.batch != nil {
			messages = p.batch.Messages()
		}
		select {
		case msg, open := <-messages:
			if open {
				p.receive(msg)
			} else {
				p.endPull(p.batch.Error())
			}
		case <-p.wake:
		case <-poll.C:
			p.keepAlive()
		case <-ceasing:
			ceasing = nil
		case <-cancelling:
			cancelling = nil
			p.withdraw()
		}
	}
}

// appetite returns how many messages to ask for.
func (p *pump) appetite() int {
	room, _ := p.slots.Room()
	room -= len(p.waiting)
	// One message in reserve for each worker hides the round trip; more would
	// only be kept from other processes. But a pool that grows when its queue
	// is full must have that filled.
	if cfg := p.pool.Config(); cfg.QueueCapacity <= 0 || cfg.MaxPoolSize <= max(cfg.CorePoolSize, 1) {
		room = min(room, 2*min(cfg.MaxPoolSize, 1<<29)-len(p.held))
	}
	return min(room, maxBatch)
}

func (p *pump) pull() {
	// While reconnecting, the client would save the request up for later.
	if p.batch != nil || time.Now().Before(p.nextPull) || !p.js.Conn().IsConnected() {
		return
	}
	n, expiry := p.appetite(), pullExpiry
	if n <= 0 {
		return
	}
	limits := p.consumer.CachedInfo().Config
	if usable(limits) != nil {
		return // health says why
	}
	if limits.MaxRequestBatch > 0 {
		n = min(n, limits.MaxRequestBatch)
	}
	if limits.MaxRequestExpires > 0 {
		expiry = min(expiry, limits.MaxRequestExpires)
	}
	n = p.strays.begin(n, expiry)
	p.lapsesAt = time.Now().Add(expiry + pullGrace)
	batch, err := p.consumer.Fetch(n, jetstream.FetchMaxWait(expiry))
	if err != nil {
		p.endPull(err)
		return
	}
	p.batch, p.answersAhead = batch, p.answers
}

func (p *pump) endPull(err error) {
	p.batch = nil
	// The client ends a pull that got no reply as it does an empty one, only later.
	unanswered := err == nil && !p.lapsesAt.IsZero() && !time.Now().Before(p.lapsesAt)
	switch p.strays.end(err, unanswered, p.js.Conn().Stats().Reconnects) {
	case strayPossible:
		return // the next pull tells
	case strayFound:
		p.pullSingly()
		err = nil
	case strayNone:
	}
	if unanswered || errors.Is(err, nats.ErrNoResponders) {
		err = errors.New("the consumer does not answer: it was deleted, its server is down, or this user may not pull from it")
	}
	p.mu.Lock()
	before := p.pullErr
	p.pullErr = err
	p.mu.Unlock()

	switch {
	case err != nil:
		p.nextPull = time.Now().Add(pullRetry)
		p.meters.pullErrors.Inc()
		if before == nil || before.Error() != err.Error() {
			p.report("pull failed; the feed keeps trying", zap.Error(err))
		}
	case p.js.Conn().IsConnected():
		p.confirmed = p.answersAhead
		if before != nil {
			p.log.Info("pulling again")
		}
	}
}

func (p *pump) receive(msg jetstream.Msg) {
	meta, err := msg.Metadata()
	if err != nil {
		return // not from a stream; the pull ends with this error
	}
	p.strays.received(meta.Sequence.Consumer)
	p.lapsesAt, p.confirmed = time.Time{}, p.answersAhead
	d := newDelivery(p.feed, msg, meta)
	if d.count > 1 {
		p.meters.redeliveries.Inc()
	}
	if first, ok := p.held[d.key]; ok {
		// An outage outlasted the ack wait. The task that is under way will do.
		first.latest, first.count = msg, d.count
		return
	}
	p.held[d.key] = d
	p.waiting = append(p.waiting, d)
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
			if d.ticket, err = p.slots.Offer(p.ctx, d); errors.Is(err, executor.ErrSaturated) {
				return
			}
		}
		p.waiting = slices.Delete(p.waiting, 0, 1)
		if err != nil {
			d.Finish(err)
		}
	}
}

// withdraw gives back to the broker what has not started.
func (p *pump) withdraw() {
	for _, d := range p.held {
		if d.ticket != nil && d.claim() {
			d.err = executor.ErrStopped
			p.settle(d)
			// This runs the Dropped hooks, which the pool's close waits for. No answer may.
			go d.ticket.Withdraw(executor.ErrStopped)
		}
	}
}
