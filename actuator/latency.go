package actuator

import (
	"github.com/threadpool/threadpool/executor"
	"github.com/threadpool/threadpool/internal/histogram"
)

// A latency is a histogram in JSON. Its times are in seconds.
type latency struct {
	Count uint64   `json:"count"`
	Mean  float64  `json:"mean"`
	P50   float64  `json:"p50"`
	P90   float64  `json:"p90"`
	P99   float64  `json:"p99"`
	Max   *float64 `json:"max,omitempty"` // not known for a window
}

func latencyOf(h *histogram.Histogram) *latency {
	at := func(q float64) float64 { return h.Quantile(q).Seconds() }
	return &latency{Count: h.Count(), Mean: h.Mean().Seconds(), P50: at(0.5), P90: at(0.9), P99: at(0.99)}
}

func lifetimeLatencyOf(h *executor.Histogram) *latency {
	l := latencyOf(histogramOf(h))
	l.Max = new(h.Max().Seconds())
	return l
}

func histogramOf(h *executor.Histogram) *histogram.Histogram { return (*histogram.Histogram)(h) }

// timesBetween returns what was recorded between two snapshots of a histogram.
func timesBetween(then, now *executor.Histogram) *histogram.Histogram {
	return new(histogramOf(now).Since(histogramOf(then)))
}
