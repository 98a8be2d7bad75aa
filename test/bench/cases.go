package main

import (
	"fmt"
	"strings"
)

// figures are a measurement's results, by unit.
type figures map[string]float64

const (
	ns        = "ns/op"
	allocs    = "allocs/op"
	p50       = "ns p50"
	worstWait = "ms worst wait"
	peakMB    = "MB peak"
	bytesEach = "B/item"
	cpuMs     = "ms CPU"
)

type benchCase struct {
	name       string
	n          int // operations in one measurement
	contenders []string
	measure    func(contender string, n int) figures
	targets    []target
}

// A target bounds the ratio of a subject to the best of some peers.
type target struct {
	unit, subject string
	limit         float64
	peers         []string
}

func atMost(limit float64, unit, subject string, peers ...string) target {
	return target{unit, subject, limit, peers}
}

func allCases(grid string) ([]benchCase, error) {
	var cases []benchCase
	for cell := range strings.SplitSeq(grid, ",") {
		var l load
		if _, err := fmt.Sscanf(cell, "%d:%d", &l.producers, &l.workers); err != nil || min(l.producers, l.workers) < 1 {
			return nil, fmt.Errorf("-grid has %q: want producers:workers, such as 8:64", cell)
		}
		cases = append(cases, tinyCases(cell, l)...)
	}
	for _, l := range []load{{producers: 1, workers: 2}, {producers: 8, workers: 64}} {
		cases = append(cases, busyCase(l, 1, 1.12), busyCase(l, 10, 1.03))
	}
	cases = append(cases,
		benchCase{"1 ms sleep", 300_000, []string{ours, ants}, sleepers, []target{
			atMost(1, ns, ours, ants), atMost(1, peakMB, ours, ants),
		}},
		benchCase{"submit then get", 100_000, []string{ours, goroutine, pond}, roundTrips, []target{
			atMost(1.5, p50, ours, goroutine), atMost(0.6, p50, ours, pond),
		}},
		benchCase{"rejection", 1_000_000, []string{ours}, rejections, nil},
	)
	cases = append(cases, commandCases()...)
	cases = append(cases, idleJobsCase())
	return append(cases, growthCases()...), nil
}

func tinyCases(cell string, l load) []benchCase {
	const n = 500_000
	libraries := []string{pond, gopool, ants}
	tiny := benchCase{
		name: "tiny " + cell, n: n, measure: l.measure,
		contenders: []string{ours, untimed, channel, instrumented, pond, gopool, ants, errGroup},
	}
	if l.producers > 8 {
		tiny.targets = []target{atMost(1, ns, ours, libraries...)}
		l.timeWaits = true
		return []benchCase{tiny, {"waits " + cell, n, []string{ours, channel}, l.measure, []target{atMost(2, worstWait, ours, channel)}}}
	}
	tiny.targets = []target{
		atMost(0.9, ns, ours, libraries...), atMost(0.5, ns, ours, instrumented),
		atMost(0.6, ns, untimed, libraries...), atMost(1.2, ns, untimed, channel),
	}
	l.withValues = true
	return []benchCase{tiny, {"values " + cell, n, append([]string{ours}, libraries...), l.measure, []target{atMost(1, ns, ours, libraries...)}}}
}

func busyCase(l load, micros int, limit float64) benchCase {
	l.spins = micros * *spins
	return benchCase{
		fmt.Sprintf("%d µs %d:%d", micros, l.producers, l.workers), 400_000 / micros,
		[]string{ours, channel, pond, gopool, ants}, l.measure, []target{atMost(limit, ns, ours, channel)},
	}
}
