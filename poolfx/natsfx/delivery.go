package natsfx

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"go.uber.org/zap"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/linked"
	"github.com/threadpool/threadpool/internal/seam"
	"github.com/threadpool/threadpool/internal/tracing"
)

// A key tells a stream's messages apart, even from those of an earlier stream
// with the same name.
type key struct {
	sequence  uint64
	published int64
}

func keyOf(meta *nats.MsgMetadata) key { return key{meta.Sequence.Stream, meta.Timestamp.UnixNano()} }

// A delivery is a message that the feed holds, and its task on the pool.
type delivery struct {
	feed    *feed
	key     key
	message Message
	isLast  bool // message is the last delivery that MaxDeliver allows

	// The pump's, about the latest delivery: the broker may make another meanwhile.
	ackSubject   string
	count        int       // of deliveries so far
	checksBefore int       // checks of the consumer that began before it was pulled
	orphaned     bool      // its consumer has been deleted, so it must get no answer
	aliveAt      time.Time // when the broker's ack timer last started, or a little earlier
	neglected    bool      // keepAlive is letting that timer run out

	// The pump's, about the task.
	ticket  seam.Ticket // nil until the pool has accepted it
	hung    bool        // see keepAlive
	endedAt time.Time

	handling atomic.Pointer[linked.Context] // the handler's context, while the handler runs

	// Whoever takes the claim has the delivery settled: Run, Finish if the pool
	// dropped it, or the pump if a stop ran out of time first.
	claimed atomic.Bool

	// The claimant's, until it is settled.
	started     bool
	interrupted bool   // the handler failed during a hard stop
	poison      string // the reason, if the handler gave ErrPoison
	err         error
}

func newDelivery(f *feed, msg *nats.Msg, meta *nats.MsgMetadata) *delivery {
	return &delivery{
		feed: f, key: keyOf(meta),
		message: Message{
			Subject: msg.Subject, Header: msg.Header, Data: msg.Data,
			Sequence: meta.Sequence.Stream, Published: meta.Timestamp, Delivery: int(meta.NumDelivered),
		},
	}
}

// fields name d in the log, with err unless that is nil.
func (d *delivery) fields(err error) []zap.Field {
	return []zap.Field{
		zap.String("subject", d.message.Subject), zap.Uint64("sequence", d.key.sequence), zap.Int("delivery", d.count), zap.Error(err),
	}
}

// outlivesContext reports whether the handler runs though its context has ended.
func (d *delivery) outlivesContext() bool {
	ctx := d.handling.Load()
	return ctx != nil && ctx.Err() != nil
}

func (d *delivery) claim() bool { return d.claimed.CompareAndSwap(false, true) }

// blameless reports whether d.err is no fault of the message.
func (d *delivery) blameless() bool { return !d.started || d.interrupted }

// Run implements [seam.Work].
func (d *delivery) Run(task context.Context) error {
	if d.feed.cancelling.taken() || !d.claim() { // a worker got here before it was withdrawn
		return executor.ErrStopped
	}
	d.started = true
	// Not cancelled on return, because work that the handler began may still use it.
	ctx := linked.To(task)
	defer ctx.Unlink()
	defer context.AfterFunc(d.feed.cancelling, func() { ctx.Cancel(executor.ErrStopped) })()
	d.handling.Store(ctx)
	defer d.handling.Store(nil)

	err := d.feed.handler.Handle(ctx.Context, d.message)
	// Here and not in the pump, because an error's methods may panic.
	switch {
	case errors.Is(err, ErrPoison):
		d.poison = reason(err)
	case err != nil:
		// A context may also end by a hook's timeout, which is a failure like any other.
		d.interrupted = d.feed.cancelling.taken() || errors.Is(context.Cause(task), executor.ErrStopped)
	}
	return err
}

// Subject implements [tracing.Named].
func (d *delivery) Subject() tracing.Subject {
	return tracing.Subject{Name: d.feed.cfg.name(), Message: &tracing.Message{Header: d.message.Header, Delivery: d.message.Delivery}}
}

// Outcome implements [tracing.Named].
func (d *delivery) Outcome(err error) string { return outcomeNames[d.outcome(err, d.isLast)] }

// outcome returns what the broker is to be told of a delivery that has ended with err.
func (d *delivery) outcome(err error, isLast bool) outcome {
	switch {
	case err == nil:
		return acked
	case d.poison != "":
		return poisoned
	case isLast:
		return exhausted
	case d.blameless():
		return returned
	}
	return retried
}

// Finish implements [seam.Work].
func (d *delivery) Finish(err error) {
	if d.started || d.claim() {
		d.err = err
		d.feed.finish(d)
	}
}

// reason returns err's text, cut so that the ack is never too large to send.
func reason(err error) string {
	const limit = 256
	text := err.Error()
	if text == "" {
		return ErrPoison.Error()
	}
	return strings.ToValidUTF8(text[:min(len(text), limit)], "?")
}
