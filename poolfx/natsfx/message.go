package natsfx

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/threadpool/threadpool/executor"
)

// A Handler processes the messages of a [Feed], as tasks of its pool and so
// concurrently. They come in no fixed order, except within a partition.
type Handler interface {
	// Handle returns nil once the message needs no more work, but for the tasks and batch items
	// that it has submitted with ctx: the ack waits for those. ctx is cancelled,
	// with the cause executor.ErrStopped, if a stop runs out of time while Handle
	// runs. With partitions it is also cancelled if the broker has been out of reach for
	// AckWait. Otherwise only the pool's TaskTimeout or its hooks end it: returning does not.
	// If Handle runs on after that, the message may be delivered again beside it.
	Handle(ctx context.Context, msg Message) error
}

// A Message is one delivery from the stream. It has no ack methods: the
// handler's result decides.
type Message struct {
	Subject   string
	Header    nats.Header // may be nil
	Data      []byte
	Sequence  uint64    // its position in the stream, the same at every delivery
	Published time.Time // when the stream stored it
	Delivery  int       // 1 the first time that the broker hands it to any process; in a replay, one more than it had
}

// ErrPoison is what a handler returns, or wraps, to say that a message can
// never succeed. The message becomes a dead letter, and the broker does not deliver
// it again. A handler's own [executor.Permanent] does the same. ErrPoison is one, so it
// also ends a task's retries.
var ErrPoison = executor.Permanent(errors.New("poison message"))
