package actuator

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/threadpool/threadpool/executor"
)

// A meter is one measure, under its names in Micrometer and in Prometheus. Its
// first label is "name", for the member's.
type meter struct {
	name, unit string // Micrometer's
	prometheus string
	desc       *prometheus.Desc
	valueType  prometheus.ValueType // unless it is a timer
	max        *meter               // the gauge that Micrometer publishes beside a timer, or nil
}

func gauge(name, unit, promName, help string, labels ...string) *meter {
	desc := prometheus.NewDesc(promName, help, append([]string{"name"}, labels...), nil)
	return &meter{name: name, unit: unit, prometheus: promName, desc: desc, valueType: prometheus.GaugeValue}
}

func counter(name, unit, promName, help string, labels ...string) *meter {
	m := gauge(name, unit, promName, help, labels...)
	m.valueType = prometheus.CounterValue
	return m
}

func timer(name, promName, help string) *meter {
	m := gauge(name, "seconds", promName, help)
	m.max = gauge("", "", promName+"_max", "The longest in "+promName+" over the last two to three minutes.")
	return m
}

// A collector reads the stats at each scrape, so tasks pay nothing for it.
type collector struct {
	monitor *monitor
	only    *meter // nil for every meter
}

// meters returns those of every kind.
func (m *monitor) meters() (all []*meter) {
	for _, k := range m.kinds {
		all = append(all, k.meters...)
	}
	return all
}

func (c collector) Describe(out chan<- *prometheus.Desc) {
	for _, m := range c.monitor.meters() {
		out <- m.desc
		if m.max != nil {
			out <- m.max.desc
		}
	}
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	for _, k := range c.monitor.kinds {
		if c.only != nil && !slices.Contains(k.meters, c.only) {
			continue
		}
		for _, m := range c.monitor.members(k) {
			m.collect(series{out, m.Name(), c.only})
		}
	}
}

// A series takes the values of one member during a scrape.
type series struct {
	out    chan<- prometheus.Metric
	member string
	only   *meter // as in collector
}

func (s series) wants(m *meter) bool { return s.only == nil || m == s.only || m == s.only.max }

// value emits a gauge or a counter, with a value for each label after the first.
func (s series) value(m *meter, value float64, labels ...string) {
	if s.wants(m) {
		s.out <- prometheus.MustNewConstMetric(m.desc, m.valueType, value, append([]string{s.member}, labels...)...)
	}
}

// histogram emits one whose buckets count what is at or below each bound.
func (s series) histogram(m *meter, count uint64, sum float64, buckets map[float64]uint64) {
	if s.wants(m) {
		s.out <- prometheus.MustNewConstHistogram(m.desc, count, sum, buckets, s.member)
	}
}

// times emits a timer.
func (s series) times(m *meter, h *executor.Histogram) {
	if !s.wants(m) {
		return
	}
	buckets := make(map[float64]uint64, len(bounds))
	for bound, n := range h.Buckets() {
		if _, published := slices.BinarySearch(bounds, bound); published {
			buckets[bound.Seconds()] = n
		}
	}
	s.histogram(m, h.Count(), h.SumSeconds(), buckets)
	s.value(m.max, histogramOf(h).RecentMax().Seconds())
}

// bounds are three of each decade's ten, since Prometheus stores each apart.
var bounds = func() (all []time.Duration) {
	for decade := 100 * time.Microsecond; decade < 100*time.Second; decade *= 10 {
		all = append(all, decade, decade*5/2, decade*5)
	}
	return append(all, 100*time.Second)
}()
