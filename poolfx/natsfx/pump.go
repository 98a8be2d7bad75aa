package natsfx

import (
	"context"
	"errors"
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
	ctx       context.Context // the hold's, so that a closing pool still accepts
	link      *link
	slots     seam.Pool
	consumers []*consumer // by partition
	byName    map[string]*consumer

	held    map[*delivery]struct{}     // received, and not yet answered
	working int                        // those whose attempts are not done
	resting map[*delivery]time.Time    // those that wait for a breaker, and until when
	keeping map[*delivery]*letterState // those that wait for their dead letters to be stored
	waiting []*attempt                 // those that the pool has yet to find room for

	failures    failureState
	letterFault letterFault
	stopState
}

func newPump(ctx context.Context, f *feed, l *link, infos []*jetstream.ConsumerInfo) *pump {
	p := &pump{
		feed: f, ctx: ctx, link: l, slots: f.pool.Seam(), byName: make(map[string]*consumer),
		held: make(map[*delivery]struct{}), resting: make(map[*delivery]time.Time), keeping: make(map[*delivery]*letterState),
		failures: failureState{history: make(map[key]history)},
	}
	for n, info := range infos {
		c := newConsumer(p, n, info)
		p.consumers, p.byName[c.name] = append(p.consumers, c), c
	}
	p.publishStats()
	return p
}

// run returns once the feed has ceased and told the broker all that it can.
func (p *pump) run() error {
	poll := time.NewTicker(pollInterval)
	defer poll.Stop()
	ceasing, cancelling, abandoning := p.ceasing.Done(), p.cancelling.Done(), p.abandoning.Done()
	for {
		p.dispatch()
		for _, d := range p.takeFinished() {
			p.end(d)
		}
		for _, c := range p.consumers {
			c.answerEnded()
		}
		p.counts.held.Store(int64(len(p.held)))

		if !p.ceasing.taken() {
			p.pullAll()
		} else if p.mayExit(abandoning == nil) {
			return p.exit()
		}

		select {
		case msg := <-p.link.arrivals:
			p.route(msg)
			for range len(p.link.arrivals) {
				p.route(<-p.link.arrivals)
			}
		case <-p.wake:
		case errand := <-p.errands:
			errand(p)
		case <-poll.C:
			p.poll()
		case <-ceasing:
			ceasing = nil
		case <-cancelling:
			cancelling = nil
			p.withdraw()
		case <-abandoning:
			abandoning = nil
			p.abandon()
		}
	}
}

// poll does what depends on time.
func (p *pump) poll() {
	defer p.publishStats()
	p.link.poll()
	p.pollFailures()
	p.giveBackSurplus()
	if !p.link.conn.IsConnected() {
		p.setFault(connectionFault, 0, disconnected(p.link.conn))
		for _, c := range p.consumers {
			c.checks.validFrom = time.Time{}
		}
		return
	}
	p.setFault(connectionFault, 0, nil)
	var silence error
	if p.link.silent {
		silence = errSilent
	}
	p.setFault(linkFault, 0, silence)
	p.keepAlive()
	p.pollLetters()
	for _, c := range p.consumers {
		c.checkIfDue()
		c.probe()
	}
}

// route passes an arrival to the request or the consumer that it is for.
func (p *pump) route(msg *nats.Msg) {
	if stored := p.link.route(msg); !stored {
		return
	}
	meta, err := msg.Metadata()
	if err != nil || p.byName[meta.Consumer] == nil {
		p.report("ignored a message that is not from the feed's consumer", zap.String("subject", msg.Subject), zap.Error(err))
		return
	}
	p.byName[meta.Consumer].receive(msg, meta)
}

func (p *pump) enqueue(a *attempt) {
	a.enqueuedAt = time.Now()
	p.unreturned.Add(1)
	p.waiting = append(p.waiting, a)
}

// dispatch offers the waiting attempts to the pool. One that finds it full
// waits on, because a nak would use up one of its message's deliveries.
func (p *pump) dispatch() {
	if len(p.waiting) == 0 {
		return
	}
	share := p.share()
	for len(p.waiting) > 0 {
		var err error
		switch a := p.waiting[0]; {
		case p.cancelling.taken():
			err = executor.ErrStopped
		case a.lease.lapsed():
			err = errLapsed
		case int(p.unreturned.Load())-len(p.waiting) >= share:
			return
		default:
			if room, _ := p.slots.Room(); room == 0 && p.pool.Stats().State == executor.Running {
				return // an offer would count as a rejection
			}
			if a.ticket, err = p.slots.Offer(p.ctx, a, seam.PoolTimeout); errors.Is(err, executor.ErrSaturated) {
				return
			}
		}
		if err != nil {
			p.waiting[0].drop(err)
		}
		p.waiting[0], p.waiting = nil, p.waiting[1:]
	}
}
