package natsfx

import (
	"context"
	"errors"

	"github.com/prometheus/client_golang/prometheus"
)

// An outcome is how a delivery ended.
type outcome int

const (
	acked     outcome = iota
	retried           // the handler failed
	returned          // the pool dropped it, or a stop cancelled it
	poisoned          // the handler gave ErrPoison
	exhausted         // its last delivery did not succeed
)

var outcomeNames = [...]string{"acked", "retried", "returned", "poisoned", "exhausted"}

// meters are one feed's metrics.
type meters struct {
	outcomes                            [len(outcomeNames)]prometheus.Counter
	redeliveries, pullErrors, ackErrors prometheus.Counter
	held, backlog                       prometheus.Gauge

	all []prometheus.Collector
}

func newMeters(f *feed) *meters {
	m := new(meters)
	opts := func(name, help string) prometheus.Opts {
		labels := prometheus.Labels{"stream": f.cfg.Stream, "consumer": f.cfg.Consumer, "pool": f.cfg.Pool}
		return prometheus.Opts{Namespace: "natsfx", Name: name, Help: help, ConstLabels: labels}
	}
	counter := func(name, help string) prometheus.Counter {
		return prometheus.NewCounter(prometheus.CounterOpts(opts(name, help)))
	}
	gauge := func(name, help string) prometheus.Gauge {
		return prometheus.NewGauge(prometheus.GaugeOpts(opts(name, help)))
	}

	m.redeliveries = counter("redeliveries_total", "Messages received that the broker had delivered before.")
	m.pullErrors = counter("pull_errors_total", "Pulls that failed.")
	m.ackErrors = counter("ack_errors_total", "Acks of any kind that the broker did not confirm.")
	m.held = gauge("held_messages", "Messages that this process has received and not yet answered.")
	m.backlog = gauge("backlog_messages", "Messages that the broker has yet to deliver to any process.")
	messages := prometheus.NewCounterVec(
		prometheus.CounterOpts(opts("messages_total", "Answers to deliveries that the broker has confirmed, by outcome.")), []string{"outcome"})
	for i, name := range outcomeNames {
		m.outcomes[i] = messages.WithLabelValues(name)
	}
	up := prometheus.NewGaugeFunc(prometheus.GaugeOpts(opts("up", "1 if the feed is healthy, else 0.")), func() float64 {
		if f.health(context.Background()) != nil {
			return 0
		}
		return 1
	})
	m.all = []prometheus.Collector{m.redeliveries, m.pullErrors, m.ackErrors, m.held, m.backlog, messages, up}
	return m
}

func (m *meters) register(r prometheus.Registerer) error {
	var errs []error
	for _, c := range m.all {
		errs = append(errs, r.Register(c))
	}
	return errors.Join(errs...)
}
