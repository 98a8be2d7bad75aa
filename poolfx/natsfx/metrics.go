package natsfx

import (
	"errors"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
)

// A collector gives Prometheus one feed's stats.
type collector struct {
	feed *feed

	up, held, backlog, pending, deadLetters, paused, stalled, blocked *prometheus.Desc
	messages, redeliveries, pullErrors, ackErrors                     *prometheus.Desc

	all []*prometheus.Desc
}

func newCollector(f *feed) *collector {
	c := &collector{feed: f}
	describe := func(name, help string, labels ...string) *prometheus.Desc {
		desc := prometheus.NewDesc("natsfx_"+name, help, labels, prometheus.Labels{"stream": f.cfg.Stream, "consumer": f.cfg.Consumer, "pool": f.cfg.Pool})
		c.all = append(c.all, desc)
		return desc
	}
	c.up = describe("up", "1 if the feed is healthy, else 0.")
	c.held = describe("held_messages", "Messages that this process has received and not yet answered.")
	c.backlog = describe("backlog_messages", "Messages that the broker has yet to deliver to any process.")
	c.pending = describe("pending_messages", "Messages that the broker has delivered to any process, and that are not yet acked.")
	c.deadLetters = describe("dead_letters", "Messages that the fleet has given up on, and that can be replayed.")
	c.paused = describe("paused", "1 if the feed is paused for the whole fleet, else 0.")
	c.stalled = describe("stalled", "1 if MaxAckPending keeps the broker from delivering its backlog, else 0.")
	c.blocked = describe("blocked_partitions", "Partitions that wait for a message which has to be tried again.")
	c.messages = describe("messages_total", "Answers to deliveries that the broker has confirmed, by outcome.", "outcome")
	c.redeliveries = describe("redeliveries_total", "Messages received that the broker had delivered before.")
	c.pullErrors = describe("pull_errors_total", "Pulls that failed.")
	c.ackErrors = describe("ack_errors_total", "Acks of any kind that the broker did not confirm.")
	return c
}

// Describe implements [prometheus.Collector].
func (c *collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range c.all {
		descs <- desc
	}
}

// Collect implements [prometheus.Collector].
func (c *collector) Collect(metrics chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value)
	}
	flag := func(desc *prometheus.Desc, set bool) {
		if set {
			gauge(desc, 1)
		} else {
			gauge(desc, 0)
		}
	}
	counter := func(desc *prometheus.Desc, value uint64, labels ...string) {
		metrics <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(value), labels...)
	}

	s := c.feed.Stats()
	flag(c.up, s.Down == nil)
	flag(c.paused, s.Paused)
	flag(c.stalled, s.Stalled)
	gauge(c.held, float64(s.Held))
	gauge(c.backlog, float64(s.Backlog))
	gauge(c.pending, float64(s.Pending))
	if !errors.Is(s.CountError, nats.ErrPermissionViolation) { // or it would say 0 for ever
		gauge(c.deadLetters, float64(s.DeadLetters))
	}
	gauge(c.blocked, float64(len(s.Blocked)))
	for result, name := range outcomeNames {
		counter(c.messages, c.feed.counts.outcomes[result].Load(), name)
	}
	counter(c.redeliveries, s.Redeliveries)
	counter(c.pullErrors, s.PullErrors)
	counter(c.ackErrors, s.AckErrors)
}
