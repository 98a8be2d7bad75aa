package natsfx

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A consumer is the pump's record of one of the broker's consumers: the feed's only one, or a partition's.
type consumer struct {
	*pump
	name      string
	partition int
	info      *jetstream.ConsumerInfo // as of the latest check
	unfit     error                   // why the feed cannot use it as it is now

	byKey map[key]*delivery // those held that a second delivery would be merged with
	ended []*delivery       // held, and ready to be answered

	pulls   pullState
	list    initialList
	checks  checkState
	answers answerState
	blocked blockage
}

func newConsumer(p *pump, partition int, info *jetstream.ConsumerInfo) *consumer {
	now := time.Now() // it has just been looked up
	return &consumer{
		pump: p, name: p.cfg.consumerName(partition), partition: partition, info: info, byKey: make(map[key]*delivery),
		pulls:  pullState{limit: minPullBytes, endedAt: now},
		checks: checkState{begunAt: now, movedAt: now, reconnects: p.link.conn.Stats().Reconnects},
	}
}

func (c *consumer) isLastDelivery(count int) bool {
	limit := c.info.Config.MaxDeliver
	return limit > 0 && count >= limit
}

// ackWait returns the shortest time that the broker waits for an ack.
func ackWait(c jetstream.ConsumerConfig) time.Duration {
	wait := c.AckWait
	for _, d := range c.BackOff { // these replace AckWait, one for each delivery
		wait = min(wait, d)
	}
	return wait
}
