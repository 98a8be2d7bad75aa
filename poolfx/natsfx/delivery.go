package natsfx

import (
	"context"
	"errors"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/access"
)

// A key tells a stream's messages apart, even from those of an earlier stream
// with the same name.
type key struct {
	sequence  uint64
	published int64
}

// A delivery is a message that the feed holds, and its task on the pool.
type delivery struct {
	feed    *feed
	key     key
	message Message

	// The pump's.
	latest jetstream.Msg // replaced if the broker delivers it again meanwhile
	count  int           // of deliveries, up to latest
	ticket access.Ticket // nil until the pool has accepted it
	aged   bool          // it was already held at the last keep-alive

	// The pool's, until Finish.
	ran    bool
	poison string // the reason, if the handler gave ErrPoison
	err    error
}

func newDelivery(f *feed, msg jetstream.Msg, meta *jetstream.MsgMetadata) *delivery {
	count := int(meta.NumDelivered)
	return &delivery{
		feed: f, latest: msg, count: count,
		key: key{meta.Sequence.Stream, meta.Timestamp.UnixNano()},
		message: Message{
			Subject: msg.Subject(), Header: msg.Headers(), Data: msg.Data(),
			Sequence: meta.Sequence.Stream, Published: meta.Timestamp, Delivery: count,
		},
	}
}

// Run implements [access.Work].
func (d *delivery) Run(ctx context.Context) error {
	if d.feed.cancelling.taken() { // a worker got here before the pump could withdraw it
		return executor.ErrStopped
	}
	d.ran = true
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(d.feed.cancelling, func() { cancel(executor.ErrStopped) })()

	err := d.feed.handler.Handle(ctx, d.message)
	// Here and not in the pump, because an error's methods may panic.
	switch {
	case errors.Is(err, ErrPoison):
		d.poison = reason(err)
	case err != nil && ctx.Err() != nil:
		d.ran = false // the stop's fault, not the message's
	}
	return err
}

// Finish implements [access.Work].
func (d *delivery) Finish(err error) {
	d.err = err
	d.feed.finish(d)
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
